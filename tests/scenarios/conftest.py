"""Every scenario is written once, as a coroutine that takes `dial`, and runs through each agent.

They run in virtual time, so the seconds in their assertions do not depend on the machine or its load.
"""

import importlib
import inspect

import pytest

from benchmarks.rig import Call, Setup, run

AGENTS = {"core": "CoreAgent", "pipecat": "PipecatAgent", "livekit": "LiveKitAgent"}


class Dial:
    """`async with dial(...) as call`: options of `Setup`, and of an otherwise default `Config`."""

    def __init__(self, framework: str) -> None:
        self.framework = framework
        self.agent = getattr(importlib.import_module(f"benchmarks.rig.{framework}_agent"), AGENTS[framework])
        self.calls: list[Call] = []

    def __call__(self, *, agent=None, **options) -> Call:
        setup = {name: options.pop(name) for name in Setup.__dataclass_fields__ if name in options}
        self.calls.append(Call(agent or self.agent, Setup(config=options, **setup)))
        return self.calls[-1]


@pytest.fixture(params=AGENTS)
def dial(request) -> Dial:
    return Dial(request.param)


def pytest_collection_modifyitems(items):
    """Wording is the core's business, so one case of such a scenario is enough for a plugin."""
    seen = set()
    for item in [item for item in items if item.get_closest_marker("wordings")]:
        case = item.originalname, item.callspec.params["dial"]
        if case in seen and case[1] != "core":
            items.remove(item)
        seen.add(case)


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makeitem(collector, name, obj):
    """Hides each coroutine from pytest-asyncio, whose loop runs in real time."""
    if not (name.startswith("test_") and inspect.iscoroutinefunction(obj)):
        return

    def scenario(**arguments) -> None:
        calls = arguments["dial"].calls
        try:
            run(obj(**arguments))
            assert not [error for call in calls for error in call.errors]
        except (AssertionError, TimeoutError):
            print(*(call.story() for call in calls), sep="\n\n")
            raise

    scenario.__signature__ = inspect.signature(obj)
    scenario.__name__, scenario.pytestmark = name, getattr(obj, "pytestmark", [])
    setattr(collector.obj, name, scenario)
