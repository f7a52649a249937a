"""One stretch of a speech, as LiveKit delivers it: audio with the TTS's times, and apart from it, text."""

import numpy as np
from livekit import rtc
from livekit.agents.types import USERDATA_TIMED_TRANSCRIPT, TimedString
from livekit.agents.utils import is_given
from livekit.agents.voice import SpeechHandle

from livekit_voicelight.script import Script
from voicelight import audio
from voicelight.control import words
from voicelight.playout import Utterance

TIMES_PATIENCE_S = 0.3  # a TTS that has timed nothing this far into playback gives no times
SILENT = 10 ** (-45 / 20)


class Segment:
    def __init__(self, utterance: Utterance[None], handle: SpeechHandle | None) -> None:
        self.utterance, self.handle = utterance, handle
        self.script = Script()
        self.open: set[str] = set()  # which of "audio" and "text" LiveKit is still sending
        self.captioned = 0  # characters
        self._timed = False
        self._untimed: int | None = None  # words of the text that stand in for the TTS's own

    @property
    def heard(self) -> str:
        return (self.script.spoken if self.script.text else self.utterance.heard).strip()

    def add_frame(self, frame: rtc.AudioFrame) -> None:
        samples = audio.from_pcm(frame.data.tobytes(), frame.num_channels)
        timed: list[TimedString] = frame.userdata.get(USERDATA_TIMED_TRANSCRIPT, [])
        for text in timed if self._untimed is None else ():
            if not (is_given(text.start_time) and text.strip()):
                continue
            self._timed = True
            if is_given(text.end_time):
                self._add_words(text, text.start_time, text.end_time)
                continue
            # Only a start: this is how LiveKit marks the sentences of a TTS that has no times.
            before_s = text.start_time - self.utterance.length / self.utterance.rate
            before, samples = np.split(samples, [max(0, round(before_s * frame.sample_rate))])
            self.utterance.add_audio(before, frame.sample_rate)
            self.utterance.end_text()
            self.utterance.add_text(text.strip())
        self.utterance.add_audio(samples, frame.sample_rate)

    def _add_words(self, text: str, start_s: float, end_s: float) -> None:
        parts = words.split(f" {text.strip()}")
        times = np.interp(np.cumsum([0, *map(len, parts)]), [0, len(text.strip()) + 1], [start_s, end_s])
        for part, start, end in zip(parts, times, times[1:], strict=False):
            self.utterance.add_word(part, start, end)

    def add_text(self, text: str) -> None:
        self.script.text += text

    def follow(self, played_s: float) -> None:
        """With no times from the TTS, the playout estimates them from the text."""
        if not self._timed and played_s > TIMES_PATIENCE_S:
            written = words.split(self.script.text)[: -1 if "text" in self.open else None]
            if added := "".join(written[self._untimed :]).strip():
                self.utterance.add_text(added, start_s=0.0)
                self._untimed = len(written)

    def before_cut(self, position: int) -> None:
        """Nothing marks the end of a sentence but the next. Audio that ran out in silence has ended."""
        utterance = self.utterance
        tail = utterance.read(max(0, position - utterance.rate // 50), utterance.rate)
        if self._timed and position >= utterance.length and not (np.abs(tail) > SILENT).any():
            utterance.end_text()

    def close(self) -> None:
        self.follow(np.inf)
        self.utterance.close()
