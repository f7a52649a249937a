"""The tools that a corpus is made over."""

import json
import pkgutil
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from voicelight.training.jsonl import first_problem
from voicelight.training.tools.dialogue import ToolSchema

Run = Callable[[Mapping[str, Any]], Awaitable[Any]]


@dataclass(frozen=True, slots=True)
class Toolbox:
    """`runs` gives real results, by name. A tool that is not in it has only a schema."""

    schemas: list[ToolSchema]
    runs: dict[str, Run]

    @classmethod
    def load(cls, source: str) -> "Toolbox":
        """`source` is a JSON file with a list of function schemas, or the `module:attribute` of a list.

        An item of the latter may be an object with `name`, `description`, `parameters` and `async call`.
        """
        try:
            if source.endswith(".json"):
                items = json.loads(Path(source).read_text("utf-8-sig"))
            else:
                items = pkgutil.resolve_name(source)
        except (ImportError, AttributeError, ValueError) as error:
            raise ValueError(f"cannot load tools from {source}: {error}") from error
        if not isinstance(items, list | tuple) or not items:
            raise ValueError(f"{source} is not a list of tools")
        try:
            bare = [item.get("function", item) if isinstance(item, dict) else item for item in items]
            schemas = [ToolSchema.model_validate(item, from_attributes=True) for item in bare]
        except ValidationError as error:
            raise ValueError(f"{source} has a bad tool: {first_problem(error)}") from None
        if len({schema.name for schema in schemas}) < len(schemas):
            raise ValueError(f"{source}: two tools have the same name")
        return cls(schemas, {item.name: item.call for item in items if hasattr(item, "call")})
