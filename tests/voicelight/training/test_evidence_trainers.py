"""Each trainer writes a file from which the runtime gives what was taught."""

import json

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from benchmarks.rig import speech
from voicelight.cli import app
from voicelight.evidence.ending.fusion import Fusion
from voicelight.evidence.runtime import logistic
from voicelight.evidence.voice import onset
from voicelight.evidence.wording import Wording
from voicelight.training import fusion
from voicelight.training import onset as onset_training
from voicelight.training.augment import hiss
from voicelight.training.onset_scenes import Scenes, speech_mask

UTTERANCES = [
    {"speaker": "assistant", "text": "How can I help?", "act": "inform", "start": 0, "end": 9},
    {"speaker": "user", "text": "Yeah.", "act": "backchannel", "start": 1, "end": 2},
    {"speaker": "assistant", "text": "Go ahead."},
    {"speaker": "user", "text": "Please send it to the office.", "act": "inform", "start": 5, "end": 7},
]


def train_wording(data):
    return CliRunner().invoke(app, ["train", "wording", str(data), "-o", str(data / "wording.npz")])


def test_wording_is_learnt_from_a_corpus_saved_on_windows(tmp_path):
    (tmp_path / "dialogue").mkdir()
    rows = [json.dumps({"id": str(i), "split": "train", "utterances": UTTERANCES}) for i in range(150)]
    (tmp_path / "dialogue/calls.jsonl").write_text("\n".join(rows), "utf-8-sig", newline="\r\n")
    assert train_wording(tmp_path).exit_code == 0
    wording = Wording(tmp_path / "wording.npz")
    assert wording.p_end("Please send it to the") < 0.5 < wording.p_end("Please send it to the office")
    assert wording.p_backchannel("Please send it") < 0.5 < wording.p_backchannel("Yeah")
    assert isinstance(train_wording(tmp_path).exception, FileExistsError)


@pytest.mark.parametrize(
    ("line", "cause"), [("{", "is not JSON lines"), ('{"split": "train"}', "utterances")]
)
def test_a_broken_corpus_is_named(tmp_path, line, cause):
    (tmp_path / "dialogue").mkdir()
    (tmp_path / "dialogue/calls.jsonl").write_text(line)
    error = train_wording(tmp_path).exception
    assert isinstance(error, ValueError) and "calls.jsonl" in str(error) and cause in str(error)


def test_the_onset_net_runs_hop_by_hop_as_it_was_trained(tmp_path, monkeypatch):
    rng, words = np.random.default_rng(0), speech(0.3, "Wait, that is wrong.", 0.3).samples
    noises = [hiss(32_000, rng)]
    scenes = Scenes([(words, speech_mask(words))], noises, noises, [], rng)
    audio, mask = scenes.scene(onset_training.SCENE_HOPS)
    monkeypatch.setattr(scenes, "scene", lambda _: (audio.clip(-1, 1), mask))
    monkeypatch.setattr(onset_training, "STEPS", 20)
    inputs, labels, weights = (tensor[None] for tensor in onset_training.example(scenes))
    net = onset_training.fit(inputs, labels, weights)
    # So little training leaves an output too flat to compare.
    net.load_state_dict(
        {name: value + 0.1 * torch.randn_like(value) for name, value in net.state_dict().items()}
    )
    onset_training.save(net, tmp_path / "onset.npz")
    saved = onset.net(tmp_path / "onset.npz")
    monkeypatch.setattr(onset, "net", lambda: saved)
    monkeypatch.setattr(onset, "HARMLESS_OFFSET", 1)

    streamed = np.array([frame.p_speech for frame in onset.FrameClassifier().push(audio)])
    with torch.no_grad():
        whole = net(inputs.float(), None)[0].sigmoid()[0].numpy()
    assert np.abs(streamed - whole).mean() < 0.1 * whole.std()


def test_a_source_weighs_more_when_its_twin_is_missing(tmp_path):
    rng = np.random.default_rng(0)
    pauses = [
        fusion.Pause("", "", {"a": p, "b": p}, None if rng.random() < p else 0.5)
        for p in map(logistic, rng.normal(0, 1.5, 3000))
    ]
    fusion.fit(pauses).save(tmp_path / "fusion.json")
    fused = Fusion.read(tmp_path / "fusion.json")
    for sources in ({"a": 0.8, "b": 0.8}, {"a": 0.8}, {"b": 0.8, "unknown": 0.1}):
        assert fused(sources) == pytest.approx(0.8, abs=0.04)
