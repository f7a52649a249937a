"""Streaming against what Transformers makes of the whole clip, on a tiny random model of the real class."""

import asyncio
import json

import numpy as np
import pytest
import soundfile
import torch
from transformers import AutoModelForRNNT, AutoProcessor, GPT2Config
from typer.testing import CliRunner

from benchmarks.rig import speech
from tests.voicelight.speech.stand_ins import write_adapter, write_nemotron
from voicelight.audio import resample
from voicelight.cli import app
from voicelight.evidence.adapter import Stream
from voicelight.speech.nemotron import Nemotron, Transcriber, Transcript, model, segments
from voicelight.speech.nemotron.model import Hypothesis


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_nemotron(tmp_path_factory.mktemp("nemotron"))


@pytest.fixture(scope="module")
def nemotron(folder):
    return Nemotron(folder)


def clip(text, chunk=2560):
    samples = speech(0.2, text, 1.2).samples
    return samples[: len(samples) // chunk * chunk]


def whole(folder, samples, lookahead):
    """The taps and text of one pass with no cache, behind the silence that every stream starts with."""
    network, processor = AutoModelForRNNT.from_pretrained(folder), AutoProcessor.from_pretrained(folder)
    processor.set_num_lookahead_tokens(lookahead)
    inputs = processor(np.pad(samples, (1280 * lookahead + 200, 0)), sampling_rate=16_000)
    kept = slice(lookahead + 1, lookahead + 1 + len(samples) // 1280)

    def blank_the_padding(_, __, frames):
        frames[:, : kept.start, 0] = frames[:, kept.stop :, 0] = 1e4

    network.encoder_projector.register_forward_hook(blank_the_padding)
    with torch.no_grad():
        layers = network.get_audio_features(**inputs, output_hidden_states=True).hidden_states
        tokens = network.generate(**inputs, max_new_tokens=999).sequences
    taps = torch.stack([layers[index][0, kept] for index in (2, 4, 6, 8)], dim=1)
    return taps, processor.decode(tokens[0], skip_special_tokens=True)


async def finals(transcriber):
    return [heard.text async for heard in transcriber.transcripts() if heard.final]


@pytest.mark.parametrize("lookahead", [0, 1, 6])
def test_streamed_taps_and_words_equal_the_whole_clips(folder, lookahead):
    nemotron = Nemotron(folder, lookahead=lookahead)
    samples = clip("I would like to move my appointment to Friday.", nemotron.chunk)
    state, hypothesis = nemotron.start(), Hypothesis()
    steps = [nemotron.encode(chunk, state) for chunk in samples.reshape(-1, nemotron.chunk)]
    text = "".join(nemotron.decode(frames, hypothesis) for _, frames in steps)
    expected_taps, expected_text = whole(folder, samples, lookahead)
    np.testing.assert_allclose(np.concatenate([taps for taps, _ in steps]), expected_taps, atol=1e-4)
    assert text.strip() == expected_text.strip() and len(set(text)) > 4


def test_features_depend_on_neither_the_division_nor_other_streams(nemotron, monkeypatch):
    audio = np.stack(
        [clip("Hello, is that the clinic?")[:40960], clip("No, not that one, the other.")[:40960]]
    )
    alone = [nemotron.step(samples[None], [nemotron.start()])[0][0] for samples in audio]
    monkeypatch.setattr(model, "LONGEST_PASS", 5)
    states, parts = [nemotron.start(), nemotron.start()], []
    for part in np.split(audio, [2560, 3 * 2560, 15 * 2560], axis=1):
        features, states = nemotron.step(part, states)
        parts.append(features)
    np.testing.assert_allclose(np.concatenate(parts, axis=1), alone, atol=1e-4)


def test_the_identity_follows_the_weights_and_the_lookahead(folder, nemotron, tmp_path):
    others = Nemotron(folder, lookahead=0), Nemotron(write_nemotron(tmp_path, seed=1))
    assert Nemotron(folder).identity == nemotron.identity not in [other.identity for other in others]


def test_another_kind_of_model_or_lookahead_is_refused(folder, tmp_path):
    GPT2Config().save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="gpt2 model"):
        Nemotron(tmp_path)
    with pytest.raises(ValueError, match="Supported values"):
        Nemotron(folder, lookahead=2)


async def test_calls_share_the_model_and_lose_no_text(nemotron):
    clips = [clip("Hello, is that the clinic?"), clip("No, not that one, the other.")]
    transcribers = [Transcriber(nemotron) for _ in clips]
    reading = asyncio.gather(*map(finals, transcribers))
    for at in range(0, max(map(len, clips)), 1000):
        for transcriber, samples in zip(transcribers, clips, strict=True):
            transcriber.hear(samples[at : at + 1000], 16_000)
        await asyncio.sleep(0.002)
    for transcriber in transcribers:
        transcriber.end()
    for heard, samples in zip(await reading, clips, strict=True):
        text = nemotron.decode(nemotron.encode(samples, nemotron.start())[1], Hypothesis())
        assert heard and "".join(heard).replace(" ", "") == text.replace(" ", "")


async def test_words_become_final_when_the_audio_stops_arriving(nemotron):
    transcriber = Transcriber(nemotron)
    transcriber.hear(resample(speech("Hello there").samples, 16_000, 8_000), 8_000)
    async with asyncio.timeout(30):
        assert await anext(heard async for heard in transcriber.transcripts() if heard.final)


async def test_the_adapter_scores_from_the_recognisers_pass_as_from_its_own(folder, nemotron, tmp_path):
    shared = Nemotron(folder, adapter=write_adapter(tmp_path / "adapter.onnx", nemotron))
    transcriber, alone = Transcriber(shared), Stream(shared.adapter, background=False)
    taps, reading, scores = transcriber.acoustic_source, asyncio.create_task(finals(transcriber)), []
    for index, chunk in enumerate(clip("Hello, is that the clinic?").reshape(-1, 2560)[:10]):
        for source in (taps, alone):
            source.hear(chunk, agent_speaking=index < 5)
        scores.append(alone.p_end())
        transcriber.hear(chunk, 16_000)
        await asyncio.to_thread(taps.caught_up.wait, 30)
        assert taps.p_end() == pytest.approx(scores[-1], abs=1e-5)
    reading.cancel()
    assert np.ptp(scores) > 1e-3
    taps.hear(np.zeros(16_000, np.float32), agent_speaking=False)  # as when the STT is muted
    with pytest.raises(TimeoutError, match="not being given the audio"):
        taps.p_end()


def test_an_adapter_for_another_encoder_is_refused(folder, nemotron, tmp_path):
    assert Transcriber(nemotron).acoustic_source is None
    with pytest.raises(ValueError, match=r"trained on .* look-ahead 1, not on .* look-ahead 0"):
        Nemotron(folder, adapter=write_adapter(tmp_path / "adapter.onnx", nemotron), lookahead=0)


def test_the_command_line_trains_an_adapter_that_the_model_accepts(folder, tmp_path):
    (corpus := tmp_path / "corpus").mkdir()
    turn = speech(0.3, "I would like", 0.6, "a table for four.", 2.0)
    soundfile.write(corpus / "turn.wav", turn.samples, 16_000)
    row = {"file": "turn.wav", "split": "train", "speech": [[part.start, part.end] for part in turn.parts]}
    (corpus / "clips.jsonl").write_text(json.dumps(row))
    options = [
        "--encoder",
        f"nemotron:{folder}",
        "--hours",
        "0.005",
        "--steps",
        "2",
        "-o",
        str(tmp_path / "run"),
    ]
    result = CliRunner().invoke(app, ["train", "adapter", str(corpus), *options], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert Transcriber(Nemotron(folder, adapter=tmp_path / "run" / "adapter.onnx")).acoustic_source


def test_an_endless_backlog_is_refused(nemotron):
    with pytest.raises(OSError, match="over 600 s"):
        Transcriber(nemotron).hear(np.zeros(601 * 8_000, np.float32), 8_000)


def cut(*chunks):
    """The finals, each with the index of its chunk. A chunk that ends in | is followed by a flush."""
    cutter, found = segments.Segments(), []
    for index, chunk in enumerate(chunks):
        found += [(index, t.text) for t in cutter.add(0.16 * (index + 1), chunk.rstrip("|")) if t.final]
        if chunk.endswith("|"):
            cutter.flush(0.16 * (index + 1))
    return found


def test_a_flush_waits_for_the_end_of_a_late_word():
    assert cut(" on", " Fri|", "", "") == [(2, "on Fri")]
    assert cut(" on", " Fri|", "day", ".", "") == [(4, "on Friday.")]


def test_a_caller_who_goes_on_has_no_word_split():
    assert cut(" on|", " Fri", "", "day", *[""] * 6)[0][1] == "on Friday"


def test_a_late_full_stop_starts_no_transcript():
    assert cut(" Yes|", "", ".", *[""] * 8, ". Go|", "") == [(1, "Yes"), (12, "Go")]


def test_a_monologue_is_cut_between_words():
    cutter = segments.Segments()
    heard = [t for step in range(900) for t in cutter.add(step / 10, "ab" if step % 2 else " cd")]
    heard += cutter.finish()
    assert " ".join(t.text for t in heard if t.final) == " ".join(["cdab"] * 450)
    assert max(len(t.text) for t in heard) <= segments.LONGEST and heard[0] == Transcript("cd", False)
