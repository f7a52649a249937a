"""The agents' tools as the `--tools` of `voicelight train tool-corpus` and `voicelight eval tools`."""

import random
from dataclasses import replace
from datetime import UTC, datetime

from voicelight_agents.tools import CALCULATOR, CLOCK, web_search
from voicelight_agents.tools.clock import time_in

_moments = random.Random(0)


async def _time_at_any_moment(zone: str) -> str:
    # With the true time in every result, a model learns to recite the day on which its corpus was made.
    return time_in(zone, datetime.fromtimestamp(_moments.uniform(1.7e9, 2.1e9), UTC))


async def _unused(_: object) -> str:
    raise NotImplementedError


# The schema alone, so that nothing is contacted and the teacher simulates the results.
_search = web_search("http://unused.invalid", _unused)
_SEARCH = {"name": _search.name, "description": _search.description, "parameters": _search.parameters}

FOR_CORPUS = [CALCULATOR, replace(CLOCK, run=_time_at_any_moment), _SEARCH]
FOR_EVAL = [CALCULATOR, CLOCK, _SEARCH]
