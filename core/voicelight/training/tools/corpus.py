"""Writes dialogues a step at a time, so that no step can know what comes after it."""

import asyncio
import json
import os
import random
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from pydantic import ValidationError

from voicelight.speech.markup import INSTRUCTIONS, Call
from voicelight.training.jsonl import first_problem
from voicelight.training.tools import dialogue
from voicelight.training.tools.dialogue import Assistant, Dialogue, Result, Split, Step, ToolSchema, User
from voicelight.training.tools.teachers import Teacher, Unusable
from voicelight.training.tools.toolbox import Toolbox

KINDS = {"plain": 44, "call": 28, "sequential": 5, "correction": 7, "mixed": 16}
ATTEMPTS = 3


@dataclass(slots=True)
class Draft:
    """A dialogue in the making."""

    kind: str
    split: Split
    rng: random.Random
    teacher: Teacher
    toolbox: Toolbox
    instructions: str
    tools: list[ToolSchema]
    steps: list[Step] = field(default_factory=list)
    partial: bool = False

    def hear(self, text: str) -> None:
        self.steps.append(User(text=text))

    def say(self, speech: str) -> None:
        self.steps.append(Assistant(speech=speech))

    async def call(self, bridge: str, call: Call) -> Any:
        """Adds the call and its result, and returns the latter."""
        tool = next((tool for tool in self.tools if tool.accepts(call)), None)
        if not tool:
            raise Unusable("a call fits no tool's schema")
        if run := self.toolbox.runs.get(call.name):
            result = Result(value=await run(call.arguments))
        else:
            made_up = await self.ask(
                f"You are the tool {tool.name}. {tool.description} "
                "Give a likely result in one short sentence.",
                ", ".join(f"{name}: {value}" for name, value in call.arguments.items()) or "Run.",
            )
            result = Result(value={"result": made_up}, simulated=True)
        self.steps += [Assistant(speech=bridge, call=call), result]
        return result.value

    async def ask(self, instructions: str, question: str) -> str:
        """The teacher's answer to a question outside the dialogue."""
        return (await self.teacher.reply(dialogue.messages(instructions, [User(text=question)]))).speech


class Author(Protocol):
    source: str

    async def write(self, draft: Draft) -> None: ...


async def build(
    path: Path,
    sizes: Mapping[Split, int],
    author: Author,
    teacher: Teacher,
    toolbox: Toolbox,
    *,
    instructions: str = INSTRUCTIONS,
    advance: Callable[[int], None] = lambda _: None,
) -> tuple[int, Counter[str]]:
    """Appends the dialogues that `path` lacks. Returns how many it still lacks, and why attempts failed."""
    done = _resume(path)
    wanted = [(f"{split}-{n}", split) for split, size in sizes.items() for n in range(size)]
    todo = [(name, split) for name, split in wanted if name not in done]
    advance(len(wanted) - len(todo))
    rejected: Counter[str] = Counter()
    slots = asyncio.Semaphore(teacher.concurrency)

    async def attempt(name: str, split: Split, number: int) -> Dialogue:
        # The kind does not depend on the attempt, or the kinds that fail most would grow rare.
        kind = random.Random(name).choices(list(KINDS), list(KINDS.values()))[0]
        rng = random.Random(f"{name}/{number}")
        draft = Draft(kind, split, rng, teacher, toolbox, instructions, list(toolbox.schemas))
        await author.write(draft)
        try:
            return Dialogue(
                id=name,
                split=split,
                kind=kind,
                provenance={"source": author.source, "teacher": teacher.name, "seed": f"{name}/{number}"},
                instructions=draft.instructions,
                tools=draft.tools,
                steps=draft.steps,
                partial=draft.partial,
            )
        except ValidationError as error:
            raise Unusable(re.sub(r"step \d+", "a step", first_problem(error))) from None

    async def add(name: str, split: Split) -> None:
        async with slots:
            for number in range(ATTEMPTS):
                try:
                    line = (await attempt(name, split, number)).model_dump_json()
                except Unusable as error:
                    rejected[str(error)] += 1
                else:
                    print(line, file=output, flush=True)
                    done.add(name)
                    break
        advance(1)

    with path.open("a", encoding="utf-8") as output:
        try:
            async with asyncio.TaskGroup() as tasks:
                for name, split in todo:
                    tasks.create_task(add(name, split))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
    return sum(name not in done for name, _ in wanted), rejected


def _resume(path: Path) -> set[str]:
    """The ids in `path`, after removing a last line that an interruption cut short."""
    if not path.exists():
        return set()
    whole, newline, last = path.read_bytes().rpartition(b"\n")
    torn = False
    try:
        json.loads(last)
    except ValueError:
        torn = bool(last) and b'{"version":1,"id":'.startswith(last[:18])
    if torn:
        os.truncate(path, len(whole + newline))
    done = {item.id for item in dialogue.read(path)}
    if last and not torn:
        with path.open("a") as output:
            output.write("\n")
    return done
