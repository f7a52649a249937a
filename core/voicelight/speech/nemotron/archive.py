"""A `.nemo` checkpoint, run by NeMo's modules.

NeMo's own loader builds whichever classes the file's config names. Here the classes are fixed, the
config supplies only their plain arguments, and nothing but tensors is read from the pickle.
"""

import pickle
import tarfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from threading import Lock
from typing import IO, Any

import torch
import yaml
from nemo.collections.asr import modules
from torch import Tensor

_PARTS = {
    "preprocessor": modules.AudioToMelSpectrogramPreprocessor,
    "encoder": modules.ConformerEncoder,
    "decoder": modules.RNNTDecoder,
    "joint": modules.RNNTJoint,
}


class ArchiveNetwork:
    def __init__(self, path: Path, lookahead: int, device: str) -> None:
        try:
            config, tensors = _read(path)
            parts: Any = torch.nn.ModuleDict({name: _build(name, config[name]) for name in _PARTS})
            # A hybrid checkpoint also holds a CTC head, which is not needed.
            parts.load_state_dict({name: tensors[name] for name in parts.state_dict()})
            _check_streams(config)
        except (tarfile.TarError, yaml.YAMLError, LookupError, TypeError, RuntimeError, EOFError) as error:
            raise ValueError(f"{path} is not a NeMo streaming RNN-T checkpoint: {error!r}") from error
        except pickle.UnpicklingError as error:
            raise ValueError(f"{path} holds more than tensors, and was not loaded") from error
        self._parts = parts.eval().to(device)
        self._device = device
        self.encoder = encoder = self._parts.encoder
        contexts = {right: [left, right] for left, right in encoder.att_context_size_all}
        if lookahead not in contexts:
            raise ValueError(f"{path} was trained with a look-ahead of {list(contexts)}, not {lookahead}")
        encoder.set_default_att_context_size(contexts[lookahead])
        self.pieces: Sequence[str] = config["joint"]["vocabulary"]
        self.blank: int = self._parts.decoder.blank_idx
        self.max_symbols: int = config.get("decoding", {}).get("greedy", {}).get("max_symbols") or 10
        # NeMo returns no inner layers, and changes the encoder's settings during a step.
        self._stepping = Lock()
        self._layers: list[Tensor] = []
        for layer in encoder.layers:
            layer.register_forward_hook(lambda _, __, output: self._layers.append(output[0][0]))

    def mel(self, samples: Tensor) -> Tensor:
        signal = samples[None].to(self._device)
        mel: Tensor = self._parts.preprocessor(input_signal=signal, length=self._length(samples))[0]
        return mel[0].T

    def encode(self, mel: Tensor, cache: Any) -> tuple[Sequence[Tensor], Tensor, Any]:
        encoder = self._parts.encoder
        # The subsampling has no cache: it is given some old frames again, and their outputs are dropped.
        earlier, channels, times, lengths = cache or (mel[:0], *encoder.get_initial_cache_state())
        mel = torch.cat([earlier, mel])
        with self._stepping:
            layers = self._layers = []
            output, _, *caches = encoder.cache_aware_stream_step(
                mel.T[None],
                self._length(mel),
                channels,
                times,
                lengths,
                drop_extra_pre_encoded=None if cache else 0,
            )
        earlier = mel[-encoder.streaming_cfg.pre_encode_cache_size[1] :]
        return layers, self._parts.joint.project_encoder(output[0].T), (earlier, *caches)

    def predict(self, token: Tensor, state: Any) -> tuple[Tensor, Any]:
        last = None if state is None else token.view(1, 1)
        output, state = self._parts.decoder.predict(last, state, add_sos=False, batch_size=1)
        return self._parts.joint.project_prednet(output[0, 0]), state

    def joint(self, frame: Tensor, prediction: Tensor) -> Tensor:
        scores: Tensor = self._parts.joint.joint_net(frame + prediction)
        return scores

    def _length(self, sequence: Tensor) -> Tensor:
        return torch.tensor([len(sequence)], device=self._device)


def _read(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    with tarfile.open(path) as archive:
        config = yaml.safe_load(_member(archive, "model_config.yaml"))
        return config, torch.load(_member(archive, "model_weights.ckpt"), "cpu", weights_only=True)


def _member(archive: tarfile.TarFile, name: str) -> IO[bytes]:
    for member in archive:
        if (
            member.isfile()
            and PurePosixPath(member.name).name == name
            and (file := archive.extractfile(member))
        ):
            return file
    raise KeyError(name)


def _build(name: str, section: dict[str, Any]) -> Any:
    arguments, kind = dict(section), _PARTS[name]
    if str(target := arguments.pop("_target_")).rpartition(".")[2] != kind.__name__:
        raise TypeError(f"its {name} is a {target}, not a {kind.__name__}")
    return kind(**arguments)


def _check_streams(config: dict[str, Any]) -> None:
    """With other settings a stream would run, and quietly give other words than the whole clip."""
    needed = {
        "preprocessor": {
            "sample_rate": 16_000,
            "window_stride": 0.01,
            "window_size": 0.025,
            "normalize": "NA",
        },
        "encoder": {
            "att_context_style": "chunked_limited",
            "causal_downsampling": True,
            "conv_context_size": "causal",
            "subsampling_factor": 8,
        },
    }
    for name, settings in needed.items():
        for key, value in settings.items():
            if (found := config[name][key]) != value and not (key == "normalize" and found is None):
                raise TypeError(f"{name}.{key} is {found!r}, not {value!r}")
    if config["joint"].get("num_extra_outputs"):
        raise TypeError("it predicts durations too")
