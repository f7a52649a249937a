"""Every interim transcript is wrong in its last word, so every first candidate is wasted."""

from collections.abc import Iterator
from functools import partial

from benchmarks import gap, recordings
from benchmarks.rig import LLM, STT, Clip
from benchmarks.rig.voices import synthesise
from benchmarks.trials import Job, System, Trial

# Late enough that the wrong candidate has reached the TTS by then.
FINAL_S = 0.7


def trials(job: Job, system: System) -> Iterator[Trial]:
    synthesise(LLM().default)
    turns = [turn for turn in recordings.turns(job.turns, job.split) if len(turn["parts"]) == 1]
    for turn in turns[: job.size]:
        yield partial(_miss, system, turn, recordings.clip(job.corpus, turn, at=0.7))


async def _miss(system: System, turn: dict, clip: Clip) -> dict:
    async with system.call(stt=STT(final_s=FINAL_S, interim_s=None)) as call:
        [part] = call.caller.start(clip, at=0)
        call.stt.send(f"{part.text} today.", at=part.end + 0.05, final=False)
        return {"file": turn["file"]} | await gap.time_reply(call, [part])
