"""The edges of speech that the framework is told of. An STT that does not stream hears nothing else."""

import math
from collections.abc import Iterator

from voicelight.control import commands as cmd
from voicelight.control import events as ev
from voicelight.control.caller import LATEST_TRANSCRIPT_S, WORDLESS_AGAIN_S, Burst, Caller
from voicelight.control.draft import Draft
from voicelight.control.states import Reply, States

BACKGROUND_GAP_S = 0.6  # background talk is reported more often than this while it goes on


class Edges:
    """Noise and background talk are announced too, since the caller's words may be found in them."""

    def __init__(self, states: States, caller: Caller, draft: Draft) -> None:
        self._states, self._caller, self._draft = states, caller, draft
        self._speaking = False
        self._closed: Burst | None = None

    def end_t(self, now: float) -> float:
        caller, speech, end_t = self._caller, self._caller.last_speech, -math.inf
        if speech and speech is not self._closed:
            end_t = min(speech.end_t, max(caller.noise_t, speech.start_t + WORDLESS_AGAIN_S))
        # Background talk must not hold up the caller's own transcript, or the start of a reply.
        awaited = speech and not speech.faint and now < caller.awaited_t(LATEST_TRANSCRIPT_S)
        if awaited or self._draft.sure or self._states.reply is Reply.PREPARING:
            return end_t
        return max(end_t, caller.background_t + BACKGROUND_GAP_S)

    def announce(self, now: float) -> Iterator[cmd.Command]:
        speech, speaking = self._caller.last_speech, now < self.end_t(now)
        if speaking and not self._speaking:
            self._speaking = True
            yield cmd.SpeechEdge(
                now, True, now - speech.start_t if speech and speech.sounding else BACKGROUND_GAP_S
            )
        elif not speaking:
            yield from self._end(now)

    def see(self, event: ev.Event) -> Iterator[cmd.Command]:
        """A needless transcription costs less than a missed word, though over a reply it costs more."""
        if not isinstance(event, ev.Murmur) or self._speaking:
            return
        if event.like_speech or self._states.reply is Reply.IDLE:
            yield cmd.SpeechEdge(event.t, True, event.ago_s)
            yield cmd.SpeechEdge(event.t, False, 0.0)

    def close(self, now: float) -> Iterator[cmd.Command]:
        """A framework ends no turn while it takes the caller to be speaking."""
        self._closed = self._caller.last_speech
        yield from self._end(now)

    def _end(self, now: float) -> Iterator[cmd.Command]:
        if self._speaking:
            self._speaking = False
            yield cmd.SpeechEdge(
                now, False, max(0.0, now - max(self._caller.quiet_t, self._caller.background_t))
            )
