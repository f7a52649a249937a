"""One long call in virtual time: does its memory, or the cost of a turn, grow?

python -m benchmarks.endurance ours --minutes 120
"""

import gc
import time

import typer

from benchmarks.load import memory_mb
from benchmarks.rig import run, speech
from benchmarks.trials import System

TURN_EVERY_S = 10


async def _call(name: str, minutes: int) -> None:
    system = System(name)
    await system.warm_up()
    question = speech("I would like to know whether you deliver abroad on weekends.")
    async with system.call() as call:
        cpu, answered = time.process_time(), 0
        for turn in range(1, minutes * 60 // TURN_EVERY_S + 1):
            call.caller.start(question)
            await call.sleep_until(turn * TURN_EVERY_S)
            answered += call.ear.first_sound() is not None
            call.forget()
            if turn % (minutes * 10 // TURN_EVERY_S) == 0:
                cpu_ms = 1000 * (time.process_time() - cpu) / (minutes * 10)
                gc.collect()
                print(
                    f"{call.now() / 60:4.0f} min  {memory_mb():6.1f} MB  {cpu_ms:4.1f} ms of CPU a second  "
                    f"{answered} of {turn} turns answered"
                )
                cpu = time.process_time()


def main(system: str, minutes: int = 120) -> None:
    run(_call(system, minutes))


if __name__ == "__main__":
    typer.run(main)
