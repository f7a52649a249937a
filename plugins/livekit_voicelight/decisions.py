"""Decisions as LiveKit knows them: an event for each turn, and a decision model."""

import asyncio
import time
from collections.abc import Mapping
from typing import Literal

from livekit.agents import APIConnectionError, APIConnectOptions, APIError
from livekit.agents.llm import decisions as lk
from pydantic import BaseModel, Field

from voicelight.decide import Answer, Choice, Decider, Question, Score, YesNo
from voicelight.decide.questions import described


class DecisionEvent(BaseModel):
    """The answers about a committed turn."""

    type: Literal["decision"] = "decision"
    text: str
    answers: dict[str, Answer]
    created_at: float = Field(default_factory=time.time)


class DecisionModel(lk.DecisionModel):
    """A `Decider` for whatever takes a LiveKit decision model."""

    def __init__(self, decider: Decider | None = None) -> None:
        super().__init__(capabilities=lk.DecisionCapabilities(["probability", "choice", "score"]))
        self._decider = decider or Decider()

    @property
    def model(self) -> str:
        return self._decider.name

    @property
    def provider(self) -> str:
        return "voicelight"

    async def _evaluate_impl(
        self, *, input: str, decisions: Mapping[str, lk.Decision], conn_options: APIConnectOptions
    ) -> lk.DecisionResponse:
        try:
            questions = {name: _question(decision) for name, decision in decisions.items()}
            answers = await asyncio.to_thread(self._decider.decide, questions, text=input)
        except ConnectionError as error:
            raise APIConnectionError(str(error)) from error
        except (ValueError, OSError) as error:
            raise APIError(str(error), retryable=False) from error
        return lk.DecisionResponse(results={name: _result(d, answers[name]) for name, d in decisions.items()})


def _question(decision: lk.Decision) -> Question:
    if isinstance(decision, lk.Choice):
        return Choice(decision.prompt, described(decision.options))
    return (
        Score(decision.prompt, decision.levels) if isinstance(decision, lk.Score) else YesNo(decision.prompt)
    )


def _result(decision: lk.Decision, answer: Answer) -> lk.DecisionResult:
    p = answer.probabilities
    if isinstance(decision, lk.Choice):
        return lk.ChoiceResult(value=str(answer.value), probabilities=p)
    if isinstance(decision, lk.Score):
        by_level = dict(enumerate(p.values()))
        return lk.ScoreResult(value=answer.score or 0.0, probabilities=by_level, levels=decision.levels)
    return lk.ProbabilityResult(value=p["yes"])
