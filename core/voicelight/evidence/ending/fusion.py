"""One calibrated probability from whichever sources answered.

Sources overlap in what they know, so a source counts for more when another is missing. There is
therefore one logistic regression for each set of sources. `voicelight train fusion` fits them.
"""

import json
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from voicelight.evidence.runtime import WEIGHTS, logistic, logit

FUSION_WEIGHTS = WEIGHTS / "fusion.json"
BIAS = "bias"
# No source is believed beyond 99 to 1.
MARGIN = 0.01
# Set by judgement, since no corpus records an STT's own end-of-turn signal: about 5 to 1.
STT_WEIGHT = 0.35
# "I'd like to, um" is unfinished however final it sounds, so sound can at most triple the probability
# that the words or a comma give. Nor can it overturn the tenth digit of a phone number.
MOST_OVER_WORDS, LEAST = 3, 0.03
PLAINLY_FINISHED, THEN_AT_LEAST = 0.95, 0.6


class Fusion:
    """Each of `regressions` maps `BIAS` and the names of some sources to their weights on the log odds."""

    def __init__(self, regressions: Iterable[Mapping[str, float]]) -> None:
        self._regressions = sorted(regressions, key=len, reverse=True)

    def __call__(self, sources: Mapping[str, float]) -> float:
        odds = {BIAS: 1.0} | {name: logit(p, MARGIN) for name, p in sources.items()}
        weights = next(weights for weights in self._regressions if weights.keys() <= odds.keys())
        p_end = logistic(sum(w * odds.get(name, 0) for name, w in {"stt": STT_WEIGHT, **weights}.items()))
        if sources.get("wording", 0) > PLAINLY_FINISHED:
            p_end = max(p_end, THEN_AT_LEAST)
        written = min(sources.get("wording", 1), sources.get("punctuation", 1))
        return min(p_end, max(MOST_OVER_WORDS * written, LEAST))

    def save(self, path: Path) -> None:
        path.write_text(json.dumps({"version": 2, "regressions": self._regressions}, indent=2) + "\n")

    @classmethod
    def read(cls, path: Path) -> "Fusion":
        fields = json.loads(path.read_text("utf-8-sig"))
        if fields.get("version") != 2:
            raise ValueError(f"{path} is not in version 2 of its format: fit it again")
        return cls(fields["regressions"])


@cache
def shipped() -> Fusion:
    return Fusion.read(FUSION_WEIGHTS)
