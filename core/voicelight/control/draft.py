"""The caller's words on their way to a user message, a backchannel or the bin.

Each final transcript ends in exactly one of the three. Words *claim* the floor unless they are
echo, background talk or an acknowledgement. An acknowledgement is held for a moment, because what
follows decides what it was: "yeah" alone is a backchannel, and "yeah, but..." begins a turn.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass

from voicelight.control import commands as cmd
from voicelight.control import events as ev
from voicelight.control import words
from voicelight.control.agent import Agent
from voicelight.control.caller import LATEST_TRANSCRIPT_S, Burst, Caller
from voicelight.control.step import Step

JOIN_S = 0.6  # speech this soon after an acknowledgement belongs with it
ECHO_DELAY_S = 0.5
SURE_BACKCHANNEL = 0.9


@dataclass(frozen=True, slots=True)
class _Held:
    text: str
    burst: Burst


class Draft:
    def __init__(self, caller: Caller, agent: Agent, acknowledgements: Collection[str]) -> None:
        self._caller = caller
        self._agent = agent
        self._acknowledgements = words.Acknowledgements(acknowledgements)
        self._held: list[_Held] = []
        self._early = ""  # an interim that was used as a final, whose real final may yet come
        self._echo = ""  # the echo with which the STT's unfinished utterance begins
        self.finals: list[str] = []
        self.interim = ""
        self.only_answers = True  # nothing but a "yes" or its like to the agent's question
        self.changed_t = 0.0
        self.spoken_t = -math.inf  # when the latest words ended, as far as their sound tells

    @property
    def text(self) -> str:
        held = [ack.text for ack in self._held] if self.interim else []
        return " ".join(filter(None, [*self.finals, *held, self.interim]))

    @property
    def claims_floor(self) -> bool:
        """One interim word is often a misheard hum, so it needs its final or a second word."""
        return bool(self.finals) or len(words.tokens(self.interim)) > 1 or words.has_stop_word(self.interim)

    @property
    def undecided(self) -> bool:
        return bool(self._held)

    def take(self) -> str:
        text = " ".join(self.finals)
        self.finals, self.only_answers = [], True
        return text

    def read(self, transcript: ev.Transcript, step: Step, *, continuing: bool) -> None:
        """Sort a transcript. `continuing` says that the agent has not yet answered the last turn."""
        text = transcript.text.strip() if words.is_speech(transcript.text) else ""
        soft = self._acknowledges(text, transcript.p_backchannel)
        burst = self._caller.source_of(transcript, _longest_s(text) if soft else math.inf)
        self._caller.note(transcript, burst)
        self.interim = ""
        text = self._without_repeats(text, transcript.final)
        if text:
            text = self._callers_part(text, transcript, burst, step)
        if not text:
            return
        soft = self._acknowledges(text, transcript.p_backchannel)
        start_t = burst.start_t if burst else step.now - self._caller.stt_latency_s - 0.3
        answers = soft and start_t >= self._agent.question_t - 0.1
        if not soft or answers or (continuing and burst and start_t > self._agent.last_word_t):
            self._claim(text, transcript.final, burst, step, answers=answers)
        elif burst:
            burst.harmless_t = step.now
            if transcript.final:
                self._held.append(_Held(text, burst))
        elif transcript.final:
            # With no sound to date it, it may be a late transcript of something said over the agent.
            since_s = step.now - self._agent.last_word_t
            late = since_s < (ECHO_DELAY_S if words.same(text, "yes") else LATEST_TRANSCRIPT_S)
            if late or self._agent.busy:
                step.emit(cmd.Backchannel(step.now, text))
            else:
                self._claim(text, True, None, step)

    def settle(self, step: Step, *, closing: bool = False) -> None:
        """Decide what time has decided: held acknowledgements, and an interim with no final."""
        if self.interim and (closing or self._final_is_overdue(step)):
            text, self.interim = self.interim, ""
            self._claim(text, True, None, step, answers=self.only_answers)
            self._early = f"{self._early} {text}".strip()
        while self._held and not self.interim:
            ack = self._held[0]
            over_agent = self._over_agent(ack.burst)
            if not (closing or self._nothing_follows(ack, step, over_agent)):
                break
            self._held.pop(0)
            if over_agent:
                step.emit(cmd.Backchannel(step.now, ack.text))
            else:
                self._add(ack.text, ack.burst, step)

    def _acknowledges(self, text: str, p_backchannel: float | None) -> bool:
        if text in self._acknowledgements:
            return True
        sure = (p_backchannel or 0.0) >= SURE_BACKCHANNEL
        return sure and len(words.tokens(text)) > 1 and not words.has_stop_word(text)

    def _without_repeats(self, text: str, final: bool) -> str:
        early = words.tokens(self._early)
        if final:
            self._early = ""
        written = words.split(text)
        count = 0
        while count < len(written):
            prefix = words.tokens("".join(written[: count + 1]))
            if prefix != early[: len(prefix)]:
                break
            count += 1
        return "".join(written[count:]).strip() if early else text

    def _callers_part(self, text: str, transcript: ev.Transcript, burst: Burst | None, step: Step) -> str:
        agent, now = self._agent, step.now
        end_t = min(burst.end_t, now) if burst else now - self._caller.stt_latency_s
        own, ignored = text, ""
        if self._echo and burst:
            own, ignored = words.after_echo(text, self._echo, agent.words_since(burst.start_t - 1.5))
        elif end_t < agent.last_word_t + ECHO_DELAY_S:
            start_t = burst.start_t if burst else end_t - _longest_s(text)
            # A caller who names one of the agent's options repeats its words too, but later.
            own, ignored = words.split_echo(text, agent.words_since(start_t - ECHO_DELAY_S))
        echoing = now - self._caller.echo_t < 2 * self._caller.stt_patience_s
        if echoing and not (burst and (burst.speech or words.has_stop_word(own))):
            own, ignored = "", text  # the detector heard no other speech, however the STT has written this
        self._echo = ignored if not transcript.final and text.startswith(ignored) else ""
        if ignored and transcript.final:
            step.emit(cmd.Ignore(now, ignored, "echo"))
        background = now - self._caller.background_t < LATEST_TRANSCRIPT_S
        # With the agent idle it may be a caller who has become quieter, unless it also talked over the agent.
        heedless = agent.busy or self._caller.background_since < agent.last_word_t - 1.0
        if own and background and heedless and not (burst and burst.speech):
            if transcript.final:
                step.emit(cmd.Ignore(now, own, "background"))
            return ""
        if burst and not own:
            burst.harmless_t = now
        return own

    def _claim(
        self, text: str, final: bool, burst: Burst | None, step: Step, *, answers: bool = False
    ) -> None:
        self.only_answers = answers and (self.only_answers or not self.finals)
        self.changed_t = self._caller.wordless_since = step.now
        if not final:
            self.interim = text
            return
        for ack in self._held:
            after_agent = step.now - self._agent.last_word_t < LATEST_TRANSCRIPT_S
            if ack.burst is burst and after_agent and not self._over_agent(burst):
                # The burst has words of its own, so these were said earlier and came late.
                step.emit(cmd.Backchannel(step.now, ack.text))
            else:
                self.finals.append(ack.text)
        self._held.clear()
        self._add(text, burst, step)

    def _add(self, text: str, burst: Burst | None, step: Step) -> None:
        self.finals.append(text)
        if burst is None:
            self.spoken_t = step.now - self._caller.stt_latency_s
        elif not burst.sounding:
            self.spoken_t = burst.end_t

    def _over_agent(self, burst: Burst) -> bool:
        return self._agent.busy or self._agent.last_word_t > burst.start_t

    def _final_is_overdue(self, step: Step) -> bool:
        speech = self._caller.last_speech
        quiet_t = max(self.changed_t, speech.end_t if speech else -math.inf)
        return step.reached(min(quiet_t + 2 * self._caller.stt_patience_s, self.changed_t + 5.0))

    def _nothing_follows(self, ack: _Held, step: Step, over_agent: bool) -> bool:
        caller, burst = self._caller, ack.burst
        if not over_agent and not burst.sounding and burst.length_s(step.now) <= _longest_s(ack.text):
            return True
        followers = [b for b in caller.bursts if burst.start_t <= b.start_t <= burst.end_t + JOIN_S]
        last = followers[-1] if followers else burst
        wait_s = max(JOIN_S, caller.stt_patience_s) if last is not burst or not over_agent else JOIN_S
        return step.reached(min(last.end_t + wait_s, caller.noise_t))


def _longest_s(text: str) -> float:
    """About the longest that these words take to say."""
    return 0.7 + 0.5 * len(words.tokens(text))
