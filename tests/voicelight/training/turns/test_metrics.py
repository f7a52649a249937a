from itertools import product

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from voicelight.training.turns import metrics
from voicelight.training.turns.metrics import Policy, Scored


def pauses(seed, count=80):
    rng = np.random.default_rng(seed)
    ended = rng.random(count) < 0.4
    return Scored(
        (0.4 * ended + 0.6 * rng.random(count)).round(1), ended, (0.2 + rng.pareto(1.5, count) / 3).round(1)
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_sweep_equals_trying_every_policy(seed):
    scored = pauses(seed)
    grid = product(np.arange(-0.05, 1.1, 0.1), metrics.DELAYS_S, metrics.TIMEOUTS_S)
    tried = [metrics.outcome(scored, Policy(*policy)) for policy in grid]
    found = metrics.figures(scored)
    for wait_ms in (300, 600):
        least = min(o["cutoffs"] for o in tried if o["mean_wait_s"] <= wait_ms / 1000 + 1e-9)
        assert found[f"cutoffs_at_{wait_ms}_ms"] == pytest.approx(least)
    for percent in (5, 10):
        least = min(o["mean_wait_s"] for o in tried if o["cutoffs"] <= percent / 100)
        assert found[f"wait_s_at_{percent}_percent"] == pytest.approx(least)
    assert found["auroc"] == pytest.approx(roc_auc_score(scored.ended, scored.p_end))


def test_a_timer_cuts_off_the_holds_that_outlast_it():
    found = metrics.figures(Scored(None, np.array([0, 0, 0, 0, 1], bool), np.array([0.3, 0.5, 0.7, 4, 9])))
    assert (found["cutoffs_at_300_ms"], found["cutoffs_at_600_ms"]) == (0.75, 0.5)
    assert np.isnan(found["wait_s_at_5_percent"])


def test_a_locked_policy_is_not_refitted():
    ended, lengths = np.array([0, 0, 1, 1], bool), np.array([0.9, 0.9, 5, 5])
    policy = metrics.choose(Scored(np.array([0.1, 0.2, 0.8, 0.9]), ended, lengths))
    on_test = metrics.outcome(Scored(np.array([0.1, 0.95, 0.5, 0.9]), ended, lengths), policy)
    assert (on_test["cutoffs"], on_test["recall"], on_test["p95_wait_s"]) == (0.5, 0.5, policy.timeout_s)


def test_more_pauses_from_the_same_speakers_narrow_no_interval():
    values, speakers = np.random.default_rng(0).random(20), np.arange(20)
    once = metrics.intervals(speakers, lambda rows: {"mean": values[rows].mean()})["mean"]
    tenfold = metrics.intervals(speakers.repeat(10), lambda rows: {"mean": values.repeat(10)[rows].mean()})
    assert once[0] < values.mean() < once[1]
    assert tenfold["mean"] == pytest.approx(once)
