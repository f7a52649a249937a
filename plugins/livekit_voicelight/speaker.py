"""The outputs that the session had before VoiceLight stood in front of them."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from livekit import rtc
from livekit.agents.voice import io

from voicelight import audio

logger = logging.getLogger(__name__)

Link = TypeVar("Link", io.AudioOutput, io.TextOutput)

NATIVE_FRAME_S = 0.01  # WebRTC takes audio from its queue in these steps
ON_TIME_S = 0.02


def chain(link: Link | None) -> Iterator[Link]:
    while link is not None:
        yield link
        link = link.next_in_chain


def synchronizer(link: Link | None) -> Link | None:
    return next((found for found in chain(link) if found.label == "TranscriptSynchronizer"), None)


def attach(link: Link | None) -> None:
    """A synchronizer stays detached, and so passes audio and text straight through."""
    if below := (found.next_in_chain if (found := synchronizer(link)) else link):
        below.on_attached()


class Speaker:
    """Writes to an audio output. `on_late` is told when that begins to play later than it was given."""

    def __init__(self, sink: io.AudioOutput, on_late: Callable[[float], None]) -> None:
        self.sink = sink
        self._on_late = on_late
        self._resampler: audio.Resampler | None = None  # there is one while a segment is open
        self._began = self._written_s = 0.0
        sink.on("playback_started", self._on_started)

    async def write(self, samples: audio.Samples, rate: int) -> None:
        to_rate = self.sink.sample_rate or rate
        resampler = self._resampler
        if resampler is None:
            await self.sink.wait_for_playout()
            resampler, self._began, self._written_s = audio.Resampler(to_rate), time.time(), 0.0
        samples = resampler.push(samples, rate)
        self._written_s += len(samples) / to_rate
        await self.sink.capture_frame(rtc.AudioFrame(audio.to_pcm(samples), to_rate, 1, len(samples)))
        self._resampler = resampler

    def flush(self) -> None:
        if self._resampler:
            self._resampler = None
            self.sink.flush()

    def clear(self) -> None:
        self.flush()
        self.sink.clear_buffer()

    async def recall(self) -> float:
        """Clear the output. Returns the seconds that it had not played, never too few."""
        self.clear()
        played_s = (await self.sink.wait_for_playout()).playback_position
        return max(0.0, self._written_s - math.floor(played_s / NATIVE_FRAME_S + 1e-6) * NATIVE_FRAME_S)

    def _on_started(self, event: io.PlaybackStartedEvent) -> None:
        if (late_s := event.created_at - self._began) > ON_TIME_S:
            self._on_late(late_s)


class Captions:
    """Writes to a text output in order, without making the audio wait for the network."""

    def __init__(self) -> None:
        self.sink: io.TextOutput | None = None
        self._queue: asyncio.Queue[str | None] = asyncio.Queue()

    def write(self, text: str) -> None:
        if text and self.sink:
            self._queue.put_nowait(text)

    def flush(self) -> None:
        if self.sink:
            self._queue.put_nowait(None)

    async def run(self) -> None:
        while True:
            text = await self._queue.get()
            try:
                if self.sink and text is None:
                    self.sink.flush()
                elif self.sink and text:
                    await self.sink.capture_text(text)
            except Exception:
                logger.exception("The transcription output failed")
