"""Nemotron and Kyutai in real Pipecat pipelines and LiveKit sessions, in real time."""

import asyncio

import numpy as np
import pytest
from livekit import rtc

from benchmarks.rig import LLM, Call, Reply, Setup, livekit_agent, pipecat_agent, speech
from livekit_voicelight.kyutai import KyutaiTTS
from livekit_voicelight.nemotron import NemotronSTT
from pipecat_voicelight.kyutai import KyutaiTTSService
from pipecat_voicelight.nemotron import NemotronSTTService
from tests.voicelight.speech.stand_ins import WORD_S, kyutai_server, write_adapter, write_nemotron
from voicelight.audio import to_pcm
from voicelight.control import events as ev
from voicelight.speech.nemotron import Nemotron, transcriber


@pytest.fixture(params=["pipecat", "livekit"])
def dial(request, monkeypatch):
    """A call whose scripted STT or TTS is replaced."""
    rig, agent, stt_name, stt, tts = {
        "pipecat": (pipecat_agent, "PipecatAgent", "StreamingSTT", NemotronSTTService, KyutaiTTSService),
        "livekit": (livekit_agent, "LiveKitAgent", "STT", NemotronSTT, KyutaiTTS),
    }[request.param]

    def make(*, nemotron=None, kyutai=None, **setup):
        if nemotron:
            monkeypatch.setattr(rig, stt_name, lambda _: stt(nemotron))
        if kyutai:
            monkeypatch.setattr(rig, "TTS", lambda _: tts(kyutai))
        return Call(getattr(rig, agent), Setup(config={"speculation": "always"}, **setup))

    return make


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_nemotron(tmp_path_factory.mktemp("nemotron"))


def stored(call, role):
    return [message.text for message in call.agent.history() if message.role == role]


async def test_what_is_said_before_a_tool_is_spoken_whole_while_it_runs(dial):
    llm = LLM(
        replies={"book": Reply("Let me check.", tool="book", then="It is **booked**.")}, tools={"book": 0}
    )
    async with kyutai_server() as server, dial(kyutai=server.url, llm=llm) as call:

        async def book(_):
            await call.until(lambda: "check." in [event.word for event in call.seen(ev.WordHeard)])
            return "done"

        call.llm.run_tool = book
        await call.caller.play(speech(0.2, "Please book a table."))
        await call.until(lambda: "booked" in " ".join(stored(call, "assistant")))
        await server.until_free()
    assert list(server.engine.said.values()) == [["Let", "me", "check."], ["It", "is", "booked."]]
    assert "done" in call.said("tool")[0]
    assert not call.errors


async def test_an_interruption_cancels_the_utterance_and_history_follows_the_word_times(dial):
    count = " ".join(f"n{number}." if number % 5 == 4 else f"N{number}" for number in range(400))
    async with (
        kyutai_server() as server,
        dial(kyutai=server.url, greeting=count, llm=LLM(default="")) as call,
    ):
        played, play = [], call.ear.play

        def measure(samples, **when):
            played.append(len(samples) / 24_000 * samples.any())
            play(samples, **when)

        call.ear.play = measure
        await call.until(lambda: len(call.seen(ev.WordHeard)) >= 2)
        await call.caller.play(speech("Stop!"))
        await call.until(lambda: "Stop!" in stored(call, "user"))
        await server.until_free()
    words = call.history[0].text.split()
    assert words == count.split()[: len(words)] and abs(len(words) - sum(played) // WORD_S) <= 1
    assert len(next(iter(server.engine.said.values()))) < 400
    assert not call.errors


async def test_a_dead_server_is_reported_and_nothing_is_stored_as_said(dial):
    async with kyutai_server() as server:
        pass
    async with dial(kyutai=server.url, greeting="Hello there, how are you?") as call:
        await call.until(lambda: call.errors)
        await asyncio.sleep(0.3)
    assert "cannot be reached" in call.errors[0] and not call.said("assistant")


async def test_one_pass_gives_the_turns_words_and_its_evidence(dial, folder, tmp_path, monkeypatch):
    nemotron = Nemotron(folder, adapter=write_adapter(tmp_path / "adapter.onnx", Nemotron(folder)))
    scores, encoded = [], []
    read, encode = nemotron.adapter.read, nemotron.encode
    nemotron.adapter.read = lambda *inputs: scores.append(read(*inputs)) or scores[-1]
    nemotron.encode = lambda samples, state: encoded.append(state) or encode(samples, state)
    monkeypatch.setattr(transcriber, "EVIDENCE_PATIENCE_S", 10)
    async with dial(nemotron=nemotron, rate=8_000) as call:
        await call.caller.play(speech(0.2, "Move it to Friday."))
        await call.until(lambda: stored(call, "user") and call.seen(ev.Evidence))
    assert call.seen(ev.Evidence)[-1].sources["adapter"] in [rows[0].p_end for rows, _ in scores]
    assert len(set(map(id, encoded))) == 1
    transcripts = call.seen(ev.Transcript)
    assert not transcripts[0].final and not call.errors
    assert " ".join(call.said("user")) == " ".join(t.text for t in transcripts if t.final)


async def test_livekits_one_shot_calls(folder):
    samples = np.repeat(speech("Move it to Friday.").samples, 2)
    event = await NemotronSTT(Nemotron(folder)).recognize(
        rtc.AudioFrame(to_pcm(samples), 16_000, 2, len(samples) // 2)
    )
    assert event.alternatives[0].text
    async with kyutai_server() as server:
        frame = await KyutaiTTS(server.url).synthesize("Three short words.").collect()
    assert frame.duration == pytest.approx(3 * WORD_S, abs=0.03)
