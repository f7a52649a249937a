"""A reply prepared early leaves no trace unless it answers the very turn that is committed."""

import pytest

from benchmarks.rig import LLM, STT, Call, Reply, speech
from voicelight.control import commands as cmd
from voicelight.control.wait import WaitPolicy

ANSWER = LLM().default


async def answered(call: Call) -> None:
    await call.until(lambda: any(role == "assistant" for role, _ in call.agent.history()))


@pytest.mark.parametrize("farewell", ["", "Goodbye for now."])
@pytest.mark.parametrize("wait_s", [1.0, 0.3], ids=["withdrawn", "taken back"])
async def test_a_reply_to_half_a_turn_runs_no_tool(dial, farewell, wait_s, monkeypatch):
    monkeypatch.setattr(WaitPolicy, "wait_s", lambda _, p_end: 1.0 if p_end is None else wait_s)
    llm = LLM(replies={"more": ANSWER, "thanks": Reply(farewell, tool="hang_up")}, tools={"hang_up": 0.1})
    async with dial(speculation="always", llm=llm) as call:
        await call.caller.play(speech(0.2, "Thanks for that.", 0.6, "I have one more question."))
        await answered(call)
    assert [("user", "Thanks for that.")] in [messages for _, messages in call.llm.requests]
    assert not call.llm.tools_started
    assert call.history == [("user", "Thanks for that. I have one more question."), ("assistant", ANSWER)]
    assert call.ear.heard() == ANSWER
    assert bool(call.seen(cmd.TakeBack)) == (wait_s < 0.6)
    private = ["hang_up"] if call.seen(cmd.TakeBack) else ["hang_up", "Goodbye"]
    assert not [message for message in call.client_messages if any(word in message for word in private)]


async def revise(call: Call, interim: str, final: str) -> None:
    said = await call.caller.play(speech(0.2, "Set it to five degrees.").transcribed(final))
    call.stt.send(interim, at=said.end + 0.05, final=False)
    await answered(call)


async def test_case_and_a_full_stop_do_not_spoil_a_candidate(dial):
    async with dial(speculation="always", stt=STT(final_s=0.6, interim_s=None)) as call:
        await revise(call, "set it to 5 degrees", "Set it to 5 degrees.")
    assert [messages for _, messages in call.llm.requests] == [[("user", "set it to 5 degrees")]]
    assert len(call.tts.requests) == 1
    assert call.history == [("user", "Set it to 5 degrees."), ("assistant", ANSWER)]


@pytest.mark.wordings
@pytest.mark.parametrize(("guess", "truth"), [("nine", "five"), ("5", "-5"), ("15", "1.5"), ("1 5", "1.5")])
async def test_a_word_a_sign_or_a_decimal_point_does(dial, guess, truth):
    interim, final = f"set it to {guess} degrees", f"Set it to {truth} degrees."
    llm = LLM(replies={interim: "That is the wrong answer."})
    async with dial(speculation="always", stt=STT(final_s=0.6, interim_s=None), llm=llm) as call:
        await revise(call, interim, final)
    assert [messages[-1].text for _, messages in call.llm.requests] == [interim, final]
    assert call.ear.heard() == ANSWER
    assert call.history == [("user", final), ("assistant", ANSWER)]


async def test_a_changed_context_gets_one_reply_from_the_new_one(dial):
    apology = "Sorry, the kitchen has closed."
    async with dial(speculation="always", llm=LLM(replies={"closed": apology}), preset="patient") as call:
        await call.caller.play(speech(0.2, "I would like a pizza."))
        await call.until(lambda: call.llm.requests)
        assert not call.seen(cmd.Commit)
        await call.agent.add_instruction("The kitchen has just closed.")
        await answered(call)
        await call.settle(1.5)
    assert call.ear.heard() == apology and call.said("assistant") == [apology]
    assert len(call.llm.requests) == 2


async def test_waste_is_counted_and_capped(dial):
    async with dial(speculation="always", stt=STT(final_s=1.2, interim_s=None)) as call:
        said = await call.caller.play(speech(0.2, "Set it to five degrees."))
        for number in range(10, 20):
            call.stt.send(f"set it to {number} degrees", at=said.end + 0.1 * (number - 8), final=False)
        await answered(call)
    assert 0 < len(call.seen(cmd.Withdraw)) == len(call.llm.requests) - 1 <= 3
    assert call.ear.heard() == ANSWER
