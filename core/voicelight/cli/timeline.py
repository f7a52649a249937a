"""`voicelight timeline`: an event log as a page."""

from pathlib import Path
from typing import Annotated

import typer

from voicelight.observe import eventlog
from voicelight.observe.timeline import render


def timeline(
    log: Annotated[Path, typer.Argument(help="A call's event log.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The page to write, by default beside the log.")
    ] = None,
) -> None:
    """Draw a logged call as one self-contained HTML page."""
    page = render(map(eventlog.record, eventlog.read(log).records))
    output = output or log.with_suffix(".html")
    if output.exists() and output.samefile(log):
        raise ValueError(f"{output} is the log itself; choose another --output")
    output.write_text(page, encoding="utf-8")
    print(output)
