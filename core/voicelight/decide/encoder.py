"""The frozen speech encoders that connectors read: Whisper's and Qwen3-ASR's."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import WhisperConfig, WhisperFeatureExtractor
from transformers.models.qwen3_asr import Qwen3ASREncoderConfig
from transformers.models.qwen3_asr.modeling_qwen3_asr import Qwen3ASREncoder
from transformers.models.whisper.modeling_whisper import WhisperEncoder

from voicelight.audio import SAMPLE_RATE, Samples

HOP = 160
LONGEST_MEL = 3_000  # longer audio is encoded in pieces


class Encoder:
    """Built from a Transformers config and the encoder's own tensors, so no remote code is run."""

    def __init__(self, config: dict[str, Any], weights: dict[str, Tensor]) -> None:
        kind = config.get("model_type", "")
        self._model: Any
        if kind == "whisper":
            self._model = WhisperEncoder(WhisperConfig.from_dict(config))
            self.mel_per_frame, self.window = 2, LONGEST_MEL // 2
        elif kind.startswith("qwen3_asr_encoder"):
            known = {name: config[name] for name in config.keys() & Qwen3ASREncoderConfig.__annotations__}
            self._model = Qwen3ASREncoder(Qwen3ASREncoderConfig.from_dict(known, attn_implementation="sdpa"))
            blocks = self._model.n_window_infer // (2 * self._model.n_window)
            self.mel_per_frame, self.window = 8, blocks * math.ceil(2 * self._model.n_window / 8)
        else:
            raise ValueError(f"the speech encoder is of type {kind!r}; Whisper and Qwen3-ASR are supported")
        self._model.load_state_dict(weights)
        self._model.eval().requires_grad_(False)
        self.width: int = self._model.config.d_model
        self._mel = WhisperFeatureExtractor(feature_size=self._model.config.num_mel_bins)

    def to(self, device: torch.device) -> None:
        self._model.to(device)

    @torch.no_grad()
    def __call__(self, samples: Samples, stack: int) -> list[Tensor]:
        """For each 30 s of audio, the last, a late and a middle layer, as [3, frames, width].

        Silence is added on the right, up to a whole number of tokens of `stack` frames.
        """
        padded = np.pad(samples, (0, -len(samples) % (HOP * self.mel_per_frame * stack)))
        mel = self._mel(
            padded, sampling_rate=SAMPLE_RATE, padding="longest", truncation=False, return_tensors="pt"
        )
        run = self._whisper if isinstance(self._model, WhisperEncoder) else self._qwen
        pieces = []
        for piece in mel["input_features"].to(self._model.device).split(LONGEST_MEL, dim=-1):
            last, layers = run(piece)
            depth = len(layers) - 1
            pieces.append(torch.stack([last, layers[round(depth * 14 / 18)], layers[depth // 2]]))
        return pieces

    def _whisper(self, mel: Tensor) -> tuple[Tensor, list[Tensor]]:
        # Whisper's own forward insists on 30 s of input, most of which would be padding.
        model = self._model
        x = functional.gelu(model.conv2(functional.gelu(model.conv1(mel)))).transpose(1, 2)
        states = [x + model.embed_positions.weight[: x.shape[1]]]
        for layer in model.layers:
            states.append(layer(states[-1], None))
        return model.layer_norm(states[-1])[0], [state[0] for state in states]

    def _qwen(self, mel: Tensor) -> tuple[Tensor, list[Tensor]]:
        padding = (0, -mel.shape[-1] % (2 * self._model.n_window))
        mask = functional.pad(torch.ones_like(mel[:, 0], dtype=torch.int32), padding)
        output = self._model(functional.pad(mel, padding), mask, output_hidden_states=True)
        return output.last_hidden_state, list(output.hidden_states)
