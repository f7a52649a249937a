"""A corpus is a folder of audio with a `clips.jsonl` that says who speaks when, and what each pause was."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, Self, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import BaseModel, Field, model_validator
from rich.console import Console
from rich.progress import track

from voicelight.audio import SAMPLE_RATE, Samples, read, read_channels
from voicelight.evidence.voice.onset import SILERO_CONTEXT, SILERO_FRAME, Silero
from voicelight.training.augment import Channel, read_rooms
from voicelight.training.jsonl import MANIFEST, read_lines

MIN_PAUSE_S = 0.2
Span = tuple[float, float]
Split = Literal["train", "dev", "test"]
Item = TypeVar("Item")
CONSOLE = Console(stderr=True)


class Clip(BaseModel):
    """One speaker's audio. Without `ends` it is one whole turn: all its pauses are holds but the last."""

    version: Literal[1] = 1
    file: Path
    channel: int | None = Field(default=None, ge=0, le=1)
    split: Split
    speaker: str = ""
    text: str | None = None
    speech: list[Span] = []
    # For the pause after each span of speech: 1 if it ended the turn, 0 if not, None if nobody knows,
    ends: list[float | None] = []
    # and how likely the teachers thought that, from the audio before it.
    taught: list[float | None] = []
    agent: list[Span] = []
    overlaps: list[tuple[float, float, Literal["backchannel", "interruption"]]] = []
    synthetic: bool = False
    corpus: str = Field(default="", exclude=True)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        count = len(self.speech)
        self.ends = self.ends or [float(i == count - 1) for i in range(count)]
        self.taught = self.taught or [None] * count
        if len(self.ends) != count or len(self.taught) != count:
            raise ValueError("ends and taught need one entry for each span of speech")
        if (np.diff([0, *np.ravel(self.speech)]) < 0).any():
            raise ValueError("spans of speech must be in order, and not overlap")
        return self

    def audio(self) -> Samples:
        return read(self.file) if self.channel is None else np.array(read_channels(self.file)[self.channel])

    def pauses(self) -> list[Span]:
        """The silence after each span of speech. The last has no end."""
        starts = [start for start, _ in self.speech[1:]]
        return [(end, start) for (_, end), start in zip(self.speech, [*starts, np.inf], strict=False)]


def read_corpus(folder: Path, split: Split | None = None) -> list[Clip]:
    clips = list(read_lines(folder / MANIFEST, Clip.model_validate_json))
    for clip in clips:
        clip.file, clip.corpus = folder / clip.file, folder.resolve().name
    return [clip for clip in clips if split in (clip.split, None)]


def write_corpus(folder: Path, clips: Iterable[Clip]) -> None:
    """The manifest appears only when it is whole, and never replaces another."""
    if (folder / MANIFEST).exists():
        raise FileExistsError(f"{folder} already holds a corpus: choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    lines = [clip.model_dump_json() + "\n" for clip in clips]
    (folder / MANIFEST).write_text("".join(lines), "utf-8")


def progress(items: Sequence[Item], doing: str) -> Iterable[Item]:
    return track(items, doing, console=CONSOLE, transient=True)


def split_of(group: str) -> Split:
    """By a hash of the conversation or speaker, so that adding recordings moves none of the others."""
    draw = hashlib.sha256(group.encode()).digest()[0] / 256
    return "train" if draw < 0.7 else "dev" if draw < 0.85 else "test"


def read_channel(noise: Path | None, rooms: Path | None) -> Channel:
    noises = [read(clip.file) for clip in read_corpus(noise, "train")] if noise else []
    return Channel(noises, read_rooms(rooms) if rooms else [])


def find_speech(samples: Samples) -> list[Span]:
    """Silero's spans of speech, with gaps under 0.1 s closed and sounds under 0.06 s dropped."""
    padded = np.pad(samples * (0.5 / (np.abs(samples).max() + 1e-3)), (SILERO_CONTEXT, SILERO_FRAME))
    frames = sliding_window_view(padded, SILERO_CONTEXT + SILERO_FRAME)[::SILERO_FRAME]
    silero = Silero()
    p_speech = np.concatenate([silero(frames[i : i + 1000].copy()) for i in range(0, len(frames), 1000)])
    edges = np.flatnonzero(np.diff(p_speech > 0.35, prepend=False, append=False)).reshape(-1, 2).tolist()
    frame_s = SILERO_FRAME / SAMPLE_RATE
    sure = [(round(a * frame_s, 3), round(b * frame_s, 3)) for a, b in edges if p_speech[a:b].max() > 0.5]
    return [(start, end) for start, end in joined(sure, 0.09) if end - start > 0.06]


def joined(spans: Iterable[Span], gap_s: float) -> list[Span]:
    """Close the gaps that are shorter than this."""
    result: list[Span] = []
    for start, end in spans:
        if result and start - result[-1][1] < gap_s:
            start = result.pop()[0]
        result.append((start, end))
    return result
