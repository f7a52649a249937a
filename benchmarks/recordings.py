"""Real recordings as clips for the rig's caller. `corpus` is a folder of folders, each with a clips.jsonl."""

import random
from pathlib import Path

import numpy as np

from benchmarks.rig.caller import Clip, Part, audible_span
from voicelight.audio import SAMPLE_RATE, read
from voicelight.training.augment import with_room_noise
from voicelight.training.jsonl import MANIFEST, read_rows

ROOM_AFTER_S = 6.0


def rows(corpus: Path, name: str, split: str) -> list[dict]:
    """A folder's clips in a fixed random order, with `file` relative to the corpus."""
    found = [row | {"file": f"{name}/{row['file']}"} for row in read_rows(corpus / name / MANIFEST, split)]
    return random.Random(0).sample(found, len(found))


def turns(path: Path, split: str) -> list[dict]:
    """Turns from `benchmarks.turns`. One whose last part has no words has no known end."""
    return [turn for turn in read_rows(path, split) if turn["parts"][-1]["text"]]


def clip(corpus: Path, row: dict, at: float) -> Clip:
    """A recording whose first sound comes at `at`, in its own room noise from the start."""
    samples = read(corpus / row["file"])
    if "parts" in row:
        parts = [Part(part["start"], part["end"], part["text"]) for part in row["parts"]]
    else:
        spans = row.get("speech") or [[0, len(samples) / SAMPLE_RATE]]
        first, last = max(0, spans[0][0] - 0.1), spans[-1][1] + 0.1
        floor = np.square(with_room_noise(samples, 0.5, 0)[: SAMPLE_RATE // 2]).mean()
        start, end = audible_span(samples[round(first * SAMPLE_RATE) : round(last * SAMPLE_RATE)], floor)
        parts = [Part(first + start, first + end, row.get("text", ""))]
    shift = at - parts[0].start
    padded = with_room_noise(samples, max(0, shift), ROOM_AFTER_S)[round(max(0, -shift) * SAMPLE_RATE) :]
    return Clip(padded, tuple(part.shifted(shift) for part in parts))


def noises(corpus: Path, split: str, seconds: float = 40) -> list[tuple[str, Clip]]:
    """Each kind of noise at its recorded level, in pieces of at most `seconds`."""
    found = rows(corpus, "noise", split)
    size = round(seconds * SAMPLE_RATE)
    pieces = []
    for kind in sorted({row["kind"] for row in found}):
        samples = np.concatenate([read(corpus / row["file"]) for row in found if row["kind"] == kind])
        cuts = (samples[at : at + size] for at in range(0, len(samples), size))
        pieces += [(kind, Clip(cut)) for cut in cuts if len(cut) > SAMPLE_RATE]
    return pieces
