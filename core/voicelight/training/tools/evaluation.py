"""Asks a model for each assistant step of held-out dialogues, given the true steps before it."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from voicelight.speech.markup import Call, Parser
from voicelight.training.tools.dialogue import MAX_BRIDGE_WORDS, Assistant, Dialogue, Result, Split, User
from voicelight.training.tools.toolbox import Toolbox

MEASURES = (
    "decision",
    "name",
    "valid_arguments",
    "right_arguments",
    "bridge",
    "no_needless_call",
    "continuation",
)


@dataclass(frozen=True, slots=True)
class Case:
    dialogue: Dialogue
    index: int
    expected: Assistant

    @property
    def chat(self) -> list[dict[str, str]]:
        return self.dialogue.chat(self.index)


def cases(dialogues: list[Dialogue], split: Split) -> list[Case]:
    """Each distinct prompt of `split` once, but for those that are also in training."""
    trained = {_key(case) for case in _steps(d for d in dialogues if d.split == "train" != split)}
    found = {_key(case): case for case in _steps(d for d in dialogues if d.split == split)}
    if not found.keys() - trained:
        raise ValueError(f"the corpus has no new dialogues in its {split} split")
    return [case for key, case in found.items() if key not in trained]


async def judge(case: Case, reply: str, toolbox: Toolbox) -> dict[str, bool]:
    """Whether `reply` meets each measure that applies to `case`."""
    parser = Parser()
    speech, call, wanted = parser.feed(reply), parser.call, case.expected.call
    if wanted is None and isinstance(case.dialogue.steps[case.index - 1], Result):
        return {"continuation": not parser.has_markup and _tells(speech, case.expected.speech)}
    if wanted is None:
        return dict.fromkeys(("decision", "no_needless_call"), not parser.has_markup)
    valid = call is not None and any(tool.accepts(call) for tool in case.dialogue.tools)
    named = call is not None and call.name == wanted.name
    marks = {
        "decision": call is not None,
        "name": named,
        "valid_arguments": valid,
        "bridge": call is not None and 1 <= len(speech.split()) <= MAX_BRIDGE_WORDS,
    }
    if not (case.dialogue.partial and case.expected is case.dialogue.steps[-1]):
        marks["right_arguments"] = call is not None and named and valid and await _same(call, wanted, toolbox)
    return marks


def _steps(dialogues: Iterable[Dialogue]) -> Iterator[Case]:
    for dialogue in dialogues:
        yield from (Case(dialogue, i, s) for i, s in enumerate(dialogue.steps) if isinstance(s, Assistant))


def _key(case: Case) -> str:
    """What the caller has said, with the tools on offer and the step that is asked for."""
    said = " ".join(step.text for step in case.dialogue.steps[: case.index] if isinstance(step, User))
    return json.dumps([re.findall(r"\w+|[-+*/%]", said.lower()), len(case.dialogue.tools), case.index])


async def _same(call: Call, wanted: Call, toolbox: Toolbox) -> bool:
    """Calls are the same if the real tool answers both alike; without one, if their values are alike."""
    if call == wanted:
        return True
    if run := toolbox.runs.get(call.name):
        return bool(await run(call.arguments) == await run(wanted.arguments))
    return call.arguments.keys() == wanted.arguments.keys() and all(
        _alike(str(call.arguments[name]), str(value)) for name, value in wanted.arguments.items()
    )


def _alike(one: str, other: str) -> bool:
    shared, either = _words(one) & _words(other), _words(one) | _words(other)
    return _numbers(one) == _numbers(other) and 2 * len(shared) >= len(either)


def _tells(speech: str, expected: str) -> bool:
    """It has every expected number, perhaps to more places; with no numbers, half the expected words."""
    if numbers := _numbers(expected):
        return all(any(abs(n - said) <= 0.005 for said in _numbers(speech)) for n in numbers)
    return 2 * len(_words(speech) & _words(expected)) >= len(_words(expected))


def _numbers(text: str) -> list[float]:
    return [float(number.replace(",", "")) for number in re.findall(r"\d+(?:,\d{3})*(?:\.\d+)?", text)]


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))
