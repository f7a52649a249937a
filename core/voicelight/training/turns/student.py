"""The small encoder in PyTorch: Whisper's layers, causal, at 25 tokens a second.

Whisper's absolute positions give way to a bias for each distance, so a stream can run for ever and
no feature says how long a clip has lasted.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from voicelight.evidence.ending.smart_turn import MEL

LOOK_BACK = 32  # Tokens of 40 ms.


class Layer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.self_attn_layer_norm, self.final_layer_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.fc1, self.fc2 = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        slopes = 0.5 ** torch.arange(heads)
        self.by_distance = nn.Parameter(-slopes[:, None] * torch.arange(LOOK_BACK + 1))

    def forward(self, x: Tensor, keys: Tensor, values: Tensor, distance: Tensor) -> tuple[Tensor, ...]:
        size = keys.shape[-1]
        qkv = self.qkv(self.self_attn_layer_norm(x)).reshape(x.shape[0], -1, 3 * self.heads, int(size))
        query, key, value = qkv.transpose(1, 2).split(self.heads, dim=1)
        keys, values = torch.cat([keys, key], dim=2), torch.cat([values, value], dim=2)
        bias = functional.pad(self.by_distance, (0, 1), value=-1e4)[:, distance]
        scores = query @ keys.transpose(2, 3) * int(size) ** -0.5
        heard = (scores + bias.to(scores.dtype)).softmax(dim=-1) @ values
        x = x + self.out(heard.transpose(1, 2).flatten(2))
        x = x + self.fc2(functional.gelu(self.fc1(self.final_layer_norm(x))))
        return x, keys[:, :, -LOOK_BACK:], values[:, :, -LOOK_BACK:]


class Student(nn.Module):
    mel: Tensor

    def __init__(self, width: int = 384, heads: int = 6, layers: int = 4) -> None:
        super().__init__()
        self.width, self.heads = width, heads
        self.register_buffer("mel", torch.tensor(MEL), persistent=False)
        # The convolutions are written as matrix products, which have the fast int8 kernels.
        self.conv1, self.conv2 = nn.Linear(3 * MEL.shape[1], width), nn.Linear(3 * width, width)
        self.merge = nn.Linear(2 * width, width)
        self.layers = nn.ModuleList(Layer(width, heads) for _ in range(layers))

    @classmethod
    def like(cls, whisper: Any, positions: int) -> "Student":
        """Starts as near as it can to a Whisper encoder that hears this many positions."""
        config, theirs = whisper.config, whisper.state_dict()
        student = cls(config.d_model, config.encoder_attention_heads, config.encoder_layers)
        ours = student.state_dict()
        ours |= {name: theirs[name] for name in ours.keys() & theirs.keys()}
        for name in ("conv1.weight", "conv2.weight"):
            ours[name] = theirs[name].transpose(1, 2).flatten(1)
        ours["merge.weight"] = torch.eye(student.width).repeat(1, 2) / 2
        ours["merge.bias"] = theirs["embed_positions.weight"][:positions].mean(dim=0)
        for i in range(len(student.layers)):
            for kind in ("weight", "bias"):
                q, k, v, out = (f"layers.{i}.self_attn.{part}_proj.{kind}" for part in ("q", "k", "v", "out"))
                parts = [theirs[q], theirs.get(k, torch.zeros(student.width)), theirs[v]]
                ours[f"layers.{i}.qkv.{kind}"], ours[f"layers.{i}.out.{kind}"] = torch.cat(parts), theirs[out]
        student.load_state_dict(ours)
        return student

    def start(self, streams: int, dtype: torch.dtype = torch.float32) -> list[Tensor]:
        shape = streams, self.heads, LOOK_BACK, self.width // self.heads
        return [torch.zeros(shape, dtype=dtype) for _ in range(2 * len(self.layers))]

    def tokens(self, power: Tensor, caches: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """Each layer's output, and the next caches."""
        x = torch.log10(power @ self.mel + 1e-7) / 4 + 1
        x = functional.gelu(self.conv1(torch.cat([x[:, :-2], x[:, 1:-1], x[:, 2:]], dim=2)))
        x = functional.gelu(self.conv2(torch.cat([x[:, :-2:2], x[:, 1:-1:2], x[:, 2::2]], dim=2)))
        x = self.merge(x.reshape(x.shape[0], -1, 2 * self.width)).float()
        places = torch.arange(x.shape[1] + LOOK_BACK)
        distance = places[LOOK_BACK:, None] - places
        distance = torch.where(distance < 0, LOOK_BACK + 1, distance).clamp(max=LOOK_BACK + 1)
        outputs, kept = [], []
        for i, layer in enumerate(self.layers):
            x, keys, values = layer(x, caches[2 * i], caches[2 * i + 1], distance)
            outputs.append(x)
            kept += [keys, values]
        return outputs, kept

    def forward(self, power: Tensor, *caches: Tensor) -> tuple[Tensor, ...]:
        """Features as [streams, frames, layers, width], then the next caches."""
        outputs, kept = self.tokens(power, list(caches))
        taps = torch.stack(outputs, dim=2)
        return (taps[:, ::2] + taps[:, 1::2]) / 2, *kept
