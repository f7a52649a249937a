"""Connectors A and B, which turn a frozen encoder's states into a frozen LLM's embeddings.

The names of the parameters are those of the released DuplexJev checkpoints.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

FUSION_HEADS = 8


@dataclass(frozen=True, slots=True)
class Shape:
    """`stack` encoder frames make one token. `fusion_window`, in frames, makes it connector A.

    `standardise` scales the encoder's features and adds biases. The released connectors have neither;
    those trained here do, which lets them learn in hundreds of steps. `from_middle` swaps the last and
    the middle layer, for an encoder like Whisper's, whose last keeps less of the voice.
    """

    encoder_width: int
    llm_width: int
    hidden: int
    stack: int
    norm_mid: bool = False
    fusion_window: int | None = None
    standardise: bool = False
    from_middle: bool = False


class Connector(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.fusion = Fusion(shape.encoder_width, shape.fusion_window) if shape.fusion_window else None
        self.ln_pre = nn.RMSNorm(shape.encoder_width * shape.stack, eps=1e-6)
        self.linear_1 = nn.Linear(shape.encoder_width * shape.stack, shape.hidden, bias=shape.standardise)
        self.ln_mid = nn.RMSNorm(shape.hidden // 2, eps=1e-6) if shape.norm_mid else nn.Identity()
        self.linear_2 = nn.Linear(shape.hidden // 2, shape.llm_width, bias=shape.standardise)
        self.ln_post = nn.Identity() if shape.norm_mid else nn.RMSNorm(shape.llm_width, eps=1e-6)
        self.register_buffer("mean", torch.zeros(shape.encoder_width), persistent=shape.standardise)
        self.register_buffer("deviation", torch.ones(shape.encoder_width), persistent=shape.standardise)

    def forward(self, clips: list[Tensor]) -> list[Tensor]:
        """Each clip's [3, frames, width] states, as `Encoder` gives them, to [tokens, LLM width]."""
        lengths = [states.shape[1] for states in clips]
        used = ([2, 1, 0] if self.shape.from_middle else [0, 1, 2])[: 3 if self.fusion else 1]
        layers = torch.cat([states[used] for states in clips], dim=1).float()
        frames = (layers[0] - self.mean) / self.deviation
        if self.fusion:
            frames = frames + self.fusion(layers, lengths)
        padded = [functional.pad(x, (0, 0, 0, -len(x) % self.shape.stack)) for x in frames.split(lengths)]
        stacked = torch.cat(padded).reshape(-1, self.shape.stack * self.shape.encoder_width)
        value, gate = self.linear_1(self.ln_pre(stacked)).float().chunk(2, dim=-1)
        tokens = self.ln_post(self.linear_2(self.ln_mid(value * functional.silu(gate))).float())
        return list(tokens.split([len(clip) // self.shape.stack for clip in padded]))


class Fusion(nn.Module):
    """Connector A's addition: the last layer asks, a late one is the key, and a middle one answers."""

    def __init__(self, width: int, window: int) -> None:
        super().__init__()
        self.window = window
        self.ln_q, self.ln_k, self.ln_v, self.ln_out = (nn.LayerNorm(width) for _ in range(4))
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (nn.Linear(width, width) for _ in range(4))
        nn.init.zeros_(self.ln_out.weight)  # so that A starts equal to B

    def forward(self, layers: Tensor, lengths: list[int]) -> Tensor:
        """`layers` holds clips of these lengths end to end. A frame sees its own window of its own clip."""
        last, late, middle = layers
        inputs = self.q_proj(self.ln_q(last)), self.k_proj(self.ln_k(late)), self.v_proj(self.ln_v(middle))
        sizes = [min(self.window, n - start) for n in lengths for start in range(0, n, self.window)]
        windows = (x.float().unflatten(1, (FUSION_HEADS, -1)).transpose(0, 1).split(sizes, 1) for x in inputs)
        with torch.autocast(layers.device.type, enabled=False):
            mixed = [functional.scaled_dot_product_attention(*qkv) for qkv in zip(*windows, strict=True)]
        output: Tensor = self.ln_out(self.out_proj(torch.cat(mixed, 1).transpose(0, 1).flatten(1)).float())
        return output
