"""Fits `evidence/fusion.py` to what the judge's sources say in the pauses of real turns."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rich.console import Console
from rich.progress import track
from sklearn.linear_model import LogisticRegression

from voicelight.audio import SAMPLE_RATE, read
from voicelight.control.commands import Score
from voicelight.evidence.fusion import MARGIN, Fusion
from voicelight.evidence.judge import Judge
from voicelight.evidence.runtime import logit
from voicelight.training.wording_data import Row, read_rows

# The silence that a live judge has heard when it is asked, and the speech before a turn is announced.
SILENCE_S, ANNOUNCED_S = 0.19, 0.15


class Pause(NamedTuple):
    file: str
    text: str
    sources: dict[str, float]
    hold_s: float | None  # None if the turn ended here.


def pauses_in(turn: Row, audio: Path) -> Iterator[Pause]:
    """A turn has a `file`, the agent's `prompt`, and `parts` of `start`, `end` and the STT's `text`."""
    samples, parts, judge = read(audio / turn["file"]), turn["parts"], Judge()
    heard = round((parts[0]["start"] + ANNOUNCED_S) * SAMPLE_RATE)
    judge.hear(samples[:heard], agent_speaking=False)
    judge.start_turn()
    for i, part in enumerate(parts):
        now = round((part["end"] + SILENCE_S) * SAMPLE_RATE)
        judge.hear(samples[heard:now], agent_speaking=False)
        heard = now
        text = " ".join(p["text"] for p in parts[: i + 1] if p["text"])
        # Without words nothing is committed; and if none follow, the rest may be only noise.
        if text and (part is parts[-1] or any(p["text"] for p in parts[i + 1 :])):
            evidence = judge.score(Score(now / SAMPLE_RATE, part["end"], text, turn["prompt"], "speech"))
            hold_s = None if part is parts[-1] else parts[i + 1]["start"] - part["end"]
            yield Pause(turn["file"], text, evidence.sources, hold_s)


def pauses(turns: Path, audio: Path, split: str) -> list[Pause]:
    rows = track(read_rows(turns, split), f"Judging {split} turns", console=Console(stderr=True))
    return [pause for turn in rows for pause in pauses_in(turn, audio)]


def fit(pauses: list[Pause]) -> Fusion:
    ended = [pause.hold_s is None for pause in pauses]
    if len(set(ended)) < 2:
        raise ValueError("fusion needs training turns with transcripts, and some pauses inside them")
    names = sorted({name for pause in pauses for name in pause.sources})
    odds = np.array(
        [[logit(p.sources[n], MARGIN) if n in p.sources else np.nan for n in names] for p in pauses]
    )
    usual = np.nanmean(odds, axis=0)
    model = LogisticRegression(C=0.1).fit(np.nan_to_num(odds - usual), ended)
    weights, means = (dict(zip(names, x.round(3).tolist(), strict=True)) for x in (model.coef_[0], usual))
    return Fusion(round(float(model.intercept_[0]), 3), weights, means)
