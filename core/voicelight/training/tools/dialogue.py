"""A dialogue as it is stored, one to a line, and the checks that each must pass.

user -> assistant: speech ------------------------------> user ...
             ^     bridge and call -> tool: result --+
             +---------------------------------------+
"""

import json
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from jsonschema import Draft202012Validator, SchemaError
from pydantic import BaseModel, Field, field_validator, model_validator
from referencing import Registry

from voicelight.speech.markup import MARKUP, Call, Message, as_text
from voicelight.training.jsonl import read_lines

MAX_BRIDGE_WORDS = 12
MAX_SPOKEN_WORDS = 60
MAX_ROUNDS = 8
NOT_SPEECH = re.compile(rf"{MARKUP.pattern}|[}}`#|\n]|\*\*|(?:^|: )1\. |https?://|[\U0001f000-\U0001faff]")

Split = Literal["train", "dev", "test"]


@lru_cache  # Every dialogue repeats its tools, and a check takes milliseconds.
def _check_schema(text: str) -> None:
    try:
        Draft202012Validator.check_schema(json.loads(text))
    except SchemaError as error:
        raise ValueError(error.message) from None


class ToolSchema(BaseModel):
    name: str = Field(pattern=r"^[A-Za-z_][\w.-]{0,63}$")
    description: str = ""
    parameters: dict[str, Any] = {"type": "object", "properties": {}}

    @field_validator("parameters")
    @classmethod
    def _is_json_schema(cls, parameters: dict[str, Any]) -> dict[str, Any]:
        _check_schema(json.dumps(parameters))
        return parameters

    def accepts(self, call: Call) -> bool:
        # An empty registry, or a $ref to an address would be fetched.
        validator = Draft202012Validator(self.parameters, registry=Registry())
        known = call.arguments.keys() <= self.parameters.get("properties", {}).keys()
        return call.name == self.name and known and validator.is_valid(call.arguments)


class User(BaseModel):
    role: Literal["user"] = "user"
    text: str = Field(min_length=1)


class Assistant(BaseModel):
    role: Literal["assistant"] = "assistant"
    speech: str
    call: Call | None = None


class Result(BaseModel):
    role: Literal["tool"] = "tool"
    value: Any
    simulated: bool = False


Step = Annotated[User | Assistant | Result, Field(discriminator="role")]


class Dialogue(BaseModel):
    """A `partial` dialogue ends with a call whose arguments are unknown. It tests a decision, and no more."""

    version: Literal[1] = 1
    id: str
    split: Split
    kind: str
    provenance: dict[str, str]
    instructions: str
    tools: list[ToolSchema]
    steps: list[Step]
    partial: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        expected, rounds = "user", 0
        for number, step in enumerate(self.steps, 1):
            if step.role != expected:
                raise ValueError(f"step {number} is the {step.role}'s, where the {expected}'s is due")
            expected = "assistant"
            if isinstance(step, Assistant):
                if problem := self._problem(step):
                    raise ValueError(f"step {number} {problem}")
                expected, rounds = ("tool", rounds + 1) if step.call else ("user", 0)
                if rounds > MAX_ROUNDS:
                    raise ValueError(f"step {number} makes more than {MAX_ROUNDS} calls in a row")
        if not self.steps or expected != ("tool" if self.partial else "user"):
            raise ValueError(f"it ends where the {expected}'s step is due")
        return self

    def _problem(self, step: Assistant) -> str | None:
        limit = MAX_BRIDGE_WORDS if step.call else MAX_SPOKEN_WORDS
        if not 1 <= len(step.speech.split()) <= limit:
            return f"must speak 1 to {limit} words"
        if NOT_SPEECH.search(step.speech):
            return "has markup in its speech"
        unknown_arguments = self.partial and step is self.steps[-1]
        if step.call and not unknown_arguments and not any(tool.accepts(step.call) for tool in self.tools):
            return "has a call that fits no tool's schema"
        return None

    def chat(self, steps: int | None = None) -> list[dict[str, str]]:
        """The system message and the first `steps` steps, as the small model reads them."""
        tools = [tool.model_dump() for tool in self.tools]
        return as_text(messages(self.instructions, self.steps[:steps]), tools)


def messages(instructions: str, steps: Sequence[Step]) -> list[Message]:
    """OpenAI-style messages."""
    chat: list[Message] = [{"role": "system", "content": instructions}]
    for number, step in enumerate(steps):
        match step:
            case User(text=text):
                chat.append({"role": "user", "content": text})
            case Assistant(speech=speech, call=None):
                chat.append({"role": "assistant", "content": speech})
            case Assistant(speech=speech, call=Call(name, arguments)):
                function = {"name": name, "arguments": json.dumps(arguments)}
                calls = [{"id": f"call{number:05}", "type": "function", "function": function}]
                chat.append({"role": "assistant", "content": speech, "tool_calls": calls})
            case Result(value=value):
                content = json.dumps(value, ensure_ascii=False)
                chat.append({"role": "tool", "content": content, "tool_call_id": f"call{number - 1:05}"})
    return chat


def read(path: Path) -> Iterator[Dialogue]:
    return read_lines(path, Dialogue.model_validate_json)
