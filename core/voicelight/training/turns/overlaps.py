"""How soon, and how surely, the adapter tells an interruption from a backchannel."""

from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from voicelight.audio import SAMPLE_RATE
from voicelight.evidence.adapter import Adapter, Stream
from voicelight.evidence.encoder import FRAME
from voicelight.training.augment import telephone
from voicelight.training.turns import metrics
from voicelight.training.turns.corpus import Clip, progress
from voicelight.training.turns.metrics import Array

AFTER_S = (0.3, 0.5, 0.9)
HEARD_S = 8
# The paper's controller acts above this probability, and at 0.9 s whatever the probability.
SURE = 0.82


def floor_takes(clip: Clip, adapter: Adapter, *, phone: bool) -> list[list[float]]:
    """For each overlap, the probability of a floor take at each of `AFTER_S` from its onset."""
    audio = np.pad(clip.audio(), (0, SAMPLE_RATE))
    audio, rows = telephone(audio) if phone else audio, []
    for onset_s, _, _ in clip.overlaps:
        stream, row = Stream(adapter, background=False), []
        at = int(max(onset_s - HEARD_S, 0) * SAMPLE_RATE)
        for after_s in AFTER_S:
            while at + FRAME <= (onset_s + after_s) * SAMPLE_RATE:
                at += FRAME
                # The other speaker is taken to go on, since their stopping would give the label away.
                t = at / SAMPLE_RATE
                speaking = t >= onset_s or any(start < t <= end for start, end in clip.agent)
                stream.hear(audio[at - FRAME : at], agent_speaking=speaking)
            adapter.step([stream])
            row.append(stream.scores.p_floor_take if stream.scores else 0.0)
        rows.append(row)
    return rows


def report(clips: list[Clip], adapter: Adapter, *, phone: bool = False) -> dict[str, Any]:
    """The baseline is a timer: whoever is still speaking by then has taken the floor."""
    clips = [clip for clip in clips if clip.overlaps]
    overlaps = [(clip.speaker or clip.file.name, *overlap) for clip in clips for overlap in clip.overlaps]
    took = np.array([kind == "interruption" for *_, kind in overlaps], bool)
    if took.all() or not took.any():
        raise ValueError(
            "there must be both backchannels and interruptions: see `voicelight train label-calls`"
        )
    heard = np.array(
        [
            row
            for clip in progress(clips, "Scoring overlaps")
            for row in floor_takes(clip, adapter, phone=phone)
        ]
    )
    lasted = np.array(
        [[end - start > after_s for after_s in AFTER_S] for _, start, end, _ in overlaps], float
    )
    speakers = np.array([speaker for speaker, *_ in overlaps])
    return {
        "backchannels": int((~took).sum()),
        "interruptions": int(took.sum()),
        "speakers": len(set(speakers)),
        "prior_brier": float(took.var()),
        "systems": {
            f"{name} at {after_s} s": _figures(scores[:, i], took, speakers)
            for i, after_s in enumerate(AFTER_S)
            for name, scores in (("timer", lasted), ("adapter", heard))
        },
    }


def _figures(scores: Array, took: Array, speakers: Array) -> dict[str, Any]:
    def measure(rows: Array) -> dict[str, float] | None:
        p, truth = scores[rows], took[rows]
        if truth.all() or not truth.any():
            return None
        return {
            "false_stops": float((p[~truth] > SURE).mean()),
            "recall": float((p[truth] > SURE).mean()),
            "auroc": float(roc_auc_score(truth, p)),
            "brier": float(np.square(p - truth).mean()),
        }

    return {**(measure(np.arange(len(took))) or {}), "intervals": metrics.intervals(speakers, measure)}
