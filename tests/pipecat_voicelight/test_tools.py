"""Pipecat's own ways of running a tool."""

import asyncio
from functools import partialmethod

from pipecat.frames import frames
from pipecat.services.llm_service import LLMService

from benchmarks.rig import LLM, Call, Reply, Setup, speech
from benchmarks.rig.pipecat_agent import PipecatAgent
from tests.virtual import virtual
from voicelight.control import commands as cmd

BOOKS = {"book": Reply(tool="book", then="Booked.")}


@virtual
async def test_a_tool_may_ask_for_longer_than_the_limit():
    setup = Setup(llm=LLM(BOOKS, tools={"book": 4}), config={"tool_timeout_s": 2})
    async with Call(PipecatAgent, setup) as call:
        call.agent.llm.register_function("book", call.agent.llm._run_tool, timeout_secs=6)
        await call.caller.play(speech(0.2, "Please book a table."))
        await call.until_heard("booked")
    assert "book done" in call.said("tool")[0] and not call.errors


@virtual
async def test_a_handler_that_gives_no_result_holds_nothing_up():
    async with Call(PipecatAgent, Setup(llm=LLM({"there": "Indeed.", **BOOKS}))) as call:
        call.agent.llm.register_function("book", lambda _: asyncio.sleep(0))
        await call.caller.play(speech(0.2, "Please book a table."))
        await call.settle(3)
        said = await call.caller.play(speech("Are you there?"))
        await call.until_heard("indeed")
    assert call.ear.first_sound(said.end) < said.end + 2.5 and not call.errors


@virtual
async def test_a_call_that_waits_behind_another_is_dropped_when_the_caller_objects(monkeypatch):
    monkeypatch.setattr(LLMService, "__init__", partialmethod(LLMService.__init__, run_in_parallel=False))
    async with Call(PipecatAgent, Setup(llm=LLM(BOOKS, tools={"book": 3, "pay": 1}))) as call:
        run = call.agent.llm.run_function_calls

        async def and_pay(calls):
            await run([*calls, frames.FunctionCallFromLLM("pay", "second", {}, calls[0].context)])

        monkeypatch.setattr(call.agent.llm, "run_function_calls", and_pay)
        await call.caller.play(speech(0.2, "Please book a table."))
        await call.until(lambda: call.llm.tools_started)
        await call.caller.play(speech("No, stop."))
        await call.until_heard("that")
        await call.settle(2)
    assert [name for _, name in call.llm.tools_started] == ["book"]
    assert ["book done" in text for text in call.said("tool")] == [True, False]


@virtual
async def test_ending_the_call_does_not_release_a_tool_that_the_caller_is_objecting_to():
    async with Call(PipecatAgent, Setup(llm=LLM(BOOKS, tools={"book": 0.1}))) as call:
        await call.caller.play(speech(0.2, "Please book a table."))
        await call.until(lambda: call.seen(cmd.Commit))
        call.caller.start(speech("No wait, do not do that."))
        await asyncio.sleep(0.25)
        await call.agent.worker.stop_when_done()
        await call.until(call.agent.worker.has_finished)
    assert not call.llm.tools_started
