"""One turn with a tool through each reference agent, with stand-ins for the four models."""

import importlib
import json
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from pipecat.transports.base_transport import TransportParams

from benchmarks.rig import Call, speech
from benchmarks.rig.livekit_agent import LiveKitAgent
from benchmarks.rig.pipecat_agent import Microphone, PipecatAgent, Speaker
from tests.voicelight.speech.stand_ins import kyutai_server, write_nemotron
from voicelight_agents.tools import CALCULATOR

FOLDER = Path(__file__).parents[1] / "examples" / "reference"


class Pipecat(PipecatAgent):
    def __init__(self, call):
        params = TransportParams(audio_in_enabled=True, audio_out_enabled=True, audio_out_end_silence_secs=0)
        self.call, self.microphone = call, Microphone(params)
        transport = SimpleNamespace(input=lambda: self.microphone, output=lambda: Speaker(call, params))
        self.worker, voice = importlib.import_module("pipecat_agent").create_call(transport)
        self.context = voice.user().context
        voice.subscribe(call.record)


class LiveKit(LiveKitAgent):
    def make_session(self, **_):
        session, self.agent = importlib.import_module("livekit_agent").create_call()
        session.subscribe(self.call.record)
        return session


async def complete(request):
    """In place of vLLM: a few words and a call to the calculator, then its result."""
    body = await request.json()
    assert CALCULATOR.name in [tool["function"]["name"] for tool in body["tools"]]
    if (last := body["messages"][-1])["role"] == "tool":
        deltas, reason = [{"content": json.loads(last["content"])["result"]}, {"content": "."}], "stop"
    else:
        function = {"name": CALCULATOR.name, "arguments": json.dumps({CALCULATOR.argument: "6 * 7"})}
        call = {"index": 0, "id": "call-1", "type": "function", "function": function}
        deltas, reason = [{"content": "One"}, {"content": " moment."}, {"tool_calls": [call]}], "tool_calls"
    choices = [*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": reason}]
    chunks = [json.dumps({"id": "reply", "choices": [{"index": 0, **choice}]}) for choice in choices]
    events = "".join(f"data: {chunk}\n\n" for chunk in [*chunks, "[DONE]"])
    return web.Response(text=events, content_type="text/event-stream")


@pytest.fixture
def examples(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.setenv("VOICELIGHT_STT", str(write_nemotron(tmp_path / "nemotron")))
    monkeypatch.setenv("VOICELIGHT_DECIDER", "google/flan-t5-small")
    yield
    for file in FOLDER.glob("*.py"):
        sys.modules.pop(file.stem, None)


@pytest.mark.parametrize("agent", [Pipecat, LiveKit])
async def test_a_turn_is_heard_decided_and_answered_with_a_tool(agent, examples, monkeypatch, capsys):
    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    async with TestServer(app) as llm, kyutai_server() as kyutai:
        monkeypatch.setenv("VOICELIGHT_LLM_URL", str(llm.make_url("/v1")))
        monkeypatch.setenv("VOICELIGHT_KYUTAI_URL", kyutai.url)
        async with Call(agent) as call:
            await call.caller.play(speech(0.2, "What is six times seven?"))
            await call.until(lambda: ("assistant", "42.") in call.agent.history())
            await call.until(lambda: "intent" in capsys.readouterr().out)
    assert call.said("user") and call.said("assistant") == ["One moment.", "42."] and not call.errors
