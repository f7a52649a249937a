"""Tools: how many may run and for how long, what is said meanwhile, and when their results are answered."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from voicelight.control import commands as cmd
from voicelight.control import events as ev
from voicelight.control import phrases
from voicelight.control.config import Config
from voicelight.control.states import Reply, States

BRIDGE_AFTER_S = 0.7
BRIDGE_AGAIN_S = 5.0  # of silence, after anything has been said
AFTER_TOOL_S = 1.0  # for what follows from a tool's end, such as another agent's greeting, to begin
FAREWELL_WORDS = 8


@dataclass(slots=True)
class _Tool:
    started_t: float
    timeout_s: float  # a background tool has none
    awaited: bool  # the reply goes on when it is done, unless a new turn has overtaken it


class Tools:
    def __init__(self, config: Config, states: States) -> None:
        self._config, self._states = config, states
        self._language = phrases.code(config.language) or "en"
        self._running: dict[str, _Tool] = {}
        self._rounds = self._bridges = 0
        self._owed = self._urgent = False  # a reply; and one that need not wait for the agent to be idle
        self._asked_t = self._told_t = -math.inf  # when the latest reply began, and the agent last spoke
        self.aftermath_t = self._spoke_t = -math.inf  # the latter leaves bridges out
        self._since_bridge: float = math.inf  # utterances begun
        self._last_words: deque[str] = deque(maxlen=FAREWELL_WORDS)
        self._signed_off = False

    def see(self, item: ev.Event | cmd.Command) -> None:
        """Called before the states follow `item`."""
        match item:
            case ev.ToolStarted():
                self._rounds += not (self.awaited or item.call_id in self._running)
                own_s = item.timeout_s + AFTER_TOOL_S if item.timeout_s else 0.0
                timeout_s = math.inf if item.background else max(self._config.tool_timeout_s, own_s)
                self._running[item.call_id] = _Tool(item.t, timeout_s, not item.background)
            case ev.ToolFinished():
                tool = self._running.pop(item.call_id, None)
                self.aftermath_t = item.t + AFTER_TOOL_S
                self._owed |= item.wants_reply
                self._urgent |= item.wants_reply and tool is not None and tool.awaited
            case ev.ReplyStarted() if self._states.reply is Reply.IDLE:
                self._asked_t = item.t
            case ev.PlaybackStarted():
                self._since_bridge += 1
            case ev.WordHeard():
                self._told_t = item.t
                self._spoke_t = self._spoke_t if self.bridging else item.t
                self._last_words.append(item.word)
                last_act = self._states.reply is Reply.PROTECTED and self.awaited
                self._signed_off |= last_act or phrases.ends_in_farewell(" ".join(self._last_words))
            case ev.LanguageChanged():
                self._language = phrases.code(item.language) or self._language
            case cmd.Bridge():
                self._told_t, self._since_bridge = item.t, 0
                self._bridges += 1
            case cmd.Interrupt(reason="words" | "answer"):
                self._owed = True  # in case the caller turns out to have said nothing
            case cmd.Interrupt(reason="tool_limit"):
                self._running = {
                    key: tool for key, tool in self._running.items() if tool.timeout_s == math.inf
                }
                self._owed = self._urgent = False
            case cmd.Commit() | cmd.Respond():
                self._asked_t, self._since_bridge = item.t, math.inf
                self._owed = self._urgent = False
                if isinstance(item, cmd.Commit):
                    self._start_turn()

    def rest(self) -> None:
        """Once all is quiet, whatever comes next answers a new turn, spoken or not."""
        if self._states.reply is Reply.IDLE and not (self.awaited or self._owed):
            self._start_turn()

    def _start_turn(self) -> None:
        self._rounds, self._signed_off = 0, False
        self._last_words.clear()
        for tool in self._running.values():
            tool.awaited = False

    @property
    def running(self) -> bool:
        return bool(self._running)

    @property
    def awaited(self) -> bool:
        return any(tool.awaited for tool in self._running.values())

    @property
    def exhausted(self) -> bool:
        """Whether another round would be one too many."""
        return self._rounds >= self._config.max_tool_rounds and not self.awaited

    @property
    def timeout_t(self) -> float:
        """A tool may be waiting for the agent's speech, so that time does not count."""
        limits = (max(tool.started_t, self._spoke_t) + tool.timeout_s for tool in self._running.values())
        return min(limits, default=math.inf)

    @property
    def reply_due(self) -> bool:
        return self._owed and not self.awaited and (self._urgent or self._states.reply is Reply.IDLE)

    @property
    def bridging(self) -> bool:
        return self._since_bridge == 1 and self._states.reply is Reply.PLAYING

    @property
    def bridge_t(self) -> float:
        if self._signed_off or self._states.reply is not Reply.IDLE or not self._bridge_phrases:
            return math.inf
        unannounced = [
            t.started_t for t in self._running.values() if t.started_t >= self._asked_t > self._told_t
        ]
        if unannounced:
            return min(unannounced) + BRIDGE_AFTER_S
        return max(self._asked_t, self._told_t) + BRIDGE_AGAIN_S if self.awaited else math.inf

    @property
    def bridge(self) -> str:
        return self._bridge_phrases[self._bridges % len(self._bridge_phrases)]

    def apology(self, reason: cmd.InterruptReason) -> str | None:
        """In English if need be, since the alternative is silence."""
        known = phrases.PHRASES.get(self._language, phrases.PHRASES["en"])
        return None if self._signed_off else known.repeat if reason == "unconfirmed" else known.trouble

    @property
    def _bridge_phrases(self) -> Sequence[str]:
        if self._config.bridges is not None:
            return self._config.bridges
        return phrases.PHRASES[self._language].bridges if self._language in phrases.PHRASES else ()
