"""Is this 16 ms speech? Silero VAD, and a small recurrent net of our own that answers sooner.

The net reads a mel spectrum, the strength of any pitch, and Silero's last answer.
`voicelight train onset` fits it.
"""

from functools import cache
from math import log10
from pathlib import Path
from typing import NamedTuple

import numpy as np

from voicelight.audio import SAMPLE_RATE, Samples
from voicelight.evidence.runtime import WEIGHTS, gru, linear, logistic, read_weights, session
from voicelight.evidence.spectrum import hann, mel_filters

HOP, WINDOW, BANDS = 256, 512, 48
HOP_S = HOP / SAMPLE_RATE
SILERO_FRAME, SILERO_CONTEXT = 512, 64
OFFSET_HOPS, HARMLESS_OFFSET = 64, 0.01
HANN, MEL = hann(WINDOW), mel_filters(BANDS, WINDOW)
# Edges, in samples, of twelve ranges of pitch from 1 kHz down to 66 Hz.
PERIODS = np.geomspace(16, 242, 13).astype(int)
INPUTS = BANDS + len(PERIODS)
ONSET_WEIGHTS = WEIGHTS / "onset.npz"


def hops(seconds: float) -> int:
    return round(seconds / HOP_S)


class Frame(NamedTuple):
    p_speech: float
    p_silero: float
    level_db: float


class Silero:
    """One stream's state in Silero VAD."""

    def __init__(self) -> None:
        self._h = self._c = np.zeros((1, 1, 128), np.float32)

    def __call__(self, frames: Samples) -> Samples:
        """The probability of speech in each row: 64 samples of context, then 512 new ones."""
        feed = {"input": frames, "h": self._h, "c": self._c}
        p_speech, self._h, self._c = session(WEIGHTS / "silero_vad.onnx").run(None, feed)
        return np.asarray(p_speech)


def net_input(windows: Samples, p_silero: Samples) -> Samples:
    """Scaled to about unit range. The floors hide anything under 16-bit rounding noise."""
    magnitude = np.abs(np.fft.rfft(windows * HANN))
    bands = np.log10(magnitude**2 @ MEL + 1e-8) / 2 + 2.5
    # Correlating magnitudes, not powers, keeps one strong formant from passing for a pitch.
    correlation = np.fft.irfft(magnitude)[..., : PERIODS[-1]]
    pitch = 6 * np.maximum.reduceat(correlation, PERIODS[:-1], axis=-1) / (correlation[..., :1] + 1e-3)
    return np.concatenate([bands, pitch, np.log(p_silero + 1e-3) / 2 + 1.5], axis=-1)


@cache
def net(path: Path = ONSET_WEIGHTS) -> dict[str, Samples]:
    return read_weights(path, version=2)


class FrameClassifier:
    """Cuts one caller's audio into frames, and classifies each as soon as it is whole."""

    def __init__(self) -> None:
        self._silero = Silero()
        self._p_silero = np.zeros(1, np.float32)
        self._state: Samples | None = None
        self._audio = np.zeros(SILERO_CONTEXT + SILERO_FRAME - HOP, np.float32)
        self._hops = 0
        self._offset = 0.0

    def push(self, samples: Samples) -> list[Frame]:
        # One sample that is not a number would stay in both nets' states for the rest of the call.
        audio = np.concatenate([self._audio, samples.clip(-1, 1)], dtype=np.float32)
        audio[np.isnan(audio)] = 0
        span = SILERO_CONTEXT + SILERO_FRAME
        frames = [self._step(audio[end - span : end]) for end in range(span, len(audio) + 1, HOP)]
        self._audio = audio[len(frames) * HOP :].copy()
        return frames

    def _step(self, audio: Samples) -> Frame:
        self._hops += 1
        # A cheap microphone adds an offset, which both nets would take for rumble.
        self._offset += (float(audio[-HOP:].sum()) / HOP - self._offset) / min(self._hops, OFFSET_HOPS)
        if abs(self._offset) > HARMLESS_OFFSET:
            audio = audio - self._offset
        if self._hops % 2 == 0:
            self._p_silero = self._silero(audio[None])
        weights = net()
        x = net_input(audio[-WINDOW:], self._p_silero)
        for layer in ("bands", "mix"):
            x = np.maximum(linear(weights, layer, x), 0)
        self._state = gru(weights, x, self._state)
        p_speech = logistic(linear(weights, "out", self._state).item())
        hop = audio[-HOP:]
        power = max(float(hop @ hop) / HOP - (float(hop.sum()) / HOP) ** 2, 1e-10)
        return Frame(p_speech, float(self._p_silero[0]), 10 * log10(power))
