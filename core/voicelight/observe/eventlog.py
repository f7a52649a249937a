"""The event log: JSON lines of all that the controller was told and decided.

The first line gives the format's version and the configuration. Feeding the logged events to a
new controller gives the logged commands.
"""

import json
import re
import uuid
import wave
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, TypeAdapter

from voicelight import audio
from voicelight.control import words
from voicelight.control.commands import Command
from voicelight.control.config import Config, check_choice
from voicelight.control.controller import Controller
from voicelight.control.events import Event, Prepared, Preset, PresetChanged, Tick
from voicelight.latency import Latency
from voicelight.playout import Cut

VERSION = 2  # has more kinds of record than format 1, which is read as it is


@dataclass(frozen=True, slots=True)
class QuestionEnding:
    """Playback reached the last second of a question. Only format 1 has it."""

    t: float


Record = Event | Command | Cut | Latency | QuestionEnding

_NAMES = {kind: re.sub(r"(?<!^)(?=[A-Z])", "_", kind.__name__).lower() for kind in get_args(Record)}
_KINDS = {name: kind for kind, name in _NAMES.items()}
_SPOKEN_FIELDS = ("text", "agent_text", "word", "heard", "unheard")


class _Options(BaseModel):
    """The part of the configuration that the controller's decisions depend on."""

    preset: Preset
    language: str
    acknowledgements: list[str]
    bridges: list[str] | None
    reply_timeout_s: float
    tool_timeout_s: float
    max_tool_rounds: int
    log_words: bool


def type_name(item: Record) -> str:
    return _NAMES[type(item)]


def record(item: Record) -> dict[str, Any]:
    """An event or command as JSON data."""
    return {"type": type_name(item), **asdict(item)}


class EventLog:
    """Writes one call's log. It never overwrites a file."""

    def __init__(self, place: Path | str, config: Config, *, prepares: Prepared) -> None:
        path = Path(place)
        if path.is_dir() or str(place).endswith("/"):
            path /= f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:8]}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        self._log_words = config.log_words
        self._wav: wave.Wave_write | None = None
        self._resampler = audio.Resampler()
        with ExitStack() as files:
            self._file = files.enter_context(path.open("x", encoding="utf-8", buffering=1))
            if config.log_audio:
                sound = files.enter_context(path.with_name(f"{path.stem}.wav").open("xb"))
                self._wav = files.enter_context(wave.open(sound, "wb"))
                self._wav.setparams((1, 2, audio.SAMPLE_RATE, 0, "NONE", ""))
            self._files = files.pop_all()
        options = {name: getattr(config, name) for name in _Options.model_fields}
        options["acknowledgements"] = sorted(config.acknowledgements)
        self._write({"type": "voicelight_log", "version": VERSION, "prepares": prepares, "config": options})

    def write(self, item: Record) -> None:
        data = record(item)
        if not self._log_words:
            data |= {k: " ".join("•" for _ in words.split(data[k])) for k in _SPOKEN_FIELDS if k in data}
        self._write(data)

    def write_audio(self, samples: audio.Samples, rate: int) -> None:
        if self._wav:
            self._wav.writeframes(audio.to_pcm(self._resampler.push(samples, rate)))

    def close(self) -> None:
        self._files.close()

    def _write(self, data: dict[str, Any]) -> None:
        self._file.write(json.dumps(data) + "\n")


@dataclass(frozen=True, slots=True)
class LoggedCall:
    config: Config
    prepares: Prepared
    records: list[Record]

    def replay(self, preset: Preset | None = None) -> Iterator[Command]:
        """What the controller decides on the logged events, with the logged preset or another."""
        if not self.config.log_words:
            raise ValueError("this log was written without words, so its decisions cannot be replayed")
        config = replace(self.config, preset=preset) if preset else self.config
        controller = Controller(config, prepares=self.prepares)
        for event in self.records:
            if not isinstance(event, Event) or (preset and isinstance(event, Tick | PresetChanged)):
                continue
            while preset and controller.deadline <= event.t:
                yield from controller.handle(Tick(controller.deadline))
            yield from controller.handle(event)


def read(path: Path) -> LoggedCall:
    """Open a log. A last line cut short by a crash is left out."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    try:
        header = json.loads(lines[0][1])
        if (version := header["version"]) in (1, VERSION):
            config = Config(**dict(_Options(**header["config"])))
            check_choice("prepares", header["prepares"], Prepared)
    except (IndexError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not a VoiceLight event log") from error
    if version not in (1, VERSION):
        raise ValueError(f"{path} has log format {version}, and this release reads formats up to {VERSION}")
    adapters = {name: TypeAdapter(kind) for name, kind in _KINDS.items()}
    records: list[Record] = []
    for number, line in lines[1:]:
        try:
            data = json.loads(line, parse_float=_finite, parse_constant=_finite)
            records.append(adapters[data["type"]].validate_python(data))
        except (KeyError, TypeError, ValueError) as error:
            if number == lines[-1][0] and not text.rstrip(" ").endswith(("\n", "}")):
                break
            raise ValueError(f"{path}, line {number}: not an event or command") from error
    return LoggedCall(config, header["prepares"], records)


def _finite(number: str) -> float:
    if not abs(float(number)) < 1e9:
        raise ValueError(f"{number} is neither a time in a call nor a probability")
    return float(number)
