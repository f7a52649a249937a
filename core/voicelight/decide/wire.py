"""Questions and answers as JSON, for files and for HTTP.

{"intent": {"type": "choice", "text": "What does the caller want?", "options": ["refund", "delivery"]},
 "human": {"type": "yes_no", "text": "Is the caller asking for a person?", "abstain_below": 0.7},
 "urgency": {"type": "score", "text": "How urgent is it?", "levels": ["low", "high"]}}
"""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from voicelight.decide.questions import Answer, Choice, Kind, Question, Score, YesNo


class QuestionSpec(BaseModel):
    model_config = ConfigDict(extra="forbid")

    type: Kind
    text: str
    options: list[str] | dict[str, str] | None = None
    levels: list[str] | int | None = None
    abstain_below: float = 0.0

    def build(self) -> Question:
        for name, owner in (("options", "choice"), ("levels", "score")):
            if getattr(self, name) is not None and self.type != owner:
                raise ValueError(f"{self.text!r} is a {self.type} question, which takes no {name}")
        if self.type == "choice":
            return Choice(self.text, self.options or [], abstain_below=self.abstain_below)
        if self.type == "score":
            levels = Score.levels if self.levels is None else self.levels
            return Score(self.text, levels, abstain_below=self.abstain_below)
        return YesNo(self.text, abstain_below=self.abstain_below)


_SPECS = TypeAdapter(dict[str, QuestionSpec])


def questions_from_json(data: object) -> dict[str, Question]:
    """Questions from parsed JSON. Anything wrong with them is a one-line ValueError."""
    try:
        return {name: spec.build() for name, spec in _SPECS.validate_python(data).items()}
    except ValidationError as error:
        problem = error.errors()[0]
        raise ValueError(f"{'.'.join(map(str, ('questions', *problem['loc'])))}: {problem['msg']}") from None


def questions_to_json(questions: Mapping[str, Question]) -> dict[str, dict[str, Any]]:
    return {
        name: {"type": q.kind, **{k: v for k, v in vars(q).items() if k in QuestionSpec.model_fields}}
        for name, q in questions.items()
    }


def answers_to_json(answers: Mapping[str, Answer]) -> dict[str, dict[str, Any]]:
    return {name: asdict(answer) for name, answer in answers.items()}
