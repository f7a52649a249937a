"""Checkpoints in the layout of Ultravox and DuplexJev, read as data: their code is never run."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor
from transformers.utils.hub import cached_file

from voicelight.audio import Samples
from voicelight.decide.connector import Connector, Shape
from voicelight.decide.encoder import LONGEST_MEL, Encoder

FORMAT = 1
_PROJECTOR, _TOWER, _LLM = "multi_modal_projector.", "audio_tower.", "language_model."


@dataclass(frozen=True)
class Ear:
    """An encoder and its connector: audio in, the LLM's embeddings out."""

    encoder: Encoder
    connector: Connector
    full_length: bool = True

    def to(self, device: torch.device) -> None:
        self.encoder.to(device)
        self.connector.to(device)

    @torch.no_grad()
    def __call__(self, samples: Samples) -> Tensor:
        stack = self.connector.shape.stack
        pieces = self.connector(self.encoder(samples, stack))
        if self.full_length:
            return torch.cat(pieces)
        # Older checkpoints were trained on 12.5 frames a second, of the 13 that their encoder gives.
        step = self.encoder.mel_per_frame * stack
        mel = math.ceil(len(samples) / 160 / step) * step
        lengths = (min(LONGEST_MEL, mel - start) for start in range(0, mel, LONGEST_MEL))
        return torch.cat([piece[: math.ceil(n / step)] for piece, n in zip(pieces, lengths, strict=True)])


class Checkpoint:
    """A hub name or folder."""

    def __init__(self, name: str | Path) -> None:
        wanted = ["*.json", "*.safetensors", "*.txt", "*.jinja"]
        self.name = str(name)
        self.folder = Path(
            name if Path(name).is_dir() else snapshot_download(self.name, allow_patterns=wanted)
        )
        self.config: dict[str, Any] = json.loads((self.folder / "config.json").read_bytes())
        if self.config.get("voicelight_format", FORMAT) != FORMAT:
            raise ValueError(f"{name} is not in version {FORMAT} of the connector format: train it again")

    def tensors(self, prefix: str) -> dict[str, Tensor]:
        found: dict[str, Tensor] = {}
        for path in sorted(self.folder.glob("*.safetensors")):
            with safe_open(path, "pt") as file:
                names = [name for name in list(file.keys()) if name.startswith(prefix)]
                found |= {name.removeprefix(prefix): file.get_tensor(name) for name in names}
        return found

    def llm_tensors(self) -> dict[str, Tensor]:
        """The LLM of a complete model. A connector's checkpoint has none, and names its LLM."""
        return self.tensors(_LLM)

    def encoder(self) -> Encoder:
        """This checkpoint as an encoder alone, or the encoder of a whole Whisper."""
        return Encoder(self.config, self.tensors("model.encoder.") or self.tensors(""))

    def ear(self) -> Ear:
        config, tower, weights = self.config, self.tensors(_TOWER), self.tensors(_PROJECTOR)
        if "linear_2.weight" not in weights or config.get("projector_act", "swiglu") != "swiglu":
            raise ValueError(f"{self.name} holds no SwiGLU connector in safetensors")
        encoder_config = config.get("audio_config", {})
        if source := config.get("audio_model_id"):
            base = Checkpoint(source)
            encoder_config, tower = base.config, (base.tensors("model.encoder.") or base.tensors("")) | tower
        fusion = {name: tower.pop(name) for name in list(tower) if name.startswith("fusion.")}
        try:
            encoder = Encoder(encoder_config, tower)
            shape = Shape(
                encoder_width=encoder.width,
                llm_width=len(weights["linear_2.weight"]),
                hidden=len(weights["linear_1.weight"]),
                stack=config.get("stack_factor", 8),
                norm_mid="ln_mid.weight" in weights,
                fusion_window=encoder.window if fusion else None,
                standardise="mean" in weights,
                from_middle=config.get("audio_layer") == "middle",
            )
            connector = Connector(shape).eval()
            connector.load_state_dict(weights | fusion)
        except RuntimeError as error:
            raise ValueError(
                f"{self.name} does not fit its encoder: {' '.join(str(error).split())[:300]}"
            ) from None
        return Ear(encoder, connector, config.get("audio_full_length", False))


def save(connector: Connector, folder: Path, *, encoder: str, llm: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    tensors = {
        (_TOWER if name.startswith("fusion.") else _PROJECTOR) + name: tensor.half()
        for name, tensor in connector.state_dict().items()
    }
    save_file(tensors, folder / "model.safetensors")
    config = {
        "voicelight_format": FORMAT,
        "model_type": "ultravox",
        "audio_model_id": encoder,
        "text_model_id": llm,
        "hidden_size": connector.shape.hidden,
        "stack_factor": connector.shape.stack,
        "projector_ln_mid": connector.shape.norm_mid,
        "audio_full_length": True,
        "audio_layer": "middle" if connector.shape.from_middle else "last",
    }
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")


def token_embeddings(model: str | Path) -> Tensor:
    """An LLM's input embeddings. Of a model in shards, only the one that holds them is downloaded."""
    name, shard = "model.embed_tokens.weight", "model.safetensors"
    if index := cached_file(model, f"{shard}.index.json", _raise_exceptions_for_missing_entries=False):
        shard = json.loads(Path(index).read_bytes())["weight_map"][name]
    with safe_open(str(cached_file(model, shard)), "pt") as file:
        table: Tensor = file.get_tensor(name)
    return table
