"""Accuracy and calibration of a decider on cases with known answers."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from voicelight.decide import Answer, Decider, Request
from voicelight.decide.engine import log_softmax
from voicelight.training.decisions.suites import Case

BINS = 10
BATCH = 16


@dataclass(frozen=True, slots=True)
class Report:
    """`temperature` is the factor on the decider's own that would have fitted these cases best."""

    cases: int
    accuracy: float
    calibration_error: float
    temperature: float


def answers(decider: Decider, cases: Sequence[Case]) -> Iterator[tuple[Case, Answer]]:
    """Cases about one turn are asked together, so that it is heard only once."""
    by_turn = defaultdict(list)
    for case in cases:
        by_turn[case.text, case.audio, case.context].append(case)
    turns = list(by_turn.values())
    for start in range(0, len(turns), BATCH):
        batch = turns[start : start + BATCH]
        for asked, given in zip(batch, decider.decide_batch(list(map(_request, batch))), strict=True):
            yield from zip(asked, given.values(), strict=True)


def _request(cases: list[Case]) -> Request:
    questions = {str(index): case.question for index, case in enumerate(cases)}
    return Request(questions, text=cases[0].text, audio=cases[0].audio, context=cases[0].context)


def report(results: Sequence[tuple[Case, Answer]]) -> Report:
    if not results:
        raise ValueError("there are no cases to measure")
    right = np.array([a.value is not None and a.probabilities[c.truth] == a.confidence for c, a in results])
    confidence = np.array([answer.confidence for _, answer in results])
    bins = np.minimum(confidence * BINS, BINS - 1).astype(int)
    error = np.abs(np.bincount(bins, right - confidence)).sum() / len(results)
    temperatures = np.geomspace(0.1, 10, 81)
    likelihood = np.zeros_like(temperatures)
    for case, answer in results:
        logits = np.log(np.maximum(list(answer.probabilities.values()), 1e-300))
        likelihood += log_softmax(logits / temperatures[:, None])[
            :, list(answer.probabilities).index(case.truth)
        ]
    return Report(len(results), float(right.mean()), float(error), float(temperatures[likelihood.argmax()]))
