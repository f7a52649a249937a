"""What the controller knows about the agent's side of the call."""

import math
from collections import deque
from dataclasses import dataclass, field

from voicelight.control import events as ev
from voicelight.control.words import is_question

QUESTION_OPEN_S = 2.5  # a question can be answered this long into whatever the agent says next


@dataclass(slots=True)
class Agent:
    replying: bool = False
    audible: bool = False  # some of this reply has played
    protected: bool = False
    progress_t: float = 0.0
    tools: dict[str, ev.ToolStarted] = field(default_factory=dict)
    tool_rounds: int = 0
    bridged: bool = False  # the caller has been told something since the last tool round
    words: deque[ev.WordHeard] = field(default_factory=lambda: deque(maxlen=64))
    question_t: float = math.inf  # from here on, a "yes" answers the agent
    asked_t: float = math.inf  # when that question's last word had played

    def update(self, event: ev.AgentEvent) -> None:
        self.progress_t = event.t
        match event:
            case ev.ReplyStarted():
                self.replying = True
            case ev.PlaybackStarted():
                self.replying = self.audible = self.bridged = True
                self.protected = not event.interruptible
            case ev.QuestionEnding():
                self.question_t, self.asked_t = event.t, math.inf
            case ev.WordHeard():
                self.words.append(event)
                if is_question(event.word):
                    self.question_t, self.asked_t = min(self.question_t, event.t), event.t
                elif event.t > self.asked_t + QUESTION_OPEN_S:
                    self.close_question()
            case ev.ReplyEnded():
                self.end_reply()
            case ev.ToolStarted():
                if not self.tools:
                    self.tool_rounds += 1
                self.tools[event.call_id] = event
            case ev.ToolFinished():
                self.tools.pop(event.call_id, None)
                self.bridged = self.audible or (self.bridged and bool(self.tools))

    def start_reply(self, t: float) -> None:
        self.replying, self.progress_t = True, t
        self.tool_rounds, self.bridged = 0, False
        self.close_question()

    def end_reply(self) -> None:
        self.replying = self.audible = self.protected = False

    def close_question(self) -> None:
        self.question_t = self.asked_t = math.inf

    @property
    def blocking_tools(self) -> list[ev.ToolStarted]:
        return [tool for tool in self.tools.values() if not tool.background]

    @property
    def busy(self) -> bool:
        return self.replying or bool(self.blocking_tools)

    @property
    def finishing_question(self) -> bool:
        return self.audible and self.question_t < self.asked_t == math.inf

    @property
    def last_word_t(self) -> float:
        return self.words[-1].t if self.words else -math.inf

    @property
    def text(self) -> str:
        return " ".join(heard.word for heard in self.words)

    def words_since(self, t: float) -> list[str]:
        return [heard.word for heard in self.words if heard.t >= t]
