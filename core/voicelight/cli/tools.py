"""`voicelight train tool-corpus`, `train tool-lora` and `eval tools`."""

import asyncio
import json
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Annotated, Literal

import typer
from rich.console import Console
from rich.progress import Progress, track
from rich.table import Table

from voicelight.speech.markup import INSTRUCTIONS

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
BATCH = 20

Corpus = Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="Dialogues from tool-corpus.")]
Model = Annotated[str, typer.Option(help="A chat model: hub name or folder.")]
Tools = Annotated[str, typer.Option(help="A .json list of function schemas, or module:attribute of a list.")]
Size = Annotated[int, typer.Option(min=0, help="Dialogues in this split.")]

_STDERR = Console(stderr=True)


def tool_corpus(
    output: Annotated[Path, typer.Argument(dir_okay=False, help="JSON lines to write, or to go on with.")],
    teacher: Annotated[str, typer.Option(help="A local chat model, or its name at --teacher-url.")] = MODEL,
    teacher_url: Annotated[
        str | None, typer.Option(help="An OpenAI-compatible API. Its key: VOICELIGHT_LLM_API_KEY.")
    ] = None,
    clinc: Annotated[
        Path | None, typer.Option(exists=True, help="Take the requests from CLINC150, as JSON lines.")
    ] = None,
    tools: Tools = "voicelight_agents.lora.tools:FOR_CORPUS",
    instructions: Annotated[str, typer.Option(help="The agent's system message.")] = INSTRUCTIONS,
    train: Size = 600,
    dev: Size = 0,
    test: Size = 150,
) -> None:
    """Write dialogues in which an assistant says a few words, calls a tool, and goes on."""
    if not (teacher_url or clinc):
        raise ValueError("give --teacher-url, or --clinc: a small local teacher cannot write whole dialogues")
    from voicelight.training.tools import corpus, teachers
    from voicelight.training.tools.clinc import Clinc
    from voicelight.training.tools.improvised import Improvised
    from voicelight.training.tools.toolbox import Toolbox

    toolbox, author = Toolbox.load(tools), Clinc(clinc) if clinc else Improvised()
    with Progress(console=_STDERR, transient=True) as progress:
        task = progress.add_task("Writing", total=train + dev + test)
        job = corpus.build(
            output,
            {"train": train, "dev": dev, "test": test},
            author,
            teachers.RemoteTeacher(teacher, teacher_url) if teacher_url else teachers.LocalTeacher(teacher),
            toolbox,
            instructions=instructions,
            advance=lambda done: progress.advance(task, done),
        )
        missing, rejected = asyncio.run(job)
    for reason, count in rejected.most_common():
        _STDERR.print(f"Rejected {count}: {reason}", markup=False)
    if missing == train + dev + test:
        raise ValueError("no dialogue passed the checks")
    print(f"{output} has {train + dev + test - missing} of {train + dev + test} dialogues")


def tool_lora(
    corpus: Corpus,
    output: Annotated[Path, typer.Argument(file_okay=False, help="A folder for the LoRA.")],
    model: Model = MODEL,
    layers: Annotated[int, typer.Option(min=1, help="How many of the top layers to adapt.")] = 16,
    epochs: Annotated[int, typer.Option(min=1)] = 1,
    start: Annotated[Path | None, typer.Option(help="A LoRA to go on from, whose layers are kept.")] = None,
    bf16: Annotated[
        bool, typer.Option("--bf16", help="Faster on a GPU, or a CPU that has bfloat16.")
    ] = False,
) -> None:
    """Train a rank-16 LoRA on the assistant's speech and calls. Run it again to resume."""
    from voicelight.training.tools import dialogue, lora

    with Progress(console=_STDERR, transient=True) as progress:
        task = progress.add_task("Training", total=None)

        def show(step: int, steps: int, loss: float) -> None:
            progress.update(task, completed=step, total=steps, description=f"Loss {loss:.3f}")

        recipe = lora.Recipe(model, layers, epochs, bf16=bf16, start=start)
        lora.train(list(dialogue.read(corpus)), output, recipe, show)
    print(output)


def evaluate(
    corpus: Corpus,
    model: Model = MODEL,
    lora: Annotated[Path | None, typer.Option(exists=True, file_okay=False, help="A LoRA's folder.")] = None,
    tools: Tools = "voicelight_agents.lora.tools:FOR_EVAL",
    split: Literal["dev", "test"] = "test",
    seeds: Annotated[int, typer.Option(min=1, help="How many times to sample each reply.")] = 3,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures and the failures.")] = False,
) -> None:
    """Measure how well a model uses tools out loud. Tools that can run are run, with its arguments."""
    from voicelight.speech.chat import ChatModel
    from voicelight.training.tools import dialogue, evaluation
    from voicelight.training.tools.toolbox import Toolbox

    toolbox, cases = Toolbox.load(tools), evaluation.cases(list(dialogue.read(corpus)), split)
    marks: dict[str, dict[int, list[bool]]] = defaultdict(lambda: defaultdict(list))
    failures = []
    for seed in range(seeds):
        chat = ChatModel(model, lora=lora, threads=0, seed=seed)
        for start in track(range(0, len(cases), BATCH), f"Seed {seed}", console=_STDERR, transient=True):
            batch = cases[start : start + BATCH]
            for case, reply in zip(batch, chat.reply([case.chat for case in batch]), strict=True):
                met = asyncio.run(evaluation.judge(case, reply, toolbox))
                for name, passed in met.items():
                    marks[name][seed].append(passed)
                if failed := [name for name, passed in met.items() if not passed]:
                    place = {"id": case.dialogue.id, "step": case.index + 1, "seed": seed}
                    failures.append({**place, "reply": reply, "failed": failed})

    rates = {name: [*map(fmean, marks[name].values())] for name in evaluation.MEASURES if name in marks}
    if as_json:
        measures = {n: {"cases": len(marks[n][0]), "mean": fmean(r), "seeds": r} for n, r in rates.items()}
        print(json.dumps({"measures": measures, "failures": failures}))
        return
    table = Table("Measure", "Cases", "Mean", "Range over seeds", box=None)
    for name, r in rates.items():
        table.add_row(name, str(len(marks[name][0])), f"{fmean(r):.1%}", f"{min(r):.1%} to {max(r):.1%}")
    Console().print(table)
