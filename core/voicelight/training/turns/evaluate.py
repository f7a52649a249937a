"""Score labelled pauses with each source of evidence, as a call would have, and compare them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from voicelight.audio import SAMPLE_RATE, Samples
from voicelight.control.commands import Score
from voicelight.control.config import Config
from voicelight.evidence.adapter import Adapter, Stream
from voicelight.evidence.ending import smart_turn
from voicelight.evidence.ending.judge import Judge
from voicelight.training.augment import telephone
from voicelight.training.turns import metrics
from voicelight.training.turns.corpus import progress
from voicelight.training.turns.metrics import Array, Scored
from voicelight.training.turns.pauses import SCORED_AFTER_S, Pause, Turn, heard_before

# Of a long call, this much before a pause is heard: more than either model remembers.
HEARD = 30 * SAMPLE_RATE
Report = dict[str, Any]


@dataclass
class Table:
    """One entry a pause."""

    systems: dict[str, Scored]
    speaker: Array
    split: Array
    corpus: Array


@dataclass
class _Answered:
    """A source whose answer is known already, so that no model runs twice."""

    name: str
    answer: float | None

    def hear(self, samples: Samples, *, agent_speaking: bool) -> None: ...

    def start_turn(self) -> None: ...

    def p_end(self) -> float | None:
        return self.answer


def score(
    turns: list[Turn],
    adapter: Adapter,
    model: Path,
    *,
    phone: bool = False,
    transcribe: Callable[[Samples], str] | None = None,
) -> Table:
    """Every pause is scored once, from the audio up to 0.2 s into it.

    `model` is Smart Turn's file, and `transcribe` replaces any given texts.
    """
    rows = []
    for turn in progress(turns, "Scoring pauses"):
        audio, last_s = turn.audio(), max(pause.start for pause in turn.pauses)
        if last_s > len(audio) / SAMPLE_RATE + SCORED_AFTER_S:
            raise ValueError(f"turn {turn.name} has a pause at {last_s} s, after its audio has ended")
        for pause in (pause for pause in turn.pauses if pause.scored):
            heard = heard_before(audio, pause.start, last_pause_s=last_s)[-HEARD:]
            heard = telephone(heard) if phone else heard
            text = transcribe(heard) if transcribe else pause.text or ""
            rows.append((turn, pause, _answers(heard, text, turn, adapter, model)))
    return _tabulate(rows)


def _answers(heard: Samples, text: str, turn: Turn, adapter: Adapter, model: Path) -> dict[str, float]:
    stream = Stream(adapter, background=False)
    stream.hear(heard, agent_speaking=False)
    ours = stream.p_end()
    answers = {"smart_turn": smart_turn.predict(heard, model), "adapter": 0.5 if ours is None else ours}
    default = [source.name for source in Judge(Config(language=turn.language)).acoustic]
    request = Score(t=0, pause_t=0, text=text, agent_text=turn.prompt, expectation="speech")
    for system, names in (("adapter+words", ["adapter"]), ("default", default)):
        judge = Judge(
            Config(language=turn.language), acoustic=[_Answered(name, answers.get(name)) for name in names]
        )
        answers[system] = judge.score(request).p_end
    return answers


def _tabulate(rows: list[tuple[Turn, Pause, dict[str, float]]]) -> Table:
    ended = np.array([pause.ends_turn for _, pause, _ in rows], bool)
    timer = Scored(None, ended, np.array([pause.end - pause.start for _, pause, _ in rows]))
    if not timer.has_both:
        raise ValueError("there must be an end of turn, and a hold of 0.2 to 5 s, to tell apart")
    systems = {
        name: Scored(np.array([row[2][name] for row in rows]), ended, timer.length_s) for name in rows[0][2]
    }
    columns = zip(*((f"{t.corpus}/{t.speaker}", t.split, t.corpus) for t, _, _ in rows), strict=True)
    return Table({"timer": timer, **systems}, *map(np.array, columns))


def report(table: Table, split: str | None) -> Report:
    """The figures on one split or on all, and each system's policy from dev as it does on test."""
    rows = table.split == split if split else np.ones(len(table.split), bool)
    timer = table.systems["timer"]
    if not timer[rows].has_both:
        raise ValueError(f"the {split} split lacks either holds or ends of turn")
    result = _summary(table, rows)
    for name, scored in table.systems.items():
        result["systems"][name]["intervals"] = _intervals(scored[rows], table.speaker[rows])
    parts = {str(name): rows & (table.corpus == name) for name in np.unique(table.corpus)}
    if len(parts) > 1:
        result["corpora"] = {
            name: _summary(table, part) for name, part in parts.items() if timer[part].has_both
        }
    dev, test = table.split == "dev", table.split == "test"
    if timer[dev].has_both and timer[test].has_both:
        result["locked"] = {
            name: metrics.outcome(s[test], metrics.choose(s[dev])) for name, s in table.systems.items()
        }
    return result


def _intervals(scored: Scored, speakers: Array) -> dict[str, list[float]]:
    return metrics.intervals(
        speakers, lambda rows: metrics.figures(scored[rows]) if scored[rows].has_both else None
    )


def _summary(table: Table, rows: Array) -> Report:
    ended = table.systems["timer"].ended[rows]
    return {
        "holds": int((~ended).sum()),
        "ends": int(ended.sum()),
        "speakers": len(set(table.speaker[rows])),
        "prior_brier": float(ended.var()),
        "systems": {name: metrics.figures(scored[rows]) for name, scored in table.systems.items()},
    }


def plot(table: Table, split: str | None, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    for name, scored in table.systems.items():
        waits_s, cutoffs = metrics.frontier(scored[table.split == split] if split else scored)
        falls = np.diff(cutoffs, prepend=2) < 0
        falls[-1] = True
        axes.step(1000 * waits_s[falls], 100 * cutoffs[falls], where="post", label=name)
    axes.set(
        xlim=(200, 1400),
        ylim=(0, 70),
        xlabel="Mean wait at the end of a turn (ms)",
        ylabel="False cutoffs (%)",
    )
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path)
