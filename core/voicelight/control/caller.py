"""What the controller knows about the caller's sound, and which sound a transcript came from."""

import math
from collections import deque
from dataclasses import dataclass

from voicelight.control import events as ev

LATEST_TRANSCRIPT_S = 3.5  # no STT is assumed to be slower than this
CALM_S = 2.0  # a gap this long ends a run of sounds


@dataclass(slots=True, eq=False)
class Burst:
    """One stretch of sound."""

    start_t: float
    end_t: float = math.inf
    speech: bool = False
    final_t: float = -math.inf  # arrival of its latest final transcript
    harmless_t: float = -math.inf  # arrival of the latest sign that it does not claim the floor

    @property
    def sounding(self) -> bool:
        return self.end_t == math.inf

    @property
    def transcribed(self) -> bool:
        return self.final_t >= self.end_t

    def length_s(self, now: float) -> float:
        return min(self.end_t, now) - self.start_t


class Caller:
    def __init__(self) -> None:
        self.bursts: deque[Burst] = deque(maxlen=16)
        self.background_since = self.background_t = -math.inf  # the latest run of someone else's talk
        self.echo_t = -math.inf
        self.wordless_since = 0.0  # start of the run of sounds in which the STT has found no words
        self._latencies: deque[float] = deque(maxlen=5)
        self._streams = False

    def update(self, event: ev.VoiceEvent) -> None:
        match event:
            case ev.SoundStarted() | ev.SpeechStarted():
                start_t = event.t - event.ago_s
                if not self.sounding:
                    if not self.bursts or start_t - self.bursts[-1].end_t > CALM_S:
                        self.wordless_since = start_t
                    self.bursts.append(Burst(start_t))
                self.bursts[-1].speech |= isinstance(event, ev.SpeechStarted)
            case ev.SoundStopped() if self.sounding:
                burst = self.bursts[-1]
                burst.end_t = max(burst.start_t, event.t - event.ago_s)
                if burst.transcribed:
                    self._latencies.append(burst.final_t - burst.end_t)
            case ev.BackgroundSpeech():
                if event.t - max(self.background_t, self._last_sound_t(event.t)) > CALM_S:
                    self.background_since = event.t
                self.background_t = event.t
            case ev.EchoHeard():
                self.echo_t = event.t

    def _last_sound_t(self, now: float) -> float:
        """The caller's own voice hides the talk behind it, so it does not end a run of that."""
        goes_on = self.bursts and self.bursts[-1].start_t - self.background_t < CALM_S
        return min(self.bursts[-1].end_t, now) if goes_on else -math.inf

    def source_of(self, transcript: ev.Transcript, longest_s: float = math.inf) -> Burst | None:
        """The sound that best explains a transcript, preferring one no longer than `longest_s`."""
        t = transcript.t
        waiting = [b for b in self.bursts if not b.transcribed and t - b.end_t < LATEST_TRANSCRIPT_S]
        fitting = [b for b in waiting if b.length_s(t) <= longest_s and t - b.start_t >= 0.3]
        spoken = [b for b in fitting if b.speech]
        return next(reversed(spoken or fitting or waiting), None)

    def note(self, transcript: ev.Transcript, source: Burst | None) -> None:
        """Record that the STT has answered for `source`, and so for every sound before it."""
        self._streams |= not transcript.final
        if source is None or not transcript.final:
            return
        if source.speech and not source.sounding:
            self._latencies.append(transcript.t - source.end_t)
        for burst in self.bursts:
            if burst.start_t <= source.start_t:
                burst.final_t = transcript.t

    @property
    def sounding(self) -> bool:
        return bool(self.bursts) and self.bursts[-1].sounding

    @property
    def speaking(self) -> bool:
        return self.sounding and self.bursts[-1].speech

    @property
    def last_speech(self) -> Burst | None:
        return next((burst for burst in reversed(self.bursts) if burst.speech), None)

    @property
    def stt_latency_s(self) -> float:
        """How long this STT usually takes after the end of speech."""
        return sorted(self._latencies)[len(self._latencies) // 2] if self._latencies else 0.3

    @property
    def stt_patience_s(self) -> float:
        """How long to wait for a transcript before taking a sound to have had no words."""
        if not self._latencies:
            return 1.0
        return min(LATEST_TRANSCRIPT_S, max(0.35, 1.25 * max(self._latencies) + 0.1))

    @property
    def noise_t(self) -> float:
        """When sound that goes on without words stops counting as the caller.

        An STT with no interim results says nothing until a pause, so it gets far longer.
        """
        return self.wordless_since + (3.0 if self._streams else 15.0)
