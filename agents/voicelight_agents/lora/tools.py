"""The agents' tools as the `--tools` of `voicelight train tool-corpus` and `voicelight eval tools`."""

import random
from dataclasses import replace
from datetime import UTC, datetime

from voicelight_agents.tools.calculator import CALCULATOR
from voicelight_agents.tools.clock import CLOCK, time_in
from voicelight_agents.tools.search import SEARCH

_moments = random.Random(0)


async def _time_at_any_moment(zone: str) -> str:
    # With the true time in every result, a model learns to recite the day on which its corpus was made.
    return time_in(zone, datetime.fromtimestamp(_moments.uniform(1.7e9, 2.1e9), UTC))


# Search is a schema alone, so nothing is contacted and the teacher simulates its results.
FOR_CORPUS = [CALCULATOR, replace(CLOCK, run=_time_at_any_moment), SEARCH.schema]
FOR_EVAL = [CALCULATOR, CLOCK, SEARCH.schema]
