"""Speculation as it is by default, through Pipecat's OpenAI services and a local server."""

import json

import numpy as np
import pytest
from aiohttp import web
from pipecat.services.openai.llm import OpenAILLMService
from pipecat.services.openai.tts import OpenAITTSService

from benchmarks.rig import Call, Message, Setup, pipecat_agent, speech
from benchmarks.rig.pipecat_agent import PipecatAgent
from tests.virtual import virtual
from voicelight.audio import to_pcm
from voicelight.control import commands as cmd
from voicelight.control.wait import WaitPolicy


@pytest.fixture
async def synthesised(monkeypatch):
    """Serves an LLM that repeats the caller, and a TTS. Gives the texts that the TTS was asked for."""
    texts = []

    async def chat(request):
        said = (await request.json())["messages"][-1]["content"].rstrip(".").lower()
        chunk = {"choices": [{"index": 0, "delta": {"content": f"You said {said}."}}]}
        return web.Response(
            text=f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n", content_type="text/event-stream"
        )

    async def speak(request):
        texts.append((await request.json())["input"])
        return web.Response(body=to_pcm(0.3 * np.sin(np.arange(12_000, dtype=np.float32) / 9)))

    app = web.Application()
    app.add_routes([web.post("/chat/completions", chat), web.post("/audio/speech", speak)])
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    options = {"api_key": "unused", "base_url": f"http://127.0.0.1:{runner.addresses[0][1]}"}
    llm, tts = OpenAILLMService(**options), OpenAITTSService(**options)
    monkeypatch.setattr(pipecat_agent, "LLM", lambda _: llm)
    monkeypatch.setattr(pipecat_agent, "TTS", lambda _: tts)
    yield texts
    for service in (llm, tts):
        await service._client.close()  # or else it is closed on some later test's loop
    await runner.cleanup()


async def test_a_withdrawn_candidate_leaves_no_trace_and_a_promoted_one_is_not_redone(
    synthesised, monkeypatch
):
    monkeypatch.setattr(WaitPolicy, "wait_s", lambda *_: 0.0 if len(synthesised) == 2 else 1e3)
    async with Call(PipecatAgent) as call:
        call.stt.send("Cancel")
        await call.until(lambda: synthesised)
        call.stt.send("nothing.")
        await call.until(lambda: len(synthesised) == 2)
        assert call.agent.history() == [] and call.ear.first_sound() is None
        assert not [m for m in call.client_messages if "'bot-" in m or "'user-llm" in m]
        call.agent.voice.set_preset("eager")
        await call.until(lambda: len(call.agent.history()) == 2)
    assert synthesised == ["You said cancel.", "You said cancel nothing."]
    assert call.history == [Message("user", "Cancel nothing."), Message("assistant", synthesised[1])]
    assert [text in " ".join(call.client_messages) for text in synthesised] == [False, True]
    assert [commit.promotes for commit in call.seen(cmd.Commit)] == [2]


@virtual
async def test_an_llm_that_may_keep_state_is_asked_only_about_committed_turns():
    async with Call(PipecatAgent, Setup(config={"preset": "patient"})) as call:
        await call.caller.play(speech("I would like to, um,", 0.6, "change my address."))
        await call.settle()
    assert [messages for _, messages in call.llm.requests] == [call.history[:1]]
