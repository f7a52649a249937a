"""`voicelight train connector`."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from voicelight.decide.models import DEFAULT


def connector(
    corpora: Annotated[
        list[Path],
        typer.Argument(exists=True, file_okay=False, help="Folders of audio, each with a clips.jsonl."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="A new folder.")] = Path("connector"),
    objective: Annotated[
        Literal["distil", "answer", "mixed"],
        typer.Option(help="The transcript, the voice's labels, or both."),
    ] = "mixed",
    variant: Annotated[Literal["A", "B"], typer.Option(help="A also attends to inner layers.")] = "B",
    layer: Annotated[Literal["last", "middle"], typer.Option(help="The encoder's layer to read.")] = "middle",
    steps: Annotated[int, typer.Option(min=0, help="Steps through the LLM, of 16 rows each.")] = 30,
    warm_up: Annotated[int, typer.Option(min=0, help="Steps before those, on embeddings alone.")] = 600,
    start: Annotated[Path | None, typer.Option(exists=True, help="A connector to go on from.")] = None,
    encoder: Annotated[str, typer.Option(help="A Whisper or a Qwen3-ASR encoder.")] = "openai/whisper-tiny",
    llm: Annotated[str, typer.Option(help="A T5 or a chat model.")] = DEFAULT,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Train a connector that lets a frozen LLM hear, and test it beside a linear probe."""
    if output.exists() and any(output.iterdir()):
        raise ValueError(f"{output} is not empty; name a new folder")
    output.mkdir(parents=True, exist_ok=True)
    from voicelight.decide.checkpoint import Checkpoint, save
    from voicelight.training.decisions.trainer import Recipe, Trainer

    first = Checkpoint(start).ear().connector if start else None
    trainer = Trainer(corpora, encoder=encoder, llm=llm)
    trained = trainer.train(Recipe(objective, variant, steps, warm_up, layer), first)
    save(trained, output, encoder=encoder, llm=llm)
    accuracy, probes, clips = trainer.accuracy(trained), trainer.probes(layer), trainer.test_clips()
    if as_json:
        print(json.dumps({"accuracy": accuracy, "probe": probes, "clips": clips}))
        return
    for task, count in clips.items():
        probe = f"  probe {probes[task]:.1%}" if task in probes else ""
        print(f"{task:8} {count:4} clips  balanced accuracy {accuracy[task]:.1%}{probe}")
