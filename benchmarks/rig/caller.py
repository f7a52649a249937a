"""The caller's side of the line: room noise, and whatever clips the script plays over it."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.rig import voices
from voicelight.audio import SAMPLE_RATE, Samples, resample

FRAME_S = 0.02
ROOM_NOISE = (np.random.default_rng(0).standard_normal(48_000 * 2) * 10 ** (-70 / 20)).astype(np.float32)


@dataclass(frozen=True, slots=True)
class Part:
    """A stretch of sound between pauses, and what the STT makes of it, if anything."""

    start: float
    end: float
    text: str = ""

    def shifted(self, seconds: float) -> "Part":
        return Part(self.start + seconds, self.end + seconds, self.text)


@dataclass(frozen=True, slots=True, eq=False)
class Clip:
    samples: Samples  # at 16 kHz
    parts: tuple[Part, ...] = ()

    def gain(self, db: float) -> "Clip":
        return replace(self, samples=self.samples * np.float32(10 ** (db / 20)))

    def transcribed(self, *texts: str) -> "Clip":
        """The same sound, with another transcript for each part."""
        return replace(self, parts=tuple(replace(p, text=t) for p, t in zip(self.parts, texts, strict=True)))


def audible_span(samples: Samples, floor: float = 0.0) -> tuple[float, float]:
    """From the first to the last 10 ms within 35 dB of the peak, and 10 dB above the `floor` power."""
    hop = SAMPLE_RATE // 100
    power = np.square(samples[: len(samples) // hop * hop]).reshape(-1, hop).mean(axis=1)
    loud = np.flatnonzero(power >= np.clip(10 * floor, power.max() * 10**-3.5, power.max() / 10))
    return float(loud[0]) / 100, float(loud[-1] + 1) / 100


def speech(*script: str | float, voice: str = voices.CALLER) -> Clip:
    """Synthesised phrases with exact pauses between them: `speech("four one five", 0.9, "five five")`."""
    pieces, parts, at = [], [], 0.0
    for item in script:
        if isinstance(item, str):
            samples = resample(voices.synthesise(item, voice).samples, voices.RATE)
            start, end = audible_span(samples)
            pieces.append(samples[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)])
            parts.append(Part(at, at + end - start, item))
        else:
            pieces.append(np.zeros(round(item * SAMPLE_RATE), np.float32))
        at += len(pieces[-1]) / SAMPLE_RATE
    return Clip(np.concatenate(pieces), tuple(parts))


def mu_law(samples: Samples) -> Samples:
    """What 8-bit mu-law companding leaves of the audio."""
    codes = np.rint(np.sign(samples) * np.log1p(255 * np.abs(samples)) / np.log(256) * 127) / 127
    return (np.sign(codes) * np.expm1(np.abs(codes) * np.log(256)) / 255).astype(np.float32)


class Caller:
    def __init__(self, now: Callable[[], float], rate: int, transcribe: Callable[[Part], None]) -> None:
        self.rate = rate
        self.parts: list[Part] = []  # in call time
        self.lag_s: list[float] = []  # how late each frame left, which is how busy the event loop is
        self._now = now
        self._transcribe = transcribe
        self._playing: list[tuple[int, Samples]] = []

    def start(self, clip: Clip, at: float | None = None) -> list[Part]:
        """Mix a clip into the line from now, or from `at`. Returns its parts in call time."""
        at = self._now() if at is None else at
        samples = clip.samples if self.rate == SAMPLE_RATE else resample(clip.samples, SAMPLE_RATE, self.rate)
        self._playing.append((round(at * self.rate), samples))
        parts = [part.shifted(at) for part in clip.parts]
        self.parts += parts
        for part in parts:
            self._transcribe(part)
        return parts

    async def play(self, clip: Clip) -> Part:
        """Play a clip until its last part ends. Returns the span from its first part to its last."""
        parts = self.start(clip)
        await asyncio.sleep(parts[-1].end - self._now())
        return Part(parts[0].start, parts[-1].end, " ".join(part.text for part in parts if part.text))

    async def run(self, send: Callable[[Samples], Awaitable[None]]) -> None:
        """Send each frame once its last sample has been spoken. An 8 kHz line is mu-law."""
        self.send = send  # which a script may replace, to break the line
        size = round(FRAME_S * self.rate)
        position = 0
        while True:
            due = (position + size) / self.rate
            await asyncio.sleep(due - self._now())
            self.lag_s.append(self._now() - due)
            frame = self._mix(position, size)
            await self.send(mu_law(frame) if self.rate == 8000 else frame)
            position += size

    def _mix(self, position: int, size: int) -> Samples:
        frame = ROOM_NOISE[position % len(ROOM_NOISE) :][:size].copy()
        self._playing = [(at, samples) for at, samples in self._playing if at + len(samples) > position]
        for at, samples in self._playing:
            skip = max(0, at - position)
            if skip < size:
                piece = samples[max(0, position - at) :][: size - skip]
                frame[skip : skip + len(piece)] += piece
        return frame
