"""One calibrated probability from whichever sources answered.

Each source adds to the log odds in proportion to how far its own lie from their usual value, so a
missing source adds nothing. `voicelight train fusion` fits the weights on real turns.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from voicelight.evidence.runtime import WEIGHTS, logistic, logit

FUSION_WEIGHTS = WEIGHTS / "fusion.json"
# No source is believed beyond 99 to 1.
MARGIN = 0.01
# Set by judgement, since no corpus records an STT's own end-of-turn signal: about 5 to 1.
STT_WEIGHT = 0.35
# "I'd like to, um" is unfinished however final it sounds, and whatever the STT writes after it.
PLAINLY_UNFINISHED, AT_MOST = 0.02, 0.04


@dataclass(frozen=True)
class Fusion:
    prior: float  # Log odds that a pause ends the turn.
    weights: Mapping[str, float]
    usual: Mapping[str, float]  # Each source's mean log odds.

    def __call__(self, sources: Mapping[str, float]) -> float:
        weights = {"stt": STT_WEIGHT, **self.weights}
        shifts = (
            weights.get(name, 0) * (logit(p, MARGIN) - self.usual.get(name, 0)) for name, p in sources.items()
        )
        p_end = logistic(self.prior + sum(shifts))
        return min(p_end, AT_MOST) if sources.get("wording", 1) < PLAINLY_UNFINISHED else p_end

    def save(self, path: Path) -> None:
        path.write_text(json.dumps({"version": 1, **vars(self)}, indent=2) + "\n")

    @classmethod
    def read(cls, path: Path) -> "Fusion":
        fields = json.loads(path.read_text("utf-8-sig"))
        if fields.pop("version", None) != 1:
            raise ValueError(f"{path} is not in version 1 of its format: fit it again")
        return cls(**fields)


@cache
def shipped() -> Fusion:
    return Fusion.read(FUSION_WEIGHTS)
