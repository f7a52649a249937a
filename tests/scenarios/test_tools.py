"""Tools survive the caller's sounds, and a slow one gets a bridge."""

import asyncio

import pytest

from benchmarks.rig import LLM, Call, Reply, speech

ANSWER = LLM().default
BOOKED = "Your table is booked."
LONG_BRIDGE = "Let me look into that for you, it will only take a moment, thank you for waiting."


def booking(seconds: float, preamble: str = "") -> LLM:
    return LLM(replies={"book": Reply(preamble, tool="book", then=BOOKED)}, tools={"book": seconds})


async def ask_to_book(call: Call) -> None:
    await call.caller.play(speech(0.2, "Please book a table."))
    started = len(call.llm.tools_started)
    await call.until(lambda: len(call.llm.tools_started) > started)


def assert_booked_once(call: Call) -> None:
    assert len(call.llm.tools_started) == len(call.llm.tools_finished) == 1
    [result] = call.said("tool")
    assert "book done" in result


@pytest.mark.parametrize("transcript", ["Okay.", ""], ids=["acknowledgement", "no words"])
@pytest.mark.parametrize("after_s", [0.2, 2.7])
async def test_s5_a_tool_outlives_a_sound_and_its_result_is_spoken_once(dial, transcript, after_s):
    async with dial(llm=booking(3)) as call:
        await ask_to_book(call)
        await call.caller.play(speech(after_s, "Okay.").transcribed(transcript))
        await call.until_heard("booked")
        await call.settle(1.5)
    assert_booked_once(call)
    assert call.ear.heard().count(BOOKED) == 1
    assert call.said("user") == ["Please book a table."] and call.said("assistant") == [BOOKED]


@pytest.mark.parametrize("when", ["during the bridge", "during a preamble", "just after the tool"])
async def test_s6_an_interruption_keeps_the_result(dial, when):
    llm = booking(2.5, LONG_BRIDGE if when == "during a preamble" else "")
    async with dial(llm=llm, bridges=[LONG_BRIDGE]) as call:
        await ask_to_book(call)
        await call.until_heard("look")
        if when == "just after the tool":
            await call.until(lambda: call.llm.tools_finished)
        await call.caller.play(speech("Wait, is there parking?"))
        await call.until(lambda: call.agent.history()[-1] == ("assistant", ANSWER))
        await call.settle(1.5)
    assert_booked_once(call)
    assert call.history[-2:] == [("user", "Wait, is there parking?"), ("assistant", ANSWER)]
    assert any("book done" in text for _, text in call.llm.requests[-1][1])
    assert "waiting" not in call.ear.heard()


async def test_s7_a_slow_tool_gets_a_short_bridge_that_varies(dial):
    bridges = []
    async with dial(llm=booking(3)) as call:
        for count in (1, 2):
            await ask_to_book(call)
            began = call.now()
            await call.until(lambda count=count: len(call.llm.tools_finished) == count)
            bridges.append(call.ear.heard(began))
            await call.until_heard("booked")
            await asyncio.sleep(0.5)
    assert all(1 <= len(bridge.split()) <= 6 for bridge in bridges)
    assert bridges[0] != bridges[1]


@pytest.mark.parametrize(("seconds", "preamble"), [(0.2, ""), (2.5, "Let me see what we have.")])
async def test_s7_a_quick_tool_or_one_that_the_model_announced_gets_none(dial, seconds, preamble):
    async with dial(llm=booking(seconds, preamble)) as call:
        await ask_to_book(call)
        await call.until_heard("booked")
    assert call.ear.heard() == f"{preamble} {BOOKED}".strip()


async def test_s8_a_result_ends_a_long_bridge_at_a_phrase_boundary(dial):
    async with dial(llm=booking(1.8), bridges=[LONG_BRIDGE]) as call:
        await ask_to_book(call)
        await call.until_heard("booked")
    [(finished_t, _)] = call.llm.tools_finished
    assert call.llm.requests[-1][0] == pytest.approx(finished_t, abs=0.05)
    assert call.ear.heard() == f"Let me look into that for you, {BOOKED}"
    bridge = call.tts.sentences[0]
    assert max(m.position for m in call.ear.moments() if m.sentence is bridge) < bridge.words[7].start
