"""What the caller has heard of the agent, and what that makes of words said over it."""

import math
from collections import deque
from itertools import pairwise

from voicelight.control import commands as cmd
from voicelight.control import events as ev
from voicelight.control import words

ANSWER_WINDOW_S = 1.2  # an answer may begin this long before the agent ends: a second, and our error
QUESTION_OPEN_S = 2.5  # and this long into whatever the agent says after a question
REMEMBERED_WORDS = 256
CONTEXT_WORDS = 64  # shown to the models that score a pause


class Agent:
    def __init__(self) -> None:
        self.words: deque[ev.WordHeard] = deque(maxlen=REMEMBERED_WORDS)
        self.started_t = -math.inf  # of the latest utterance
        self.progress_t = 0.0
        self._answered_t = -math.inf  # the questions before this have had their answer
        self._pauses: deque[tuple[float, float]] = deque(maxlen=16)

    def see(self, item: ev.Event | cmd.Command) -> None:
        if isinstance(item, ev.AgentEvent | cmd.Level | cmd.Commit | cmd.Respond):
            self.progress_t = item.t
        match item:
            case ev.PlaybackStarted():
                self.started_t = item.t
            case ev.WordHeard():
                self.words.append(item)
            case cmd.Commit():
                self._answered_t = item.t
            case cmd.Pause():
                self._pauses.append((item.t, math.inf))
            case cmd.Duck() | cmd.Resume() | cmd.Interrupt() if self._pauses:
                start_t, end_t = self._pauses[-1]
                self._pauses[-1] = start_t, min(end_t, item.t)

    @property
    def last_word_t(self) -> float:
        return self.words[-1].t if self.words else -math.inf

    @property
    def text(self) -> str:
        return " ".join(heard.word for heard in list(self.words)[-CONTEXT_WORDS:])

    def words_since(self, t: float) -> list[ev.WordHeard]:
        return [heard for heard in self.words if heard.t > t]

    def invited(self, start_t: float) -> bool:
        """Whether words that began at `start_t` came at the end of a question, or just after one."""
        return any(
            began_t <= start_t <= end_t + QUESTION_OPEN_S
            and self._played_s(start_t, end_t) <= ANSWER_WINDOW_S
            for began_t, end_t in self._questions()
        )

    def named(self, text: str, t: float) -> bool:
        """Whether the agent had just put this word in the caller's mouth, as in "say yes to confirm"."""
        recent = [heard.word for heard in self.words if t - QUESTION_OPEN_S < heard.t < t + ANSWER_WINDOW_S]
        return any(
            words.same(word, text) and not words.ends_phrase(before) for before, word in pairwise(recent)
        )

    def asked_after(self, t: float) -> bool:
        return any(end_t > t for _, end_t in self._questions())

    def talked_through(self, start_t: float) -> bool:
        """Whether the agent has said too much since `start_t` for words begun then to be an answer."""
        asked_since = any(began_t > start_t for began_t, _ in self._questions())
        return asked_since or self._played_s(start_t, self.last_word_t) > ANSWER_WINDOW_S

    def _questions(self) -> list[tuple[float, float]]:
        """For each open question, when the sentence before it ended and when it did."""
        questions, began_t = [], -math.inf
        for heard in self.words_since(self._answered_t):
            if words.is_question(heard.word):
                questions.append((began_t, heard.t))
            if words.ends_sentence(heard.word):
                began_t = heard.t
        return questions

    def _played_s(self, start_t: float, end_t: float) -> float:
        paused_s = sum(max(0.0, min(end_t, until) - max(start_t, since)) for since, until in self._pauses)
        return end_t - start_t - paused_s
