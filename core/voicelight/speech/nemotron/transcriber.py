"""One caller's audio through the shared model: transcripts for the framework, evidence for the judge."""

import asyncio
import threading
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from voicelight.audio import SAMPLE_RATE, Resampler, Samples
from voicelight.evidence.adapter import Adapter
from voicelight.evidence.encoder import FRAME
from voicelight.speech.nemotron.model import Hypothesis, Nemotron
from voicelight.speech.nemotron.segments import QUIET_S, Segments, Transcript

LONGEST_BACKLOG_S = 600.0
LONGEST_STEP_S = 4.0  # a stream that is catching up keeps the others waiting for no more audio than this
AUDIO_IDLE_S = 0.5  # with no audio for this long, the caller is taken to be silent
EVIDENCE_PATIENCE_S = 0.1
STALE_S = 0.5  # beyond a chunk

# The streams take turns: PyTorch already spreads one step over the cores or the GPU.
_MODEL_THREAD = ThreadPoolExecutor(1, "voicelight-nemotron")


class Taps:
    """An `AcousticSource` with no encoder: the adapter reads the recogniser's own layers."""

    name = "adapter"

    def __init__(self, adapter: Adapter, chunk: int) -> None:
        self.caught_up = threading.Event()
        self._adapter, self._state = adapter, adapter.start()
        self._fresh = chunk + STALE_S * SAMPLE_RATE
        self._speaking = False
        self._heard_since = 0
        self._p_end: float | None = None

    def read(self, features: Samples) -> None:
        speaking = np.full((1, len(features)), self._speaking, np.float32)
        [scores], [self._state] = self._adapter.read(features[None], speaking, [self._state])
        self._p_end, self._heard_since = scores.p_end, 0

    def hear(self, samples: Samples, *, agent_speaking: bool) -> None:
        self._speaking = agent_speaking
        self._heard_since += len(samples)

    def start_turn(self) -> None:
        pass

    def p_end(self) -> float | None:
        if not self.caught_up.wait(EVIDENCE_PATIENCE_S) or self._heard_since > self._fresh:
            raise TimeoutError("the recogniser is behind the caller, or is not being given the audio")
        return self._p_end


class Transcriber:
    """Give it audio with `hear` while reading `transcripts`. The encoder is never reset in a call."""

    def __init__(self, model: Nemotron) -> None:
        self.acoustic_source = Taps(model.adapter, model.chunk) if model.adapter else None
        self._model = model
        self._state, self._hypothesis = model.start(), Hypothesis()
        self._resampler, self._segments = Resampler(), Segments()
        self._waiting: list[Samples] = []
        self._heard = self._read = 0
        self._ended = False
        self._padded = True  # no audio has come since silence was added to draw out the last word
        self._wake = asyncio.Event()

    def hear(self, samples: Samples, rate: int) -> None:
        if self._heard - self._read + len(samples) * SAMPLE_RATE / rate > LONGEST_BACKLOG_S * SAMPLE_RATE:
            raise OSError(f"over {LONGEST_BACKLOG_S:g} s of audio is waiting for {self._model.name}")
        self._add(self._resampler.push(samples, rate))
        self._padded = False

    def flush(self) -> None:
        """Say that the caller has stopped, so that the words so far become final sooner."""
        self._segments.flush(self._heard / SAMPLE_RATE)

    def end(self) -> None:
        """Say that no more audio will come. `transcripts` ends once the rest is final."""
        self._ended = True
        self._add_silence()

    async def transcripts(self) -> AsyncIterator[Transcript]:
        loop, chunk = asyncio.get_running_loop(), self._model.chunk
        while True:
            chunks = min(self._heard - self._read, round(LONGEST_STEP_S * SAMPLE_RATE)) // chunk
            if chunks:
                audio = np.concatenate(self._waiting) if len(self._waiting) > 1 else self._waiting[0]
                self._waiting = [audio[chunks * chunk :]]
                for text in await loop.run_in_executor(_MODEL_THREAD, self._step, audio[: chunks * chunk]):
                    self._read += chunk
                    for transcript in self._segments.add(self._read / SAMPLE_RATE, text):
                        yield transcript
                continue
            if self._padded:
                for transcript in self._segments.finish():
                    yield transcript
            if self._heard - self._read < chunk:  # more may have come while those were being taken
                if self._ended:
                    return
                await self._wait_for_audio()

    async def _wait_for_audio(self) -> None:
        if self.acoustic_source:
            self.acoustic_source.caught_up.set()
        self._wake.clear()
        try:
            async with asyncio.timeout(None if self._padded else AUDIO_IDLE_S):
                await self._wake.wait()
        except TimeoutError:
            self._add_silence()

    def _add(self, samples: Samples) -> None:
        self._waiting.append(samples)
        self._heard += len(samples)
        if self.acoustic_source and self._heard - self._read >= self._model.chunk:
            self.acoustic_source.caught_up.clear()
        self._wake.set()

    def _add_silence(self) -> None:
        self._add(self._resampler.flush())
        self._add(np.zeros(round(QUIET_S * SAMPLE_RATE) + self._model.chunk, np.float32))
        self._padded = True

    def _step(self, samples: Samples) -> list[str]:
        features, frames = self._model.encode(samples, self._state)
        if self.acoustic_source:
            self.acoustic_source.read(features)
        return [
            self._model.decode(part, self._hypothesis) for part in frames.split(self._model.chunk // FRAME)
        ]
