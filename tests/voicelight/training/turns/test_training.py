"""The trainers, on tiny models, and their exports."""

import numpy as np
import pytest
import torch
from transformers import WhisperConfig, WhisperModel

from voicelight.audio import SAMPLE_RATE
from voicelight.evidence.adapter import Adapter, Stream
from voicelight.evidence.encoder import FRAME, SmallEncoder, spectra
from voicelight.training.turns import resumable
from voicelight.training.turns.corpus import Clip, write_corpus
from voicelight.training.turns.distil import power_of
from voicelight.training.turns.export import export_adapter, export_encoder
from voicelight.training.turns.network import Network
from voicelight.training.turns.student import Student


@pytest.fixture(autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


class Bands:
    """Another encoder altogether: no state, one tap, and two frames to a chunk."""

    identity, chunk = "bands", 2 * FRAME

    def start(self):
        return None

    def step(self, audio, states):
        frames = audio.reshape(-1, FRAME)
        power = spectra(frames).mean(axis=1)[:, :48].reshape(len(audio), -1, 1, 16, 3).sum(axis=4)
        return np.log(power + 1e-9), list(states)


def hum(pitch, seconds):
    return 0.2 * np.sin(2 * np.pi * pitch * np.arange(seconds * SAMPLE_RATE) / SAMPLE_RATE, dtype=np.float32)


@pytest.fixture
def tones(save, tmp_path):
    """A language in which a high note holds the floor and a low one gives it up."""
    quiet = np.random.default_rng(0).normal(0, 1e-3, SAMPLE_RATE // 2).astype(np.float32)
    file = save(
        tmp_path / "tones/1.wav", np.concatenate([quiet, hum(1400, 0.5), quiet, hum(300, 0.5), quiet])
    )
    speech = [(0.5, 1), (1.5, 2)]
    write_corpus(
        file.parent, [Clip(file=file, split=split, speech=speech) for split in ["train", "dev"] * 20]
    )
    return file.parent


def test_onnx_agrees_with_pytorch(lay, tmp_path):
    torch.manual_seed(0)
    student, network = Student(128, 2, 2), Network(2, 128)
    audio = lay([(0.2, "I want to book"), (2.2, "a table for two")], 4)[None]
    speaking = np.linspace(0, 1, 50, dtype=np.float32)[None]
    export_encoder(student, tmp_path / "encoder.onnx")
    encoder = SmallEncoder(tmp_path / "encoder.onnx")
    export_adapter(network, encoder.identity, tmp_path / "adapter.onnx")
    adapter = Adapter(tmp_path / "adapter.onnx", encoder)
    with torch.no_grad():
        features = student(power_of(audio), *student.start(1))[0]
        heads = network(features, torch.tensor(speaking), *network.start(1))[0]
    exported, _ = encoder.step(audio, [encoder.start()])
    assert np.abs(exported - features.numpy()).max() < 0.05 * features.std()
    assert adapter.heads(features.numpy(), speaking, [adapter.start()])[0] == pytest.approx(
        heads.numpy(), abs=1e-4
    )
    assert (tmp_path / "encoder.onnx").stat().st_size < 1.5 * sum(p.numel() for p in student.parameters())


def test_an_adapter_learns_on_any_encoder(voicelight, tones, tmp_path, monkeypatch):
    monkeypatch.setattr(resumable, "Bands", Bands, raising=False)
    command = (
        "train",
        "adapter",
        tones,
        "--encoder",
        f"{resumable.__name__}:Bands",
        "--hours",
        0.04,
        "-o",
        tmp_path / "run",
    )
    assert "tones: AUROC 1.000 on dev" in voicelight(*command, "--steps", 40)
    adapter = Adapter(tmp_path / "run/adapter.onnx", Bands())
    for pitch, finished in ((1400, False), (300, True)):
        stream = Stream(adapter)
        sound = np.pad(hum(pitch, 0.56), (7 * FRAME, 2 * FRAME))
        stream.hear(sound + np.random.default_rng(1).normal(0, 1e-3, len(sound)), agent_speaking=False)
        assert (stream.p_end() > 0.5) == finished
    with pytest.raises(FileExistsError, match="other data or settings"):
        voicelight(*command, "--steps", 41)


def test_an_encoder_is_distilled_from_a_whisper(voicelight, tones, tmp_path):
    sizes = {
        f"{side}_{name}": n
        for side in ("encoder", "decoder")
        for name, n in (("layers", 2), ("ffn_dim", 128))
    }
    config = WhisperConfig(d_model=32, encoder_attention_heads=2, decoder_attention_heads=2, **sizes)
    WhisperModel(config).save_pretrained(tmp_path / "whisper")
    identities = set()
    for steps in (1, 3):
        run = tmp_path / f"run{steps}"
        voicelight("train", "encoder", tones, "--teacher", tmp_path / "whisper", "--steps", steps, "-o", run)
        encoder = SmallEncoder(run / "encoder.onnx")
        identities.add(encoder.identity)
    features, _ = encoder.step(hum(300, 0.4)[None], [encoder.start()])
    assert features.shape == (1, 5, 2, 32) and np.isfinite(features).all()
    assert len(identities) == 2


def test_a_resumed_run_equals_an_unbroken_one(tmp_path, monkeypatch):
    monkeypatch.setattr(resumable, "SAVE_EVERY", 4)

    def run(name, dies_after=None):
        torch.manual_seed(0)
        model, calls = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(5, 1)), []

        def loss_of(rng):
            if len(calls) == dies_after:
                raise KeyboardInterrupt
            calls.append(rng)
            return model(torch.tensor(rng.random(5), dtype=torch.float32)).square().sum()

        resumable.optimise(model, [{"params": model.parameters(), "lr": 0.1}], loss_of, 10, tmp_path / name)
        return model[1].weight.tolist(), len(calls)

    with pytest.raises(KeyboardInterrupt):
        run("broken", dies_after=6)
    assert run("broken") == (run("whole")[0], 6)
