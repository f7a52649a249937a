"""How good a score is for ending turns, by the protocol of LiveKit's public eot-bench.

A policy ends the turn after `delay_s` of silence if the score is over `threshold`, and otherwise after
`timeout_s`. It cuts the caller off in each hold that lasts longer than its wait.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

Array = NDArray[Any]
DELAYS_S = np.arange(2, 11) / 10
TIMEOUTS_S = np.arange(2, 8) / 2
TIMERS_S = np.arange(4, 71) / 20
MEAN_WAITS_S, CUTOFF_RATES = (0.3, 0.6), (0.05, 0.1)
# The paper's gate for its locked policy.
GATE_CUTOFFS = 0.05
RESAMPLES = 200


class Policy(NamedTuple):
    threshold: float
    delay_s: float
    timeout_s: float


@dataclass(frozen=True)
class Scored:
    """One entry a pause. Without `p_end` it is a silence timer."""

    p_end: Array | None
    ended: Array
    length_s: Array

    def __getitem__(self, rows: Array) -> "Scored":
        return Scored(None if self.p_end is None else self.p_end[rows], self.ended[rows], self.length_s[rows])

    @property
    def has_both(self) -> bool:
        return bool(self.ended.any() and not self.ended.all())


def sweep(scored: Scored) -> tuple[Array, Array, Array]:
    """Every policy as a row of threshold, delay and timeout; its false-cutoff rate; and its mean wait."""
    holds_s = scored.length_s[~scored.ended].round(6)
    if scored.p_end is None:
        timers = np.stack([np.ones_like(TIMERS_S), TIMERS_S, TIMERS_S], axis=1)
        return timers, (holds_s > TIMERS_S[:, None]).mean(axis=1), TIMERS_S
    ends = np.sort(scored.p_end[scored.ended])
    # Only at an end's score does a threshold change the wait, and lower ones between only add cutoffs.
    thresholds = np.append(np.nextafter(np.unique(ends), -np.inf), 1.0)

    def over(scores: Array) -> Array:
        return np.asarray(len(scores) - np.searchsorted(np.sort(scores), thresholds, "right"))

    def outlasting(waits_s: Array) -> Array:
        assert scored.p_end is not None
        return np.stack([over(scored.p_end[~scored.ended][holds_s > wait]) for wait in waits_s], axis=1)

    late = (holds_s > TIMEOUTS_S[:, None]).sum(axis=1) - outlasting(TIMEOUTS_S)
    cutoffs = (outlasting(DELAYS_S)[:, :, None] + late[:, None, :]) / len(holds_s)
    recall = over(ends)[:, None, None] / len(ends)
    waits_s = recall * DELAYS_S[:, None] + (1 - recall) * TIMEOUTS_S
    policies = np.stack(np.meshgrid(thresholds, DELAYS_S, TIMEOUTS_S, indexing="ij"), axis=-1)
    return policies.reshape(-1, 3), cutoffs.ravel(), waits_s.ravel()


def frontier(scored: Scored) -> tuple[Array, Array]:
    """Mean waits in rising order, and the least false-cutoff rate within each."""
    _, cutoffs, waits_s = sweep(scored)
    order = np.argsort(waits_s)
    return waits_s[order], np.minimum.accumulate(cutoffs[order])


def figures(scored: Scored) -> dict[str, float]:
    """A wait is NaN where no policy has so few cutoffs."""
    _, cutoffs, waits_s = sweep(scored)
    found = {f"cutoffs_at_{1000 * s:.0f}_ms": cutoffs[waits_s <= s + 1e-9].min() for s in MEAN_WAITS_S}
    for rate in CUTOFF_RATES:
        allowed = waits_s[cutoffs <= rate + 1e-9]
        found[f"wait_s_at_{100 * rate:.0f}_percent"] = allowed.min() if len(allowed) else np.nan
    if scored.p_end is not None:
        found["auroc"] = roc_auc_score(scored.ended, scored.p_end)
        found["brier"] = np.square(scored.p_end - scored.ended).mean()
    return {name: float(value) for name, value in found.items()}


def intervals(speakers: Array, measure: Callable[[Array], dict[str, float] | None]) -> dict[str, list[float]]:
    """95% intervals from drawing whole speakers, whose pauses are not independent. `measure` takes rows."""
    rng, groups = np.random.default_rng(0), [np.flatnonzero(speakers == name) for name in np.unique(speakers)]
    draws = (
        np.concatenate([groups[i] for i in rng.integers(len(groups), size=len(groups))])
        for _ in range(RESAMPLES)
    )
    results = [result for rows in draws if (result := measure(rows))]
    # Without interpolation, so that a figure out of reach in many draws has no upper bound.
    return {
        name: np.sort([result[name] for result in results])[
            [len(results) // 40, -1 - len(results) // 40]
        ].tolist()
        for name in (results[0] if results else ())
    }


def choose(dev: Scored) -> Policy:
    """The quickest policy within the gate's false cutoffs, or failing that the one with the fewest."""
    policies, cutoffs, waits_s = sweep(dev)
    allowed = cutoffs <= max(GATE_CUTOFFS, cutoffs.min()) + 1e-9
    return Policy(*policies[allowed][waits_s[allowed].argmin()].tolist())


def outcome(scored: Scored, policy: Policy) -> dict[str, float]:
    """Recall is the share of ends that were found before the timeout: all of them, for a timer."""
    early = np.ones_like(scored.ended) if scored.p_end is None else scored.p_end > policy.threshold
    waits_s = np.where(early, policy.delay_s, policy.timeout_s)
    return policy._asdict() | {
        "cutoffs": float((scored.length_s.round(6) > waits_s)[~scored.ended].mean()),
        "recall": float(early[scored.ended].mean()),
        "mean_wait_s": float(waits_s[scored.ended].mean()),
        "p95_wait_s": float(np.quantile(waits_s[scored.ended], 0.95, method="inverted_cdf")),
    }
