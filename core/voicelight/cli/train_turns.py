"""`voicelight train ...` for the turn model: its corpora, its encoder and its adapter."""

import hashlib
import json
import pkgutil
from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from collections.abc import Iterable

    from voicelight.evidence.encoder import StreamingEncoder
    from voicelight.training.turns.corpus import Clip

Folder = Annotated[Path, typer.Argument(exists=True, file_okay=False, help="A folder of recordings.")]
Corpora = Annotated[
    list[Path], typer.Argument(exists=True, file_okay=False, help="Folders with a clips.jsonl.")
]
NewCorpus = Annotated[Path, typer.Option("--output", "-o", file_okay=False, help="The new corpus's folder.")]
Run = Annotated[
    Path,
    typer.Option("--output", "-o", file_okay=False, help="The run's folder. The same command resumes it."),
]
Noise = Annotated[
    Path | None, typer.Option(exists=True, file_okay=False, help="A corpus of noises to mix in.")
]
Rooms = Annotated[Path | None, typer.Option(exists=True, file_okay=False, help="Impulse responses, as FLAC.")]
Steps = Annotated[int, typer.Option(min=1, help="Training steps.")]
Encoder = Annotated[
    str,
    typer.Option(help="small, an encoder's .onnx file, nemotron, nemotron:MODEL or package.module:factory."),
]


class Caller(StrEnum):
    left = "left"
    right = "right"
    both = "both"


def label_calls(
    folder: Folder,
    output: NewCorpus,
    caller: Annotated[Caller, typer.Option(help="The channels that hold a person.")] = Caller.both,
) -> None:
    """Label the holds, ends, backchannels and interruptions in two-channel calls."""
    from voicelight.training.turns import recordings

    _write(output, recordings.label_calls(folder, {"left": [0], "right": [1], "both": [0, 1]}[caller]))


def label_turns(
    folder: Folder,
    output: NewCorpus,
    prose: Annotated[
        bool, typer.Option("--prose", help="Read passages: a long pause counts as an end.")
    ] = False,
) -> None:
    """Label the pauses in recordings that each hold one whole turn."""
    from voicelight.training.turns import recordings

    _write(output, recordings.label_turns(folder, prose=prose))


def timelines(
    dialogues: Annotated[
        list[Path], typer.Argument(exists=True, dir_okay=False, help="Dialogues, as JSON lines.")
    ],
    output: NewCorpus,
    voice: Annotated[
        list[Path], typer.Option(exists=True, dir_okay=False, help="A Piper voice; may be repeated.")
    ],
    words: Annotated[Path | None, typer.Option(exists=True, help="A corpus of real single words.")] = None,
    sounds: Annotated[
        list[Path] | None, typer.Option(exists=True, help="A corpus of coughs or noises.")
    ] = None,
    count: Annotated[int, typer.Option(min=1, help="How many timelines, of five turns each.")] = 140,
) -> None:
    """Make a synthetic corpus: real dialogues' words, spoken by text-to-speech voices."""
    from voicelight.training.jsonl import read_rows
    from voicelight.training.turns import synthetic
    from voicelight.training.turns.corpus import read_corpus

    corpora = [rows for path in dialogues if (rows := read_rows(path, "train"))]
    if not corpora or not all(row.get("utterances") for rows in corpora for row in rows):
        raise ValueError("dialogues need a train split, and utterances in each")
    real_words = read_corpus(words, "train") if words else []
    noises = [clip for folder in sounds or [] for clip in read_corpus(folder, "train")]
    voices = [synthetic.PiperVoice(path) for path in voice]
    _write(output, synthetic.synthesise(corpora, voices, real_words, noises, output, count))


def teach(
    corpus: Annotated[
        Path, typer.Argument(exists=True, file_okay=False, help="A folder with a clips.jsonl.")
    ],
    output: NewCorpus,
    most: Annotated[int, typer.Option(min=1, help="The most pauses to ask about.")] = 1000,
) -> None:
    """Add soft labels to a corpus, from Smart Turn and from Whisper's punctuation."""
    from voicelight.training.turns import teachers
    from voicelight.training.turns.corpus import read_corpus

    _write(output, teachers.teach(read_corpus(corpus), smart_turn_model(), most))


def encoder(
    corpora: Corpora,
    output: Run,
    noise: Noise = None,
    rooms: Rooms = None,
    steps: Steps = 4500,
    teacher: Annotated[str, typer.Option(help="A Whisper model with 80 mel bands.")] = "openai/whisper-tiny",
) -> None:
    """Distil a small causal encoder from Whisper's, and write encoder.onnx. Needs no labels."""
    from transformers import WhisperModel

    from voicelight.training.turns.corpus import read_channel
    from voicelight.training.turns.distil import distil
    from voicelight.training.turns.export import export_encoder

    clips = [clip for clip in _read(corpora) if clip.split == "train"]
    _begin(output, clips, noise=noise, rooms=rooms, steps=steps, teacher=teacher)
    whisper = WhisperModel.from_pretrained(teacher, use_safetensors=True).encoder.eval()
    export_encoder(distil(whisper, clips, read_channel(noise, rooms), output, steps), output / "encoder.onnx")
    typer.echo(f"Wrote {output / 'encoder.onnx'}")


def adapter(
    corpora: Corpora,
    output: Run,
    encoder: Encoder = "small",
    noise: Noise = None,
    rooms: Rooms = None,
    hours: Annotated[float, typer.Option(min=0.001, help="How much augmented audio to encode.")] = 12,
    steps: Steps = 600,
) -> None:
    """Train the turn adapter on a frozen streaming encoder, and write adapter.onnx."""
    from voicelight.training.turns.corpus import read_channel
    from voicelight.training.turns.export import export_adapter
    from voicelight.training.turns.train import train

    clips, frozen = _read(corpora), open_encoder(encoder)
    _begin(output, clips, noise=noise, rooms=rooms, steps=steps, hours=hours, encoder=frozen.identity)
    network, aurocs = train(clips, frozen, read_channel(noise, rooms), output, hours, steps)
    export_adapter(network, frozen.identity, output / "adapter.onnx")
    for name, auroc in aurocs.items():
        typer.echo(f"{name}: AUROC {auroc:.3f} on dev")
    typer.echo(
        f"Wrote {output / 'adapter.onnx'}" + ("" if aurocs else ", uncalibrated: no dev split has 20 holds")
    )


def open_encoder(name: str) -> "StreamingEncoder[Any]":
    from voicelight.evidence.encoder import SmallEncoder

    kind, _, rest = name.partition(":")
    if kind == "nemotron":
        from voicelight.speech.nemotron import Nemotron

        return Nemotron(rest) if rest else Nemotron()
    if name == "small" or name.endswith(".onnx"):
        return SmallEncoder() if name == "small" else SmallEncoder(Path(name))
    try:
        factory = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"{name} names no encoder: {error}") from error
    return factory()  # type: ignore[no-any-return]


def smart_turn_model() -> Path:
    """Waits for the download, which a call never does."""
    from huggingface_hub import hf_hub_download

    from voicelight.evidence.ending import smart_turn

    return smart_turn.locate() or Path(hf_hub_download(smart_turn.REPOSITORY, smart_turn.FILE))


def _read(corpora: list[Path]) -> "list[Clip]":
    from voicelight.training.turns.corpus import read_corpus

    [(name, count)] = Counter(folder.resolve().name for folder in corpora).most_common(1)
    if count > 1:
        raise ValueError(f"two corpora are called {name}: rename one folder")
    return [clip for folder in corpora for clip in read_corpus(folder)]


def _write(folder: Path, clips: "Iterable[Clip]") -> None:
    from voicelight.training.turns.corpus import read_corpus, write_corpus

    write_corpus(folder, clips)
    written = read_corpus(folder)
    counts = Counter(kind for clip in written for *_, kind in clip.overlaps)
    ends = [end > 0.5 for clip in written for end in clip.ends if end is not None]
    typer.echo(
        f"{len(written)} clips: {ends.count(False)} holds, {ends.count(True)} ends, "
        f"{counts['backchannel']} backchannels, {counts['interruption']} interruptions"
    )


def _begin(folder: Path, clips: "list[Clip]", **settings: object) -> None:
    """A folder resumes only the run that began in it, so nothing stale is reused and nothing is replaced."""
    digest = hashlib.sha256("".join(clip.model_dump_json() for clip in clips).encode()).hexdigest()
    run, path = json.dumps({"version": 1, "clips": digest, **settings}, default=str), folder / "run.json"
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()) and not (path.exists() and path.read_text("utf-8") == run):
        raise FileExistsError(
            f"{folder} holds other files, or a run with other data or settings: choose another"
        )
    path.write_text(run, "utf-8")
