"""Measures how the agent's voice comes back: how late, and how loud at each frequency."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voicelight.audio import SAMPLE_RATE, Samples
from voicelight.evidence.onset import HOP_S, WINDOW
from voicelight.evidence.spectrum import hann

WINDOW_S = WINDOW / SAMPLE_RATE
LOW_HZ, HIGH_HZ = 125, 3750  # what a phone line carries
BINS = slice(round(LOW_HZ * WINDOW_S), round(HIGH_HZ * WINDOW_S))

MATCH_S = 0.5  # this much of the microphone is compared with what was played
EARLIEST_S, LATEST_S = -0.05, 0.95
SURE = 7.5  # standard deviations; other voices reach about 6

# The power that a sound leaves in each later hop: flat while the delay may wobble, then a large room's decay.
WOBBLE_HOPS = 2
_AGE = np.arange(100)
DECAY = np.concatenate([np.full(2 * WOBBLE_HOPS + 1, 1.0), 0.5 * 0.9**_AGE + 0.03 * 0.98**_AGE])[::-1]
DECAY = (DECAY / DECAY.sum()).astype(np.float32)

_window = cache(hann)


class Tape:
    """The last few seconds of a sound, by time. Writing erases whatever followed."""

    def __init__(self, rate: int) -> None:
        self.rate = rate
        self._ring = np.zeros(5 * rate, np.float32)
        self._start = self._end = 0

    def write(self, samples: Samples, at_t: float) -> None:
        at = round(at_t * self.rate)
        gap = np.zeros(min(max(0, at - self._end), len(self._ring)), np.float32)
        kept = np.concatenate([gap, samples])[-len(self._ring) :]
        self._end = at + len(samples)
        self._start = min(max(self._start, self._end - len(self._ring)), self._end - len(kept))
        self._ring[np.arange(self._end - len(kept), self._end) % len(self._ring)] = kept

    def read(self, seconds: float, end_t: float) -> Samples:
        index = np.arange(-round(seconds * self.rate), 0) + round(end_t * self.rate)
        samples = self._ring[index % len(self._ring)]
        samples[(index < self._start) | (index >= self._end)] = 0
        return samples

    def spectra(self, hops: int, end_t: float) -> Samples:
        """Power as [hops, frequencies], in the same bins and on the same scale at any sample rate."""
        samples = self.read(WINDOW_S + (hops - 1) * HOP_S, end_t)
        size = round(WINDOW_S * self.rate)
        starts = np.linspace(0, len(samples) - size, hops).round().astype(int)
        windows = sliding_window_view(samples, size)[starts] * _window(size)
        return np.asarray(np.abs(np.fft.rfft(windows, norm="forward")[:, BINS]) ** 2, np.float32)


def find_delay(heard: Tape, played: Tape, now: float) -> tuple[float, float]:
    """The delay at which the two waveforms agree best, and by how many standard deviations.

    This is GCC-PHAT. It compares phases, so a caller with the agent's own pitch does not pass for echo.
    """
    span_s = MATCH_S + LATEST_S - EARLIEST_S
    band = slice(round(LOW_HZ * span_s), round(HIGH_HZ * span_s))

    def spectrum(tape: Tape, seconds: float, end_t: float) -> np.ndarray:
        # Differenced, since the step at a loud vowel's cut end would match any other step.
        return np.fft.rfft(np.diff(tape.read(seconds, end_t)), round(span_s * tape.rate))[band]

    cross = spectrum(played, span_s, now - EARLIEST_S) * spectrum(heard, MATCH_S, now).conj()
    steps = 8000  # a second
    match = np.abs(np.fft.ifft(cross / (np.abs(cross) + 1e-20), round(span_s * steps))) ** 2
    peak = int(match[: round((LATEST_S - EARLIEST_S) * steps)].argmax())
    # Against its neighbours, because any two sounds agree more wherever both are loud.
    around = np.take(match, np.arange(peak - 120, peak + 120), mode="wrap")
    return LATEST_S - peak / steps, float(np.sqrt(match[peak] / (np.median(around) + 1e-20)))


def reverberate(played: Samples) -> Samples:
    """The echo, at unit gain, in each hop that has the whole of `DECAY` before it."""
    return np.asarray(sliding_window_view(played, len(DECAY), axis=0) @ DECAY)


def fit_gain(heard: Samples, expected: Samples) -> Samples:
    """The power gain at each frequency, pooled with its neighbours and over the loudest moments."""

    def pooled(power: Samples) -> Samples:
        return np.convolve(power.sum(axis=0), np.hanning(17), "same").astype(np.float32)

    weight = np.sqrt(expected)
    return pooled(heard * weight) / (pooled(expected * weight) + np.float32(1e-24))
