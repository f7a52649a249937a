"""Calls at 8 kHz in mu-law, and through a carrier that is late."""

import asyncio
from functools import partial

import pytest

from benchmarks.rig import LLM, Call, speech
from benchmarks.rig.carrier import Line, PhoneAgent, SipAgent

STATEMENT = "Your parcel left our warehouse on Monday and should reach you this week."
NOTICE = "This call may be recorded for training."
ANSWER = LLM().default


def phone(dial, line: Line, params=(), **options) -> Call:
    if dial.framework == "livekit" and line.up_after_s:
        return dial(agent=partial(SipAgent, line=line), rate=8000, **options)
    if dial.framework != "pipecat":
        pytest.skip("only Pipecat is given a carrier's own stream")
    return dial(agent=partial(PhoneAgent, line=line, **dict(params)), rate=8000, **options)


def heard(call: Call) -> str:
    """A phone line drops the hiss that ends a word."""
    return " ".join(word.text for word in call.ear.words(margin_s=0.15))


def assert_stored_as_heard(call: Call, cut_t: float, unconfirmed_s: float = 0.1) -> None:
    """No word that was not played, and all of those played `unconfirmed_s` before the cut."""
    stored = call.said("assistant")[0].split() if call.history[0].role == "assistant" else []
    assert stored == STATEMENT.split()[: len(stored)]
    assert len(call.ear.words(end=cut_t - unconfirmed_s, margin_s=-0.05)) <= len(stored)
    assert len(stored) <= len(call.ear.words(end=cut_t, margin_s=0.05)) < len(STATEMENT.split())


async def test_a_narrow_line_tells_an_acknowledgement_from_an_interruption(dial):
    async with dial(greeting=STATEMENT, rate=8000) as call:
        await call.until_heard("parcel")
        await call.caller.play(speech("Okay."))
        await call.until_heard("Monday")
        said = await call.caller.play(speech("Stop!"))
        await call.until_heard("that")
        await call.settle(1)
    assert call.history[1:] == [("user", "Stop!"), ("assistant", ANSWER)]
    assert_stored_as_heard(call, said.end + 0.3)


@pytest.mark.parametrize("params", [{}, {"audio_out_sample_rate": 8000}], ids=["24k", "8k"])
async def test_history_follows_a_carrier_that_plays_late(dial, params):
    async with phone(dial, Line(buffer_s=0.3), params, greeting=STATEMENT) as call:
        await call.until_heard("left")
        cut_t = call.now()
        call.stt.send("Stop!")
        await call.until_heard("that")
        await call.settle(1)
    assert call.agent.carrier.unplayed_marks
    assert_stored_as_heard(call, cut_t, unconfirmed_s=0.2)
    assert call.history[1:] == [("user", "Stop!"), ("assistant", ANSWER)]


async def test_a_greeting_that_the_line_never_carried_is_not_stored(dial):
    async with phone(dial, Line(up_after_s=3), greeting=STATEMENT) as call:
        call.stt.send("Hello? Is anyone there?", at=2.8)
        await call.until_heard("that")
        await call.settle(1)
    assert heard(call) == ANSWER
    assert call.history == [("user", "Hello? Is anyone there?"), ("assistant", ANSWER)]


async def test_a_greeting_held_until_the_line_is_up_is_stored_as_it_plays(dial):
    async with phone(dial, Line(up_after_s=2.5), greeting=STATEMENT) as call:
        await call.until_heard("parcel")
        await call.caller.play(speech("Stop!"))
        cut_t = call.now() + call.setup.stt.final_s + 0.1
        await call.until_heard("that")
    assert_stored_as_heard(call, cut_t, unconfirmed_s=0.3)


async def test_jitter_loses_and_repeats_nothing(dial):
    async with phone(dial, Line(jitter_s=0.06), greeting=STATEMENT) as call:
        await call.until_heard("parcel")
        await call.caller.play(speech("Mm-hm."))
        await call.settle(2)
    assert heard(call) == STATEMENT
    assert call.history == [("assistant", STATEMENT)]


async def test_an_interruption_clears_nothing_of_a_notice(dial):
    async with phone(dial, Line(buffer_s=0.3)) as call:
        await call.agent.say(NOTICE, interruptible=False)
        await call.until_heard("call")
        await call.agent.voice.user().broadcast_interruption()
        await call.settle(2)
    assert heard(call) == NOTICE and not call.agent.carrier.unplayed_marks


async def test_a_carrier_that_returns_no_marks_is_followed_by_the_clock(dial):
    async with phone(dial, Line(returns_marks=False), greeting=STATEMENT) as call:
        await call.until_heard("week")
        await asyncio.sleep(2)
        await call.caller.play(speech("Where is it now?"))
        await call.until_heard("that")
        await call.settle(1)
    assert call.said("assistant") == [STATEMENT, ANSWER]
