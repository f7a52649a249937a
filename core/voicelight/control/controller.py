"""The hybrid controller: events with a time go in; commands and the next deadline come out.

An event only updates what is known. These rules then run, in order, until none has more to do:

1. **Sort.** Doubted words become a turn or are set aside, as `draft.py` says.
2. **Watch.** A reply that makes no progress, or a tool past its limit, is given up.
3. **Confirm.** A commit stands once a word of its reply has played or a tool has started.
4. **Yield.** Words that claim the floor interrupt the agent, and take back a commit that does not stand.
5. **Listen.** Speech while the agent is idle opens a turn, and enough silence ends it.
6. **Carry on.** A tool's result is answered once the caller is done. A slow tool gets a bridge.
7. **Give way.** Sound alone destroys nothing: its onset ducks the reply, and if it lasts, pauses it.

Each rule compares the time with a query whose name ends in `_t`. Queries change nothing.
"""

import math
from collections.abc import Iterator

from voicelight.control import commands as cmd
from voicelight.control import events as ev
from voicelight.control.agent import Agent
from voicelight.control.caller import LATEST_TRANSCRIPT_S, LONG_SPEECH_S, Burst, Caller
from voicelight.control.config import Config
from voicelight.control.draft import Draft
from voicelight.control.edges import Edges
from voicelight.control.states import Floor, Reply, States
from voicelight.control.tools import Tools
from voicelight.control.turn import Turn
from voicelight.control.wait import WaitPolicy

PAUSE_AFTER_S = 0.27  # sound that lasts this long pauses the reply,
HARMLESS_S = 0.5  # but not for this long after a sign that it is only an acknowledgement
SURE_BARGE_IN = 0.9
REVOCABLE_S = 3.5  # of silence, after which a commit stands even though nothing has come of it
TOOL_PATIENCE_S = 5.0  # a commit waits this long for a running tool, so that the LLM sees its result
UNHEARD_FACTOR = 2  # a tool waits this much longer on the silence of a detector that missed the words
LAG_PATIENCE_S = 10.0  # a tool waits this long for lagging audio, and is then refused

Commands = Iterator[cmd.Command]


class Controller:
    def __init__(self, config: Config, *, prepares: ev.Prepared = "nothing") -> None:
        self._config, self._prepares = config, prepares
        self.states = States()
        self._policy = WaitPolicy(config.preset)
        self._caller, self._agent = Caller(), Agent()
        self._draft = Draft(self.states, self._caller, self._agent, config.acknowledgements)
        self._tools = Tools(config, self.states)
        self._edges = Edges(self.states, self._caller, self._draft)
        self._now = 0.0
        self._turn = self._new_turn(0)  # the open turn, or else the last
        self._commit = cmd.Commit(-math.inf, "", 0.0, None, "silence")
        self._answer_t = self._proven_t = -math.inf  # when its reply may be heard, and may run a tool
        self._unconfirmed: Burst | None = None  # speech without whose final it may not
        self._level: type[cmd.Level] = cmd.Resume

    def handle(self, event: ev.Event) -> list[cmd.Command]:
        self._now = max(self._now, event.t)
        commands = self._issue(self._learn(event))
        while decided := self._issue(self._rules()):
            commands += decided
        self._tools.rest()
        if self.states.reply is Reply.IDLE and self.states.floor is not Floor.CLOSED:
            self._unconfirmed = None
        return commands

    @property
    def deadline(self) -> float:
        """Send a `Tick` at this time, unless another event comes first."""
        caller, now = self._caller, self._now
        times = [self._stall_t, self._tools.timeout_t]
        if self.states.floor is not Floor.CLOSED:
            times += [
                *self._draft.times,
                self._tools.bridge_t,
                self._tools.aftermath_t,
                self._confirm_t,
                self._tools_t,
            ]
            times += [caller.quiet_t, self._edges.end_t(now), caller.awaited_t(LATEST_TRANSCRIPT_S)]
        if self.states.floor is Floor.TAKEN:
            times += [*self._turn.times(now), self._turn.pause_t + TOOL_PATIENCE_S]
        if self._gives_way:
            times.append(self._answer_t)
            for burst in (burst for burst in caller.bursts if caller.doubted_t(burst) > now):
                times += [caller.doubted_t(burst), self._pause_after_t(burst)]
        return min((t for t in times if t > now), default=math.inf)

    @property
    def settled(self) -> bool:
        """Whether it is time to say `ToolsRequested`. A tool cannot be taken back, so it waits for this."""
        return self._now >= self._tools_t

    def _issue(self, commands: Commands) -> list[cmd.Command]:
        """Each command takes effect before the rule that gave it goes on."""
        issued = []
        for command in commands:
            self._follow(command)
            issued.append(command)
        return issued

    def _follow(self, item: ev.Event | cmd.Command) -> None:
        self._agent.see(item)
        self._tools.see(item)
        self.states.follow(item)

    def _learn(self, event: ev.Event) -> Commands:
        caller, floor = self._caller, self.states.floor
        if floor is Floor.CLOSED and not isinstance(event, ev.AgentEvent):
            return
        if isinstance(event, ev.CallEnded):
            yield from self._hang_up()
        last = caller.last_speech
        caller.see(event)
        speech = caller.last_speech
        if last and speech and speech.start_t > last.end_t and floor is not Floor.FREE:
            self._policy.observe_hold(speech.start_t - last.end_t)
        self._follow(event)
        yield from self._draft.see(event)
        yield from self._edges.see(event)
        if floor is Floor.TAKEN:
            yield from self._turn.see(event)
        match event:
            case ev.WordHeard() | ev.ToolStarted() if floor is Floor.COMMITTED:
                yield cmd.Confirm(self._now)
            case ev.ToolsRequested() if self._tools.exhausted:
                yield from self._give_up("tool_limit")
            case ev.ToolsRequested() if self._unproven:
                yield from self._give_up("unconfirmed")
            case ev.BargeIn(p=p) if self._speaking and self.states.reply is Reply.PLAYING:
                if p <= 1 - SURE_BARGE_IN:
                    caller.bursts[-1].harmless_t = self._now
                elif p >= SURE_BARGE_IN and floor is not Floor.COMMITTED:
                    yield from self._interrupt("words")
                    yield from self._open_turn()
            case ev.PresetChanged():
                self._policy.preset = event.preset
            case ev.WaitLimited():
                self._policy.least_s = event.least_s
                self._policy.most_s = math.inf if event.most_s is None else event.most_s

    def _rules(self) -> Commands:
        if self.states.floor is Floor.CLOSED:
            yield from self._watch()
        else:
            yield from self._draft.settle(self._now, agent_busy=self._busy or self._in_aftermath)
            yield from self._edges.announce(self._now)
            for rule in (self._watch, self._confirm, self._yield, self._listen, self._carry_on):
                yield from rule()
        yield from self._give_way()

    def _watch(self) -> Commands:
        if self._now >= self._tools.timeout_t:
            yield from self._give_up("tool_limit")
        elif self._now >= self._stall_t:
            yield from self._interrupt("stalled")

    def _give_up(self, reason: cmd.InterruptReason) -> Commands:
        yield from self._interrupt(reason)
        if self.states.floor in (Floor.FREE, Floor.COMMITTED) and (text := self._tools.apology(reason)):
            yield cmd.Apology(self._now, text)

    def _interrupt(self, reason: cmd.InterruptReason) -> Commands:
        yield from self._turn.withdraw(self._now)
        self._level = cmd.Resume
        yield cmd.Interrupt(self._now, reason)

    def _confirm(self) -> Commands:
        if self._now >= self._confirm_t:
            yield cmd.Confirm(self._now)

    def _yield(self) -> Commands:
        draft, states = self._draft, self.states
        if states.reply is Reply.PROTECTED or not draft.claims_floor:
            return
        if states.floor is Floor.COMMITTED:
            yield from self._interrupt("continuation")
            yield cmd.TakeBack(self._now, self._commit.text)
            draft.take_back()
        elif self._busy:
            yield from self._interrupt("answer" if draft.only_answers else "words")
        yield from self._open_turn()

    def _open_turn(self) -> Commands:
        if self.states.floor is Floor.FREE:
            self._turn = self._new_turn(self._turn.generation)
            yield cmd.StartTurn(self._now)

    def _new_turn(self, generation: int) -> Turn:
        return Turn(self._now, self._caller, self._draft, self._policy, self._prepares, generation)

    def _listen(self) -> Commands:
        if self._speaking and not self._busy:
            yield from self._open_turn()
        if self.states.floor is not Floor.TAKEN:
            return
        now, turn, replying = self._now, self._turn, self.states.reply is not Reply.IDLE
        if self._speaking or replying:
            yield from turn.withdraw(now)
        if replying and self._draft.sure:
            return  # an utterance that cannot be interrupted is playing
        if not self._speaking:
            yield from turn.score(now, self._agent.text)
        tools_t = turn.pause_t + TOOL_PATIENCE_S if self._tools.awaited and self._draft.sure else -math.inf
        if now >= max(turn.end_t(now), tools_t):
            noisy = self._caller.quiet_t == self._caller.noise_t
            yield from self._end_turn("no_new_words" if noisy else "silence")
        elif now >= turn.too_long_t:
            yield from self._end_turn("too_long")
        elif not (self._speaking or replying or self._tools.running):
            yield from turn.speculate(now)

    def _end_turn(self, reason: cmd.CommitReason) -> Commands:
        now, turn, draft = self._now, self._turn, self._draft
        pause_t, p_end, answer_t, unheard = min(turn.pause_t, now), turn.p_end, turn.answer_t, draft.unheard_t
        self._unconfirmed, text = draft.unconfirmed, draft.take()
        yield from self._edges.close(now)
        if not (promotes := turn.promotes(text) if reason != "call_ended" else None):
            yield from turn.withdraw(now)
        if not text:
            speech = self._caller.last_speech
            lost_s = pause_t - speech.start_t if speech and speech.final_t < speech.start_t else 0.0
            yield cmd.Abandon(now, lost_s if lost_s > LONG_SPEECH_S else 0.0)
            return
        self._turn, draft.expectation = self._new_turn(turn.generation), "speech"
        self._proven_t = pause_t + self._policy.wait_s(None) * (UNHEARD_FACTOR if unheard >= pause_t else 1)
        self._answer_t, self._commit = answer_t, cmd.Commit(now, text, now - pause_t, p_end, reason, promotes)
        yield self._commit

    def _hang_up(self) -> Commands:
        objects = self._now < self._words_t
        yield from self._draft.settle(self._now, agent_busy=False, closing=True)
        if self.states.floor is Floor.COMMITTED:
            yield cmd.Confirm(self._now)
        if self._draft.sure:
            yield from self._open_turn()
        if self.states.floor is Floor.TAKEN:
            yield from self._end_turn("call_ended")
        if self.states.floor is Floor.COMMITTED:
            yield cmd.Confirm(self._now)
        if objects:  # and what the caller was saying will never be known
            self._unconfirmed = Burst(self._now)

    def _carry_on(self) -> Commands:
        if self.states.floor is Floor.TAKEN or self._draft.sure:
            return
        if self._tools.reply_due:
            yield cmd.Respond(self._now, self._tools.bridging)
        elif self._now >= self._tools.bridge_t and not self._speaking:
            yield cmd.Bridge(self._now, self._tools.bridge)

    def _give_way(self) -> Commands:
        level: type[cmd.Level] = cmd.Resume
        if self._gives_way:
            now, caller = self._now, self._caller
            doubted = [burst for burst in caller.bursts if now < caller.doubted_t(burst)]
            too_soon = self.states.floor is Floor.COMMITTED and now < self._answer_t
            lasts = any(now >= self._pause_after_t(burst) for burst in doubted)
            if too_soon or lasts or self._draft.holds_reply(now):
                level = cmd.Pause
            elif doubted:
                level = cmd.Duck
        if level is not self._level:
            self._level = level
            yield level(self._now)

    # Queries

    @property
    def _busy(self) -> bool:
        """Whether the agent has more to say, and has not given up the floor."""
        waiting = self.states.floor is not Floor.TAKEN and (self._tools.awaited or self._tools.reply_due)
        return waiting or self.states.reply is not Reply.IDLE

    @property
    def _in_aftermath(self) -> bool:
        return self.states.floor is not Floor.TAKEN and self._now < self._tools.aftermath_t

    @property
    def _speaking(self) -> bool:
        return self._now < self._caller.quiet_t

    @property
    def _gives_way(self) -> bool:
        return self.states.floor is not Floor.CLOSED and self.states.reply in (Reply.PREPARING, Reply.PLAYING)

    def _pause_after_t(self, burst: Burst) -> float:
        if self.states.reply is Reply.PREPARING:
            return -math.inf
        return max(burst.start_t + PAUSE_AFTER_S, burst.harmless_t + HARMLESS_S)

    @property
    def _stall_t(self) -> float:
        """Time spent giving way to the caller, or waiting for a tool, is not the reply's fault."""
        if self.states.reply is Reply.IDLE or self._level is cmd.Pause or self._tools.awaited:
            return math.inf
        lag_t = self._tools_t if self._caller.heard_t < self._proven_t and self._tools_t < math.inf else 0.0
        return max(self._agent.progress_t, lag_t) + self._config.reply_timeout_s

    @property
    def _confirm_t(self) -> float:
        if self.states.floor is not Floor.COMMITTED:
            return math.inf
        if self.states.reply is Reply.IDLE or self._commit.reason == "too_long":
            return -math.inf
        return max(self._commit.t, self._caller.quiet_t) + REVOCABLE_S

    @property
    def _tools_t(self) -> float:
        """When enough silence has been heard, and all that the caller has said since is known."""
        if self.states.floor is Floor.CLOSED or self.states.reply is Reply.PROTECTED:
            return -math.inf
        if self.states.floor is Floor.TAKEN:
            return math.inf
        lag_s = LAG_PATIENCE_S if self._caller.heard_t < self._proven_t else 0.0
        return max(self._proven_t + lag_s, self._words_t)

    @property
    def _words_t(self) -> float:
        """Until when more words of the caller's may come."""
        caller = self._caller
        awaited_t = max(caller.awaited_t(LATEST_TRANSCRIPT_S), self._draft.awaited_t(self._now))
        return max(awaited_t, caller.unsure_t, *map(caller.doubted_t, caller.bursts))

    @property
    def _unproven(self) -> bool:
        lags = self._caller.heard_t < self._proven_t and self.states.floor is not Floor.CLOSED
        return lags or (self._unconfirmed is not None and not self._unconfirmed.transcribed)
