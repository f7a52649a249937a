"""Transcribe real turns as a live STT would have: each pause sees only the audio before it.

    python -m benchmarks.turns CORPUS turns.jsonl

Each line is a turn: `file`, `split`, `prompt` (what the agent is taken to have asked) and `parts`.
A part runs from `start` to `end`, where a pause of 0.2 s or more begins; the last one ends the turn.
Its `prefix` is Whisper's transcript of the turn so far, and `text` is what that adds to the parts before.
"""

import json
import random
from difflib import SequenceMatcher
from pathlib import Path

import typer
from rich.progress import track

from voicelight.audio import SAMPLE_RATE, read
from voicelight.training.augment import with_room_noise
from voicelight.training.jsonl import MANIFEST, read_rows
from voicelight.training.turns.corpus import MIN_PAUSE_S, joined

HEARD_AFTER_S = 0.15
# How many turns to take with a hold, and without. Calls to an agent have more holds than these corpora.
QUOTAS = {"getgoing": (349, 250), "alphanumeric": (130, 20), "an4": (80, 80), "coffee-orders": (35, 60)}
PROMPTS = {
    "name": "What is your name?",
    "address": "What is your address?",
    "number": "What is your phone number?",
    "coffee-orders": "How can I help?",
}
# The other corpora do not say which question a clip answers, and a made-up one would mislead.
NEUTRAL_PROMPT = "Go ahead."


def choose(corpus: Path) -> list[dict]:
    """In random order, so that an unfinished file is a fair sample too."""
    rng = random.Random(0)
    turns = []
    for name, quotas in QUOTAS.items():
        rows = [
            {
                "file": f"{name}/{clip['file']}",
                "split": clip["split"],
                "prompt": PROMPTS.get(clip.get("kind", name), NEUTRAL_PROMPT),
                "parts": [{"start": start, "end": end} for start, end in joined(clip["speech"], MIN_PAUSE_S)],
            }
            for clip in read_rows(corpus / name / MANIFEST)
            if clip["speech"]
        ]
        for holds, quota in zip((True, False), quotas, strict=True):
            pool = [row for row in rows if (len(row["parts"]) > 1) == holds]
            turns += rng.sample(pool, min(quota, len(pool)))
    rng.shuffle(turns)
    return turns


def added(before: str, now: str) -> str:
    """The end of `now` that `before` does not cover, though Whisper may have revised the start."""
    old = [char.lower() for char in before if char.isalnum()]
    places = [i for i, char in enumerate(now) if char.isalnum()]
    blocks = SequenceMatcher(None, old, [now[i].lower() for i in places], False).get_matching_blocks()
    shift = next((block.b - block.a for block in reversed(blocks) if block.size > 1), 0)
    if len(old) + shift >= len(places):
        return ""
    cut = places[len(old) + shift] if old else 0
    while cut and now[cut - 1].isalpha():
        cut -= 1
    return now[cut:]


def main(corpus: Path, out: Path) -> None:
    """Write, or go on writing, OUT from the audio folders in CORPUS."""
    from voicelight.speech.whisper import Whisper

    whisper = Whisper("openai/whisper-tiny", threads=1)
    done = len(out.read_text().splitlines()) if out.exists() else 0
    for turn in track(choose(corpus)[done:], "Transcribing"):
        samples = with_room_noise(read(corpus / turn["file"]), 0, 1)
        first, before = turn["parts"][0]["start"], ""
        for part in turn["parts"]:
            heard = samples[: round((part["end"] + HEARD_AFTER_S) * SAMPLE_RATE)]
            prefix = whisper.transcribe(heard[round(max(0, first - 0.3) * SAMPLE_RATE) :])
            text = added(before, prefix)
            if not text and prefix != before and part["end"] - part["start"] > 0.25:
                text = whisper.transcribe(heard[round(max(0, part["start"] - 0.15) * SAMPLE_RATE) :])
            part |= {"prefix": prefix, "text": text}
            before = prefix or before
        with out.open("a") as file:
            print(json.dumps(turn), file=file)


if __name__ == "__main__":
    typer.run(main)
