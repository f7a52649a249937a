"""How the agent's voice comes back, as power: how much at each delay, and at each frequency.

Power, unlike the waveform that a canceller needs, survives codecs and drifting clocks, and a large
room's can be learnt within a word or two.
"""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voicelight.audio import SAMPLE_RATE, Samples
from voicelight.evidence.spectrum import hann
from voicelight.evidence.voice.onset import HOP_S

WINDOW_S = 2 * HOP_S
BINS = slice(4, 112)  # 125 to 3,500 Hz, which a phone line carries
LAGS = 96  # hops: 1.5 s of delay and reverberation
LIKELY_LAGS = 44
TAPE_S = 2.5
QUIETEST = 3e-10  # in each bin: noise at about -65 dBFS

# Evidence is counted in bins of one hop. These say how much of it a belief is worth, at first and at most.
FIRST_TRUST, MOST_TRUST = 3.0, 150.0
SURPRISE = 8.0  # a bin counts as no more than this many times its expected power

_window = cache(hann)
_WANDER = np.array([0.01, 0.98, 0.01], np.float32)
_NEIGHBOURS = np.hanning(15).astype(np.float32) / 7


class Tape:
    """The last seconds of a sound, by time. Writing erases whatever followed."""

    def __init__(self, rate: int = SAMPLE_RATE) -> None:
        self.rate = rate
        self._samples = np.zeros(round(1.2 * TAPE_S * rate), np.float32)
        self._start = self._end = 0

    def write(self, samples: Samples, at_t: float) -> None:
        size, end = len(self._samples), round(at_t * self.rate) + len(samples)
        samples = samples[-round(TAPE_S * self.rate) :]
        if not self._start + len(samples) <= end <= self._start + size:
            start = end - round(TAPE_S * self.rate)
            self._samples, self._start, self._end = self._read(start, start + size), start, start + size
        at = end - len(samples) - self._start
        self._samples[self._end - self._start : at] = 0
        self._samples[at : end - self._start] = samples
        self._end = end

    def spectra(self, hops: int, end_t: float) -> Samples:
        """Power as [hops, frequencies], in the same bins and on the same scale at any sample rate."""
        size, end = round(WINDOW_S * self.rate), round(end_t * self.rate)
        hop = size // 2
        samples = self._read(end - size - (hops - 1) * hop, end)
        windows = sliding_window_view(samples, size)[::hop] if hops > 1 else samples[None]
        return np.square(np.abs(np.fft.rfft(windows * _window(size), norm="forward")[:, BINS]))

    def _read(self, start: int, end: int) -> Samples:
        samples = np.zeros(end - start, np.float32)
        first, last = max(start, self._start), min(end, self._end)
        if first < last:
            samples[first - start : last - start] = self._samples[first - self._start : last - self._start]
        return samples


class EchoPath:
    """heard[t] = colour * sum(gains[k] * played[t - k]) + noise, fitted as the call goes on.

    It starts by expecting echo at every likely delay, and each hop without one rules some out. Arguments
    are `heard` as [hops, frequencies], and for each of those hops, `played` as [LAGS, frequencies].
    """

    def __init__(self, noise: Samples, gain: float) -> None:
        # Measured over a few hops, the noise has dips that are only chance.
        self.noise = np.maximum(noise, np.convolve(noise, _NEIGHBOURS, "same")).clip(QUIETEST)
        self._prior = np.full(LAGS, gain / 10, np.float32)  # the oldest first
        self._prior[-LIKELY_LAGS:] = gain
        self.gains = self._prior.copy()
        self._colour = np.ones_like(noise)
        self._trust = np.zeros(LAGS, np.float32), np.zeros_like(noise), np.zeros_like(noise)

    def echo(self, played: Samples) -> Samples:
        return np.asarray(self._colour * (self.gains @ played))

    @property
    def delay_s(self) -> float:
        """Of the strongest likely path for which there is evidence."""
        return int((self.gains * self._trust[0])[::-1][:LIKELY_LAGS].argmax()) * HOP_S

    def reopen(self, lag: int) -> None:
        """Forget what has been learnt of delays from `lag` on."""
        older = slice(0, max(0, LAGS - lag))
        self.gains[older], self._trust[0][older] = self._prior[older], 0

    def learn(self, heard: Samples, played: Samples, *, again: bool = False) -> None:
        """Scale each term by how far the power was off where that term made most of it.

        `again` replaces the evidence so far, for going over the same hops several times.
        """
        echo = self.echo(played)
        inverse = 1 / (echo + self.noise)
        off = np.minimum(heard * inverse, SURPRISE) - 1
        both = np.stack([inverse * off, inverse], axis=-1)
        by_lag = (played @ (both * self._colour[:, None])).sum(axis=0) * self.gains[:, None]
        by_bin = (both * echo[..., None]).sum(axis=0), both.sum(axis=0) * self.noise[:, None]
        by_colour, by_noise = (np.stack([np.convolve(s, _NEIGHBOURS, "same") for s in x.T]) for x in by_bin)
        # The level is the gains' to learn: the colour would take the blame for every wrong delay.
        by_colour[0] -= by_colour[1] * by_colour[0].sum() / (by_colour[1].sum() + 1e-9)
        terms = self.gains, self._colour, self.noise
        for term, trust, (error, evidence) in zip(
            terms, self._trust, (by_lag.T, by_colour, by_noise), strict=True
        ):
            before = 0 if again else trust
            found = np.maximum(evidence + error, 0)
            term *= (FIRST_TRUST + before + found) / (FIRST_TRUST + before + evidence)
            trust[:] = np.minimum(before + found, MOST_TRUST)
        np.maximum(self.noise, QUIETEST, out=self.noise)
        # Delay wanders, and a gain that had fallen to nothing could never grow again.
        self.gains = np.convolve(self.gains, _WANDER, "same")

    def misfit(self, heard: Samples, played: Samples) -> float:
        """The Itakura-Saito divergence of the bins that rise above the noise: about 0.5 for an echo."""
        expected = self.echo(played) + self.noise
        ratio = ((heard + self.noise) / (expected + self.noise))[
            np.maximum(heard, expected) > 10 * self.noise
        ]
        return float(np.mean(ratio - np.log(ratio) - 1)) if len(ratio) > heard.size / 12 else np.inf
