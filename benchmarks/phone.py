"""The agent is interrupted through a carrier that plays late. Does history hold what the caller heard?

    python -m benchmarks.phone

Calls run in virtual time. docs/telephony.md has the figures.
"""

import json
import random
from contextlib import nullcontext
from functools import partial
from unittest.mock import patch

import typer
from rich.console import Console
from rich.progress import track

from benchmarks.overlap import STATEMENTS, WORD_END_MARGIN_S
from benchmarks.rig import Call, Setup, run, speech
from benchmarks.rig.carrier import Line, PhoneAgent


async def interrupt(rng: random.Random) -> dict:
    """A caller's "stop" pauses the reply before it is cut. Words with no sound behind them cut it at once."""
    line, spoken = Line(delay_s=0.05, jitter_s=0.04, buffer_s=0.3), rng.random() < 0.5
    setup = Setup(greeting=rng.choice(STATEMENTS), rate=8000)
    async with Call(partial(PhoneAgent, line=line), setup) as call:
        await call.sleep_until(rng.uniform(1.5, 3.0))
        if spoken:
            call.caller.start(speech("Stop!"))
        else:
            call.stt.send("Stop!")
        await call.until(lambda: ("user", "Stop!") in call.agent.history())
    stored = len(" ".join(call.said("assistant")).split())
    least, most = (len(call.ear.words(margin_s=sign * WORD_END_MARGIN_S)) for sign in (-1, 1))
    return {"stored but not heard": max(0, stored - most), "heard but not stored": max(0, least - stored)}


def main(calls: int = 20) -> None:
    for name, serializer in {
        "marks": nullcontext(),
        "clock": patch("pipecat_voicelight.twilio.attach"),
    }.items():
        with serializer:
            seeds = track(range(calls), name, console=Console(stderr=True))
            rows = [run(interrupt(random.Random(seed))) for seed in seeds]
        print(json.dumps({"position": name} | {key: sum(row[key] for row in rows) for key in rows[0]}))


if __name__ == "__main__":
    typer.run(main)
