"""A tool as any framework can offer it to a model."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Tool:
    """A function of one string. `run` raises ValueError or OSError with a message for the model."""

    name: str
    description: str
    argument: str
    argument_description: str
    run: Callable[[str], Awaitable[str]]

    @property
    def schema(self) -> dict[str, Any]:
        return {"name": self.name, "description": self.description, "parameters": self.parameters}

    @property
    def parameters(self) -> dict[str, Any]:
        """The arguments' JSON Schema."""
        schema = {"type": "string", "description": self.argument_description}
        return {"type": "object", "properties": {self.argument: schema}, "required": [self.argument]}

    async def call(self, arguments: Mapping[str, Any]) -> dict[str, str]:
        """Answer a model's call with a `result`, or with an `error` that it can explain or correct."""
        value = arguments.get(self.argument)
        if not isinstance(value, str) or not value.strip():
            return {"error": f"{self.argument} must be a string that is not empty"}
        try:
            return {"result": await self.run(value.strip())}
        except (ValueError, OSError) as error:
            return {"error": str(error)}
