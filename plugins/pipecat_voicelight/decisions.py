"""Decisions as Pipecat knows them: a frame for each turn, and a classifier."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pipecat.classifiers import base_classifier as pc
from pipecat.frames.frames import SystemFrame

from voicelight.decide import Answer, Choice, Decider, Question, Score, YesNo
from voicelight.decide.questions import described


@dataclass
class DecisionFrame(SystemFrame):
    """The answers about a committed turn. A system frame, so that it never queues behind the reply."""

    text: str
    answers: dict[str, Answer]

    def __str__(self) -> str:
        return self.name  # frames are logged, and the caller's words are not


class VoiceLightClassifier(pc.BaseClassifier):
    """A `Decider` for whatever takes a Pipecat classifier. It answers or raises within `timeout_s`."""

    def __init__(self, decider: Decider | None = None, *, timeout_s: float = 10.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)  # type: ignore[no-untyped-call]
        self._decider, self._timeout_s = decider or Decider(), timeout_s

    @property
    def model(self) -> str:
        return self._decider.name

    async def _ask(
        self,
        state: str | dict[str, Any] | list[Any],
        questions: Mapping[str, pc.ClassifierQuestion],
        images: Sequence[pc.ClassifierImage] = (),
    ) -> tuple[dict[str, pc.ClassifierResult], None]:
        try:
            ours = {name: _question(question) for name, question in questions.items()}
            job = asyncio.to_thread(self._decider.decide, ours, text=_text(state))
            answers = await asyncio.wait_for(job, self._timeout_s)
        except TimeoutError:
            raise pc.ClassifierError(f"{self.model} gave no answers in {self._timeout_s:g} s") from None
        except Exception as error:
            raise pc.ClassifierError(str(error)) from error
        return {name: _result(question, answers[name]) for name, question in questions.items()}, None


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _question(question: pc.ClassifierQuestion) -> Question:
    text = _text(question.instructions)
    if isinstance(question, pc.ChoiceQuestion):
        return Choice(text, described({name: _text(when or "") for name, when in question.options.items()}))
    if isinstance(question, pc.ScoreQuestion):
        return Score(text, [_text(level) for level in question.levels])
    meanings = {"Yes": question.yes, "No": question.no}
    return YesNo(" ".join([text, *(f"{word} means: {_text(m)}" for word, m in meanings.items() if m)]))


def _result(question: pc.ClassifierQuestion, answer: Answer) -> pc.ClassifierResult:
    p, confidence = answer.probabilities, answer.confidence
    if isinstance(question, pc.ChoiceQuestion):
        return pc.ChoiceResult(choice=str(answer.value), probabilities=p, confidence=confidence)
    if isinstance(question, pc.ScoreQuestion):
        levels = [pc.ScoreLevel(level=level, probability=p[_text(level)]) for level in question.levels]
        return pc.ScoreResult(score=answer.score or 0.0, levels=levels, confidence=confidence)
    return pc.YesNoResult(probability=p["yes"])
