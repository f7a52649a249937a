"""The driver: what a host may rely on."""

import ast
import asyncio
from pathlib import Path

import pytest

from benchmarks.rig import LLM, Call, speech
from benchmarks.rig.core_agent import CoreAgent
from tests.virtual import virtual
from voicelight.control import events as ev
from voicelight.control import states
from voicelight.evidence.listener import Listener

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("error", [RuntimeError, asyncio.CancelledError])
@pytest.mark.parametrize("lane", ["_detect", "_read", "_score"])
@virtual
async def test_a_task_that_dies_is_reported_and_the_call_goes_on(monkeypatch, lane, error):
    working = getattr(Listener, lane)
    deaths = [error]

    async def dies_once(self):
        if deaths:
            raise deaths.pop()
        await working(self)

    monkeypatch.setattr(Listener, lane, dies_once)
    async with Call(CoreAgent) as call:
        await call.caller.play(speech(0.3, "Where is my parcel?"))
        await call.settle(2)
    assert call.history == [("user", "Where is my parcel?"), ("assistant", LLM().default)]
    assert ["was restarted" in error for error in call.errors] == [True]


@virtual
async def test_a_host_that_hangs_cannot_keep_the_call_from_ending():
    async with Call(CoreAgent) as call:
        call.agent.act = lambda _: asyncio.Event().wait()
        await call.caller.play(speech(0.3, "Where is my parcel?"))
        await asyncio.wait_for(call.agent.conversation.stop_listening(), 10)
    assert call.seen(ev.CallEnded)


def test_plugins_use_only_what_is_meant_for_hosts():
    """Import-linter holds them to the module; this holds them to its interface."""
    for path in (ROOT / "plugins").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self":
                private = node.attr.startswith("_") and not node.attr.startswith("__")
                assert node.attr != "tell" and (path.name == "patches.py" or not private), (path, node.lineno)


@pytest.mark.parametrize("table", [states.FLOOR, states.REPLY])
def test_the_manual_shows_the_controllers_own_states(table):
    assert states.diagram(table) in (ROOT / "docs/architecture.md").read_text()
