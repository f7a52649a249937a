"""What the controller knows about the caller's sound, and which sound a transcript came from."""

import math
from collections import deque
from dataclasses import dataclass

from voicelight.control import events as ev

LATEST_TRANSCRIPT_S = 3.5  # no STT is assumed to be slower than this
USUAL_LATENCY_S, FIRST_PATIENCE_S = 0.3, 1.0  # until this STT has been timed
LEAST_PATIENCE_S, PATIENCE_FACTOR, PATIENCE_MARGIN_S = 0.35, 1.25, 0.1  # from then on
SHORTEST_WORD_S = 0.3  # no result comes sooner than this after its sound began
TOGETHER_S = 0.1  # finals this close were sent as one
LONG_SPEECH_S = 1.2  # this much is surely words, and takes an STT that does not stream longer
CALM_S = 2.0  # a gap this long ends a run of sounds
CROWD_GONE_S = 3.0  # and this long, other people's talk
LONGEST_NOISE_S = 1.5  # sound that is not speech holds the reply no longer than this
# Speech in which the STT finds no word for this long is noise. It is then given less time while it lasts.
WORDLESS_S, WORDLESS_AGAIN_S = 20.0, 3.0


@dataclass(slots=True, eq=False)
class Burst:
    """One stretch of sound."""

    start_t: float
    end_t: float = math.inf
    speech: bool = False
    faint: bool = False  # all of it was far quieter than the caller has been
    fits_echo: bool = False
    final_t: float = -math.inf  # arrival of its latest final transcript
    harmless_t: float = -math.inf  # arrival of the latest sign that it does not claim the floor

    @property
    def sounding(self) -> bool:
        return self.end_t == math.inf

    @property
    def transcribed(self) -> bool:
        return self.final_t >= self.end_t


class Caller:
    def __init__(self) -> None:
        self.bursts: deque[Burst] = deque(maxlen=16)
        self.heard_t = math.inf  # how far the audio has been judged, while that lags
        self.crowded_since = self.background_t = -math.inf  # the latest run of someone else's talk
        self._wordless_since, self._wordless_s = 0.0, WORDLESS_S
        self._latencies: deque[float] = deque(maxlen=5)
        self.unsure_t = -math.inf
        """Until when words may yet come for a weak sound, or for one whose final was an earlier one's."""
        self.murmur = ev.Murmur(-math.inf, 0.0)
        self._unheard_t = -math.inf  # arrival of the latest final with no sound behind it

    def see(self, event: ev.Event) -> None:
        match event:
            case ev.SoundStarted() | ev.SpeechStarted():
                if not self.sounding:
                    self._begin(event.t - event.ago_s)
                if isinstance(event, ev.SpeechStarted):
                    self.bursts[-1].speech, self.bursts[-1].faint = True, event.faint
            case ev.SoundStopped() if self.sounding:
                burst = self.bursts[-1]
                burst.end_t = max(burst.start_t, event.t - event.ago_s)
                if burst.transcribed:
                    self._latencies.append(burst.final_t - burst.end_t)
                elif not burst.speech:
                    self.unsure_t = max(self.unsure_t, burst.end_t + self._weak_patience_s)
            case ev.Murmur():
                self.murmur = event
                self.unsure_t = max(self.unsure_t, event.t + self._weak_patience_s)
            case ev.BackgroundSpeech():
                if event.t > self.crowded_t:
                    self.crowded_since = event.t
                self.background_t = event.t
            case ev.EchoHeard(explains_sound=True) if self.sounding:
                self.bursts[-1].fits_echo = True
            case ev.AudioLagging():
                self.heard_t = math.inf if event.heard_t is None else event.heard_t

    def _begin(self, start_t: float) -> None:
        if not self.bursts or start_t - self.bursts[-1].end_t > CALM_S:
            self._wordless_since, self._wordless_s = start_t, WORDLESS_S
        # Lagging audio is judged after its transcript has come.
        self.bursts.append(Burst(start_t, final_t=self._unheard_t))

    def source_of(self, transcript: ev.Transcript) -> Burst | None:
        """The sound that best explains a transcript: the latest, or for a final, the one now due."""
        t = transcript.t
        waiting = [
            burst
            for burst in self.bursts
            if (not burst.transcribed or (transcript.final and t - burst.final_t < TOGETHER_S))
            and t - burst.end_t < (LATEST_TRANSCRIPT_S if burst.speech else self.latency_s + SHORTEST_WORD_S)
        ]
        ripe = [burst for burst in waiting if t - burst.start_t >= SHORTEST_WORD_S] or waiting
        likely = [burst for burst in ripe if burst.speech] or ripe
        due_t = t - self.latency_s if transcript.final else t
        return min(likely, key=lambda burst: abs(min(burst.end_t, t) - due_t), default=None)

    def transcribed(self, source: Burst | None, t: float) -> None:
        """A final has come for `source`, and so for every sound before it."""
        if source is None:
            self._unheard_t = t
            return
        earlier = [b for b in self.bursts if b.speech and not b.transcribed and b.start_t < source.start_t]
        if earlier and t - earlier[-1].end_t < self.long_patience_s:
            self.unsure_t = min(source.end_t, t) + min(
                t - earlier[-1].end_t + SHORTEST_WORD_S, LATEST_TRANSCRIPT_S
            )
        if source.speech and not (source.sounding or source.transcribed) and (self._latencies or not earlier):
            self._latencies.append(t - source.end_t)
        for burst in self.bursts:
            if burst.start_t <= source.start_t:
                burst.final_t = t

    def worded(self, t: float) -> None:
        """The STT has found new words of the caller's."""
        if self.sounding and t >= self.noise_t:
            self._wordless_s = WORDLESS_AGAIN_S
        self._wordless_since = t

    def is_faint(self, source: Burst | None, t: float) -> bool:
        """Whether only faint talk can be behind a transcript that came at `t`."""
        recent = [burst for burst in self.bursts if burst is source or t - burst.end_t < self.patience_s]
        if speech := [burst for burst in recent if burst.speech]:
            return all(burst.faint for burst in speech)
        return t - self.background_t < LATEST_TRANSCRIPT_S

    @property
    def sounding(self) -> bool:
        return bool(self.bursts) and self.bursts[-1].sounding

    @property
    def last_speech(self) -> Burst | None:
        return next((burst for burst in reversed(self.bursts) if burst.speech), None)

    @property
    def noise_t(self) -> float:
        """When speech that goes on without words stops counting as the caller."""
        return self._wordless_since + self._wordless_s

    @property
    def quiet_t(self) -> float:
        """When the caller's voice was last heard. Still to come, while it is."""
        speech = self.last_speech
        return min(speech.end_t, self.noise_t) if speech else -math.inf

    @property
    def crowded_t(self) -> float:
        """Until when someone else is taken to be talking. The caller's own voice hides them."""
        end_t = self.background_t
        for burst in self.bursts:
            end_t = max(end_t, burst.end_t) if burst.start_t < end_t + CALM_S else end_t
        return end_t + CROWD_GONE_S

    @property
    def latency_s(self) -> float:
        """How long this STT usually takes after the end of speech."""
        return sorted(self._latencies)[len(self._latencies) // 2] if self._latencies else USUAL_LATENCY_S

    @property
    def patience_s(self) -> float:
        """How long to wait for a transcript before taking a sound to have had no words."""
        if not self._latencies:
            return FIRST_PATIENCE_S
        slow_s = sorted(self._latencies)[-2 if len(self._latencies) > 2 else -1]  # one may be a mishap
        return min(LATEST_TRANSCRIPT_S, max(LEAST_PATIENCE_S, PATIENCE_FACTOR * slow_s + PATIENCE_MARGIN_S))

    @property
    def long_patience_s(self) -> float:
        """The same, for what is surely words."""
        return min(2 * self.patience_s, LATEST_TRANSCRIPT_S)

    @property
    def _weak_patience_s(self) -> float:
        return max(self.long_patience_s, FIRST_PATIENCE_S)

    def awaited_t(self, wait_s: float) -> float:
        """Until when the last speech's final is waited for, if that is `wait_s` at most."""
        speech = self.last_speech
        return self.quiet_t + wait_s if speech and not speech.transcribed else -math.inf

    def doubted_t(self, burst: Burst) -> float:
        """Until when a sound may yet prove to be words."""
        if burst.transcribed or not (burst.sounding or burst.speech):
            return -math.inf
        if not burst.speech:
            return burst.start_t + LONGEST_NOISE_S
        patience_s = self.long_patience_s if burst.end_t - burst.start_t > LONG_SPEECH_S else self.patience_s
        return min(burst.end_t + patience_s, self.noise_t)
