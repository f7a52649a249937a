"""When the caller's voice starts and stops, and when a voice is too faint to be theirs."""

from collections import deque
from collections.abc import Sequence
from itertools import compress

from voicelight.audio import Samples
from voicelight.control.events import BackgroundSpeech, SoundStarted, SoundStopped, SpeechStarted, VoiceEvent
from voicelight.evidence.voice.onset import HOP_S, Frame, FrameClassifier


def _hops(seconds: float) -> int:
    return round(seconds / HOP_S)


ONSET = 0.82  # Our net alone starts a sound at this probability,
BOTH_LEAN = _hops(0.05)  # the two together by leaning towards speech for this long,
SILERO_INSISTS = _hops(0.22)  # and Silero alone by being sure for this long.
SPEECH_AFTER = _hops(0.08)  # A sound is speech once both have agreed for this long.
SPEECH_HANGOVER = _hops(0.18)
SOUND_HANGOVER = _hops(0.1)
RESUMES_WITHIN = _hops(1.5)  # Speech is likely to go on, so it needs less proof.

BACKGROUND_DB = 11  # Talk whose peaks stay this far under the caller's usual ones is someone else's.
CROWDED_DB = 3  # Once someone else has been heard, the bar is this much higher.
BACKGROUND_EVERY = _hops(0.25)
SYLLABLE_GAP, PHRASE_GAP = _hops(0.4), _hops(1.2)


class CallerLevel:
    """How loud speech must be to count as the caller's.

    A caller who has become quieter says something and waits for the answer, whereas a television
    talks on. So each faint remark that is followed by silence lowers the bar, as does time.
    """

    def __init__(self) -> None:
        self._levels_db: deque[float] = deque(maxlen=_hops(6))
        self._usual_db = -200.0
        self._allowance_db = 0.0
        self._hops = self._heard = self._learnt = 0
        self._faint: tuple[int, int] | None = None

    def loud_enough(self, level_db: float) -> bool:
        return level_db > self._usual_db - BACKGROUND_DB - self._allowance_db

    def tick(self) -> None:
        self._hops += 1
        if self._faint and self._hops - self._faint[1] > _hops(2):
            self._allowance_db += 5 * (self._faint[1] - self._faint[0] < _hops(8))
            self._faint = None
        if self._hops - self._heard > _hops(90):
            self._allowance_db += HOP_S

    def caller_spoke(self, level_db: float) -> None:
        self._levels_db.append(level_db)
        self._heard, self._faint = self._hops, None
        if level_db > self._usual_db - 3:
            self._allowance_db = 0
        self._learnt += 1
        if self._learnt % _hops(0.5) == 0:
            self._usual_db = sorted(self._levels_db)[len(self._levels_db) * 85 // 100]

    def other_spoke(self) -> None:
        self._faint = self._faint[0] if self._faint else self._hops, self._hops


class VoiceDetector:
    """Turns one caller's audio into voice events.

    Each burst gives `SoundStarted`, then `SpeechStarted` if it proves to be speech, then `SoundStopped`.
    Time is counted in 16 ms hops, so the events do not depend on how the audio was cut into chunks.
    """

    def __init__(self) -> None:
        self._classifier = FrameClassifier()
        self._caller = CallerLevel()
        self._now = 0
        self._began: int | None = None  # The first hop of the burst in progress.
        self._agreed = self._leant = self._insisted = self._faint = 0
        # The last hop that was: clearly not speech, voiced, voiced and loud, the caller's speech, background.
        self._silent = self._voiced = self._loud = 0
        self._spoke = self._background = -RESUMES_WITHIN * 10

    def push(self, samples: Samples, echo: Sequence[bool] = ()) -> list[VoiceEvent]:
        """Take any amount of 16 kHz audio, and return what it decided. `echo` flags hops to ignore."""
        frames = self._classifier.push(samples)
        for hop in compress(range(len(frames)), echo):
            frames[hop] = frames[hop]._replace(p_speech=0.0, p_silero=0.0)
        return [event for frame in frames if (event := self._step(frame))]

    def _step(self, frame: Frame) -> VoiceEvent | None:
        self._now += 1
        self._caller.tick()
        self._leant = self._leant + 1 if frame.p_speech > 0.5 and frame.p_silero > 0.6 else 0
        self._insisted = self._insisted + 1 if frame.p_silero > 0.9 else 0
        if frame.p_speech < 0.15 and frame.p_silero < 0.5:
            self._silent = self._now
        return self._await_sound(frame) if self._began is None else self._follow_sound(frame, self._began)

    def _await_sound(self, frame: Frame) -> VoiceEvent | None:
        resuming = self._now - self._spoke < RESUMES_WITHIN
        sure = frame.p_speech > ONSET or self._leant >= BOTH_LEAN or self._insisted >= SILERO_INSISTS
        if not (sure or (resuming and frame.p_speech > 0.7)):
            if self._silent == self._now:
                self._faint = 0
            return None
        if self._loud_enough(frame):
            self._began = max(self._silent - 1, self._voiced, self._now - _hops(0.3))
            self._voiced = self._loud = self._now
            self._agreed = self._faint = 0
            return SoundStarted(*self._since(self._began))
        # The caller's own words begin faintly too, so talk must stay faint for a while.
        self._faint += 1
        if self._faint < BACKGROUND_EVERY:
            return None
        self._caller.other_spoke()
        if self._now - self._background < BACKGROUND_EVERY:
            return None
        self._background = self._now
        return BackgroundSpeech(self._now * HOP_S)

    def _follow_sound(self, frame: Frame, began: int) -> VoiceEvent | None:
        is_speech = self._agreed >= SPEECH_AFTER
        if frame.p_speech > 0.5 or self._insisted >= SILERO_INSISTS:
            self._voiced = self._now
            if self._loud_enough(frame):
                self._loud = self._now
            if is_speech:
                self._spoke = self._now
                if self._now - self._loud < _hops(0.1):
                    self._caller.caller_spoke(frame.level_db)
            elif frame.p_silero > 0.5 or frame.p_speech > 0.98:
                self._agreed += 1
                if self._agreed == SPEECH_AFTER:
                    return SpeechStarted(*self._since(began))
        if self._now - self._loud > (SYLLABLE_GAP if self._others_talk() else PHRASE_GAP):
            # Someone else's talk has filled the caller's pause.
            self._background = self._now
            self._voiced = min(self._voiced, self._now - SPEECH_HANGOVER)
        elif self._now - self._voiced < (SPEECH_HANGOVER if is_speech else SOUND_HANGOVER):
            return None
        self._began = None
        return SoundStopped(*self._since(self._voiced - 1))

    def _loud_enough(self, frame: Frame) -> bool:
        return self._caller.loud_enough(frame.level_db - CROWDED_DB * self._others_talk())

    def _others_talk(self) -> bool:
        return self._now - self._background < _hops(15)

    def _since(self, hop: int) -> tuple[float, float]:
        return self._now * HOP_S, (self._now - max(hop, 0)) * HOP_S
