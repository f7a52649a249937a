"""Labelled pauses to evaluate on, from a `labels.csv`, eot-bench's own files, or a corpus."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from voicelight.audio import SAMPLE_RATE, Samples, read, read_channels
from voicelight.training.augment import room_noise
from voicelight.training.jsonl import MANIFEST, first_problem, read_lines
from voicelight.training.turns.corpus import MIN_PAUSE_S, Split, read_corpus, split_of

LABELS = "labels.csv"
LONGEST_PAUSE_S = 5.0
SCORED_AFTER_S = 0.2
FADE = SAMPLE_RATE // 50
Seconds = Annotated[
    float, BeforeValidator(lambda v: v.replace(",", ".") if isinstance(v, str) else v), Field(ge=0, lt=1e6)
]


@dataclass(frozen=True)
class Pause:
    start: float
    end: float
    ends_turn: bool
    text: str | None = None  # What the caller had said by then.

    @property
    def scored(self) -> bool:
        return self.ends_turn or MIN_PAUSE_S <= round(self.end - self.start, 6) <= LONGEST_PAUSE_S


@dataclass
class Turn:
    name: str
    source: Path | bytes
    speaker: str
    split: Split
    corpus: str
    prompt: str = ""
    language: str = "en"
    channel: int | None = None
    pauses: list[Pause] = field(default_factory=list)

    def audio(self) -> Samples:
        if isinstance(self.source, bytes):
            with TemporaryDirectory() as folder:
                (path := Path(folder, "audio")).write_bytes(self.source)
                try:
                    return read(path)
                except ValueError as error:
                    raise ValueError(f"the audio of turn {self.name} cannot be decoded") from error
        return (
            read(self.source) if self.channel is None else np.array(read_channels(self.source)[self.channel])
        )


def spliced(sound: Samples, noise: Samples) -> Samples:
    """One after the other, fading across so that there is no click to learn from."""
    fade = min(FADE, len(sound), len(noise))
    out = np.concatenate([sound, noise], dtype=np.float32)
    rising = np.linspace(0, 1, fade)
    out[len(sound) - fade : len(sound)] *= np.sqrt(1 - rising)
    out[len(sound) - fade : len(sound)] += noise[:fade][::-1] * np.sqrt(rising)
    return out


def heard_before(audio: Samples, pause_s: float, *, last_pause_s: float) -> Samples:
    """The audio up to 0.2 s into a pause.

    If the clip stops sooner than that after its last pause, room noise fills the rest, and fills as
    much of every other pause, so that it says nothing about which one ends the turn.
    """
    wanted = round((pause_s + SCORED_AFTER_S) * SAMPLE_RATE)
    missing = round((last_pause_s + SCORED_AFTER_S) * SAMPLE_RATE) - len(audio)
    if missing <= 0:
        return audio[:wanted]
    real = audio[: wanted - min(missing, round(SCORED_AFTER_S * SAMPLE_RATE))]
    return spliced(real, room_noise(real, wanted - len(real), np.random.default_rng(0)))


class _Label(BaseModel):
    turn_id: str
    audio_file: str
    pause_start: Seconds
    pause_end: Seconds
    label: Annotated[Literal["hold", "eot"], BeforeValidator(str.lower)]
    speaker: str = ""
    split: Annotated[Split, BeforeValidator(str.lower)] | None = None
    corpus: str = ""
    language: str = "en"
    prompt: str = ""
    text: str = ""


class _Silence(BaseModel):
    start: Seconds
    end: Seconds


class _BenchRow(BaseModel):
    id: str | int
    language: str = "en"
    audio: str | dict[str, Any]
    silence_spans: list[_Silence] = Field(min_length=1)
    messages: list[dict[str, Any]] | None = None


def read_turns(folder: Path) -> list[Turn]:
    if (folder / LABELS).exists():
        turns = _from_labels(folder / LABELS)
    elif (folder / MANIFEST).exists():
        turns = list(_from_corpus(folder))
    else:
        paths = [path for kind in ("parquet", "jsonl") for path in sorted(folder.rglob(f"[!.]*.{kind}"))]
        turns = [turn for path in paths for turn in _from_bench(path, folder.resolve().name)]
    if not turns:
        raise ValueError(
            f"{folder} has no pauses in a {LABELS}, a {MANIFEST}, or eot-bench's Parquet or JSONL"
        )
    return turns


def csv_rows(path: Path, required: list[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Line numbers and filled cells, from below the first line that names the first required column."""
    try:
        lines = path.read_text("utf-8-sig").splitlines(keepends=True)
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8: save it as 'CSV UTF-8'") from None
    top = next((i for i, line in enumerate(lines) if required[0] in line.lower().replace(" ", "_")), 0)
    reader = csv.reader(
        lines[top:], delimiter=max(",;\t|", key="".join(lines[top : top + 1]).count), skipinitialspace=True
    )
    names = [name.strip().lower().replace(" ", "_") for name in next(reader, [])]
    if wrong := [name for name in required if names.count(name) != 1]:
        raise ValueError(f"{path} needs exactly one column of each of these names: {', '.join(wrong)}")
    for cells in reader:
        if any(cell.strip() for cell in cells[len(names) :]):
            raise ValueError(f"{path}, line {top + reader.line_num}: more cells than columns")
        if row := {name: cell.strip() for name, cell in zip(names, cells, strict=False) if cell.strip()}:
            yield top + reader.line_num, row


def _from_labels(path: Path) -> list[Turn]:
    turns: dict[tuple[str, str], Turn] = {}
    for line, cells in csv_rows(path, ["turn_id", "audio_file", "pause_start", "pause_end", "label"]):
        try:
            row = _Label.model_validate(cells)
        except ValidationError as error:
            raise ValueError(f"{path}, line {line}: {first_problem(error)}") from None
        file, speaker = path.parent / row.audio_file.replace("\\", "/"), row.speaker or row.turn_id
        if row.pause_end < row.pause_start:
            raise ValueError(f"{path}, line {line}: the pause ends before it starts")
        if not file.is_file():
            raise ValueError(f"{path}, line {line}: {file} does not exist")
        split, corpus = row.split or split_of(speaker), row.corpus or path.resolve().parent.name
        turn = Turn(row.turn_id, file, speaker, split, corpus, row.prompt, row.language)
        pause = Pause(row.pause_start, row.pause_end, row.label == "eot", row.text or None)
        turns.setdefault((row.turn_id, row.audio_file), turn).pauses.append(pause)
    return list(turns.values())


def _from_corpus(folder: Path) -> Iterator[Turn]:
    for clip in read_corpus(folder):
        name = clip.file.name
        turn = Turn(name, clip.file, clip.speaker or name, clip.split, clip.corpus, channel=clip.channel)
        labelled = zip(clip.pauses(), clip.ends, strict=True)
        turn.pauses = [Pause(start, end, ends == 1) for (start, end), ends in labelled if ends in (0, 1)]
        if turn.pauses:
            yield turn


def _from_bench(path: Path, corpus: str) -> Iterator[Turn]:
    """The last silence of each row ends its turn."""
    rows: list[Any]
    if path.suffix == ".parquet":
        from pyarrow import parquet

        rows = parquet.read_table(path).to_pylist()
    else:
        rows = list(read_lines(path, str))
    for number, fields in enumerate(rows, 1):
        try:
            row = (_BenchRow.model_validate_json if isinstance(fields, str) else _BenchRow.model_validate)(
                fields
            )
        except ValidationError as error:
            raise ValueError(f"{path}, row {number}: {first_problem(error)}") from None
        audio: dict[str, Any] = row.audio if isinstance(row.audio, dict) else {"path": row.audio}
        source = (
            audio["bytes"] if isinstance(audio.get("bytes"), bytes) else path.parent / str(audio.get("path"))
        )
        said = [str(m.get("content")) for m in row.messages or [] if m.get("role") == "assistant"]
        name, spans = str(row.id), sorted(row.silence_spans, key=lambda span: span.start)
        turn = Turn(name, source, name, split_of(name), corpus, said[-1] if said else "", row.language)
        turn.pauses = [Pause(span.start, span.end, span is spans[-1]) for span in spans]
        yield turn
