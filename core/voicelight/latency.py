"""Where each turn's latency went."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Latency:
    """The wait from the end of the caller's speech to the reply's first audio, which left at `t`.

    Each stage counts only the time by which it outlasted those before it, so they add up to the
    total, and work that speculation hid counts for nothing.
    """

    t: float
    stt_s: float
    endpoint_s: float
    llm_s: float
    tts_s: float
    playout_s: float

    @property
    def stages(self) -> dict[str, float]:
        return {name: getattr(self, f"{name}_s") for name in ("stt", "endpoint", "llm", "tts", "playout")}

    @property
    def total_s(self) -> float:
        return sum(self.stages.values())
