"""Whatever stops working, and whenever, history stays true and the next turn is answered."""

import asyncio

import pytest

from benchmarks.rig import LLM, Call, Reply, speech
from voicelight.control import commands as cmd
from voicelight.control import events as ev

QUESTION, ANSWER = "Are you open on Monday?", LLM().default
BOOKING = Reply("Let me see what we have. It will not take long.", tool="book", then="Your table is booked.")
# The event that begins each state of one turn, in which the caller also says "okay" over the reply.
STATES = {
    "listening": ev.SpeechStarted,
    "speculating": cmd.Speculate,
    "tool": ev.ToolStarted,
    "speaking": ev.PlaybackStarted,
    "paused": cmd.Pause,
}


def break_service(owner, method, patch, failure):
    working = getattr(owner, method)

    async def broken(*arguments):
        async for _ in working(*arguments):
            await failure()
            yield

    patch.setattr(owner, method, broken)


async def hang():
    await asyncio.sleep(1e6)


async def crash():
    raise RuntimeError("out of order")


def break_models(patch, failure):
    """Every model runs in an executor."""
    loop = asyncio.get_running_loop()
    patch.setattr(loop, "run_in_executor", lambda *_: loop.create_task(failure()))


FAULTS = {
    "the STT is silent": lambda call, patch: patch.setattr(call.stt.results, "put_nowait", lambda _: None),
    "the LLM hangs": lambda call, patch: break_service(call.llm, "generate", patch, hang),
    "the LLM raises": lambda call, patch: break_service(call.llm, "generate", patch, crash),
    "the TTS hangs": lambda call, patch: break_service(call.tts, "speak", patch, hang),
    "the TTS raises": lambda call, patch: break_service(call.tts, "speak", patch, crash),
    "the models hang": lambda call, patch: break_models(patch, hang),
    "the models raise": lambda call, patch: break_models(patch, crash),
    "the line drops": lambda call, patch: patch.setattr(call.caller, "send", lambda _: asyncio.sleep(0)),
}


async def book(call: Call) -> None:
    await call.caller.play(speech(0.2, "Please book a table."))
    await call.until_heard("see")
    await call.caller.play(speech("Okay, sure."))


@pytest.mark.parametrize("dial", ["pipecat", "livekit"], indirect=True)
@pytest.mark.parametrize("state", STATES)
@pytest.mark.parametrize("fault", FAULTS)
async def test_a_fault_in_any_state(dial, fault, state, monkeypatch):
    llm = LLM(replies={"monday": ANSWER, "book": BOOKING}, tools={"book": 2})
    async with dial(llm=llm, reply_timeout_s=3, speculation="always") as call:
        script = asyncio.create_task(book(call))
        await call.until(lambda: call.seen(STATES[state]))
        with monkeypatch.context() as patch:
            FAULTS[fault](call, patch)
            await call.settle(5)
        script.cancel()
        before = call.now()
        await call.caller.play(speech(QUESTION))
        await call.until(
            lambda: call.agent.history()[-1:] == [("assistant", ANSWER)] and call.ear.heard(before)
        )
    call.errors.clear()  # which errors are reported is each plugin's own test
    assert call.said("user")[-1].endswith(QUESTION) and call.ear.heard(before).endswith(ANSWER)
    heard = iter(call.ear.heard().split())
    assert all(word in heard for word in " ".join(call.said("assistant")).split())
    assert len(call.llm.tools_started) == len(call.said("tool")) <= 1


async def test_endless_speech_is_answered_in_the_end(dial, monkeypatch):
    monkeypatch.setattr("voicelight.control.turn.LONGEST_TURN_S", 6.0)
    sentence = "I would like to know whether you deliver abroad on weekends."
    async with dial() as call:
        await call.caller.play(speech(*[sentence] * 4))
        await call.until(lambda: call.agent.history()[-1:] == [("assistant", ANSWER)])
    assert call.seen(cmd.Commit)[0].reason == "too_long"
    assert " ".join(call.said("user")) == " ".join([sentence] * 4)


async def test_audio_that_arrives_in_a_burst_after_a_stall_is_one_turn(dial):
    async with dial() as call:
        held = []
        await asyncio.sleep(0.1)

        async def hold(samples):
            held.append(samples)

        call.caller.send, send = hold, call.caller.send
        await call.caller.play(speech(0.2, QUESTION).transcribed(""))
        await asyncio.sleep(0.5)
        for samples in held:
            await send(samples)
        call.caller.send = send
        call.stt.send(QUESTION, at=call.now() + 0.25)
        await call.settle()
    assert call.history == [("user", QUESTION), ("assistant", ANSWER)]
