"""The agent's own voice comes back, as sound and as transcript."""

import asyncio

import pytest

from benchmarks.rig import LLM, Call, speech
from benchmarks.rig.room import Room
from voicelight.control import commands as cmd

STATEMENT = "Your parcel left our warehouse on Monday and should reach you this week."
ANSWER = LLM().default


def assert_unmoved(call: Call) -> None:
    assert call.ear.heard() == STATEMENT
    assert call.history == [("assistant", STATEMENT)]
    assert {ignored.reason for ignored in call.seen(cmd.Ignore)} == {"echo"}


@pytest.mark.parametrize(("delay_s", "rate"), [(0.1, 16_000), (0.4, 8000)])
async def test_echo_neither_ducks_the_agent_nor_takes_a_turn(dial, delay_s, rate):
    async with Room(delay_s, misheard=0.4).around(dial(greeting=STATEMENT, rate=rate)) as call:
        await call.until_heard("week")
        await call.settle(2)
    assert_unmoved(call)
    assert min(moment.gain_db for moment in call.ear.moments()) > -3 and not call.seen(cmd.Duck)


@pytest.mark.parametrize("words", ["Stop!", "Can I change the address?"])
async def test_the_caller_is_heard_over_echo_and_without_it(dial, words):
    async with Room(0.25).around(dial(greeting=STATEMENT)) as call:
        await call.until_heard("warehouse")
        said = await call.caller.play(speech(words))
        await call.until_heard("that")
        await call.settle(2)
    assert call.ear.quieter_from(said.start) < said.start + 0.3
    assert "week" not in call.ear.heard()
    assert call.history[1:] == [("user", words), ("assistant", ANSWER)]


@pytest.mark.parametrize("after_s", [0.3, 1.0])
async def test_a_caller_may_repeat_a_word_that_has_just_echoed(dial, after_s):
    async with Room(0.3).around(dial(greeting="Would you prefer Tuesday or Wednesday?")) as call:
        await call.until_heard("Wednesday")
        await asyncio.sleep(after_s)
        await call.caller.play(speech("Wednesday."))
        await call.until_heard("that")
    assert call.said("user") == ["Wednesday."]


@pytest.mark.parametrize(
    ("prompt", "answer"),
    [("To confirm, say yes.", "Yes."), ("Would you like the morning or the afternoon?", "The afternoon.")],
)
async def test_an_answer_in_the_prompts_words_is_heard_on_a_line_that_has_echoed(dial, prompt, answer):
    async with Room(0.2).around(dial(greeting=STATEMENT, llm=LLM(replies={"book": prompt}))) as call:
        await call.until_heard("week")
        await call.caller.play(speech(1.0, "Please book a table."))
        await call.until_heard(prompt.split()[-1].strip(".?"))
        await call.caller.play(speech(0.5, answer))
        await call.until_heard("that")
    assert call.said("user") == ["Please book a table.", answer] and call.seen(cmd.Ignore)


async def test_a_loudspeaker_turned_on_during_a_reply_is_soon_learnt(dial):
    async with Room(0.2, from_s=2.5).around(dial(greeting=STATEMENT)) as call:
        await call.until_heard("week")
        await call.settle(2)
    assert_unmoved(call)
    assert 1 <= len(call.seen(cmd.Resume)) <= 2
