"""`voicelight train wording`, and the trainers of the other models that ship in the package."""

from pathlib import Path
from typing import Annotated

import typer

Output = Annotated[Path, typer.Option("--output", "-o", dir_okay=False, help="The file to write.")]
Audio = Annotated[Path, typer.Argument(exists=True, file_okay=False, help="A folder of audio corpora.")]


def wording(
    data: Annotated[
        Path, typer.Argument(exists=True, file_okay=False, help="A folder that holds dialogue/NAME.jsonl.gz.")
    ],
    output: Output = Path("wording.npz"),
) -> None:
    """Train the model that tells from the words whether a turn is over, or is only a backchannel."""
    from voicelight.training.wording import train

    train(data, _writable(output))


def onset(audio: Audio, output: Output = Path("onset.npz")) -> None:
    """Train the net that hears the start of a word."""
    from voicelight.training.onset import train

    train(audio, _writable(output))


def fusion(
    audio: Audio,
    turns: Annotated[
        Path, typer.Argument(exists=True, dir_okay=False, help="Turns, transcribed pause by pause.")
    ],
    output: Output = Path("fusion.json"),
    split: Annotated[str, typer.Option(help="Turns that none of the sources was trained on.")] = "dev",
) -> None:
    """Fit the weight of each source of end-of-turn evidence."""
    from voicelight.training.fusion import fit, pauses

    _writable(output)
    fit(pauses(turns, audio, split)).save(output)


def _writable(output: Path) -> Path:
    """Fails before the long work, and not after it."""
    if output.exists():
        raise FileExistsError(f"{output} exists: remove it, or name another file with --output")
    output.parent.mkdir(parents=True, exist_ok=True)
    return output
