"""Calls through a LiveKit session, in virtual time."""

import functools

from benchmarks.rig import LLM, Call, Setup
from benchmarks.rig.livekit_agent import LiveKitAgent

STATEMENT = "Your parcel left our warehouse on Monday and should reach you this week."
ANSWER = LLM().default


def dial(agent=None, *, config=None, session=None, **setup) -> Call:
    make = functools.partial(LiveKitAgent, agent=agent, **session or {})
    return Call(make, Setup(config={"speculation": "always"} | (config or {}), **setup))


async def answered(call: Call, text: str = ANSWER) -> None:
    await call.until(lambda: call.agent.history()[-1:] == [("assistant", text)])
