"""When the caller's voice starts and stops."""

import numpy as np

from voicelight.audio import SAMPLE_RATE, Samples
from voicelight.control.events import SoundStarted, SoundStopped, SpeechStarted, VoiceEvent
from voicelight.evidence.runtime import WEIGHTS, session

FRAME, CONTEXT = 512, 64
FRAME_S = FRAME / SAMPLE_RATE


class VoiceDetector:
    """Turns one caller's audio into voice events."""

    def __init__(self) -> None:
        self._audio = np.zeros(CONTEXT, np.float32)
        self._h = self._c = np.zeros((1, 1, 128), np.float32)
        self._frames = self._voiced = self._quiet = 0
        self._start: float | None = None

    def push(self, samples: Samples) -> list[VoiceEvent]:
        """Take any amount of 16 kHz audio, and return what it decided."""
        self._audio = np.concatenate([self._audio, samples], dtype=np.float32)
        events: list[VoiceEvent] = []
        while len(self._audio) >= CONTEXT + FRAME:
            feed = {"input": self._audio[None, : CONTEXT + FRAME], "h": self._h, "c": self._c}
            p, self._h, self._c = session(WEIGHTS / "silero_vad.onnx").run(None, feed)
            self._audio = self._audio[FRAME:]
            self._frames += 1
            t = self._frames * FRAME_S
            if self._start is None and p[0] > 0.4:
                self._start, self._voiced = t - 2 * FRAME_S, 0
                events.append(SoundStarted(t, t - self._start))
            if self._start is None:
                continue
            self._quiet = 0 if p[0] > 0.35 else self._quiet + 1
            self._voiced += bool(p[0] > 0.6)
            if p[0] > 0.6 and self._voiced == 4:
                events.append(SpeechStarted(t, t - self._start))
            if self._quiet == 5:
                self._start = None
                events.append(SoundStopped(t, 6 * FRAME_S))
        return events
