"""Made-up microphone signals, in which every 16 ms is known to be speech or not."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from voicelight.audio import SAMPLE_RATE, Samples, read
from voicelight.evidence.voice.onset import HOP, SILERO_CONTEXT, SILERO_FRAME, Silero
from voicelight.training.augment import at_level, at_speed, colour, hiss, levels_db, read_rooms, telephone
from voicelight.training.turns.corpus import Split, read_corpus

Mask = NDArray[np.bool_]
# How many clips of each corpus to use. Sets of short turns have the most onsets a second.
SPEECH = {"commands": 1000, "getgoing": 900, "an4": 250, "coffee-orders": 100, "alphanumeric": 60}
SPEECH |= {"librispeech": 200, "speechocean": 300}


def clip_paths(corpus: Path, split: Split) -> list[Path]:
    return [clip.file for clip in read_corpus(corpus, split)]


def silero_by_hop(samples: Samples) -> Samples:
    """Silero's latest answer at the end of each hop."""
    padded = np.pad(samples, (SILERO_CONTEXT, SILERO_FRAME))
    frames = sliding_window_view(padded, SILERO_CONTEXT + SILERO_FRAME)[::SILERO_FRAME]
    return np.pad(np.repeat(Silero()(frames.copy()), 2), (1, 0))[: len(samples) // HOP]


def widen(mask: Mask, before: int, after: int) -> Mask:
    return np.asarray(sliding_window_view(np.pad(mask, (after, before)), before + after + 1).any(axis=1))


def speech_mask(samples: Samples) -> Mask:
    """Speech in a clean clip, by hop: Silero says roughly where, and the level gives the edges."""
    levels = levels_db(samples)
    audible = levels > max(levels.max() - 35, np.percentile(levels, 10) + 8)
    near = widen(silero_by_hop(samples * (0.5 / (np.abs(samples).max() + 1e-6))) > 0.6, 12, 2)
    joined = ~widen(~widen(audible & near, 3, 3), 3, 3)
    return widen(~widen(~joined, 2, 2), 2, 2)


@dataclass
class Scenes:
    speech: list[tuple[Samples, Mask]]
    noises: list[Samples]
    coughs: list[Samples]
    rooms: list[Samples]
    rng: np.random.Generator

    @classmethod
    def load(cls, audio: Path, split: Split) -> "Scenes":
        rng = np.random.default_rng(0)

        def some(name: str, count: int) -> Iterable[Samples]:
            paths = clip_paths(audio / name, split)
            return (read(paths[i])[: 8 * SAMPLE_RATE] for i in rng.permutation(len(paths))[:count])

        clips = [(clip, speech_mask(clip)) for name, count in SPEECH.items() for clip in some(name, count)]
        noises = [read(path) for path in clip_paths(audio / "noise", split)]
        # Some of those who recorded a cough also spoke.
        coughs = [clip for clip in some("coughs", 1000) if (silero_by_hop(clip) > 0.9).sum() < 25]
        rooms = read_rooms(audio / "rooms")
        return cls([clip for clip in clips if clip[1].sum() > 8], noises, coughs, rooms, rng)

    def scene(self, hops: int) -> tuple[Samples, Mask]:
        """Words and noises take turns, over a background, through some microphone and line."""
        rng, size = self.rng, hops * HOP
        audio, mask = np.zeros(size, np.float32), np.zeros(hops, np.bool_)
        level, at = rng.uniform(-52, -8), int(rng.integers(30))
        while at < hops:
            if rng.random() < 0.42:
                sound, spoken = self._words()
                mask[at : at + len(spoken)] = spoken[: hops - at]
                sound = at_level(sound, level + rng.uniform(-4, 4))
            else:
                sound = at_level(self._noise(), np.clip(level + rng.uniform(-20, 18), -55, -6))
            audio[at * HOP : at * HOP + len(sound)] += sound[: size - at * HOP]
            at += len(sound) // HOP + int(rng.exponential(25))
        if rng.random() < 0.35:
            background = self.noises[rng.integers(len(self.noises))]
            background = np.resize(np.roll(background, rng.integers(len(background))), size)
            audio += at_level(background, level - rng.uniform(10, 35))
        if rng.random() < 0.7:
            audio += at_level(hiss(size, rng), level - rng.uniform(15, 50))
        if rng.random() < 0.1:
            audio = (audio * np.float32(10 ** ((rng.uniform(-6, 20) - level) / 20))).clip(-1, 1)
        return (telephone(audio) if rng.random() < 0.4 else audio.clip(-1, 1)), mask

    def _words(self) -> tuple[Samples, Mask]:
        clip, mask = self.speech[self.rng.integers(len(self.speech))]
        starts = np.flatnonzero(np.diff(mask, prepend=False) & mask)
        # The first onset of a clip is the likeliest to follow real silence.
        start = starts[0] if self.rng.random() < 0.7 else self.rng.choice(starts)
        # A noise gate cuts off all that comes before a word.
        first = max(start - int(self.rng.integers(4, 30) if self.rng.random() < 0.75 else 0), 0)
        last = start + int(self.rng.integers(25, 80))
        clip, mask, speed = clip[first * HOP : last * HOP], mask[first:last], self.rng.uniform(0.8, 1.2)
        sound = self._colour(clip, speed)
        return sound, mask[np.minimum(np.arange(len(sound) // HOP) * speed, len(mask) - 1).astype(int)]

    def _noise(self) -> Samples:
        rng = self.rng
        size, kind = int(rng.uniform(0.3, 1.3) * SAMPLE_RATE), rng.random()
        if kind < 0.1:
            return self._colour(self._notes(size), 1)
        if kind < 0.13:
            return hiss(size, rng)
        if kind < 0.2:
            return self._colour(self._knocks(size), 1)
        clips = self.coughs if kind < 0.45 else self.noises
        clip = clips[rng.integers(len(clips))]
        levels = levels_db(clip)
        loud = levels > levels.max() - 20
        rises = np.flatnonzero(np.diff(widen(loud, 0, 5), prepend=False) & loud)
        start = max(
            rng.choice(rises if rng.random() < 0.7 else np.flatnonzero(loud)) - int(rng.integers(12)), 0
        )
        # There are few dogs and babies to learn from, so each plays many others.
        return self._colour(clip[start * HOP :][:size], float(np.exp(rng.uniform(-0.35, 0.3))))

    def _notes(self, size: int) -> Samples:
        """Hold music, beeps and key tones."""
        rng, audio = self.rng, np.zeros(size, np.float32)
        partials, length = int(rng.choice([1, 1, 3, 6, 12])), int(rng.uniform(0.08, 0.8) * SAMPLE_RATE)
        t = np.arange(length, dtype=np.float32) / SAMPLE_RATE
        envelope = np.minimum(t / rng.uniform(0.002, 0.05), 1) * np.exp(-t * rng.choice([0, 3, 8]))
        for start in range(0, size, int(length * rng.uniform(1, 1.6))):
            for pitch in 130 * 2 ** (rng.integers(44, size=rng.integers(1, 4)) / 12):
                note = sum(np.sin(t * float(2 * np.pi * pitch * k)) / k for k in range(1, partials + 1))
                audio[start : start + length] += (note * envelope)[: size - start]
        return audio

    def _knocks(self, size: int) -> Samples:
        """Keys, ticks, cups and doors: a blow, and a few resonances that die away."""
        rng, audio = self.rng, np.zeros(size, np.float32)
        t = np.arange(SAMPLE_RATE // 4, dtype=np.float32) / SAMPLE_RATE
        ring = sum(np.sin(t * float(2 * np.pi * f)) for f in 80 * 2 ** rng.uniform(0, 6, rng.integers(1, 7)))
        knock = (ring + hiss(len(t), rng) * 10 ** rng.uniform(-1, 1.5)) * np.exp(
            -t / rng.uniform(0.004, 0.06)
        )
        for start in rng.integers(size, size=rng.integers(1, 9)):
            audio[start : start + len(t)] += knock[: size - start] * rng.uniform(0.3, 1)
        return audio

    def _colour(self, sound: Samples, speed: float) -> Samples:
        return colour(at_speed(sound, speed), self.rooms, self.rng)
