"""The caller pauses. Is the turn over?"""

import pytest

from benchmarks.rig import LLM, STT, TTS, Call, speech
from voicelight.control import commands as cmd
from voicelight.control.wait import WaitPolicy

ANSWER = LLM().default
STATEMENT = "Your parcel left our warehouse on Monday and should reach you this week."
# The scripted services alone take 0.85 s.
QUICK_S = 1.3


async def answered(call: Call) -> None:
    await call.until(lambda: call.agent.history()[-1:] == [("assistant", ANSWER)])


@pytest.mark.wordings
@pytest.mark.parametrize(
    ("question", "hint", "groups"),
    [
        ("What is your phone number?", None, ["four one five", "five five five", "zero one nine nine"]),
        ("What is the best number to call you on?", None, ["415.", "555.", "0199."]),
        ("Go ahead.", "digits", ["It's two oh six,", "eight six seven,", "five three oh nine."]),
    ],
)
async def test_a_dictated_number_is_one_turn(dial, question, hint, groups):
    first, second, third = groups
    spoken = [" ".join(group.strip(".")) if group[0].isdigit() else group for group in groups]
    async with dial(greeting=question) as call:
        await call.until(call.agent.history)
        if hint:
            call.agent.expect(hint)
        clip = speech(0.3, spoken[0], 0.9, spoken[1], 1.2, spoken[2])
        said = await call.caller.play(clip.transcribed(first, second, third))
        await answered(call)
    assert call.said("user") == [" ".join(groups)]
    assert said.end < call.ear.first_sound(said.start) < said.end + QUICK_S


@pytest.mark.wordings
@pytest.mark.parametrize("punctuation", [True, False])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("I'd like to, um,", "change my address."),
        ("Can you tell me when the", "last train leaves?"),
        ("I was charged twice and, uh,", "I want my money back."),
    ],
)
async def test_a_hesitation_does_not_end_the_turn(dial, before, after, punctuation):
    async with dial(stt=STT(punctuation=punctuation)) as call:
        said = await call.caller.play(speech(0.2, before, 1.5, after))
        await answered(call)
    [message] = call.said("user")
    assert len(message.split()) == len(said.text.split())
    assert call.ear.first_sound() > said.end


async def test_a_yes_that_only_the_stt_notices_is_a_turn(dial):
    async with dial(greeting="Is that the right address?") as call:
        await call.until(call.agent.history)
        said = await call.caller.play(speech(0.4, "Yes.").gain(-55))
        await answered(call)
    assert not call.seen(cmd.Duck) and call.said("user") == ["Yes."]
    assert call.ear.first_sound(said.start) < said.end + QUICK_S + 0.3


async def test_a_surname_as_the_agent_starts_joins_the_first_name(dial):
    async with dial(greeting="What is your name?") as call:
        await call.until(call.agent.history)
        await call.caller.play(speech(0.3, "Maria."))
        await call.until_sound()
        said = await call.caller.play(speech("Gonzalez."))
        await answered(call)
    assert call.history[1:] == [("user", "Maria. Gonzalez."), ("assistant", ANSWER)]
    assert call.ear.heard(said.end) == ANSWER


async def test_after_a_whole_word_of_the_reply_it_is_a_new_message(dial):
    async with dial(greeting="What is your name?") as call:
        await call.until(call.agent.history)
        await call.caller.play(speech(0.3, "Maria."))
        await call.until_heard("Certainly")
        said = await call.caller.play(speech("Gonzalez."))
        await answered(call)
    assert [role for role, _ in call.history[1:]] == ["user", "assistant", "user", "assistant"]
    assert call.said("user") == ["Maria.", "Gonzalez."]
    assert call.ear.heard(said.end) == ANSWER


async def test_going_on_just_before_the_reply_is_ready_keeps_it_silent(dial):
    async with dial(speculation="never") as call:
        await call.caller.play(speech(0.2, "I want to book a table."))
        await call.until(lambda: call.tts.requests)
        assert call.seen(cmd.Commit)
        await call.sleep_until(call.tts.requests[0][0] + call.setup.tts.first_audio_s - 0.1)
        said = await call.caller.play(speech("And a taxi too."))
        await answered(call)
    assert call.history == [("user", "I want to book a table. And a taxi too."), ("assistant", ANSWER)]
    assert call.ear.first_sound() > said.end


async def whole_conversation(call: Call) -> None:
    await call.until_heard("Your")
    await call.caller.play(speech("Okay."))
    await call.until_heard("Monday")
    await call.caller.play(speech("Can you send it to my", 0.4, "office instead?"))
    await answered(call)


@pytest.mark.parametrize(
    "stt",
    [STT(interim_s=None), STT(punctuation=False), STT(streaming=False)],
    ids=["no interims", "no punctuation", "not streaming"],
)
async def test_a_plainer_stt_works_too(dial, stt):
    async with dial(greeting=STATEMENT, stt=stt) as call:
        await whole_conversation(call)
    greeting, (_, request), _ = call.history
    assert "Monday" in greeting.text and "week" not in greeting.text
    assert request.lower().rstrip("?") == "can you send it to my office instead"


async def test_the_sample_rate_does_not_change_the_decisions(dial):
    """Commits come within 0.25 s of those at 16 kHz. At 8 kHz the line is mu-law."""
    for rate in (16_000, 8_000, 24_000, 48_000):
        async with dial(greeting=STATEMENT, rate=rate) as call:
            await whole_conversation(call)
        usual = dial.calls[0]
        assert call.history[1:] == usual.history[1:]
        assert len(call.seen(cmd.Backchannel)) == 1
        assert call.seen(cmd.Commit)[-1].silence_s == pytest.approx(
            usual.seen(cmd.Commit)[-1].silence_s, abs=0.25
        )


@pytest.mark.parametrize("speculation", ["always", "never"])
async def test_quick_services_are_heard_no_sooner_than_the_wait_allows(dial, speculation, monkeypatch):
    monkeypatch.setattr(WaitPolicy, "wait_s", lambda *_: 1.2)
    quick = {"llm": LLM(first_token_s=0.2), "tts": TTS(first_audio_s=0.1)}
    async with dial(speculation=speculation, **quick) as call:
        said = await call.caller.play(speech(0.2, "I would like a refund."))
        assert await call.until_sound() - said.end == pytest.approx(1.25, abs=0.12)
