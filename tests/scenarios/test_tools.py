"""Tools survive the caller's sounds, and a slow one gets a bridge."""

import asyncio
from itertools import pairwise

import pytest

from benchmarks.rig import LLM, STT, Call, Reply, speech
from benchmarks.rig.services import ToolCall
from voicelight import Config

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
async def test_a_tool_outlives_a_sound_and_its_result_is_spoken_once(dial, transcript, after_s):
    async with dial(llm=booking(3)) as call:
        await ask_to_book(call)
        await call.caller.play(speech(after_s, "Okay.").transcribed(transcript))
        await call.until_heard("booked")
        await call.settle(1.5)
    assert_booked_once(call)
    assert call.ear.heard().count(BOOKED) == 1
    assert call.said("user") == ["Please book a table."] and call.said("assistant") == [BOOKED]


@pytest.mark.parametrize("when", ["during the bridge", "during a preamble", "just after the tool"])
async def test_an_interruption_keeps_the_result(dial, when):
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


async def test_a_slow_tool_gets_a_short_bridge_that_varies(dial):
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
async def test_a_quick_tool_or_one_that_the_model_announced_gets_none(dial, seconds, preamble):
    async with dial(llm=booking(seconds, preamble)) as call:
        await ask_to_book(call)
        await call.until_heard("booked")
    assert call.ear.heard() == f"{preamble} {BOOKED}".strip()


async def test_a_result_ends_a_long_bridge_at_a_phrase_boundary(dial):
    async with dial(llm=booking(1.8), bridges=[LONG_BRIDGE]) as call:
        await ask_to_book(call)
        await call.until_heard("booked")
    [(finished_t, _)] = call.llm.tools_finished
    assert call.llm.requests[-1][0] == pytest.approx(finished_t, abs=0.05)
    assert call.ear.heard() == f"Let me look into that for you, {BOOKED}"
    bridge = call.tts.sentences[0]
    assert max(m.position for m in call.ear.moments() if m.sentence is bridge) < bridge.words[7].start


async def test_a_long_wait_gets_another_bridge(dial):
    async with dial(llm=booking(14)) as call:
        await ask_to_book(call)
        await call.until_heard("booked")
    bridges = [text for _, text in call.tts.requests[:-1]]
    assert len(bridges) == len(set(bridges)) == 3
    assert max(b - a for a, b in pairwise(call.ear.sound_times)) < 6


@pytest.mark.parametrize(("language", "bridges"), [("es", ["Un momento."]), ("sv", [])])
async def test_a_bridge_is_in_the_language_that_the_stt_reports(dial, language, bridges):
    async with dial(llm=booking(2), stt=STT(language=language)) as call:
        await ask_to_book(call)
        await call.until_heard("booked")
    assert [text for _, text in call.tts.requests] == [*bridges, BOOKED]


async def test_nothing_is_added_after_a_goodbye(dial):
    async with dial(llm=booking(9, "Thank you, goodbye.")) as call:
        await ask_to_book(call)
        await call.until(lambda: call.llm.tools_finished)
    assert call.ear.heard() == "Thank you, goodbye."


@pytest.mark.parametrize("seconds", [0.0, 1.0, 6.0])
async def test_the_models_own_speech_plays_whole_and_its_next_run_sees_it(dial, seconds):
    warning = "Sure. Please note that a change costs ten dollars."
    async with dial(llm=booking(seconds, warning)) as call:
        await ask_to_book(call)
        await call.until(lambda: call.agent.history()[-1:] == [("assistant", BOOKED)])
    assert call.ear.heard() == f"{warning} {BOOKED}"
    assert [role for role, _ in call.history] == ["user", "assistant", "tool", "assistant"]
    assert call.llm.requests[-1][1] == call.history[:3] and call.history[1].text == warning


@pytest.mark.parametrize("seconds", [0.0, 0.9])
async def test_a_model_that_calls_tools_for_ever_is_stopped_with_an_apology(dial, seconds):
    async with dial(llm=LLM(tools={"book": seconds}, first_token_s=0.02)) as call:
        call.llm._reply = lambda _: Reply(tool="book")
        await call.caller.play(speech(0.2, "Please book a table."))
        await call.until_heard("trouble")
        await call.settle(3)
    assert len(call.llm.tools_finished) == Config().max_tool_rounds == len(call.llm.requests) - 1
    assert call.history[-1] == ("assistant", "Sorry, I'm having trouble with that.")
    assert "8 rounds" in call.errors.pop()


@pytest.mark.parametrize("dial", ["pipecat", "livekit"], indirect=True)
async def test_the_limit_on_tools_is_for_one_turn_even_a_typed_one(dial):
    async with dial(llm=booking(0.1), max_tool_rounds=2) as call:
        for count in range(1, 5):
            await call.agent.type("Please book a table.")
            await call.until(lambda count=count: call.agent.history().count(("assistant", BOOKED)) == count)
    assert len(call.llm.tools_finished) == 4


@pytest.mark.parametrize("dial", ["pipecat", "livekit"], indirect=True)
async def test_a_quick_and_a_slow_tool_in_one_round_get_one_reply(dial):
    async def generate(messages):
        call.llm.requests.append((call.now(), messages))
        await asyncio.sleep(0.3)
        for item in [BOOKED] if messages[-1].role == "tool" else map(ToolCall, ["look", "book"], "ab"):
            yield item

    async with dial(llm=LLM(tools={"look": 0.0, "book": 3.0})) as call:
        call.llm.generate = generate
        await call.caller.play(speech(0.2, "Please book a table."))
        await call.until_heard("booked")
        await call.settle(2)
    assert call.ear.heard() == f"One moment. {BOOKED}" and len(call.llm.requests) == 2
    assert ["done" in text for text in call.said("tool")] == [True, True]
