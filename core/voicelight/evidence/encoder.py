"""Speech encoders that run on a stream, for the adapter to listen through."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voicelight.audio import Samples
from voicelight.evidence.ending.smart_turn import HANN, HOP, WINDOW
from voicelight.evidence.runtime import WEIGHTS, session

FRAME = 1280  # 80 ms
# The samples before a frame that its first spectrum and convolutions reach back to.
CONTEXT = 720
# Attention within one run is quadratic, so long audio goes in pieces.
LONGEST_RUN = 32 * FRAME
ENCODER_WEIGHTS = WEIGHTS / "encoder.onnx"
State = TypeVar("State")


class StreamingEncoder(Protocol[State]):
    """Frozen weights, shared by every stream. All that a stream remembers is in its state."""

    @property
    def identity(self) -> str:
        """Changes with anything that changes the features. An adapter accepts only the one it learnt on."""

    @property
    def chunk(self) -> int:
        """The fewest samples that can be encoded: a whole number of frames."""

    def start(self) -> State:
        """The state of a stream that has heard nothing."""

    def step(self, audio: Samples, states: Sequence[State]) -> tuple[Samples, list[State]]:
        """Encode each stream's next 16 kHz audio, given as [streams, a whole number of chunks].

        Returns features as [streams, frames, taps, width], and the next states; those given are spent.
        Features depend on no later chunk, on no other stream, and not on how the audio was divided.
        """


def spectra(audio: Samples) -> Samples:
    """The power spectrum of each whole 25 ms window, as [streams, windows, frequencies]."""
    spectrum = np.fft.rfft(sliding_window_view(audio, WINDOW, axis=-1)[:, ::HOP] * HANN)
    return np.asarray(spectrum.real**2 + spectrum.imag**2, np.float32)


def stacked(states: Sequence[Sequence[Samples]]) -> list[Samples]:
    """The streams' states as one batch."""
    return list(states[0]) if len(states) == 1 else [np.concatenate(p) for p in zip(*states, strict=True)]


def unstacked(batch: list[Samples]) -> list[list[Samples]]:
    """Each stream's own copy: a view would keep the whole batch alive while one stream is idle."""
    streams = len(batch[0])
    return [batch] if streams == 1 else [[part[i : i + 1].copy() for part in batch] for i in range(streams)]


class SmallEncoder:
    """Whisper-tiny's encoder, made causal by distillation: four layers that each look back 1.28 s."""

    chunk = FRAME

    def __init__(self, weights: Path = ENCODER_WEIGHTS) -> None:
        self.identity = f"voicelight-small-{hashlib.sha256(weights.read_bytes()).hexdigest()[:16]}"
        self._session = session(weights)
        inputs = self._session.get_inputs()
        self._names = [each.name for each in inputs]
        self._start = [np.zeros((1, CONTEXT), np.float32)]
        self._start += [np.zeros((1, *cache.shape[1:]), np.float32) for cache in inputs[1:]]

    def start(self) -> list[Samples]:
        return self._start

    def step(self, audio: Samples, states: Sequence[list[Samples]]) -> tuple[Samples, list[list[Samples]]]:
        before, *caches = stacked(states)
        audio, pieces = np.concatenate([before, audio], axis=1), []
        for start in range(0, audio.shape[1] - CONTEXT, LONGEST_RUN):
            power = spectra(audio[:, start : start + CONTEXT + LONGEST_RUN])
            features, *caches = self._session.run(None, dict(zip(self._names, [power, *caches], strict=True)))
            pieces.append(features)
        return np.concatenate(pieces, axis=1), unstacked([audio[:, -CONTEXT:].copy(), *caches])
