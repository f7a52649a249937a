"""Everything the controller can decide. Applications receive the same objects as events."""

from dataclasses import dataclass
from typing import Literal

from voicelight.control.events import Expectation

InterruptReason = Literal["words", "answer", "continuation", "stalled", "tool_limit", "unconfirmed"]
CommitReason = Literal["silence", "no_new_words", "too_long", "call_ended"]


@dataclass(frozen=True, slots=True)
class Duck:
    """Play on, at -15 dB."""

    t: float


@dataclass(frozen=True, slots=True)
class Pause:
    """Fall silent, keeping every sample."""

    t: float


@dataclass(frozen=True, slots=True)
class Resume:
    """Play on at full volume."""

    t: float


@dataclass(frozen=True, slots=True)
class Interrupt:
    """Drop the rest of the reply. Running tools go on, unless they have met their limit."""

    t: float
    reason: InterruptReason


@dataclass(frozen=True, slots=True)
class TakeBack:
    """Remove the last commit's message from history; the next commit repeats its `text`."""

    t: float
    text: str


@dataclass(frozen=True, slots=True)
class Confirm:
    """The last commit can no longer be taken back."""

    t: float


@dataclass(frozen=True, slots=True)
class SpeechEdge:
    """Tell the framework, and so its STT, that speech began or ended `ago_s` ago."""

    t: float
    speaking: bool
    ago_s: float


@dataclass(frozen=True, slots=True)
class StartTurn:
    """The caller has the floor. A `Commit` or an `Abandon` follows."""

    t: float


@dataclass(frozen=True, slots=True)
class Commit:
    """The turn is over: store `text` and answer it.

    `promotes` is the generation of the candidate that answers these very words, if one does.
    """

    t: float
    text: str
    silence_s: float
    p_end: float | None
    reason: CommitReason
    promotes: int | None = None


@dataclass(frozen=True, slots=True)
class Abandon:
    """The turn had no words in it. `untranscribed_s` is long speech to which the STT said nothing at all."""

    t: float
    untranscribed_s: float = 0.0


@dataclass(frozen=True, slots=True)
class Backchannel:
    """The caller acknowledged the agent without taking the floor."""

    t: float
    text: str


@dataclass(frozen=True, slots=True)
class Ignore:
    """Transcribed words that were not the caller's."""

    t: float
    text: str
    reason: Literal["echo", "background"]


@dataclass(frozen=True, slots=True)
class Score:
    """Estimate whether the turn ended at `pause_t`, and answer with an `Evidence` event."""

    t: float
    pause_t: float
    text: str
    agent_text: str
    expectation: Expectation


@dataclass(frozen=True, slots=True)
class Speculate:
    """Start a private reply to `text`."""

    t: float
    generation: int
    text: str


@dataclass(frozen=True, slots=True)
class Withdraw:
    """Discard a private reply, leaving no trace."""

    t: float
    generation: int


@dataclass(frozen=True, slots=True)
class Bridge:
    """A tool is slow: say `text`, as an utterance of its own."""

    t: float
    text: str


@dataclass(frozen=True, slots=True)
class Apology:
    """A reply's tools were given up or refused: say `text`, and store it."""

    t: float
    text: str


@dataclass(frozen=True, slots=True)
class Respond:
    """Run the LLM on history as it stands: a tool has a result, or the reply was cut for nothing.

    `ends_bridge` says that a bridge is playing, and should end at its next phrase boundary.
    """

    t: float
    ends_bridge: bool = False


Level = Duck | Pause | Resume
Command = (
    Level
    | Interrupt
    | TakeBack
    | Confirm
    | SpeechEdge
    | StartTurn
    | Commit
    | Abandon
    | Backchannel
    | Ignore
    | Score
    | Speculate
    | Withdraw
    | Bridge
    | Apology
    | Respond
)
