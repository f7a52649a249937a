"""When the caller's voice starts and stops."""

from collections import deque
from collections.abc import Sequence
from itertools import compress

from voicelight.audio import Samples
from voicelight.control.events import (
    BackgroundSpeech,
    Murmur,
    SoundStarted,
    SoundStopped,
    SpeechStarted,
    VoiceEvent,
)
from voicelight.evidence.voice.level import CallerLevel
from voicelight.evidence.voice.onset import HOP_S, Frame, FrameClassifier, hops

ONSET = 0.82  # Our net alone starts a sound at this probability,
BOTH_LEAN = hops(0.05)  # the two together by leaning towards speech for this long,
SILERO_INSISTS = hops(0.22)  # and Silero alone by being sure for this long.
SPEECH_AFTER = hops(0.08)  # A sound is speech once both have agreed for this long.
SPEECH_HANGOVER = hops(0.18)
SOUND_HANGOVER = hops(0.1)
RESUMES_WITHIN = hops(1.5)  # Speech is likely to go on, so it needs less proof.
MURMUR = hops(0.06)  # Either one leaning for this long is enough for the frameworks' own VADs.
FAINT_AFTER = hops(0.25)  # The caller's own words begin faintly too, so talk must stay faint this long.
SYLLABLE_GAP = hops(0.4)  # On a crowded line, speech is over when none of it has been loud for this long.


class VoiceDetector:
    """Turns one caller's audio into voice events.

    Each burst gives `SoundStarted`, then `SpeechStarted` if it proves to be speech, then `SoundStopped`.
    What only leans towards speech gives a `Murmur`. Faint talk in a crowd gives only `BackgroundSpeech`.
    Time is counted in 16 ms hops, so the events do not depend on how the audio was cut into chunks.
    """

    def __init__(self) -> None:
        self.replying = False
        """Whether the agent has a reply, which any talk holds up."""
        self._classifier = FrameClassifier()
        self._caller = CallerLevel()
        self._now = 0
        self._began: int | None = None  # The first hop of the burst in progress.
        self._agreed = self._leant = self._insisted = self._faint = 0
        # The last hop that was: clearly not speech, voiced, voiced and loud, the caller's speech, background.
        self._silent = self._voiced = self._loud = 0
        self._murmur: deque[int] = deque(maxlen=hops(2))  # The hops in which either leant.
        self._silero_leant = 0  # How many of those were Silero's.
        self._spoke = self._background = -RESUMES_WITHIN

    def push(self, samples: Samples, echo: Sequence[bool] = ()) -> list[VoiceEvent]:
        """Take any amount of 16 kHz audio, and return what it decided. `echo` flags hops to ignore."""
        frames = self._classifier.push(samples)
        for hop in compress(range(len(frames)), echo):
            frames[hop] = frames[hop]._replace(p_speech=0.0, p_silero=0.0)
        return [event for frame in frames if (event := self._step(frame))]

    def _step(self, frame: Frame) -> VoiceEvent | None:
        self._now += 1
        self._leant = self._leant + 1 if frame.p_speech > 0.5 and frame.p_silero > 0.6 else 0
        self._insisted = self._insisted + 1 if frame.p_silero > 0.9 else 0
        voiced = frame.p_speech > 0.5 or self._insisted >= SILERO_INSISTS
        heard = voiced and (self._began is not None or self._caller.crowded)
        self._caller.step(frame.level_db, voiced=heard, replying=self.replying)
        if frame.p_speech < 0.15 and frame.p_silero < 0.5:
            self._silent = self._now
        if max(frame.p_speech, frame.p_silero) > 0.5:
            self._murmur.append(self._now)
            self._silero_leant += frame.p_silero > 0.5
        event = self._await_sound(frame) if self._began is None else self._follow(frame, self._began, voiced)
        return event or self._end_murmur()

    def _end_murmur(self) -> Murmur | None:
        murmur = self._murmur
        if not murmur or self._now - murmur[-1] < SPEECH_HANGOVER:
            return None
        unheard = (
            len(murmur) >= MURMUR and murmur[0] - self._spoke > SPEECH_HANGOVER and not self._caller.crowded
        )
        event = Murmur(*self._since(murmur[0]), self._silero_leant >= MURMUR) if unheard else None
        self._forget_murmur()
        return event

    def _forget_murmur(self) -> None:
        self._murmur.clear()
        self._silero_leant = 0

    def _await_sound(self, frame: Frame) -> VoiceEvent | None:
        resuming = self._now - self._spoke < RESUMES_WITHIN
        sure = frame.p_speech > ONSET or self._leant >= BOTH_LEAN or self._insisted >= SILERO_INSISTS
        if not (sure or (resuming and frame.p_speech > 0.7)):
            if self._silent == self._now:
                self._faint = 0
            return None
        loud = self._caller.is_loud(frame.level_db)
        if self._caller.crowded and not loud:
            return self._faint_talk()
        self._began = max(self._silent - 1, self._voiced, self._now - hops(0.3))
        self._voiced, self._loud = self._now, self._now if loud else -1
        self._agreed = self._faint = 0
        return SoundStarted(*self._since(self._began))

    def _follow(self, frame: Frame, began: int, voiced: bool) -> VoiceEvent | None:
        is_speech, was_faint = self._agreed >= SPEECH_AFTER, self._loud < began
        if voiced:
            self._voiced = self._now
            if self._caller.is_loud(frame.level_db):
                self._loud = self._now
            if is_speech:
                self._spoke = self._now
                if self._now - self._loud < hops(0.1):
                    self._caller.caller_spoke(frame.level_db)
            elif frame.p_silero > 0.5 or frame.p_speech > 0.98:
                self._agreed += 1
            if self._agreed >= SPEECH_AFTER and (not is_speech or (was_faint and self._loud == self._now)):
                return SpeechStarted(*self._since(began), faint=self._loud < began)
        if self._caller.crowded and self._now - self._loud > SYLLABLE_GAP:
            self._voiced = min(self._voiced, self._now - SPEECH_HANGOVER)  # other talk has filled the pause
        elif self._now - self._voiced < (SPEECH_HANGOVER if is_speech else SOUND_HANGOVER):
            return None
        self._began = None
        if is_speech:
            self._forget_murmur()  # What still leans is a last word, too weak to be followed.
        return SoundStopped(*self._since(self._voiced - 1))

    def _faint_talk(self) -> BackgroundSpeech | None:
        self._faint += 1
        if min(self._faint, self._now - self._background) < FAINT_AFTER:
            return None
        self._background = self._now
        return BackgroundSpeech(self._now * HOP_S)

    def _since(self, hop: int) -> tuple[float, float]:
        return self._now * HOP_S, (self._now - max(hop, 0)) * HOP_S
