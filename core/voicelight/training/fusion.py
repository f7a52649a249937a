"""Fits `evidence/ending/fusion.py` to what the judge's sources say in the pauses of real turns."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rich.console import Console
from rich.progress import track
from sklearn.linear_model import LogisticRegression

from voicelight.audio import SAMPLE_RATE, read
from voicelight.control.commands import Score
from voicelight.evidence.adapter import Stream
from voicelight.evidence.ending.fusion import BIAS, MARGIN, Fusion
from voicelight.evidence.ending.judge import Judge
from voicelight.evidence.ending.smart_turn import SmartTurn
from voicelight.evidence.runtime import logit
from voicelight.training.augment import with_room_noise
from voicelight.training.jsonl import Row, read_rows

# The silence that a live judge has heard when it is asked, and the speech before a turn is announced.
SILENCE_S, ANNOUNCED_S = 0.19, 0.15
# The adapter learnt from other speakers of the same corpora, and on a corpus that it has not seen it is
# no better than Smart Turn. Noise of this size on its log odds makes it so here, and sets its weight.
UNSEEN_NOISE, DRAWS = {"adapter": 1.7}, 20


class Pause(NamedTuple):
    file: str
    text: str
    sources: dict[str, float]
    hold_s: float | None  # None if the turn ended here.


def pauses_in(turn: Row, audio: Path) -> Iterator[Pause]:
    """A turn has a `file`, the agent's `prompt`, and `parts` of `start`, `end` and the STT's `text`."""
    # A clip that stops with its last word would give the end away.
    samples, parts = with_room_noise(read(audio / turn["file"]), 0, 1), turn["parts"]
    judge = Judge(acoustic=[Stream(background=False), SmartTurn()])
    heard = round((parts[0]["start"] + ANNOUNCED_S) * SAMPLE_RATE)
    judge.hear(samples[:heard], agent_speaking=False)
    judge.start_turn()
    for i, part in enumerate(parts):
        now = round((part["end"] + SILENCE_S) * SAMPLE_RATE)
        judge.hear(samples[heard:now], agent_speaking=False)
        heard = now
        # Without words nothing is committed.
        if text := " ".join(p["text"] for p in parts[: i + 1] if p["text"]):
            evidence = judge.score(Score(now / SAMPLE_RATE, part["end"], text, turn["prompt"], "speech"))
            hold_s = None if part is parts[-1] else parts[i + 1]["start"] - part["end"]
            yield Pause(turn["file"], text, evidence.sources, hold_s)


def pauses(turns: Path, audio: Path, split: str) -> list[Pause]:
    try:
        # A last part with no words may be only noise, so such a turn has no known end.
        rows = [turn for turn in read_rows(turns, split) if turn["parts"][-1]["text"]]
        judging = track(rows, f"Judging {split} turns", console=Console(stderr=True))
        return [pause for turn in judging for pause in pauses_in(turn, audio)]
    except (KeyError, IndexError) as error:
        raise ValueError(f"each turn in {turns} needs a file, a prompt and parts: {error!r}") from error


def fit(pauses: Sequence[Pause]) -> Fusion:
    if len({pause.hold_s is None for pause in pauses}) < 2:
        raise ValueError("fusion needs turns with transcripts, and some pauses inside them")
    names = sorted({name for pause in pauses for name in pause.sources})
    groups = [group for size in range(len(names) + 1) for group in combinations(names, size)]
    return Fusion([_regress(pauses, group) for group in groups])


def _regress(pauses: Sequence[Pause], names: tuple[str, ...]) -> dict[str, float]:
    pauses = [pause for pause in pauses if pause.sources.keys() >= set(names)]
    odds = [[0, *(logit(pause.sources[name], MARGIN) for name in names)] for pause in pauses]
    noise = [0, *(UNSEEN_NOISE.get(name, 0) for name in names)]
    drawn = np.random.default_rng(0).normal(odds * DRAWS, noise)
    model = LogisticRegression(C=0.3 / DRAWS).fit(drawn, [pause.hold_s is None for pause in pauses] * DRAWS)
    weights = np.r_[model.intercept_, model.coef_[0, 1:]].round(3).tolist()
    return dict(zip((BIAS, *names), weights, strict=True))
