"""The caller's words on their way to a user message.

A final transcript is the caller's turn. Where there is a reason to doubt that, its words are held, in
order, until the call itself shows what they were. Nothing is set aside without such proof.

| Doubt | Set aside once | Otherwise a turn once |
|---|---|---|
| An acknowledgement | the agent has talked on through it | the agent stops, or ends a question |
| The agent's words, in a sound that fits a new echo | the same | the same |
| Faint talk | it has run on over the agent, and on | it stops and waits |
| Words early in a notice that then asked something | never | the caller speaks again, or does not |

An interim transcript only makes others wait. If the caller's voice is behind it and its final never
comes, it stands in for that final.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from voicelight.control import commands as cmd
from voicelight.control import events as ev
from voicelight.control import words
from voicelight.control.agent import Agent
from voicelight.control.caller import LATEST_TRANSCRIPT_S, SHORTEST_WORD_S, USUAL_LATENCY_S, Burst, Caller
from voicelight.control.echo import Echo
from voicelight.control.states import Floor, Reply, States

SURE_BACKCHANNEL = 0.9
MISSING_FINAL_S = 2.5  # of silence, after which an interim stands in for its final
INTERIM_LAG_S = 0.6  # about the most by which an interim trails its sound
LATE_FINAL_S = 8.0  # for this long after that, the same words with no new sound are that final
FAINT_WAIT_S = 1.2  # faint talk that stops for this long is waiting for an answer
# Talk on a crowded line ignores the conversation if it has run over so many of the agent's words, and has
# lasted this long: less, if the caller has spoken up in the midst of it.
HEEDLESS_WORDS, HEEDLESS_S, HEEDLESS_BESIDE_CALLER_S = 8, 60.0, 18.0
EARLY_WAIT_S = 8.0  # of silence after a notice's question, after which the early words were its answer
LONGEST_ACKNOWLEDGEMENT_S = 1.5
LONGEST_TURN_S = 120.0  # no turn stays open, and no words are held, for longer


@dataclass(slots=True, eq=False)
class _Words:
    text: str
    t: float  # of their arrival
    start_t: float
    end_t: float
    voice: Burst | None = None
    doubt: Literal["acknowledgement", "echo", "faint", "early"] | None = None
    crowded: bool = False  # faint, while someone else was talking
    overtook: bool = False  # it came while the audio lagged, so perhaps ahead of its voice
    grown: bool = False  # an interim that changed the one before it

    @property
    def passing(self) -> bool:
        """Whether the agent may talk on through them."""
        return self.doubt in ("acknowledgement", "echo")


def _starts_afresh(interim: _Words, before: _Words) -> bool:
    """Whether the STT has gone on to later speech, and left several words of the caller's with no final."""
    old, new = words.tokens(before.text), words.tokens(interim.text)
    paused = before.voice and interim.voice and interim.voice.start_t > before.t - INTERIM_LAG_S
    return bool(paused) and len(new) < len(old) and set(old).isdisjoint(new)


class Draft:
    def __init__(self, states: States, caller: Caller, agent: Agent, phrases: Collection[str]) -> None:
        self._states, self._caller, self._agent = states, caller, agent
        self._acknowledgements = words.Acknowledgements(phrases)
        self._echo = Echo(agent, caller)
        self._held: list[_Words] = []
        self._committed: list[_Words] = []
        self._interim: _Words | None = None
        self._stand_in: _Words | None = None
        self._stood_for: Burst | None = None  # the speech whose final may yet come in its place
        self._notice_t = -math.inf  # when protected speech was last heard
        self.expectation: ev.Expectation = "speech"

    def see(self, event: ev.Event) -> Iterator[cmd.Command]:
        self._echo.see(event)
        interim = self._interim
        match event:
            case ev.Transcript():
                yield from self._read(event)
            case ev.Typed() if event.text.strip():
                self._held.append(_Words(event.text.strip(), event.t, math.inf, event.t))  # said over nothing
            case ev.WordHeard() if self._states.reply is Reply.PROTECTED:
                self._notice_t = event.t
            case ev.SpeechStarted() if interim and (
                interim.overtook or (interim.grown and not interim.voice)
            ):
                interim.voice = self._caller.last_speech  # audio can be held up, and the STT not
            case ev.Expect():
                self.expectation = event.expectation

    def _read(self, transcript: ev.Transcript) -> Iterator[cmd.Command]:
        caller, t = self._caller, transcript.t
        source = caller.source_of(transcript)
        voice = source if source and source.speech else None
        text, echo = self._echo.split(transcript, voice) if words.is_speech(transcript.text) else ("", "")
        said = self._weigh(replace(transcript, text=text), source, voice) if text else None
        if transcript.final and (said or not echo):
            caller.transcribed(source, t)
        if transcript.final and echo:
            yield cmd.Ignore(t, echo, "echo")
        before, self._interim = self._interim, None
        if said is None or self._was_stood_in_for(said) or (said.crowded and not transcript.final):
            return
        if source and said.passing:
            source.harmless_t = t
        if transcript.final:
            self._replace_stand_in(said)
            self._held.append(said)
        elif before and before.text == said.text:
            self._interim = replace(before, voice=said.voice or before.voice)
            return
        else:
            if before and _starts_afresh(said, before):
                self._stand_in_for_final(before, None)
            self._interim = replace(said, grown=before is not None, overtook=caller.heard_t < t)
        caller.worded(t)

    def _weigh(self, transcript: ev.Transcript, source: Burst | None, voice: Burst | None) -> _Words:
        caller, text, t = self._caller, transcript.text, transcript.t
        end_t = min(source.end_t, t) if source else t - min(caller.latency_s, USUAL_LATENCY_S)
        start_t = source.start_t if source else end_t - SHORTEST_WORD_S
        said = _Words(text, t, start_t, end_t, voice)
        faint = caller.is_faint(source, t)
        said.crowded = faint and t < caller.crowded_t
        likely = (transcript.p_backchannel or 0.0) >= SURE_BACKCHANNEL and len(words.tokens(text)) > 1
        acknowledges = text in self._acknowledgements or (likely and not words.has_stop_word(text))
        goes_on = source and self._states.floor is Floor.COMMITTED
        if acknowledges and not (said.crowded or goes_on):
            said.doubt = "acknowledgement"
            said.start_t = start_t = max(start_t, end_t - LONGEST_ACKNOWLEDGEMENT_S)
            wanted = self.expectation == "yes_no" or self._agent.invited(start_t)
            if words.is_hum(text) and not wanted and (source is None or source.sounding):
                said.start_t = t - LATEST_TRANSCRIPT_S  # with no sound of its own, it may have come late
        elif voice and voice.fits_echo and self._echo.may_be(text, voice):
            said.doubt = "echo"
        elif faint:
            said.doubt = "faint"
        return said

    def _stand_in_for_final(self, interim: _Words, speech: Burst | None) -> None:
        self._held.append(interim)
        self._stand_in, self._stood_for = interim, speech

    def _was_stood_in_for(self, said: _Words) -> bool:
        guess = self._stand_in
        return guess is not None and self._follows_unheard(said, guess) and words.same(guess.text, said.text)

    def _replace_stand_in(self, final: _Words) -> None:
        guess, self._stand_in = self._stand_in, None
        if guess and (self._follows_unheard(final, guess) or words.begins(final.text, guess.text)):
            self._held = [said for said in self._held if said is not guess]
            self._committed = [said for said in self._committed if said is not guess]

    def _follows_unheard(self, said: _Words, guess: _Words) -> bool:
        return self._caller.last_speech is self._stood_for and said.t < guess.t + LATE_FINAL_S

    def settle(self, now: float, *, agent_busy: bool, closing: bool = False) -> Iterator[cmd.Command]:
        """Resolve each doubt that the call has now decided."""
        agent = self._agent
        if (interim := self._interim) and (closing or now >= self._interim_t):
            unfinished = closing and interim.t < self._caller.quiet_t
            passed = (
                not interim.doubt
                and self._states.floor is Floor.FREE
                and agent.talked_through(interim.start_t)
            )
            weak = not agent_busy and self._murmured(interim)
            if (interim.voice or weak) and not (unfinished or passed):
                self._stand_in_for_final(interim, self._caller.last_speech)
            self._interim = None
        for said in list(self._held):
            answers = said.passing and (agent.invited(said.start_t) or self._was_named(said))
            if said.passing and not answers and agent.talked_through(said.start_t):
                self._held.remove(said)
                echo = said.doubt == "echo"
                self._echo.transcribed |= echo
                yield cmd.Ignore(now, said.text, "echo") if echo else cmd.Backchannel(now, said.text)
            elif said.doubt == "faint" and self._heedless(now):
                self._held.remove(said)
                yield cmd.Ignore(now, said.text, "background")
            elif closing or answers or (said.passing and not agent_busy) or now >= self._release_t(said):
                said.doubt, said.crowded = None, False
            elif said.doubt is None and self._is_early(said) and now < self._notice_t + EARLY_WAIT_S:
                said.doubt = "early"

    def _murmured(self, interim: _Words) -> bool:
        """Whether speech that the detector all but missed is behind it."""
        murmur = self._caller.murmur
        return murmur.t > interim.t - INTERIM_LAG_S and (interim.grown or murmur.like_speech)

    def _was_named(self, said: _Words) -> bool:
        return said.doubt == "acknowledgement" and self._agent.named(said.text, said.start_t)

    def _is_early(self, said: _Words) -> bool:
        asked = self._agent.asked_after(said.end_t) and not self._agent.invited(said.start_t)
        return said.start_t < self._notice_t and asked

    def _heedless(self, now: float) -> bool:
        caller = self._caller
        since_t = caller.crowded_since
        if now >= caller.crowded_t or len(self._agent.words_since(since_t)) < HEEDLESS_WORDS:
            return False
        spoke_up = any(
            b.start_t > since_t and b.speech and b.transcribed and not b.faint for b in caller.bursts
        )
        return self._held[-1].t > since_t + (HEEDLESS_BESIDE_CALLER_S if spoke_up else HEEDLESS_S)

    def _release_t(self, said: _Words) -> float:
        """When doubted words become a turn, unless something is proved first."""
        if said.doubt == "early":
            return self._notice_t + EARLY_WAIT_S
        if said.doubt != "faint":
            return said.t + LONGEST_TURN_S if said.doubt else math.inf
        return min(said.t + LONGEST_TURN_S, max(self._caller.quiet_t + FAINT_WAIT_S, self._caller.crowded_t))

    @property
    def _voiced_interim(self) -> _Words | None:
        interim = self._interim
        return interim if interim and interim.voice else None

    @property
    def _interim_t(self) -> float:
        """When the interim's final is given up."""
        interim, patience_s = self._interim, self._caller.patience_s
        if interim is None:
            return -math.inf
        if interim.voice:
            return max(interim.t, self._caller.quiet_t) + max(MISSING_FINAL_S, patience_s)
        if self._caller.heard_t < interim.t:  # its sound has yet to be judged
            return interim.t + LATE_FINAL_S
        return interim.t + (self._caller.long_patience_s if interim.grown else patience_s)

    @property
    def _turn(self) -> list[_Words]:
        """Sure words take the doubted ones with them, but for other people's talk that came after."""
        if all(said.doubt for said in self._held):
            return []
        return self._held[: max(i for i, said in enumerate(self._held) if not said.crowded) + 1]

    @property
    def times(self) -> list[float]:
        return [self._interim_t, self._caller.crowded_t, *map(self._release_t, self._held)]

    @property
    def sure(self) -> bool:
        return bool(self._turn)

    @property
    def text(self) -> str:
        """The turn as it would be if the interim were final."""
        interim = self._voiced_interim
        counts = interim and (self._turn or interim.doubt != "faint")
        return " ".join(said.text for said in ([*self._held, interim] if interim and counts else self._turn))

    @property
    def claims_floor(self) -> bool:
        """One interim word is often a misheard hum, so it needs its final or a second word."""
        interim = self._voiced_interim
        if self.sure or not (interim and interim.voice) or interim.doubt:
            return self.sure
        enough = len(words.tokens(interim.text)) > 1 or words.has_stop_word(interim.text)
        return enough and not self._echo.may_be(interim.text, interim.voice)

    @property
    def only_answers(self) -> bool:
        return self.text in self._acknowledgements

    @property
    def interim_t(self) -> float | None:
        """When the interim that is part of `text` came."""
        interim = self._voiced_interim
        return interim.t if interim else None

    def awaited_t(self, now: float) -> float:
        """Until when more words may come, or faint ones prove to be the caller's."""
        faint = [] if self.sure or now < self._caller.crowded_t else self._held
        return max([self._interim_t, *(self._release_t(said) for said in faint if said.doubt == "faint")])

    def holds_reply(self, now: float) -> bool:
        """An acknowledgement does not, nor a lone interim: STTs make those of nothing."""
        interim = self._interim
        talks = interim and not interim.passing and interim.grown
        faint = any(said.doubt == "faint" for said in self._held)
        return bool(talks) or (faint and now >= self._caller.crowded_t)

    @property
    def unheard_t(self) -> float:
        """When the turn ended, if its last words had no voice behind them."""
        turn = self._turn
        return turn[-1].end_t if turn and not turn[-1].voice else -math.inf

    @property
    def unconfirmed(self) -> Burst | None:
        """The voice behind any words of the turn that stand in for their final."""
        guess = self._stand_in
        return guess.voice or Burst(guess.start_t) if guess and guess in self._turn else None

    def take(self) -> str:
        self._committed = self._turn
        del self._held[: len(self._committed)]
        return " ".join(said.text for said in self._committed)

    def take_back(self) -> None:
        self._held[:0] = self._committed
