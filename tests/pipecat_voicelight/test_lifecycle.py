"""A call ends from every state, and leaves the user's objects as it found them."""

import asyncio
from functools import partial

import pytest
from pipecat.frames import frames
from pipecat.processors.aggregators.dtmf_aggregator import DTMFAggregator

from benchmarks.rig import LLM, Call, Reply, Setup, pipecat_agent, speech
from benchmarks.rig.pipecat_agent import PipecatAgent
from benchmarks.rig.room import Room
from tests.pipecat_voicelight.agents import GREETING
from tests.virtual import virtual
from voicelight.control import commands as cmd
from voicelight.control import events as ev


@pytest.mark.parametrize("ending", ["stop_when_done", "cancel"])
@pytest.mark.parametrize("preamble", ["", "Let me see."])
@pytest.mark.parametrize(
    "state", [ev.SpeechStarted, cmd.Commit, ev.ToolStarted, ev.PlaybackStarted, ev.ToolFinished]
)
@virtual
async def test_a_call_ends_from_every_state(state, preamble, ending):
    llm = LLM(replies={"book": Reply(preamble, tool="book", then="Booked.")}, tools={"book": 2})
    async with Call(PipecatAgent, Setup(llm=llm)) as call:
        call.caller.start(speech(0.2, "Please book a table."))
        await call.until(lambda: call.seen(state))
        await getattr(call.agent.worker, ending)()
        await call.until(call.agent.worker.has_finished, 8)
    assert len(call.said("tool")) == len(call.llm.tools_started) and "IN_PROGRESS" not in call.said("tool")


@virtual
async def test_every_patch_is_undone():
    def state():
        services = call.agent.stt, call.agent.llm, call.agent.tts
        patched = [name for s in services for name, value in vars(s).items() if isinstance(value, partial)]
        handlers = [len(event.handlers) for s in services for event in s._event_handlers.values()]
        return patched, handlers, list(call.agent.tts._text_transforms)

    call = Call(PipecatAgent, Setup(config={"speculation": "always"}))
    before = state()
    async with call:
        assert all(now != then for now, then in zip(state(), before, strict=True))
    assert state() == before


@virtual
async def test_a_change_in_pipecat_is_named_at_the_start(monkeypatch):
    monkeypatch.setattr(pipecat_agent.LLM, "run_function_calls", lambda self, calls, group: None)
    call = Call(PipecatAgent)
    starting = asyncio.create_task(call.agent.start())
    await call.until(call.agent.worker.has_finished)
    starting.cancel()
    assert "LLM.run_function_calls in Pipecat" in call.errors[0]


@virtual
async def test_keys_on_a_speakerphone_are_a_turn():
    agent = partial(PipecatAgent, before_user=[DTMFAggregator()])
    async with Room(0.2).around(Call(agent, Setup(greeting=GREETING))) as call:
        await call.until_heard("offices")
        for key in "42#":
            await call.agent.press(key)
        await call.until_heard("that")
    assert call.said("user") == ["DTMF: 42#"] and call.seen(cmd.Ignore)


@virtual
async def test_a_transcript_from_the_application_is_never_a_backchannel():
    async with Call(PipecatAgent, Setup(greeting=GREETING)) as call:
        await call.until_heard("Welcome")
        await call.agent.worker.queue_frame(frames.TranscriptionFrame("okay", "", ""))
        await call.until_heard("that")
    assert call.said("user") == ["okay"]


@virtual
async def test_the_applications_own_filler_plays_whole():
    filler = "Let me look into that for you, it will only take a moment."
    llm = LLM(replies={"book": Reply(tool="book", then="Booked.")}, tools={"book": 1})
    async with Call(PipecatAgent, Setup(llm=llm)) as call:

        @call.agent.llm.event_handler("on_function_calls_started")
        async def fill(*_):
            await call.agent.tts.queue_frame(frames.TTSSpeakFrame(filler, append_to_context=False))

        await call.caller.play(speech(0.2, "Please book a table."))
        await call.until_heard("booked")
    assert call.ear.heard() == f"{filler} Booked."
