"""Many calls at once on one core: what they cost, and when the caller starts to notice."""

import asyncio
import os
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import mean, median

from benchmarks import gap, recordings
from benchmarks.rig import LLM, Clip
from benchmarks.rig.voices import synthesise
from benchmarks.trials import Job, System, Trial

JITTER_BUFFER_S = 0.06
TURN_EVERY_S = 7.0
TURNS = 3
DIFFERENT_TURNS = 10


def trials(job: Job, system: System) -> Iterator[Trial]:
    """One trial, of `job.size` calls. Any ten calls hold the same turns, so gaps compare across sizes."""
    for thread in Path("/proc/self/task").iterdir():
        os.sched_setaffinity(int(thread.name), {max(os.sched_getaffinity(0))})
    synthesise(LLM().default)
    turns = [t for t in recordings.turns(job.turns, job.split) if len(t["parts"]) == 1]
    turns = [t for t in turns if 1 < t["parts"][0]["end"] - t["parts"][0]["start"] < 3][:DIFFERENT_TURNS]
    clips = [recordings.clip(job.corpus, turn, at=0.5) for turn in turns]
    clips = [Clip(clip.samples[: round(TURN_EVERY_S * 16_000)], clip.parts) for clip in clips]
    yield partial(_load, system, clips, job.size)


def memory_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


async def _start_blocking_s(system: System) -> float:
    """The longest that the event loop stands still while one call starts."""
    longest = 0.0

    async def watch() -> None:
        nonlocal longest
        while True:
            before = time.perf_counter()
            await asyncio.sleep(0)
            longest = max(longest, time.perf_counter() - before)

    watcher = asyncio.create_task(watch())
    await asyncio.sleep(0)
    async with system.call():
        await asyncio.sleep(0.1)
        watcher.cancel()
    return longest


async def _load(system: System, clips: list[Clip], size: int) -> dict:
    memory = memory_mb()
    calls = [await system.call().__aenter__() for _ in range(size)]
    await asyncio.sleep(1)
    system.lag_s[:] = [call.caller.lag_s for call in calls]
    for lag_s in system.lag_s:
        lag_s.clear()

    async def talk(number: int) -> list[dict]:
        call, rows = calls[number], []
        await asyncio.sleep(TURN_EVERY_S * number / size)
        began = call.now()
        for turn in range(TURNS):
            await call.sleep_until(began + turn * TURN_EVERY_S)
            rows.append(await gap.time_reply(call, call.caller.start(clips[(number + turn) % len(clips)])))
        return rows

    cpu, wall = time.process_time(), time.monotonic()
    turns = [row for rows in await asyncio.gather(*map(talk, range(size))) for row in rows]
    cpu = (time.process_time() - cpu) / (time.monotonic() - wall)
    memory = (memory_mb() - memory) / size
    await asyncio.gather(*(call.__aexit__() for call in calls))
    return {
        "Calls": size,
        "Core used, %": round(100 * cpu),
        "Mean gap, s": round(mean(row["gap_s"] or gap.LONGEST_GAP_S for row in turns), 2),
        "Holes": sum(len(call.ear.holes(JITTER_BUFFER_S)) for call in calls),
        "MB a call": round(memory, 1),
        "Start blocks, median ms": round(1000 * median([await _start_blocking_s(system) for _ in range(5)])),
    }


def report(rows: list[dict]) -> dict:
    return rows[0]
