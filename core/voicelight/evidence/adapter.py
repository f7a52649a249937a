"""Voice-Light's causal adapter: it listens all through a call, so its score is ready when a pause begins.

An `Adapter` holds the weights, and is shared. A `Stream` holds one call's state, and is a source for
the judge. However the audio is divided, and whichever streams are batched, the scores are the same.
"""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from voicelight.audio import SAMPLE_RATE, Samples
from voicelight.evidence.encoder import FRAME, SmallEncoder, StreamingEncoder, stacked, unstacked
from voicelight.evidence.runtime import WEIGHTS, session

ADAPTER_WEIGHTS = WEIGHTS / "adapter.onnx"
FORMAT = "voicelight-adapter-1"
EVENTS = ("completion", "continuation", "agent_backchannel", "backchannel", "floor_take")
ACTIVITY_S = ((0.0, 0.2), (0.2, 0.5), (0.5, 1.0), (1.0, 1.5))
HEADS = ("end", *EVENTS, *(f"speaks_by_{end_s}_s" for _, end_s in ACTIVITY_S))
# After this much audio a fresh stream scores about as one that has heard the whole call.
HISTORY_S = 8.0
# Reading the weights costs more than one frame's arithmetic, so frames are saved up until they are needed.
SAVED_UP = 6 * FRAME
LONGEST_BACKLOG = 30 * SAMPLE_RATE

_BACKGROUND = ThreadPoolExecutor(1, "voicelight-adapter")


class Scores(NamedTuple):
    p_end: float  # Meaningful in a pause,
    p_backchannel: float  # and these two while the caller talks over the agent.
    p_floor_take: float


_SCORED = [HEADS.index(head) for head in ("end", "backchannel", "floor_take")]


class Adapter:
    """`weights` is a file from `voicelight train adapter`, and `encoder` the one that it was trained on."""

    def __init__(self, weights: Path = ADAPTER_WEIGHTS, encoder: StreamingEncoder[Any] | None = None) -> None:
        self.encoder: StreamingEncoder[Any] = encoder or SmallEncoder()
        try:
            self._session = session(weights)
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise ValueError(f"{weights} cannot be opened as an adapter: {error}") from error
        about = self._session.get_modelmeta().custom_metadata_map
        if about.get("format") != FORMAT:
            raise ValueError(f"{weights} is not an adapter in the format {FORMAT}: train it again")
        if about["encoder"] != self.encoder.identity:
            raise ValueError(
                f"{weights} was trained on the encoder {about['encoder']}, not on {self.encoder.identity}"
            )
        inputs = self._session.get_inputs()
        self._names = [each.name for each in inputs]
        self._start = [np.zeros((1, *each.shape[1:]), np.float32) for each in inputs[2:]]

    def start(self) -> list[Samples]:
        """The state of a stream that has heard nothing."""
        return self._start

    def heads(
        self, features: Samples, speaking: Samples, states: Sequence[list[Samples]]
    ) -> tuple[Samples, list[list[Samples]]]:
        """Every probability, as [streams, frames, HEADS]. `speaking` is the agent's, as [streams, frames]."""
        feed = dict(zip(self._names, [features, speaking, *stacked(states)], strict=True))
        heads, *batch = self._session.run(None, feed)
        return heads, unstacked(batch)

    def read(
        self, features: Samples, speaking: Samples, states: Sequence[list[Samples]]
    ) -> tuple[list[Scores], list[list[Samples]]]:
        """Each stream's scores at its last frame, and its next state."""
        heads, after = self.heads(features, speaking, states)
        return [Scores(*row) for row in heads[:, -1, _SCORED].tolist()], after

    def step(self, streams: Sequence["Stream"], most: int = LONGEST_BACKLOG) -> None:
        """Advance the ready streams in one batch, by as many chunks as they all have, up to `most` samples.

        A stream may hear more meanwhile, but must not be stepped by two threads at once.
        """
        ready = [stream for stream in streams if stream.ready]
        if not ready:
            return
        chunk = self.encoder.chunk
        size = max(min(most, *(stream.waiting for stream in ready)) // chunk, 1) * chunk
        audio, speaking = map(np.stack, zip(*(stream._take(size) for stream in ready), strict=True))
        features, encoded = self.encoder.step(audio, [stream._encoded for stream in ready])
        scores, states = self.read(features, speaking, [stream._state for stream in ready])
        for stream, *results in zip(ready, scores, encoded, states, strict=True):
            stream.scores, stream._encoded, stream._state = results  # type: ignore[assignment]
            stream.consumed += size


@cache
def shipped() -> Adapter:
    return Adapter()


class Stream:
    """One caller. With `background` off, nothing is computed until `p_end` or `Adapter.step` is called."""

    name = "adapter"

    def __init__(self, adapter: Adapter | None = None, *, background: bool = True) -> None:
        self.adapter = adapter or shipped()
        self.scores: Scores | None = None
        self.consumed = 0  # Samples that the scores cover, or that were dropped before them.
        self.waiting = 0
        self._encoded, self._state = self.adapter.encoder.start(), self.adapter.start()
        self._audio = bytearray()
        self._speaking: list[bool] = []  # At the end of each whole frame that waits.
        self._background = background
        self._job: Future[None] | None = None
        self._buffering, self._stepping = Lock(), Lock()

    @property
    def ready(self) -> bool:
        return self.waiting >= self.adapter.encoder.chunk

    def hear(self, samples: Samples, *, agent_speaking: bool) -> None:
        # One NaN would stay in the recurrent state for the rest of the call.
        if not np.abs(samples).max(initial=0) <= 1:
            samples = np.nan_to_num(samples).clip(-1, 1)
        with self._buffering:
            self._audio += samples.astype(np.float32, copy=False).tobytes()
            self.waiting += len(samples)
            self._speaking += [agent_speaking] * (self.waiting // FRAME - len(self._speaking))
            if (stale := (self.waiting - LONGEST_BACKLOG) // FRAME * FRAME) > 0:
                self._drop(stale)
                self.consumed += stale
        if self._background and self.waiting >= SAVED_UP and (self._job is None or self._job.done()):
            self._job = _BACKGROUND.submit(self._catch_up, SAVED_UP)

    def start_turn(self) -> None:
        """Nothing is reset: the adapter was trained on streams that run from turn to turn."""

    def p_end(self) -> float | None:
        self._catch_up(0)
        job = self._job
        if job and job.done():
            job.result()
        return self.scores.p_end if self.scores else None

    def _catch_up(self, least: int) -> None:
        """Int8 rounding depends on where steps begin, so they begin at the same places whenever this runs."""
        with self._stepping:
            end = self.consumed + self.waiting
            while end - self.consumed >= max(least, self.adapter.encoder.chunk):
                self.adapter.step([self], min(SAVED_UP, end - self.consumed))

    def _take(self, size: int) -> tuple[Samples, Samples]:
        with self._buffering:
            audio = np.frombuffer(self._audio[: 4 * size], np.float32)
            speaking = np.array(self._speaking[: size // FRAME], np.float32)
            self._drop(size)
        return audio, speaking

    def _drop(self, size: int) -> None:
        del self._audio[: 4 * size], self._speaking[: size // FRAME]
        self.waiting -= size
