"""An open turn: its pauses are scored, a reply is prepared in them, and enough silence ends it."""

import math
from collections.abc import Iterator

from voicelight.control import commands as cmd
from voicelight.control import events as ev
from voicelight.control import words
from voicelight.control.caller import Caller
from voicelight.control.draft import LONGEST_TURN_S, Draft
from voicelight.control.wait import WaitPolicy

# Without them the reply takes a quick service about this long, so a commit comes that much sooner.
HEAD_START_S: dict[ev.Prepared, float] = {"nothing": 0.5, "text": 0.2, "speech": 0.0}
SCORE_PATIENCE_S = 0.15
ONSET_DOUBT_S = 0.3  # a commit waits this long for a new sound to prove to be speech
ABANDON_AFTER_S = 3.0
UNLIKELY_END = 0.05  # below this, a candidate would only be waste
MOST_CANDIDATES = 5
MOST_ON_INTERIMS = 2  # so that wrong guesses leave some for the final transcript


class Turn:
    """`generation` is that of the call's last candidate."""

    def __init__(
        self,
        t: float,
        caller: Caller,
        draft: Draft,
        policy: WaitPolicy,
        prepares: ev.Prepared,
        generation: int,
    ) -> None:
        self._caller, self._draft, self._policy, self._prepares = caller, draft, policy, prepares
        self._start_t = t
        self._request: cmd.Score | None = None
        self._evidence: ev.Evidence | None = None
        self._candidate: cmd.Speculate | None = None
        self._lost_text = ""
        self._first_generation = self.generation = generation

    def see(self, event: ev.Event) -> Iterator[cmd.Command]:
        match event:
            case ev.Evidence() if self._request and event.pause_t == self._request.pause_t:
                self._evidence = event
            case ev.CandidateLost() if self._candidate and self._candidate.generation == event.generation:
                self._lost_text = self._candidate.text
                yield from self.withdraw(event.t)

    @property
    def pause_t(self) -> float:
        """When the caller last fell silent, by the detector or, where that missed them, by the STT."""
        return max(self._caller.quiet_t, self._draft.unheard_t, 0.0)

    @property
    def p_end(self) -> float | None:
        return self._evidence.p_end if self._evidence and self._evidence.pause_t == self.pause_t else None

    @property
    def answer_t(self) -> float:
        """When the reply may be heard."""
        policy = self._policy
        return self.pause_t + max(min(policy.wait_s(self.p_end), policy.most_s), policy.least_s)

    @property
    def _scored_t(self) -> float:
        if self._request is None or self.p_end is None or self._evidence is None:
            return self._request.t + SCORE_PATIENCE_S if self._request else math.inf
        return -math.inf if self._evidence.text == self._draft.text else self._request.t + SCORE_PATIENCE_S

    @property
    def _complete_t(self) -> float:
        return self._caller.awaited_t(self._caller.long_patience_s)

    @property
    def too_long_t(self) -> float:
        return self._start_t + LONGEST_TURN_S if self._draft.sure else math.inf

    def end_t(self, now: float) -> float:
        caller, draft = self._caller, self._draft
        silent_t = max(self.pause_t, draft.awaited_t(now))
        if not draft.sure:
            return max(silent_t, caller.awaited_t(max(ABANDON_AFTER_S, caller.patience_s)))
        onset_t = caller.bursts[-1].start_t + ONSET_DOUBT_S if caller.sounding else -math.inf
        early_t = max(self.answer_t - HEAD_START_S[self._prepares], self.pause_t + self._policy.least_s)
        return max(silent_t, self._scored_t, self._complete_t, early_t, onset_t)

    def times(self, now: float) -> list[float]:
        return [self.end_t(now), self.too_long_t, self._scored_t, self._complete_t]

    def score(self, now: float, agent_text: str) -> Iterator[cmd.Command]:
        request, text = self._request, self._draft.text
        if not request or (request.pause_t, request.text) != (self.pause_t, text):
            self._request = cmd.Score(now, self.pause_t, text, agent_text, self._draft.expectation)
            yield self._request

    def speculate(self, now: float) -> Iterator[cmd.Command]:
        """Have a candidate for the words so far, if they may be all, and the turn can afford one."""
        text, interim_t, scored = self._draft.text, self._draft.interim_t, now >= self._scored_t
        # An interim result that came before the speech ended cannot hold its last word.
        whole = now >= self._complete_t if interim_t is None else scored and interim_t > self.pause_t
        unlikely = scored and self.p_end is not None and self.p_end < UNLIKELY_END
        if self._prepares == "nothing" or not (text and whole) or unlikely or self.promotes(text):
            return
        yield from self.withdraw(now)
        most = MOST_CANDIDATES if interim_t is None else MOST_ON_INTERIMS
        if self.generation - self._first_generation < most and not words.same(text, self._lost_text):
            self.generation += 1
            self._candidate = cmd.Speculate(now, self.generation, text)
            yield self._candidate

    def promotes(self, text: str) -> int | None:
        """The generation of the candidate that answers these very words."""
        candidate = self._candidate
        return candidate.generation if candidate and words.same(candidate.text, text) else None

    def withdraw(self, now: float) -> Iterator[cmd.Command]:
        candidate, self._candidate = self._candidate, None
        if candidate:
            yield cmd.Withdraw(now, candidate.generation)
