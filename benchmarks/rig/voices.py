"""Speech with true word times, from Piper's phoneme alignments. Cached on disk."""

import hashlib
import os
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

from voicelight.audio import Samples, resample

RATE = 24_000
AGENT, CALLER = "ljspeech", "john"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")).expanduser() / "voicelight" / "rig-voices-1"


@dataclass(frozen=True, slots=True)
class Word:
    text: str
    start: float
    end: float


@dataclass(frozen=True, slots=True, eq=False)
class Speech:
    samples: Samples  # at RATE
    words: tuple[Word, ...]

    @property
    def seconds(self) -> float:
        return len(self.samples) / RATE


@cache
def synthesise(text: str, voice: str = AGENT) -> Speech:
    path = CACHE / f"{voice}-{hashlib.sha256(text.encode()).hexdigest()[:24]}.npz"
    if not path.exists():
        samples, times = _run_piper(text, voice)
        CACHE.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}.npz")
        np.savez(partial, samples=samples, times=times)
        partial.replace(path)
    with np.load(path) as saved:
        samples, times = saved["samples"], saved["times"].tolist()
    _share_gaps(samples, times)
    return Speech(samples, tuple(Word(word, *span) for word, span in zip(text.split(), times, strict=True)))


def _share_gaps(samples: Samples, times: list[list[float]]) -> None:
    """Piper sounds the edges of words during the space between them: part them where it is quietest."""
    hop = RATE // 100
    for before, after in pairwise(span for span in times if span[0] < span[1]):
        gap = samples[round(before[1] * RATE) : round(after[0] * RATE)]
        if len(gap) >= hop:
            power = np.square(gap[: len(gap) // hop * hop]).reshape(-1, hop).mean(axis=1)
            quiet = np.flatnonzero(power <= max(power.min(), 1e-5)).tolist()
            before[1], after[0] = before[1] + quiet[0] / 100, before[1] + quiet[-1] / 100
    for before, after in pairwise(times):
        if after[0] == after[1]:  # a word that is not spoken
            after[:] = before[1], before[1]


@cache
def _piper(voice: str):
    from piper import PiperVoice

    name = f"en/en_US/{voice}/medium/en_US-{voice}-medium.onnx"
    model, config = (hf_hub_download("rhasspy/piper-voices", name + end) for end in ("", ".json"))
    return PiperVoice.load(model, config, include_alignments=True)


def _run_piper(text: str, voice: str) -> tuple[Samples, list[tuple[float, float]]]:
    from piper import SynthesisConfig

    piper = _piper(voice)
    config = SynthesisConfig(noise_scale=0, noise_w_scale=0, volume=0.5)  # Without noise it is repeatable.
    chunks = list(piper.synthesize(text, config, include_alignments=True))
    rate = piper.config.sample_rate
    phonemes, spans, at = [], [], 0.0
    for alignment in (alignment for chunk in chunks for alignment in chunk.phoneme_alignments):
        start, at = at, at + alignment.num_samples / rate
        if alignment.phoneme.isalpha():
            phonemes.append(alignment.phoneme)
            spans.append((start, at))

    # The sentence's phonemes know nothing of written words, so match them with each word's own.
    words = text.split()
    alone = [(i, p) for i, w in enumerate(words) for part in piper.phonemize(w) for p in part if p.isalpha()]
    owned = [[] for _ in words]
    for _, a0, a1, b0, b1 in SequenceMatcher(None, [p for _, p in alone], phonemes, False).get_opcodes():
        for b in range(b0, b1):
            a = min(a0 + (b - b0) * (a1 - a0) // (b1 - b0), len(alone) - 1)
            owned[alone[a][0]].append(spans[b])
    times, end = [], 0.0
    for own in owned:
        start, end = (own[0][0], own[-1][1]) if own else (end, end)
        times.append((start, end))
    audio = np.concatenate([np.zeros(1, np.float32), *(chunk.audio_float_array for chunk in chunks)])
    return resample(audio, rate, RATE), times
