"""The hybrid controller: events with a time go in; commands and the next deadline come out.

An event only updates what is known (`Caller`, `Agent`, `Draft`). These rules then run, in order:

1. **Watch.** A reply or tool that makes no progress is given up. A slow tool gets a bridge.
2. **Yield.** Words that claim the floor interrupt the agent. If no word of the reply had played and
   no tool had started, the last commit is taken back and its words join the new ones.
3. **Listen.** Speech while the agent is idle opens a turn. In each pause the turn is scored, a
   private reply is started, and after the wait that the score sets, the turn is committed.
4. **Give way.** Sound alone destroys nothing: its onset ducks the reply, and if it lasts, pauses it.
5. **Settle.** A tool cannot be taken back, so it waits for as much silence as a plain timer would.
"""

import math
from dataclasses import dataclass

from voicelight.control import commands as cmd
from voicelight.control import events as ev
from voicelight.control.agent import Agent
from voicelight.control.caller import Burst, Caller
from voicelight.control.candidates import HEAD_START_S, Candidates, Prepared
from voicelight.control.config import Config
from voicelight.control.draft import Draft
from voicelight.control.step import Step
from voicelight.control.wait import WaitPolicy

PAUSE_AFTER_S = 0.27  # sound that lasts this long pauses the reply
LONGEST_NOISE_S = 1.5  # and sound that is not speech holds it no longer than this
ONSET_DOUBT_S = 0.3  # a commit waits this long for a new sound to prove to be speech
SCORE_PATIENCE_S = 0.15
ABANDON_AFTER_S = 3.0
LONGEST_TURN_S = 120.0
BRIDGE_AFTER_S = 0.7
TOOL_PATIENCE_S = 5.0  # a commit waits this long for a running tool, so that the LLM sees its result
SURE_BARGE_IN = 0.9
UNLIKELY_END = 0.05  # below this, a candidate would only be waste

_Level = type[cmd.Resume] | type[cmd.Duck] | type[cmd.Pause]


@dataclass(slots=True)
class _Turn:
    start_t: float
    request: cmd.Score | None = None
    evidence: ev.Evidence | None = None


class Controller:
    def __init__(self, config: Config, *, prepares: Prepared = "nothing") -> None:
        self._config = config
        self._prepares = prepares
        self._policy = WaitPolicy(config.preset)
        self._expectation: ev.Expectation = "speech"
        self._caller = Caller()
        self._agent = Agent()
        self._draft = Draft(self._caller, self._agent, config.acknowledgements)
        self._candidates = Candidates()
        self._level: _Level = cmd.Resume
        self._turn: _Turn | None = None
        self._revocable: str | None = None  # the last commit, while it can be taken back
        self._answer_t = 0.0  # when the reply to it may be heard
        self._bridges = 0
        self._now = 0.0
        self.deadline = math.inf
        """Send a `Tick` at this time, unless another event comes first."""
        self.settled = True
        """Whether a tool may start."""

    def handle(self, event: ev.Event) -> list[cmd.Command]:
        self._now = max(self._now, event.t)
        step = Step(self._now)
        self._update(event, step)
        self._draft.settle(step, closing=isinstance(event, ev.CallEnded))
        if isinstance(event, ev.CallEnded):
            self._candidates.withdraw(step)
            self._close_turn(step, "call_ended")
        else:
            self._watch(step)
            self._yield(step)
            self._listen(step)
            self._give_way(step)
            self._settle(step)
        self.deadline = step.deadline
        return step.commands

    def _update(self, event: ev.Event, step: Step) -> None:
        if isinstance(event, ev.EchoHeard) and not self._agent.audible and self._caller.echo_t == -math.inf:
            return  # on a line that has not echoed while the agent spoke, this is a faint caller
        if isinstance(event, ev.VoiceEvent):
            last = self._caller.last_speech
            self._caller.update(event)
            speech = self._caller.last_speech
            if last and speech and speech is not last and (self._turn or self._revocable is not None):
                self._policy.observe_hold(speech.start_t - last.end_t)
        elif isinstance(event, ev.AgentEvent):
            self._agent.update(event)
            if isinstance(event, ev.WordHeard | ev.ToolStarted | ev.ReplyEnded):
                self._revocable = None
        match event:
            case ev.Transcript():
                self._draft.read(event, step, continuing=self._revocable is not None)
            case ev.Evidence() if self._turn and self._turn.request:
                if event.pause_t == self._turn.request.pause_t:
                    self._turn.evidence = event
            case ev.BargeIn(p=p) if self._caller.speaking and self._agent.audible:
                if p <= 1 - SURE_BARGE_IN:
                    self._caller.bursts[-1].harmless_t = step.now
                elif p >= SURE_BARGE_IN and self._revocable is None and not self._agent.protected:
                    self._interrupt(step, "words")
                    self._open_turn(step)
            case ev.CandidateLost():
                self._candidates.lose(event.generation, step)
            case ev.PresetChanged():
                self._policy.preset = event.preset
            case ev.Expect():
                self._expectation = event.expectation

    def _watch(self, step: Step) -> None:
        agent, config = self._agent, self._config
        tools = agent.blocking_tools
        if tools and (
            agent.tool_rounds > config.max_tool_rounds or step.reached(tools[0].t + config.tool_timeout_s)
        ):
            for tool in tools:
                del agent.tools[tool.call_id]
            self._interrupt(step, "tool_limit")
        elif agent.replying and not tools and step.reached(self._stall_t):
            self._interrupt(step, "stalled")
        silent = not (agent.bridged or agent.replying or self._turn or self._caller.speaking)
        oldest_t = min((tool.t for tool in agent.tools.values()), default=math.inf)
        if silent and (phrases := config.bridge_phrases) and step.reached(oldest_t + BRIDGE_AFTER_S):
            step.emit(cmd.Bridge(step.now, phrases[self._bridges % len(phrases)]))
            self._bridges += 1
            agent.bridged = True

    @property
    def _stall_t(self) -> float:
        """Time spent giving way to the caller is not the reply's fault."""
        paused = self._level is cmd.Pause
        return math.inf if paused else self._agent.progress_t + self._config.reply_timeout_s

    def _yield(self, step: Step) -> None:
        agent, draft = self._agent, self._draft
        if not draft.claims_floor or agent.protected:
            return
        if draft.only_answers and agent.finishing_question and not step.reached(agent.question_t + 2.5):
            return
        revoked = self._revocable
        if revoked is not None:
            self._interrupt(step, "continuation")
            step.emit(cmd.TakeBack(step.now, revoked))
            draft.finals.insert(0, revoked)
        elif agent.replying or (agent.busy and not self._turn):
            self._interrupt(step, "answer" if draft.only_answers else "words")
        self._open_turn(step)

    def _interrupt(self, step: Step, reason: cmd.InterruptReason) -> None:
        self._candidates.withdraw(step)
        step.emit(cmd.Interrupt(step.now, reason))
        self._agent.end_reply()
        self._level, self._revocable = cmd.Resume, None

    def _give_way(self, step: Step) -> None:
        level: _Level = cmd.Resume
        if self._agent.replying and not self._agent.protected:
            levels = {self._level_for(burst, step) for burst in self._caller.bursts}
            too_soon = self._revocable is not None and not step.reached(self._answer_t)
            if too_soon or (self._draft.interim and not self._draft.only_answers):
                levels.add(cmd.Pause)
            level = next((quieter for quieter in (cmd.Pause, cmd.Duck) if quieter in levels), level)
        if level is not self._level:
            self._level = level
            self._agent.progress_t = step.now
            step.emit(level(step.now))
            if self._agent.replying:
                step.reached(self._stall_t)

    def _level_for(self, burst: Burst, step: Step) -> _Level:
        caller = self._caller
        if burst.transcribed or not (burst.sounding or burst.speech):
            return cmd.Resume
        # Long speech is surely words, and takes a non-streaming STT longer.
        patience_s = caller.stt_patience_s * (2 if burst.length_s(step.now) > 1.2 else 1)
        limit_t = caller.noise_t if burst.speech else caller.wordless_since + LONGEST_NOISE_S
        if step.reached(min(burst.end_t + patience_s, limit_t)):
            return cmd.Resume
        if not self._agent.audible:
            return cmd.Pause
        if not step.reached(burst.harmless_t + 0.5):
            return cmd.Duck
        return cmd.Pause if step.reached(burst.start_t + PAUSE_AFTER_S) else cmd.Duck

    def _settle(self, step: Step) -> None:
        quiet_t = self._pause_t + self._policy.wait_s(None)
        self.settled = self._turn is None and (
            self._revocable is None or (self._level is cmd.Resume and step.reached(quiet_t))
        )

    def _open_turn(self, step: Step) -> None:
        if not self._turn:
            self._turn = _Turn(step.now)
            step.emit(cmd.StartTurn(step.now))

    def _listen(self, step: Step) -> None:
        caller, draft = self._caller, self._draft
        speaking = caller.speaking and not step.reached(caller.noise_t)
        if speaking and not self._agent.busy:
            self._open_turn(step)
        turn = self._turn
        if turn is None:
            return
        if self._agent.replying:
            self._candidates.withdraw(step)
        if self._agent.replying and draft.text:
            return  # an utterance that cannot be interrupted is playing
        if speaking:
            self._candidates.withdraw(step)
            if draft.finals and step.reached(turn.start_t + LONGEST_TURN_S):
                self._close_turn(step, "too_long")
        elif caller.speaking:
            if not draft.interim:
                self._close_turn(step, "no_new_words")
        else:
            self._pause(turn, step)

    def _pause(self, turn: _Turn, step: Step) -> None:
        caller, draft, text = self._caller, self._draft, self._draft.text
        speech, pause_t = caller.last_speech, self._pause_t
        if not turn.request or (turn.request.pause_t, turn.request.text) != (pause_t, text):
            turn.request = cmd.Score(step.now, pause_t, text, self._agent.text, self._expectation)
            step.emit(turn.request)
        awaited = speech is not None and not speech.transcribed
        if not text:
            wait_s = max(ABANDON_AFTER_S, caller.stt_patience_s) if awaited else 0.0
            if not draft.undecided and step.reached(pause_t + wait_s):
                self._close_turn(step, "silence")
            return
        evidence = turn.evidence if turn.evidence and turn.evidence.pause_t == pause_t else None
        p_end = evidence.p_end if evidence else None
        scored = (evidence is not None and evidence.text == text) or step.reached(
            turn.request.t + SCORE_PATIENCE_S
        )
        complete = not awaited or step.reached(pause_t + 2 * caller.stt_patience_s)
        answer_t = pause_t + self._policy.wait_s(p_end)
        ready = (
            scored
            and complete
            and not (draft.interim or draft.undecided)
            and step.reached(answer_t - HEAD_START_S[self._prepares])
            and (not caller.sounding or step.reached(caller.bursts[-1].start_t + ONSET_DOUBT_S))
            and (not self._agent.blocking_tools or step.reached(pause_t + TOOL_PATIENCE_S))
        )
        if ready:
            self._answer_t = answer_t
            self._close_turn(step, "silence", p_end)
        elif self._prepares != "nothing" and not self._agent.tools:
            # An interim result that came before the speech ended cannot hold its last word.
            whole = scored and draft.changed_t > pause_t if draft.interim else complete
            if whole and (p_end is None or not scored or p_end >= UNLIKELY_END):
                self._candidates.propose(text, step, interim=bool(draft.interim))

    @property
    def _pause_t(self) -> float:
        """When the caller last fell silent, by the VAD or, where that missed them, by the STT."""
        speech = self._caller.last_speech
        heard_t = min(speech.end_t, self._now) if speech else 0.0
        return self._draft.spoken_t if self._draft.spoken_t > heard_t + 0.3 else heard_t

    def _close_turn(self, step: Step, reason: cmd.CommitReason, p_end: float | None = None) -> None:
        text = self._draft.take()
        promotes = self._candidates.close(text, step)
        if text:
            self._open_turn(step)
            step.emit(cmd.Commit(step.now, text, step.now - self._pause_t, p_end, reason, promotes))
            self._agent.start_reply(step.now)
            self._revocable = None if reason == "too_long" else text
            self._expectation = "speech"
            step.reached(self._stall_t)
        elif self._turn:
            speech = self._caller.last_speech
            unanswered_s = speech.length_s(step.now) if speech and speech.final_t < speech.start_t else 0.0
            step.emit(cmd.Abandon(step.now, unanswered_s))
        self._turn = None
