"""The server as users run it, with whole calls on it."""

import asyncio
from functools import partial

import aiohttp
import pytest
from typer.testing import CliRunner

import livekit_voicelight
import pipecat_voicelight
from benchmarks.rig import Call, Setup, speech
from benchmarks.rig.livekit_agent import LiveKitAgent
from benchmarks.rig.pipecat_agent import PipecatAgent
from benchmarks.servers import voicelight_serve
from voicelight.cli import app
from voicelight.control.events import Evidence
from voicelight.decide import Choice, models
from voicelight.evidence.client import link as remote
from voicelight.evidence.client import wire

WITHOUT_EXTRAS = "import sys; sys.modules.update(dict.fromkeys(['torch', 'ctranslate2', 'transformers']))"


async def test_it_serves_evidence_without_the_decide_extra_and_drains_on_sigterm():
    with voicelight_serve("--drain-s", 600, prelude=WITHOUT_EXTRAS) as server:
        assert {each.laddr.ip for each in server.process.net_connections()} == {"127.0.0.1"}
        async with aiohttp.ClientSession(server.url) as http, http.ws_connect(wire.PATH) as socket:
            async with http.post("/v1/decide", json={}) as response:
                assert response.status == 501 and "decide extra" in await response.text()
            server.process.terminate()
            while server.get("/healthz").is_success:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            await socket.send_bytes(bytes(1 + 2 * 1280))
            assert [(await socket.receive_json())["type"] for _ in range(2)] == ["ready", "evidence"]
        assert server.process.wait(30) == 0


@pytest.fixture(scope="module")
def server():
    with voicelight_serve() as server:
        yield server


@pytest.mark.parametrize(
    ("agent", "plugin", "name"),
    [
        (PipecatAgent, pipecat_voicelight, "VoiceLight"),
        (LiveKitAgent, livekit_voicelight, "VoiceLightSession"),
    ],
)
async def test_one_setting_moves_a_calls_evidence_and_decisions_to_it(
    server, monkeypatch, agent, plugin, name
):
    questions = {"intent": Choice("What does the caller ask about?", ["the weather", "a refund"])}
    monkeypatch.setattr(plugin, name, partial(getattr(plugin, name), questions=questions))
    monkeypatch.setattr(models, "open_engine", lambda _: pytest.fail("a local decider was opened"))
    for patience in ("CONNECT_S", "EVIDENCE_PATIENCE_S", "ANSWER_PATIENCE_S"):
        monkeypatch.setattr(remote, patience, 30)
    monkeypatch.setattr("voicelight.decide.remote.PATIENCE_S", 30)
    steps, decisions = server.metric("voicelight_batch_size_sum", model="adapter"), []

    async def note(decision):
        decisions.append(decision.answers["intent"].value)

    async with Call(agent, Setup(config={"server": server.url})) as call:
        if agent is PipecatAgent:
            call.agent.voice.on_decision(note)
        else:
            call.agent.session.on("decision", lambda event: asyncio.create_task(note(event)))
        await call.caller.play(speech(0.3, "I want my money back."))
        await call.until(lambda: decisions and call.ear.first_sound())
    assert decisions == ["a refund"] and not call.errors
    assert {"adapter", "smart_turn"} <= call.seen(Evidence)[-1].sources.keys()
    assert server.metric("voicelight_batch_size_sum", model="adapter") > steps


@pytest.mark.parametrize(
    ("options", "message"),
    [("--host 0.0.0.0", "needs a token"), ("--max-streams 0", "at least 1"), ("--tick-ms nan", "0 to 60")],
)
def test_it_does_not_start_with_unsafe_or_senseless_options(options, message):
    with pytest.raises(ValueError, match=message):
        CliRunner().invoke(app, ["serve", *options.split()], catch_exceptions=False)
