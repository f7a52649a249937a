"""A session takes the options that an `AgentSession` was given."""

import pytest
from livekit.agents import room_io

from benchmarks.rig import speech
from livekit_voicelight import TurnDetector
from livekit_voicelight.options import with_short_frames
from tests.livekit_voicelight.calls import ANSWER, STATEMENT, answered, dial
from tests.virtual import virtual
from voicelight.control import commands as cmd


@virtual
async def test_the_starters_options_run_and_those_replaced_are_named_once(caplog):
    for _ in range(2):
        options = {
            "turn_detection": TurnDetector(),
            "preemptive_generation": True,
            "min_interruption_words": 2,
        }
        async with dial(session=options) as call:
            await call.caller.play(speech(0.2, "Where is my parcel?"))
            await answered(call)
        assert call.seen(cmd.Commit)[0].promotes and not call.errors
    [warning] = [record.message for record in caplog.records if "no effect" in record.message]
    assert warning.endswith("interruption.min_words, turn_detection")


@pytest.mark.parametrize(
    "options", [{"min_endpointing_delay": 2.0}, {"turn_handling": {"endpointing": {"min_delay": 2.0}}}]
)
@virtual
async def test_the_least_delay_is_kept(options):
    async with dial(session=options, config={"speculation": "never"}) as call:
        await call.caller.play(speech(0.2, "Where is my parcel?", 1.7, "It was due on Monday."))
        await answered(call)
    [commit] = call.seen(cmd.Commit)
    assert commit.silence_s == pytest.approx(2.0, abs=0.01)


@virtual
async def test_the_greatest_delay_is_kept():
    silences = []
    for options in ({}, {"max_endpointing_delay": 0.8}):
        async with dial(session=options) as call:
            await call.caller.play(speech(0.2, "I would like to, um,"))
            await answered(call)
        silences.append(call.seen(cmd.Commit)[0].silence_s)
    assert silences[0] > 1 and silences[1] == pytest.approx(0.8, abs=0.01)


@pytest.mark.parametrize("given", [True, False, {"enabled": False}])
@virtual
async def test_preemptive_generation_may_be_declined(given, monkeypatch):
    monkeypatch.setattr("livekit_voicelight.speculation.allows_llm", lambda mode, *_: mode != "never")
    async with dial(session={"preemptive_generation": given}, config={"speculation": "auto"}) as call:
        await call.caller.play(speech(0.2, "Where is my parcel?"))
        await answered(call)
    assert bool(call.seen(cmd.Speculate)) == (given is True)


@virtual
async def test_a_session_that_allows_no_interruption_answers_afterwards():
    async with dial(session={"allow_interruptions": False}, greeting=STATEMENT) as call:
        await call.until_heard("parcel")
        await call.caller.play(speech("Hello, I want a refund."))
        await answered(call)
    assert call.history == [
        ("assistant", STATEMENT),
        ("user", "Hello, I want a refund."),
        ("assistant", ANSWER),
    ]


@pytest.mark.parametrize(("given", "used"), [({}, 20), ({"frame_size_ms": 10}, 10)])
def test_the_applications_audio_input_gets_short_frames_and_keeps_the_rest(given, used):
    options = room_io.RoomOptions(audio_input=room_io.AudioInputOptions(sample_rate=16_000, **given))
    audio = with_short_frames(options).audio_input
    assert (audio.frame_size_ms, audio.sample_rate) == (used, 16_000)


def test_audio_input_that_is_off_stays_off():
    assert with_short_frames(room_io.RoomOptions(audio_input=False)).audio_input is False
