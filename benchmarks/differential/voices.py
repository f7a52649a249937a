"""Chooses real recordings for a script's phrases, and renders them."""

import random
from collections import defaultdict
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks import recordings
from benchmarks.differential.script import Phrase
from benchmarks.rig.caller import Clip, Part
from voicelight.audio import SAMPLE_RATE, Samples, read

HOP = SAMPLE_RATE // 100
MARGIN_HOPS = 8  # kept around speech, so that no pause inside a phrase is longer than twice this
VOWEL_DB = 15  # below the peak, at most
# True transcripts must not call a tool, or take one back.
_RESERVED = {"yes", "pay", "wait"}


class Cast:
    """The recordings of one split, by what they can be used for."""

    def __init__(self, corpus: Path, split: str) -> None:
        def rows(name: str) -> list[dict]:
            return recordings.rows(corpus, name, split)

        def usable(name: str) -> list[dict]:
            return [r for r in rows(name) if r.get("text") and not _RESERVED & set(r["text"].split())]

        self.commands = rows("commands")
        self.dictation = [r for r in usable("an4") if len(r["text"].split()) > 3 and r["seconds"] < 4]
        self.spanish = [row for row in rows("fleurs") if row["language"] == "es"]
        self.coughs = rows("coughs")
        self.noises = rows("noise")
        self.rooms = sorted(f"rooms/{path.name}" for path in (corpus / "rooms").glob("*.flac"))
        speakers = defaultdict(list)
        for name in ("speechocean", "librispeech"):
            for row in usable(name):
                speakers[name, row["speaker"]].append(row)
        self.speakers = [found for found in speakers.values() if len(found) > 2 and _short(found)]


cast = cache(Cast)


def _short(rows: list[dict]) -> list[dict]:
    return [row for row in rows if row["seconds"] < 4.5]


class Voice:
    """One speaker for sentences. Single words and dictation come from corpora with other speakers."""

    def __init__(self, cast: Cast, rng: random.Random, language: str) -> None:
        self._cast, self._rng, self._english = cast, rng, language == "en"
        self._own = rng.choice(cast.speakers)
        self._command_speaker = rng.choice(cast.commands)["speaker"]

    def sentence(self) -> Phrase:
        return _true(self._rng.choice(_short(self._own)))

    def dictation(self, count: int = 1) -> Phrase:
        speaker = self._rng.choice(self._cast.dictation)["speaker"]
        return _true(
            *self._rng.choices([r for r in self._cast.dictation if r["speaker"] == speaker], k=count)
        )

    def word(self, text: str) -> Phrase:
        """A recording of that word if there is one, else of "yes"."""
        said = text.lower().strip(".?")
        fitting = [row for row in self._cast.commands if row["text"] == said]
        fitting = fitting or [row for row in self._cast.commands if row["text"] == "yes"]
        own = [row for row in fitting if row["speaker"] == self._command_speaker]
        return Phrase(text, (self._rng.choice(own or fitting)["file"],))

    def saying(self, text: str, *, ending: bool = True, pause_s: float = 0.0) -> Phrase:
        """A scripted transcript on as much real speech as it would take."""
        pool = self._own if self._english else self._cast.spanish or self._own
        seconds = round(0.25 + 0.055 * len(text), 2)
        return Phrase(text, tuple(row["file"] for row in self._rng.sample(pool, 2)), seconds, ending, pause_s)

    def cough(self) -> Phrase:
        return Phrase("", (self._rng.choice(self._cast.coughs)["file"],), 0.6, ending=False)


def _true(*rows: dict) -> Phrase:
    text = " ".join(row["text"] for row in rows)
    return Phrase(f"{text.capitalize()}.", tuple(row["file"] for row in rows))


def render(corpus: Path, phrases: tuple[Phrase, ...], level_db: float) -> Clip:
    pieces, parts, at = [], [], 0.0
    margin_s = MARGIN_HOPS * HOP / SAMPLE_RATE
    for phrase in phrases:
        samples = np.concatenate([_dense(corpus / file, speech=bool(phrase.text)) for file in phrase.files])
        if phrase.seconds:
            size = round((phrase.seconds + margin_s) * SAMPLE_RATE)
            samples = _faded(samples[-size:] if phrase.ending else samples[:size])
        samples = at_level(samples, level_db)
        loud = np.flatnonzero(_loud(samples))
        first, last = loud[0] / 100, (loud[-1] + 1) / 100
        begins = max(at, parts[-1].end + phrase.pause_s - first) if parts else 0.0
        pieces += [np.zeros(round((begins - at) * SAMPLE_RATE), np.float32), samples]
        parts.append(Part(float(begins + first), float(begins + last), phrase.text))
        at = begins + len(samples) / SAMPLE_RATE
    return Clip(np.concatenate(pieces), tuple(parts))


def at_level(samples: Samples, db: float) -> Samples:
    return samples * np.float32(10 ** (db / 20) / max(samples.std(), 1e-6))


@lru_cache(64)
def recording(path: Path) -> Samples:
    return read(path)


def _dense(path: Path, *, speech: bool) -> Samples:
    """Without its long pauses, so that the script alone says where the caller is silent."""
    samples = recording(path)
    loud = _loud(samples)
    # Clicks and breaths at the ends of a recording would get words that nobody said.
    if speech and (voiced := loud & _near(_loud(samples, VOWEL_DB) & _periodic(samples))).any():
        loud = voiced
    kept = _near(loud)
    return _faded(samples[: len(loud) * HOP].reshape(-1, HOP)[kept].ravel())


def _near(hops: np.ndarray) -> np.ndarray:
    return np.convolve(hops, np.ones(2 * MARGIN_HOPS + 1))[MARGIN_HOPS:-MARGIN_HOPS] > 0


def _periodic(samples: Samples) -> np.ndarray:
    """Which hops begin 50 ms with a pitch between 70 and 400 Hz."""
    count, size = len(samples) // HOP, 4 * HOP
    frames = sliding_window_view(np.pad(samples, (0, size)), size)[::HOP][:count]
    power = np.abs(np.fft.rfft(frames, 2 * size)) ** 2
    power[:, np.fft.rfftfreq(2 * size, 1 / SAMPLE_RATE) < 100] = 0  # A thump is no voice.
    likeness = np.fft.irfft(power)
    pitched = likeness[:, SAMPLE_RATE // 400 : SAMPLE_RATE // 70].max(axis=1) > 0.55 * likeness[:, 0]
    return np.convolve(pitched, np.ones(5))[4:] == 5


def _loud(samples: Samples, within_db: float = 25) -> np.ndarray:
    """Which hops are near the peak, and clear of the recording's own noise."""
    power = np.square(samples[: len(samples) // HOP * HOP]).reshape(-1, HOP).mean(axis=1)
    return power >= np.clip(
        4 * np.quantile(power, 0.05), power.max() * 10 ** (-within_db / 10), power.max() / 20
    )


def _faded(samples: Samples) -> Samples:
    edge = np.arange(len(samples), dtype=np.float32) / (2 * HOP)
    return samples * np.minimum(1, np.minimum(edge, edge[::-1]))
