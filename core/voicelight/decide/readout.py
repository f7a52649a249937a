"""From a question to its answer: permuted letters, averaging over orders, and the letter tree."""

import math
import random
from collections.abc import Generator, Sequence

import numpy as np

from voicelight.decide.engine import Ask, Floats, Reading, log_softmax
from voicelight.decide.questions import Answer, Question


def readout(
    question: Question, *, width: int, orders: int = 1, temperature: float = 1.0
) -> Generator[list[Ask], list[Reading], Answer]:
    """Yields what it needs read, a round at a time, so that many questions can share each forward pass."""
    masses: list[float] = []

    def weigh(options: Sequence[str]) -> Generator[list[Ask], list[Reading], Floats]:
        # Options that outnumber the letters play heats, and the winners of the heats a final.
        heats = np.array_split(np.arange(len(options)), math.ceil(len(options) / width))
        shown = [(heat, order) for heat in heats for order in _orders(question, len(heat), orders)]
        readings = yield [
            Ask(question.text, tuple(options[i] for i in heat[order]), question.kind) for heat, order in shown
        ]
        p = np.zeros(len(options))
        for (heat, order), reading in zip(shown, readings, strict=True):
            if not np.isfinite(reading.logits).all():
                raise ValueError(f"the model's logits for {question.text!r} are not finite")
            p[heat[order]] += np.exp(log_softmax(reading.logits / temperature))
            if reading.mass is not None:
                masses.append(reading.mass)
        if len(heats) > 1:
            final = yield from weigh([options[heat[p[heat].argmax()]] for heat in heats])
            for heat, winner in zip(heats, final, strict=True):
                p[heat] *= winner / p[heat].max()
        return np.asarray(p / p.sum())

    probabilities = yield from weigh(list(question.wordings.values()))
    return question.answer(probabilities.tolist(), float(np.mean(masses)) if masses else None)


def _orders(question: Question, size: int, count: int) -> list[list[int]]:
    """Rotations of one shuffle, which depends on the question alone. A scale keeps its order."""
    order = list(range(size))
    if question.kind == "score":
        return [order]
    random.Random(question.text).shuffle(order)
    count = min(count, size)
    return [order[start:] + order[:start] for start in (turn * size // count for turn in range(count))]
