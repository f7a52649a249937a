import json
import sys
import wave

import numpy as np
import pytest

from benchmarks.rig import speech
from voicelight import audio
from voicelight.playout import Cut
from voicelight_agents import cli
from voicelight_agents.recorded import hold_call

STORY = "Once there was a miller who lived by a wide river with his three daughters and a very old grey cat."


@pytest.fixture
def recording(tmp_path):
    def record(text):
        path = tmp_path / "turn.wav"
        with wave.open(str(path), "wb") as wav:
            wav.setparams((1, 2, audio.SAMPLE_RATE, 0, "NONE", ""))
            wav.writeframes(audio.to_pcm(speech(text).samples))
        return path

    return record


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Runs `voicelight-agent call`, and gives its exit status or message, and its output."""

    def run(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["voicelight-agent", "call", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, capsys.readouterr().out

    return run


def test_a_real_recording_gets_an_answer_from_the_local_models(command, data, whisper):
    status, out = command(data / "audio/coffee-orders/0075d273.opus", "--json")
    assert not status
    question, answer = json.loads(out)["history"]
    assert (question["role"], answer["role"]) == ("user", "assistant")
    assert "coffee" in question["content"].lower()

    caller, agent = audio.read_channels("call.wav")
    assert "coffee" in whisper.transcribe(caller).lower()
    assert whisper.transcribe(agent)
    assert not agent[: 3 * audio.SAMPLE_RATE].any()


def test_the_local_model_says_a_bridge_and_then_the_result(command, recording, whisper):
    status, out = command(recording("What is seventeen times twenty-three?"), "--json")
    assert not status
    _, bridge, call, result, answer = json.loads(out)["history"]
    assert 1 <= len(bridge["content"].split()) <= 12
    assert bridge["content"].isascii()
    assert call["tool_calls"][0]["function"]["name"] == "calculate"
    assert json.loads(result["content"]) == {"result": "391"}
    assert "391" in answer["content"]
    assert "391" in whisper.transcribe(audio.read_channels("call.wav")[1])


def test_an_endpoint_gets_its_own_key_and_uses_a_tool(command, recording, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai")
    monkeypatch.setenv("VOICELIGHT_LLM_API_KEY", "for-this")
    server.answer = lambda messages: (
        f"It is {json.loads(messages[-1]['content'])['result']}."
        if messages[-1]["role"] == "tool"
        else ("calculate", {"expression": "6 * 7"})
    )
    status, out = command(recording("What is six times seven?"), "--llm-url", server.url, "--llm", "m")
    assert not status
    assert 'calculate({"expression": "6 * 7"})' in out
    assert out.endswith("agent: It is 42.\n")
    assert {request["key"] for request in server.requests} == {"Bearer for-this"}


def test_a_failing_llm_is_an_error_and_the_audio_is_kept(command, recording, server, tmp_path):
    (tmp_path / "call.wav").write_text("an earlier call")
    server.answer = lambda messages: 404
    status, _ = command(recording("Good morning to you."), "--llm-url", server.url, "--llm", "m")
    assert "no such model" in status
    assert audio.read_channels("call-2.wav")[0].any()
    assert (tmp_path / "call.wav").read_text() == "an earlier call"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.wav"], "missing.wav"),
        (["notes.txt"], "holds no audio"),
        (["turn.wav", "-o", "turn.wav"], "is one of the recordings"),
        (["turn.wav", "-o", "nowhere/call.wav"], "cannot be written"),
        (["turn.wav", "--event-log", "notes.txt"], "already exists"),
        (["turn.wav", "--lora", "nowhere"], "adapter_config.json"),
        (["turn.wav", "--llm-url", "localhost", "--llm", "m"], "must start with http"),
    ],
)
def test_bad_input_is_named(command, recording, tmp_path, arguments, message):
    recording("Hi.")
    (tmp_path / "notes.txt").write_text("not audio")
    assert message in command(*arguments)[0]


@pytest.mark.parametrize("stock", [False, True], ids=["voicelight", "stock"])
async def test_barging_in_cuts_the_reply(agent, server, stock):
    server.answer = lambda messages: "Paris." if "France" in messages[-1]["content"] else STORY
    lines = ["Please tell me a story.", "What is the capital of France?"]
    turns = [speech(line).samples for line in lines]
    outcome = await hold_call(agent, turns, stock=stock, barge_in_s=1.5)

    cut = next(record for record in outcome.records if isinstance(record, Cut) and record.unheard)
    assert f"{cut.heard} {cut.unheard}".strip() == STORY
    said = [message["content"] for message in outcome.history if message["role"] == "assistant"]
    # Stock Pipecat forgets the part of a sentence that played.
    assert said == (["Paris."] if stock else [cut.heard, "Paris."])
    assert np.frombuffer(outcome.agent, np.int16).any()
