"""Whatever breaks, there is a clear error, history stays right, and the next turn is answered."""

import asyncio
from dataclasses import replace

import numpy as np
import pytest
from pipecat.frames import frames

from benchmarks.rig import LLM, Call, Message, Reply, Setup, speech
from benchmarks.rig.pipecat_agent import PipecatAgent
from tests.virtual import virtual
from voicelight.audio import SAMPLE_RATE, resample, to_pcm
from voicelight.control import commands as cmd
from voicelight.evidence.ending.judge import Judge
from voicelight.evidence.voice.detector import VoiceDetector

QUESTION, ANSWER = "Are you open on Monday?", LLM().default


async def is_answered(call):
    before = call.now()
    await call.caller.play(speech(QUESTION))
    await call.settle()
    history = call.agent.history()
    assert history[-2:] == [Message("user", QUESTION), Message("assistant", ANSWER)], call.story()
    assert call.ear.heard(before) == ANSWER


@pytest.mark.parametrize("service", ["llm.generate", "tts.speak"])
@pytest.mark.parametrize("fault", ["hangs", "raises"])
@virtual
async def test_a_service_fails(monkeypatch, service, fault):
    async def broken(_):
        await asyncio.sleep(1e6 if fault == "hangs" else 0)
        raise RuntimeError("out of order")
        yield

    async with Call(PipecatAgent, Setup(config={"reply_timeout_s": 5})) as call:
        owner, method = service.split(".")
        with monkeypatch.context() as patch:
            patch.setattr(getattr(call, owner), method, broken)
            await call.caller.play(speech("Hello there."))
            await call.settle(12)
        assert any(
            ("no speech" if fault == "hangs" else "out of order") in e or "no audio" in e for e in call.errors
        )
        assert call.agent.history() == [Message("user", "Hello there.")]
        await is_answered(call)


@virtual
async def test_the_stt_hangs(monkeypatch):
    async with Call(PipecatAgent) as call:
        with monkeypatch.context() as patch:
            patch.setattr(call.stt, "send", lambda *args, **kwargs: None)
            await call.caller.play(speech("I would like to know whether you deliver abroad."))
            await call.settle()
        assert ["the STT returned nothing" in error for error in call.errors] == [True]
        await is_answered(call)


@virtual
async def test_a_final_that_comes_after_its_interim_was_used_is_not_stored_twice():
    async with Call(PipecatAgent) as call:
        said = await call.caller.play(speech(0.2, "Where is my order?").transcribed(""))
        call.stt.send("where is my order", at=said.end + 0.2, final=False)
        await call.until_sound()
        call.stt.send("Where is my order?")
        await call.settle()
    assert call.history == [Message("user", "where is my order"), Message("assistant", ANSWER)]


@pytest.mark.parametrize(("model", "method"), [(VoiceDetector, "push"), (Judge, "score")])
@virtual
async def test_a_model_fails(monkeypatch, model, method):
    monkeypatch.setattr(model, method, lambda *args, **kwargs: 1 / 0)
    async with Call(PipecatAgent) as call:
        await is_answered(call)
    assert ["voice detection failed" in error for error in call.errors] == [True] * (model is VoiceDetector)


@virtual
async def test_a_tool_hangs():
    llm = LLM(replies={"book": Reply(tool="book", then="Done.")}, tools={"book": 1e6})
    async with Call(PipecatAgent, Setup(llm=llm, config={"tool_timeout_s": 4})) as call:
        await call.caller.play(speech("Please book it."))
        await call.settle(6)
        assert ["limit of 4 s" in error for error in call.errors] == [True]
        assert not call.agent.voice.assistant().has_function_calls_in_progress
        await is_answered(call)
    assert call.said("tool") == ["CANCELLED"]


@virtual
async def test_tool_rounds_are_limited():
    async with Call(PipecatAgent, Setup(llm=LLM(tools={"book": 0.1}), config={"max_tool_rounds": 3})) as call:
        call.llm._reply = lambda _: Reply(tool="book")
        await call.caller.play(speech("Please book it."))
        await call.settle(8)
    assert len(call.llm.tools_finished) == 3
    assert ["3 rounds" in error for error in call.errors] == [True]


@virtual
async def test_malformed_frames_are_skipped_with_one_error():
    async with Call(PipecatAgent) as call:
        user = call.agent.voice.user()
        for pcm, rate in [(b"", 16_000), (b"odd", 16_000), (b"odd", 16_000), (bytes(640), 0)]:
            await user.queue_frame(frames.InputAudioRawFrame(pcm, rate, 1))
        await is_answered(call)
    assert ["malformed audio" in error for error in call.errors] == [True]


def clipped(samples):
    return (samples * 30).clip(-1, 1), SAMPLE_RATE, 1


def stereo_48k(samples):
    return np.repeat(resample(samples, SAMPLE_RATE, 48_000), 2), 48_000, 2


def at_minus_50_dbfs(samples):
    return samples * 10 ** (-50 / 20) / np.sqrt(np.mean(samples**2)), SAMPLE_RATE, 1


@pytest.mark.parametrize("change", [clipped, stereo_48k, at_minus_50_dbfs])
@virtual
async def test_unusual_audio_arriving_in_one_burst_is_still_speech(change):
    async with Call(PipecatAgent) as call:
        samples, rate, channels = change(speech(QUESTION).samples)
        pcm = to_pcm(samples)
        for start in range(0, len(pcm), 1_236):
            await call.agent.voice.user().queue_frame(
                frames.InputAudioRawFrame(pcm[start : start + 1_236], rate, channels)
            )
        await call.until(lambda: call.seen(cmd.StartTurn))
        call.stt.send(QUESTION)
        await call.settle()
    assert call.history == [Message("user", QUESTION), Message("assistant", ANSWER)]


@virtual
async def test_the_reply_goes_on_when_the_callers_audio_stops_in_mid_word(monkeypatch):
    async with Call(
        PipecatAgent, Setup(greeting="Our offices are closed on Sundays and on holidays.")
    ) as call:
        await call.until_heard("offices")
        call.caller.start(replace(speech(QUESTION), parts=[]))
        await call.until(lambda: call.seen(cmd.Pause))
        monkeypatch.setattr(call.agent.microphone, "push_audio_frame", lambda _: asyncio.sleep(0))
        await call.settle()
    assert call.history == [Message("assistant", call.setup.greeting)]
