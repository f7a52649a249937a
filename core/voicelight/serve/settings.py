"""What an operator chooses, and the limits that every server keeps."""

from dataclasses import dataclass

PORT = 8790

LARGEST_BODY = 2 * 2**20  # holds 45 s of audio
LONGEST_TEXT = 20_000  # characters of transcript and context
MOST_QUESTIONS = 64
MOST_OPTIONS = 1_000  # in all the questions of a request
UPLOAD_S = 10.0

IDLE_S = 60.0
# A stream may run this far ahead, and earns twice real time. Other messages count as audio does.
BURST_S, PACE = 10.0, 2.0
MESSAGE_COST_S, ASK_COST_S = 0.005, 0.5


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    """Options for one server process, or one Ray replica.

    Attributes:
        max_streams: Evidence streams held at once.
        max_queue: Decision requests that may wait.
        tick_ms: Evidence is computed at most this often. A longer tick costs less CPU and more delay.
        decide_tick_ms: The same for decisions. With 0, a batch starts as soon as the model is free.
        decisions: Whether to load a decider at all.
        decider: The hub name or folder of its model. By default the embedded one, if it is installed.
        drain_s: How long calls may go on after the server is told to stop.
    """

    max_streams: int = 100
    max_queue: int = 32
    tick_ms: float = 20.0
    decide_tick_ms: float = 0.0
    decisions: bool = True
    decider: str | None = None
    drain_s: float = 20.0

    def __post_init__(self) -> None:
        for name in ("max_streams", "max_queue"):
            if not getattr(self, name) >= 1:
                raise ValueError(f"{name} must be at least 1, not {getattr(self, name)!r}")
        for name, most in (("tick_ms", 60), ("decide_tick_ms", 1000), ("drain_s", 86_400)):
            if not 0 <= getattr(self, name) <= most:
                raise ValueError(f"{name} must be from 0 to {most}, not {getattr(self, name)!r}")
        if self.decider and not self.decisions:
            raise ValueError("a decider was named, but decisions are turned off")
