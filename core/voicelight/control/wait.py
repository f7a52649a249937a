"""How much silence ends a turn.

Pauses inside a turn have a Pareto tail: the share that outlasts s seconds is (s / 0.2) ** -1.42.
Waiting w seconds costs p * w in delay and c * (1 - p) * (w / 0.2) ** -1.42 in cut-offs, where p
is the probability that the turn is over. The sum is least at w = k * ((1 - p) / p) ** (1 / 2.42).
A preset chooses k, and a caller who pauses for long stretches it.
"""

from dataclasses import dataclass
from math import inf, log

from voicelight.control.events import Preset

TAIL = 1.42
SHORTEST_HOLD_S = 0.2
# A caller's pace is an average over about this many pauses, and starts at everyone's.
PACE_MEMORY = 8
QUICKEST_PACE, SLOWEST_PACE = 0.85, 1.5


@dataclass(frozen=True, slots=True)
class Curve:
    even_s: float  # The wait at even odds.
    least_s: float
    most_s: float
    timer_s: float  # The wait without evidence.


CURVES: dict[Preset, Curve] = {
    "eager": Curve(even_s=0.55, least_s=0.2, most_s=1.8, timer_s=0.7),
    "balanced": Curve(even_s=0.9, least_s=0.2, most_s=2.2, timer_s=1.0),
    "patient": Curve(even_s=1.5, least_s=0.4, most_s=3.5, timer_s=1.5),
}


class WaitPolicy:
    """One caller's waits."""

    def __init__(self, preset: Preset = "balanced") -> None:
        self.preset = preset
        self.least_s, self.most_s = 0.0, inf  # the application's bounds, which outrank the preset's
        # The mean of log(pause / 0.2), which for a Pareto tail is one over its exponent.
        self._log_hold = 1 / TAIL

    def wait_s(self, p_end: float | None) -> float:
        """Seconds of silence, from the true end of speech, after which the reply may be heard."""
        curve = CURVES[self.preset]
        pace = min(max(self._log_hold * TAIL, QUICKEST_PACE), SLOWEST_PACE)
        if p_end is None:
            return pace * curve.timer_s
        wait_s = pace * curve.even_s * float(((1 - p_end) / max(p_end, 1e-6)) ** (1 / (1 + TAIL)))
        return max(min(wait_s, curve.most_s), curve.least_s)

    def observe_hold(self, pause_s: float) -> None:
        """The caller paused this long, and went on."""
        if pause_s >= SHORTEST_HOLD_S:
            self._log_hold += (log(pause_s / SHORTEST_HOLD_S) - self._log_hold) / PACE_MEMORY
