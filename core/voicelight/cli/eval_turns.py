"""`voicelight eval turns` and `voicelight eval overlap`."""

import math
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from voicelight.cli.train_turns import Corpora, Encoder, open_encoder, smart_turn_model

if TYPE_CHECKING:
    from voicelight.evidence.adapter import Adapter


class Split(StrEnum):
    train = "train"
    dev = "dev"
    test = "test"


Weights = Annotated[
    Path | None, typer.Option(exists=True, dir_okay=False, help="In place of the shipped one.")
]
OneSplit = Annotated[Split | None, typer.Option(help="Report this split alone.")]
Telephone = Annotated[bool, typer.Option("--telephone", help="Pass the audio through 8 kHz mu-law first.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
SHARES = ("cutoffs", "recall", "false_stops")


def turns(
    folders: Annotated[
        list[Path],
        typer.Argument(
            exists=True, file_okay=False, help="Each has a labels.csv, a clips.jsonl or eot-bench's files."
        ),
    ],
    adapter: Weights = None,
    encoder: Encoder = "small",
    split: OneSplit = None,
    telephone: Telephone = False,
    transcribe: Annotated[bool, typer.Option("--transcribe", help="Get English words from Whisper.")] = False,
    plot: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Draw the frontier in a new SVG or PNG.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Measure false cutoffs against waiting time, beside a silence timer and Smart Turn."""
    from voicelight.training.turns import evaluate
    from voicelight.training.turns.pauses import read_turns

    if plot and (plot.exists() or not plot.parent.is_dir() or plot.suffix not in (".svg", ".png", ".pdf")):
        raise ValueError(f"{plot} must be a new .svg, .png or .pdf file in a folder that exists")
    # The locked protocol chooses on dev what it reports on test.
    wanted = {None: set(Split), Split.test: {Split.dev, Split.test}}.get(split, {split})
    chosen = [turn for folder in folders for turn in read_turns(folder) if turn.split in wanted]
    words = None
    if transcribe:
        from voicelight.speech.whisper import Whisper

        words = Whisper().transcribe
    table = evaluate.score(
        chosen, _open(adapter, encoder), smart_turn_model(), phone=telephone, transcribe=words
    )
    _show(evaluate.report(table, split), as_json=as_json)
    if plot:
        evaluate.plot(table, split, plot)


def overlap(
    corpora: Corpora,
    adapter: Weights = None,
    encoder: Encoder = "small",
    split: OneSplit = None,
    telephone: Telephone = False,
    as_json: AsJson = False,
) -> None:
    """Measure how well interruptions are told from backchannels, beside a timer."""
    from voicelight.training.turns import overlaps
    from voicelight.training.turns.corpus import read_corpus

    clips = [clip for folder in corpora for clip in read_corpus(folder) if split in (clip.split, None)]
    _show(overlaps.report(clips, _open(adapter, encoder), phone=telephone), as_json=as_json)


def _open(weights: Path | None, encoder: str) -> "Adapter":
    from voicelight.evidence.adapter import ADAPTER_WEIGHTS, Adapter

    return Adapter(weights or ADAPTER_WEIGHTS, open_encoder(encoder))


def _show(report: dict[str, Any], *, as_json: bool) -> None:
    if as_json:
        from pydantic_core import to_json

        typer.echo(to_json(report, inf_nan_mode="null"))
        return
    for name, part in {"All": report, **report.get("corpora", {})}.items():
        counts = ", ".join(f"{count} {what}" for what, count in part.items() if isinstance(count, int))
        _table(f"{name}: {counts}. A constant has Brier {part['prior_brier']:.3f}.", part["systems"])
    if "locked" in report:
        _table("Locked: the quickest policy with at most 5% cutoffs on dev, run on test.", report["locked"])


def _table(title: str, systems: dict[str, dict[str, Any]]) -> None:
    names = list(
        dict.fromkeys(name for figures in systems.values() for name in figures if name != "intervals")
    )
    columns = [Column(name.replace("_", " "), overflow="fold") for name in names]
    table = Table(Column(no_wrap=True), *columns, title=Text(title), box=None, padding=(0, 1, 0, 0))
    for system, figures in systems.items():
        table.add_row(system, *(_number(name, figures.get(name)) for name in names))
        if spans := figures.get("intervals"):
            cells = ("-".join(_number(name, x).rstrip("%") for x in spans.get(name, ())) for name in names)
            table.add_row("  95% range", *cells, style="dim")
    Console().print(table, "")


def _number(name: str, value: float | None) -> str:
    if value is None or math.isnan(value):
        return "" if value is None else "never"
    return f"{value:.1%}" if name.startswith(SHARES) else f"{value:.2f}"
