"""The caller makes a sound while the agent talks."""

from functools import partial

import numpy as np
import pytest

from benchmarks.rig import LLM, STT, TTS, Call, Clip, Part, speech
from voicelight.audio import SAMPLE_RATE
from voicelight.control import commands as cmd

STATEMENT = "Your parcel left our warehouse on Monday and should reach you this week."
QUESTION = "The total for both of the tickets comes to forty dollars. Shall I charge your card?"
ANSWER = LLM().default


def assert_went_on(call: Call) -> None:
    assert call.ear.heard() == STATEMENT
    assert call.ear.skipped_s() < 0.02 and call.ear.repeated_s() < 0.02
    assert call.ear.moments()[-1].gain_db > -1
    assert call.history == [("assistant", STATEMENT)]
    assert len(call.llm.requests) == 1


def assert_yielded(call: Call, text: str) -> None:
    assert "week" not in call.ear.heard()
    assert call.ear.heard().endswith(ANSWER)
    assert call.history[-2:] == [("user", text), ("assistant", ANSWER)]


def bursts(count: int, every_s: float, decay_s: float, smoothing: int) -> Clip:
    """Noise with a sharp attack and an exponential decay. More smoothing makes it duller."""
    t = np.arange(round(count * every_s * SAMPLE_RATE)) / SAMPLE_RATE
    noise = np.convolve(np.random.default_rng(0).standard_normal(len(t)), np.hanning(smoothing + 2), "same")
    samples = 0.2 * noise / noise.std() * np.exp(-(t % every_s) / decay_s)
    return Clip(samples.astype(np.float32), (Part(0, min(t[-1], (count - 1) * every_s + 4 * decay_s)),))


def music(seconds: float) -> Clip:
    t = np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    roots = 220 * 2 ** (np.random.default_rng(0).choice([0, 3, 5, 7, 10], int(2 * seconds) + 1) / 12)
    phase = 2 * np.pi * np.cumsum(roots[(2 * t).astype(int)]) / SAMPLE_RATE
    chord = sum(np.sin(ratio * k * phase) / k for ratio in (1, 1.25, 1.5) for k in (1, 2, 3))
    return Clip((0.04 * chord * np.exp(-3 * (t % 0.5))).astype(np.float32))


def chatter(seconds: float) -> Clip:
    lines = ["Did you see the game last night?", 0.5, "I left the keys on the kitchen table.", 0.8]
    return speech(*lines * round(seconds / 4.3)).gain(-15)


@pytest.mark.wordings
@pytest.mark.parametrize("word", ["Mm-hm.", "Okay.", "Yeah, yeah.", "Sure.", "Haan.", "Sí.", "Ja."])
async def test_an_acknowledgement_only_dips_the_reply(dial, word):
    async with dial(greeting=STATEMENT) as call:
        await call.until_heard("parcel")
        said = await call.caller.play(speech(word))
        await call.settle(1.5)
    assert_went_on(call)
    assert call.ear.quieter_from(said.start) < said.end
    assert [event.text for event in call.seen(cmd.Backchannel)] == [word]


@pytest.mark.parametrize("late_s", [0.3, 3.0])
async def test_a_late_acknowledgement_stays_out_of_the_next_turn(dial, late_s):
    async with dial(greeting=STATEMENT) as call:
        await call.until_heard("Monday")
        call.stt.send("Mm-hm.", at=call.now() + late_s)
        await call.settle(1.0)
        await call.caller.play(speech("Can I change the address?"))
        await call.until_heard("that")
    assert call.ear.heard() == f"{STATEMENT} {ANSWER}"
    assert call.said("user") == ["Can I change the address?"]


@pytest.mark.wordings
@pytest.mark.parametrize(
    "sound",
    [bursts(2, 0.35, 0.08, 12), bursts(1, 0.6, 0.12, 3), bursts(10, 0.13, 0.006, 1)],
    ids=["cough", "sneeze", "typing"],
)
async def test_the_reply_goes_on_after_a_noise(dial, sound):
    async with dial(greeting=STATEMENT) as call:
        await call.until_heard("parcel")
        made = await call.caller.play(sound)
        await call.settle(1.5)
    assert_went_on(call)
    assert all(t + seconds < made.end + 0.4 for t, seconds in call.ear.holes())


@pytest.mark.parametrize("final_s", [0.25, 0.9])
async def test_what_sounds_like_a_word_waits_as_long_as_the_stt_takes(dial, final_s):
    llm = LLM(default=STATEMENT)
    async with dial(llm=llm, stt=STT(final_s=final_s, interim_s=None)) as call:
        await call.caller.play(speech("Where is my parcel?"))
        await call.until_heard("parcel")
        made = await call.caller.play(speech("Hello.").transcribed(""))
        await call.until_heard("week")
    [(t, seconds)] = call.ear.holes()
    assert final_s < t + seconds - made.end < 1.25 * final_s + 0.4
    assert call.ear.heard() == STATEMENT


@pytest.mark.parametrize(("word", "after"), [("Stop!", "warehouse"), ("Wait.", "left"), ("No.", "Your")])
async def test_a_stop_word_silences_the_agent_at_once(dial, word, after):
    async with dial(greeting=STATEMENT) as call:
        await call.until_heard(after)
        said = await call.caller.play(speech(word))
        await call.until(lambda: ("assistant", ANSWER) in call.agent.history())
    assert_yielded(call, word)
    statement = [moment for moment in call.ear.moments() if moment.sentence is call.tts.sentences[0]]
    assert statement[-1].t < said.start + 0.45
    tail = np.trim_zeros(call.ear.audio(said.start, statement[-1].t + 0.1), "b")
    assert np.abs(tail[-12:]).max() < 0.01


async def test_an_acknowledgement_that_goes_on_is_an_interruption(dial):
    async with dial(greeting=STATEMENT) as call:
        await call.until_heard("parcel")
        await call.caller.play(speech("Yeah,", 0.3, "but I wanted the other one."))
        await call.until(lambda: ("assistant", ANSWER) in call.agent.history())
    assert_yielded(call, "Yeah, but I wanted the other one.")
    assert not call.seen(cmd.Backchannel)


@pytest.mark.parametrize("word_times", [True, False])
@pytest.mark.parametrize("after", ["charge", "card"])
async def test_a_yes_at_the_end_of_a_question_is_its_answer(dial, after, word_times):
    async with dial(greeting=QUESTION, tts=TTS(word_times=word_times, trailing_s=0.8)) as call:
        await call.until_heard(after)
        await call.caller.play(speech("Yes."))
        await call.until_heard("that")
    assert call.said("user") == ["Yes."]


@pytest.mark.parametrize("final_s", [0.25, 2.5])
async def test_a_yes_before_the_question_is_not(dial, final_s):
    async with dial(greeting=QUESTION, stt=STT(final_s=final_s, interim_s=None)) as call:
        await call.until_heard("forty")
        await call.caller.play(speech("Yes."))
        await call.settle(3)
    assert call.history == [("assistant", QUESTION)]


@pytest.mark.wordings
@pytest.mark.parametrize("background", [chatter, music])
async def test_a_minute_of_background_sound(dial, background):
    async with dial(llm=LLM(replies={"parcel": STATEMENT})) as call:
        await call.caller.play(speech("Where is my parcel?"))
        await call.until_sound()
        call.caller.start(background(60))
        for at in (20, 45):
            await call.sleep_until(at)
            await call.caller.play(speech("Where is my parcel?"))
        await call.settle(3.5)
    assert call.said("assistant").count(STATEMENT) == 3
    assert all("Where is my parcel?" in text for text in call.said("user"))
    assert len(call.seen(cmd.StartTurn)) == len(call.seen(cmd.Commit | cmd.Abandon))


@pytest.mark.wordings
@pytest.mark.parametrize("word", ["Agent.", "Tuesday.", "Nein."])
async def test_any_other_word_interrupts(dial, word):
    async with dial(greeting=STATEMENT) as call:
        await call.until_heard("parcel")
        await call.caller.play(speech(word))
        await call.until(lambda: ("assistant", ANSWER) in call.agent.history())
    assert_yielded(call, word)


async def test_acknowledgements_are_configurable(dial):
    async with dial(greeting=STATEMENT, acknowledgements=["roger"]) as call:
        await call.until_heard("Your")
        await call.caller.play(speech("Roger."))
        await call.until_heard("Monday")
        await call.caller.play(speech("Okay."))
        await call.until(lambda: ("assistant", ANSWER) in call.agent.history())
    assert_yielded(call, "Okay.")


async def test_a_notice_plays_whole_and_the_words_over_it_come_next(dial):
    async with dial() as call:
        await call.agent.say(STATEMENT, interruptible=False)
        await call.until_heard("Your")
        await call.caller.play(speech("Okay.", 1.2, "I want a refund."))
        await call.until(lambda: ("assistant", ANSWER) in call.agent.history())
    assert call.history == [("assistant", STATEMENT), ("user", "I want a refund."), ("assistant", ANSWER)]
    assert call.ear.heard() == f"{STATEMENT} {ANSWER}"
    assert not call.ear.holes() and min(moment.gain_db for moment in call.ear.moments()) > -3


@pytest.mark.parametrize("dial", ["pipecat"], indirect=True)
async def test_phone_keys_reach_the_application(dial):
    from pipecat.processors.aggregators.dtmf_aggregator import DTMFAggregator

    async with dial(agent=partial(dial.agent, before_user=[DTMFAggregator()]), greeting=STATEMENT) as call:
        await call.until_heard("parcel")
        await call.agent.press("1")
        await call.agent.press("#")
        await call.until(lambda: ("assistant", ANSWER) in call.agent.history())
    assert_yielded(call, "DTMF: 1#")
