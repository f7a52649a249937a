"""A tiny random `.nemo` file, against NeMo's own whole-clip encoder and greedy decoder. Needs NeMo."""

import io
import tarfile
from copy import deepcopy
from fractions import Fraction

import numpy as np
import pytest
import torch
import yaml

from benchmarks.rig import speech
from voicelight.speech.nemotron import Nemotron
from voicelight.speech.nemotron.model import Hypothesis

asr = pytest.importorskip("nemo.collections.asr")

PIECES = ["<unk>", "▁red", "▁green", "▁blue", "ish", "er"]
CLASSES = {
    "preprocessor": "AudioToMelSpectrogramPreprocessor",
    "encoder": "ConformerEncoder",
    "decoder": "RNNTDecoder",
    "joint": "RNNTJoint",
}
SETTINGS = {
    "preprocessor": {
        "sample_rate": 16_000,
        "normalize": "NA",
        "window_size": 0.025,
        "window_stride": 0.01,
        "features": 16,
        "n_fft": 512,
        "pad_to": 0,
    },
    "encoder": {
        "feat_in": 16,
        "n_layers": 8,
        "d_model": 16,
        "n_heads": 2,
        "use_bias": False,
        "subsampling": "dw_striding",
        "subsampling_factor": 8,
        "subsampling_conv_channels": 4,
        "causal_downsampling": True,
        "att_context_size": [[14, 13], [14, 6], [14, 1], [14, 0]],
        "att_context_style": "chunked_limited",
        "conv_kernel_size": 9,
        "conv_norm_type": "layer_norm",
        "conv_context_size": "causal",
    },
    "decoder": {"prednet": {"pred_hidden": 16, "pred_rnn_layers": 2}, "vocab_size": len(PIECES)},
    "joint": {
        "jointnet": {"joint_hidden": 16, "activation": "relu", "encoder_hidden": 16, "pred_hidden": 16},
        "num_classes": len(PIECES),
        "vocabulary": PIECES,
    },
}


@pytest.fixture
def parts():
    torch.manual_seed(0)
    built = {name: getattr(asr.modules, kind)(**SETTINGS[name]) for name, kind in CLASSES.items()}
    # As initialised, one token would win at every step, whatever the audio and the decoder's state.
    for weights in built["decoder"].parameters():
        weights.data.normal_()
    built["decoder"].prediction["embed"].weight.data[-1] = 0
    built["joint"].pred.weight.data *= 10
    built["joint"].enc.weight.data *= 3
    built["joint"].joint_net[-1].bias.data[-1] += 1.3
    return torch.nn.ModuleDict(built).eval()


def write(path, tensors, **changes):
    config = deepcopy(SETTINGS)
    for name, kind in CLASSES.items():
        config[name] |= {"_target_": f"nemo.collections.asr.modules.{kind}", **changes.get(name, {})}
    torch.save(tensors, weights := io.BytesIO())
    files = {
        "./model_config.yaml": yaml.safe_dump(config).encode(),
        "./model_weights.ckpt": weights.getvalue(),
    }
    with tarfile.open(path, "w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


@pytest.mark.parametrize(("lookahead", "chunks"), [(0, 1), (1, 1), (1, 9), (6, 1)])
def test_streamed_taps_and_words_equal_the_whole_clips(parts, tmp_path, lookahead, chunks):
    from nemo.collections.asr.parts.submodules.rnnt_greedy_decoding import GreedyRNNTInfer

    nemotron = Nemotron(write(tmp_path / "tiny.nemo", parts.state_dict()), lookahead=lookahead)
    samples, size = (
        speech("I would like to move my appointment to Friday, please.").samples,
        nemotron.chunk * chunks,
    )
    samples = samples[: len(samples) // size * size]
    state = nemotron.start()
    taps, frames = zip(*(nemotron.encode(part, state) for part in samples.reshape(-1, size)), strict=True)
    text = nemotron.decode(torch.cat(frames), Hypothesis())

    layers = []
    for layer in parts.encoder.layers[1::2]:
        layer.register_forward_hook(lambda _, __, output: layers.append(output[0]))
    parts.encoder.set_default_att_context_size([14, lookahead])
    signal = torch.from_numpy(np.pad(samples, (1280 * lookahead + 200, 0)))[None]
    kept = slice(lookahead + 1, lookahead + 1 + len(samples) // 1280)
    with torch.no_grad():
        mel, length = parts.preprocessor(input_signal=signal, length=torch.tensor([signal.shape[1]]))
        encoded = parts.encoder(audio_signal=mel, length=length)[0][..., kept]
        greedy = GreedyRNNTInfer(parts.decoder, parts.joint, len(PIECES), max_symbols_per_step=10)
        [[best]] = greedy(encoder_output=encoded, encoded_lengths=torch.tensor([encoded.shape[2]]))
    np.testing.assert_allclose(np.concatenate(taps), torch.stack(layers, dim=1)[kept], atol=1e-4)
    assert text == "".join(PIECES[token] for token in best.y_sequence if token).replace("▁", " ")
    assert len(set(best.y_sequence.tolist())) > 1 and len(best.y_sequence) < 10 * encoded.shape[2]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"encoder": {"_target_": "collections.Counter"}}, "not a ConformerEncoder"),
        ({"preprocessor": {"normalize": "per_feature"}}, "normalize is 'per_feature'"),
        ({"encoder": {"n_layers": 9}}, "layers.8"),
        ({"encoder": {"att_context_size": [14, 6]}}, r"look-ahead of \[6\]"),
    ],
)
def test_a_config_that_does_not_fit_is_refused(parts, tmp_path, changes, reason):
    with pytest.raises(ValueError, match=reason):
        Nemotron(write(tmp_path / "other.nemo", parts.state_dict(), **changes))


def test_only_tensors_are_read(parts, tmp_path):
    with pytest.raises(ValueError, match="more than tensors"):
        Nemotron(write(tmp_path / "object.nemo", parts.state_dict() | {"extra": Fraction(1, 2)}))
    (tmp_path / "text.nemo").write_text("not an archive")
    with pytest.raises(ValueError, match="not a NeMo streaming RNN-T checkpoint"):
        Nemotron(tmp_path / "text.nemo")
