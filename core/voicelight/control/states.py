"""Who has the floor, and what the reply is doing. Every change of either is in these two tables.

A trigger is the name of an event or a command. One that a state does not list leaves it as it is,
except that a command which moves the floor is an error in any other state.
"""

from enum import Enum, auto
from typing import TypeVar

from voicelight.control import commands as cmd
from voicelight.control import events as ev


class Floor(Enum):
    FREE = auto()
    TAKEN = auto()  # the caller's turn is open
    COMMITTED = auto()  # that turn is being answered, and can still be taken back
    CLOSED = auto()  # the call is ending


class Reply(Enum):
    IDLE = auto()
    PREPARING = auto()  # nothing of it has played
    PLAYING = auto()
    PROTECTED = auto()  # playing, and not to be interrupted


FLOOR: dict[Floor, dict[str, Floor]] = {
    Floor.FREE: {"StartTurn": Floor.TAKEN, "CallEnded": Floor.CLOSED},
    Floor.TAKEN: {"Commit": Floor.COMMITTED, "Abandon": Floor.FREE},
    Floor.COMMITTED: {"Confirm": Floor.FREE, "TakeBack": Floor.FREE},
    Floor.CLOSED: {},
}

_ENDS = dict.fromkeys(["ReplyEnded", "Interrupt"], Reply.IDLE)
_PLAYS = {"PlaybackStarted": Reply.PLAYING}
_PROTECTS = {"PlaybackStarted, protected": Reply.PROTECTED}
REPLY: dict[Reply, dict[str, Reply]] = {
    Reply.IDLE: dict.fromkeys(["Commit", "Respond", "ReplyStarted"], Reply.PREPARING) | _PLAYS | _PROTECTS,
    Reply.PREPARING: _PLAYS | _PROTECTS | _ENDS,
    Reply.PLAYING: _PROTECTS | _ENDS,
    Reply.PROTECTED: _PLAYS | _ENDS,
}

_MOVES_FLOOR = {trigger for triggers in FLOOR.values() for trigger in triggers}
_State = TypeVar("_State", Floor, Reply)


class States:
    def __init__(self) -> None:
        self.floor = Floor.FREE
        self.reply = Reply.IDLE

    def follow(self, item: ev.Event | cmd.Command) -> None:
        trigger = type(item).__name__
        if isinstance(item, ev.PlaybackStarted) and not item.interruptible:
            trigger += ", protected"
        if trigger in _MOVES_FLOOR:
            self.floor = FLOOR[self.floor][trigger]
        if not (isinstance(item, cmd.Commit) and item.reason == "call_ended"):
            self.reply = REPLY[self.reply].get(trigger, self.reply)


def diagram(table: dict[_State, dict[str, _State]]) -> str:
    """A table as the Mermaid diagram that docs/architecture.md shows."""
    lines = ["stateDiagram-v2", "    direction LR"]
    for state, moves in table.items():
        for target in dict.fromkeys(moves.values()):
            triggers = " / ".join(trigger for trigger in moves if moves[trigger] is target)
            lines.append(f"    {state.name} --> {target.name}: {triggers}")
    return "\n".join(lines)
