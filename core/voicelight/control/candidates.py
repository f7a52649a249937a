"""Speculative replies: at most one open, and a cap on how many one turn may waste."""

from typing import Literal

from voicelight.control import commands as cmd
from voicelight.control import words
from voicelight.control.step import Step

Prepared = Literal["nothing", "text", "speech"]
"""How much of a reply the call's services can make in private."""

# The rest takes a quick service about this long, so a commit comes that much sooner, and its sound waits.
HEAD_START_S: dict[Prepared, float] = {"nothing": 0.5, "text": 0.2, "speech": 0.0}
MAX_PER_TURN = 5
MAX_ON_INTERIMS = 2  # so that wrong guesses leave some for the final transcript


class Candidates:
    def __init__(self) -> None:
        self._open: cmd.Speculate | None = None
        self._lost_text = ""
        self._generation = 0
        self._opened = 0

    def propose(self, text: str, step: Step, *, interim: bool) -> None:
        """Have a candidate for `text`, if the turn can afford one."""
        if self._open and words.same(self._open.text, text):
            return
        self.withdraw(step)
        most = MAX_ON_INTERIMS if interim else MAX_PER_TURN
        if self._opened < most and not words.same(text, self._lost_text):
            self._opened += 1
            self._generation += 1
            self._open = cmd.Speculate(step.now, self._generation, text)
            step.emit(self._open)

    def withdraw(self, step: Step) -> None:
        if self._open:
            step.emit(cmd.Withdraw(step.now, self._open.generation))
            self._open = None

    def lose(self, generation: int, step: Step) -> None:
        if self._open and self._open.generation == generation:
            self._lost_text = self._open.text
            self.withdraw(step)

    def close(self, text: str, step: Step) -> int | None:
        """End the turn. Returns the generation that answers `text`; any other is withdrawn."""
        if not (self._open and words.same(self._open.text, text)):
            self.withdraw(step)
        promoted, self._open = self._open, None
        self._opened, self._lost_text = 0, ""
        return promoted.generation if promoted else None
