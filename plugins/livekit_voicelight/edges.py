"""A LiveKit VAD with no model: it repeats the speech edges that the conversation has found.

They give the session its `user_state`, and cut the audio for an STT that does not stream. It never
reports an inference, which is what LiveKit would interrupt on.
"""

import time
from collections import deque
from collections.abc import Callable
from weakref import WeakSet

from livekit import rtc
from livekit.agents import vad

LEAD_IN_S = 0.5
KEPT_IN_SILENCE_S = 2.0
LONGEST_SPEECH_S = 60.0


class SpeechEdges(vad.VAD):
    def __init__(self) -> None:
        super().__init__(capabilities=vad.VADCapabilities(update_interval=1.0))
        self.on_stream: Callable[[], None] = lambda: None
        self._streams: WeakSet[_Stream] = WeakSet()

    @property
    def model(self) -> str:
        return "silero"

    @property
    def provider(self) -> str:
        return "voicelight"

    def stream(self) -> vad.VADStream:
        self._streams.add(stream := _Stream(self))
        self.on_stream()
        return stream

    def report(self, *, speaking: bool, ago_s: float = 0.0) -> None:
        for stream in self._streams:
            stream.report(speaking, ago_s)


class _Stream(vad.VADStream):
    def __init__(self, edges: SpeechEdges) -> None:
        super().__init__(edges)
        self._frames: deque[rtc.AudioFrame] = deque()
        self._kept_s = 0.0
        self._began: float | None = None

    async def _main_task(self) -> None:
        async for frame in self._input_ch:
            if isinstance(frame, rtc.AudioFrame):
                self._frames.append(frame)
                self._kept_s += frame.duration
                self._keep(KEPT_IN_SILENCE_S if self._began is None else LONGEST_SPEECH_S)

    def report(self, speaking: bool, ago_s: float) -> None:
        if self._event_ch.closed or not self._frames or speaking == (self._began is not None):
            return
        now = time.time()
        if self._began is None:
            self._began = now - ago_s
            self._keep(ago_s + LEAD_IN_S)
            event = vad.VADEvent(vad.VADEventType.START_OF_SPEECH, 0, now, ago_s, 0.0, speaking=True)
        else:
            spoken_s, self._began = now - ago_s - self._began, None
            event = vad.VADEvent(vad.VADEventType.END_OF_SPEECH, 0, now, spoken_s, ago_s, list(self._frames))
            self._keep(ago_s)
        self._event_ch.send_nowait(event)

    def _keep(self, seconds: float) -> None:
        while self._kept_s > seconds and len(self._frames) > 1:
            self._kept_s -= self._frames.popleft().duration
