"""One pass of the controller's rules at one instant."""

import math
from dataclasses import dataclass, field

from voicelight.control.commands import Command


@dataclass(slots=True)
class Step:
    now: float
    commands: list[Command] = field(default_factory=list)
    deadline: float = math.inf

    def emit(self, command: Command) -> None:
        self.commands.append(command)

    def reached(self, t: float) -> bool:
        """Whether it is `t` yet. If not, the rules run again then, so none can miss its time."""
        if t > self.now:
            self.deadline = min(self.deadline, t)
        return t <= self.now
