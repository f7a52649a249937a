"""Reads corpora that are JSON lines, such as `clips.jsonl`. It needs no extra: the benchmarks use it too."""

import gzip
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

MANIFEST = "clips.jsonl"
Row = dict[str, Any]
Item = TypeVar("Item")


def read_lines(path: Path, parse: Callable[[str], Item]) -> Iterator[Item]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    yield parse(line)
            except ValidationError as error:
                raise ValueError(f"{path}, line {number}: {first_problem(error)}") from None


def read_rows(path: Path, split: str | None = None) -> list[Row]:
    """With every field, as it was written."""
    try:
        return [row for row in read_lines(path, json.loads) if split in (row["split"], None)]
    except (ValueError, KeyError, TypeError, EOFError) as error:
        raise ValueError(f"{path} is not JSON lines that each have a split: {error!r}") from error


def first_problem(error: ValidationError) -> str:
    first = error.errors()[0]
    place, problem = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
    return f"{place}: {problem}" if place else problem
