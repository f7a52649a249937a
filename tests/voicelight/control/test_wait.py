"""How much silence ends a turn."""

import numpy as np
import pytest

from voicelight.control.wait import CURVES, WaitPolicy

PROBABILITIES = np.linspace(0, 1, 1001)


def waits(policy):
    return np.array([policy.wait_s(p_end) for p_end in PROBABILITIES])


@pytest.mark.parametrize("preset", CURVES)
def test_the_wait_falls_smoothly_between_its_limits(preset):
    curve, found = CURVES[preset], waits(WaitPolicy(preset))
    assert (found[0], found[-1]) == (curve.most_s, curve.least_s)
    assert np.diff(found).min() > -0.05 and np.diff(found).max() <= 0


def test_the_presets_are_in_order():
    eager, balanced, patient = (waits(WaitPolicy(preset)) for preset in ("eager", "balanced", "patient"))
    assert (eager <= balanced).all() and (balanced < patient).all()


def test_the_wait_follows_the_callers_pace_within_bounds():
    usual, slow, quick = WaitPolicy(), WaitPolicy(), WaitPolicy()
    for _ in range(100):
        slow.observe_hold(30.0)
        quick.observe_hold(0.2)
        usual.observe_hold(0.05)
    for p_end in (0.5, None):
        assert usual.wait_s(p_end) == WaitPolicy().wait_s(p_end)
        assert (
            0.8
            < quick.wait_s(p_end) / usual.wait_s(p_end)
            < 1
            < slow.wait_s(p_end) / usual.wait_s(p_end)
            < 1.6
        )
