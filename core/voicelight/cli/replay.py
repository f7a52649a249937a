"""`voicelight replay`: what VoiceLight decides about a recording, or about a logged call."""

import json
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer
from pydantic import BaseModel, Field, ValidationError
from rich.console import Console
from rich.progress import track

from voicelight import audio, offline
from voicelight.control import commands as cmd
from voicelight.control.config import Config
from voicelight.control.events import Evidence, Preset, Transcript
from voicelight.observe import eventlog

_STDERR = Console(stderr=True)
_WORTH_READING = Evidence | cmd.Commit | cmd.Interrupt | cmd.TakeBack | cmd.Backchannel | cmd.Ignore


class _Line(BaseModel):
    file: str
    t: float = Field(ge=0, allow_inf_nan=False)
    text: str
    final: bool = True


def replay(
    files: Annotated[list[Path], typer.Argument(help="Recordings of a caller, or event logs (.jsonl).")],
    transcripts: Annotated[
        Path | None, typer.Option(help="STT results, as JSON lines of file, t, text and final.")
    ] = None,
    preset: Annotated[Preset | None, typer.Option(help="In place of balanced, or of a log's own.")] = None,
    language: Annotated[str, typer.Option(help="The caller's language.")] = "en",
    as_json: Annotated[bool, typer.Option("--json", help="Print every event as one JSON object.")] = False,
) -> None:
    """Run recordings or event logs through the controller, faster than real time."""
    given = _read_transcripts(transcripts, files) if transcripts else None
    config = Config(preset=preset or "balanced", language=language)
    quiet = len(files) == 1 or not _STDERR.is_terminal
    for file in track(files, "Replaying", console=_STDERR, transient=True, disable=quiet):
        items: Iterable[eventlog.Record]
        if file.suffix.lower() == ".jsonl":
            items = eventlog.read(file).replay(preset)
        elif given is not None:
            items = offline.run(audio.read(file), config, transcripts=given[file])
        else:
            items = offline.run(audio.read(file), config, recognise=_recogniser())
        for item in items:
            if as_json:
                print(json.dumps({"file": str(file), **eventlog.record(item)}))
            elif isinstance(item, _WORTH_READING):
                print(f"{file.name}  {item.t:7.2f}  {_describe(item)}")


def _describe(item: eventlog.Record) -> str:
    data = eventlog.record(item)
    p_end = f"p_end={data['p_end']:.2f}" if data.get("p_end") is not None else ""
    return "  ".join(filter(None, [data["type"].ljust(11), p_end, data.get("reason"), data.get("text")]))


def _read_transcripts(path: Path, files: list[Path]) -> dict[Path, list[Transcript]]:
    """A line names its recording by path, or by name where no other recording shares that."""
    by_name: dict[str, list[Path]] = defaultdict(list)
    for file in dict.fromkeys(files):
        by_name[file.name].append(file)
    found: dict[Path, list[Transcript]] = {file: [] for file in files}
    for number, text in enumerate(path.read_bytes().removeprefix(BOM_UTF8).splitlines(), 1):
        if not text.strip():
            continue
        try:
            line = _Line.model_validate_json(text)
        except ValidationError as error:
            problem = error.errors()[0]
            raise ValueError(
                f"{path}, line {number}: {' '.join(map(str, problem['loc']))} {problem['msg']}"
            ) from None
        named = Path(line.file.replace("\\", "/"))
        matches = by_name[named.name]
        if len(matches) > 1:
            if len(named.parts) == 1 and named not in matches:
                raise ValueError(
                    f"{path}, line {number}: several recordings are named {named}; give its path"
                )
            matches = [file for file in matches if file.resolve().match(str(named)) or file == named]
        for file in matches:
            found[file].append(Transcript(line.t, line.text, line.final))
    for file in (file for file, lines in found.items() if not lines):
        _STDERR.print(f"warning: {path} has no lines for {file}", markup=False)
    return found


@cache
def _recogniser() -> offline.Recogniser | None:
    if not find_spec("faster_whisper"):
        _STDERR.print(
            "No recogniser is installed (the demo extra has one), so turns are judged by sound alone."
        )
        return None
    from voicelight.speech.whisper import Whisper

    return Whisper().transcribe
