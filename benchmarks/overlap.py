"""The caller makes a sound while the agent talks. What does the caller hear, and what is remembered?"""

import math
import random
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from statistics import mean, median

from benchmarks import recordings
from benchmarks.rig import TTS, Call, Clip, Part
from benchmarks.rig.voices import synthesise
from benchmarks.trials import Job, System, Trial
from voicelight.audio import SAMPLE_RATE

# No commas, so that no natural pause passes for a quick reaction.
STATEMENTS = (
    "Your parcel left our warehouse on Monday and should reach you before the end of the week.",
    "The number 61 bus leaves from the corner of Forbes and Murray every twelve minutes.",
    "I have moved your appointment with the doctor to Thursday at a quarter past nine.",
    "We can refund the whole amount to the card you paid with within five working days.",
)
WORD_END_MARGIN_S = 0.05


def trials(job: Job, system: System) -> Iterator[Trial]:
    words = recordings.rows(job.corpus, "commands", job.split)
    read = recordings.rows(job.corpus, "librispeech", job.split)
    kinds = {
        "yes": [row for row in words if row["text"] == "yes"],
        "cough": [row for row in recordings.rows(job.corpus, "coughs", job.split) if row["seconds"] < 5],
        "stop": [row for row in words if row["text"] == "stop"],
        "sentence": [row for row in read if row.get("text") and row["seconds"] < 6],
    }
    for kind, rows in kinds.items():
        rng = random.Random(kind)
        for i, row in enumerate(rows[: job.size]):
            clip = recordings.clip(job.corpus, row, at=rng.uniform(1.3, 3.0))
            statement = STATEMENTS[i // 2 % len(STATEMENTS)]
            synthesise(statement)
            yield partial(_overlap, system, {"kind": kind, "file": row["file"]}, clip, statement, i % 2 == 0)


async def _overlap(
    system: System, row: dict, clip: Clip, statement: str, word_times: bool
) -> Callable[[], dict]:
    async with system.call(greeting=statement, tts=TTS(word_times=word_times)) as call:
        [sound] = call.caller.start(clip, at=0)
        await call.sleep_until(min(sound.end, sound.start + 2) + 0.7)
        deadline = sound.end + 8
        await call.until(lambda: call.agent.history() or call.now() > deadline)
    return partial(_judge, row, call, sound, word_times)


def _judge(row: dict, call: Call, sound: Part, word_times: bool) -> dict:
    ear = call.ear
    stored = call.history[0].text.split() if call.history and call.history[0].role == "assistant" else []
    own = call.tts.sentences[0]

    def heard(margin_s: float = 0) -> int:
        return sum(word in own.words for word in ear.words(margin_s=margin_s))

    whole = heard(WORD_END_MARGIN_S) == len(own.words)
    last_sound = max(moment.t for moment in ear.moments() if moment.sentence is own)
    return row | {
        "survived": bool(whole and ear.skipped_s() < 0.05 and not call.said("user")),
        "yielded": bool(not whole and last_sound < sound.end + 0.5),
        "quieter_s": ear.quieter_from(sound.start) - sound.start,
        "silent_s": ear.silent_from(sound.start, for_s=0.3) - sound.start,
        "word_times": word_times,
        "error": abs(len(stored) - heard()),
        "clear_error": max(
            0, heard(-WORD_END_MARGIN_S) - len(stored), len(stored) - heard(WORD_END_MARGIN_S)
        ),
    }


def report(rows: list[dict]) -> dict:
    def count(key: str, *kinds: str) -> str:
        chosen = [row[key] for row in rows if row["kind"] in kinds]
        return f"{sum(chosen)} of {len(chosen)}"

    cuts = [row for row in rows if row["kind"] in ("stop", "sentence")]

    def error(word_times: bool) -> str:
        chosen = [row for row in cuts if row["word_times"] == word_times]
        return f"{mean(r['error'] for r in chosen):.2f} ({mean(r['clear_error'] for r in chosen):.2f})"

    return {
        'Survives "yes"': count("survived", "yes"),
        "Survives a cough": count("survived", "cough"),
        'Yields to "stop" or a sentence': count("yielded", "stop", "sentence"),
        "Onset to -10 dB, median ms": round(1000 * median(row["quieter_s"] for row in cuts)),
        "Onset to silence, median ms": round(1000 * median(row["silent_s"] for row in cuts)),
        "History error, word times": error(True),
        "History error, none": error(False),
    }


def noise_trials(job: Job, system: System) -> Iterator[Trial]:
    for statement in STATEMENTS:
        synthesise(statement)
    for kind, clip in recordings.noises(job.corpus, job.split)[: job.size]:
        yield partial(_noise, system, kind, clip)


async def _noise(system: System, kind: str, clip: Clip) -> dict:
    seconds = len(clip.samples) / SAMPLE_RATE
    async with system.call(greeting=" ".join(STATEMENTS * math.ceil(seconds / 16))) as call:
        call.caller.start(clip, at=1)
        await call.sleep_until(1 + seconds)
    gains = [moment.gain_db for moment in call.ear.moments()]
    return {"kind": kind, "seconds": seconds, "ducks": sum(a > -6 >= b for a, b in pairwise(gains))}


def noise_report(rows: list[dict]) -> dict:
    def rate(chosen: list[dict]) -> float:
        return round(60 * sum(row["ducks"] for row in chosen) / sum(row["seconds"] for row in chosen), 1)

    kinds = {kind: rate([r for r in rows if r["kind"] == kind]) for kind in sorted({r["kind"] for r in rows})}
    return {"Ducks a minute": rate(rows), **kinds, "Minutes": round(sum(r["seconds"] for r in rows) / 60, 1)}
