"""Installed from a git URL with one framework's extra, and no PyTorch, each plugin holds a call."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.rig import LLM, speech
from benchmarks.rig.voices import synthesise

ROOT = Path(__file__).parents[1]
QUESTION = "Where is my parcel?"
CALL = f"""
import sys
from importlib import import_module
from importlib.util import find_spec

from benchmarks.rig import LLM, Call, run, speech

framework, agent, other = sys.argv[1:]
assert not find_spec("torch") and not find_spec(other)

async def script():
    async with Call(getattr(import_module(f"benchmarks.rig.{{framework}}_agent"), agent)) as call:
        await call.caller.play(speech(0.2, {QUESTION!r}))
        await call.settle()
    assert call.history == [("user", {QUESTION!r}), ("assistant", LLM().default)], call.story()
    assert call.ear.heard() == LLM().default and not call.errors, call.story()
    assert any({{"wording", "adapter"}} <= set(getattr(event, "sources", ())) for _, event in call.events)

run(script())
"""


def run(*command, cwd):
    subprocess.run(list(map(str, command)), cwd=cwd, check=True, env=os.environ | {"UV_SYSTEM_CERTS": "1"})


@pytest.mark.parametrize(
    ("framework", "agent", "other"),
    [("pipecat", "PipecatAgent", "livekit.agents"), ("livekit", "LiveKitAgent", "pipecat")],
)
def test_a_call_outside_the_checkout(tmp_path, framework, agent, other):
    speech(QUESTION), synthesise(LLM().default)  # the new environment has no TTS, and finds these cached
    uv, python = (sys.executable, "-m", "uv"), tmp_path / "venv/bin/python"
    run(*uv, "venv", "--quiet", "--python", sys.executable, "venv", cwd=tmp_path)
    package = f"voicelight[{framework}] @ git+{ROOT.as_uri()}"
    run(*uv, "pip", "install", "--quiet", "--python", python, package, cwd=tmp_path)
    shutil.copytree(ROOT / "benchmarks", tmp_path / "benchmarks")
    run(python, "-c", CALL, framework, agent, other, cwd=tmp_path)
    run(
        python.with_name("voicelight"),
        "replay",
        Path(__file__).parent / "voicelight/format-1.jsonl",
        cwd=tmp_path,
    )
