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
    """`stack` encoder frames make one token. `fusion_window`, in frames, makes it connector A."""

    encoder_width: int
    llm_width: int
    hidden: int
    stack: int
    norm_mid: bool = False
    fusion_window: int | None = None
    standardise: bool = False


class Connector(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.fusion = Fusion(shape.encoder_width, shape.fusion_window) if shape.fusion_window else None
        self.ln_pre = nn.RMSNorm(shape.encoder_width * shape.stack, eps=1e-6)
        self.linear_1 = nn.Linear(shape.encoder_width * shape.stack, shape.hidden, bias=False)
        self.ln_mid = nn.RMSNorm(shape.hidden // 2, eps=1e-6) if shape.norm_mid else nn.Identity()
        self.linear_2 = nn.Linear(shape.hidden // 2, shape.llm_width, bias=False)
        self.ln_post = nn.Identity() if shape.norm_mid else nn.RMSNorm(shape.llm_width, eps=1e-6)
        self.register_buffer("mean", torch.zeros(shape.encoder_width), persistent=shape.standardise)
        self.register_buffer("deviation", torch.ones(shape.encoder_width), persistent=shape.standardise)

    def forward(self, clips: list[Tensor]) -> list[Tensor]:
        """Each clip's [3, frames, width] states, as `Encoder` gives them, to [tokens, LLM width]."""
        stacked = [self._stack(states.float()) for states in clips]
        value, gate = self.linear_1(self.ln_pre(torch.cat(stacked))).float().chunk(2, dim=-1)
        tokens = self.ln_post(self.linear_2(self.ln_mid(value * functional.silu(gate))).float())
        return list(tokens.split([len(clip) for clip in stacked]))

    def _stack(self, states: Tensor) -> Tensor:
        frames = (states[0] - self.mean) / self.deviation
        if self.fusion:
            frames = frames + self.fusion(*states)
        padded = functional.pad(frames, (0, 0, 0, -len(frames) % self.shape.stack))
        return padded.reshape(-1, self.shape.stack * self.shape.encoder_width)


class Fusion(nn.Module):
    """Connector A's addition: the last layer asks, a late one is the key, and a middle one answers."""

    def __init__(self, width: int, window: int) -> None:
        super().__init__()
        self.window = window
        self.ln_q, self.ln_k, self.ln_v, self.ln_out = (nn.LayerNorm(width) for _ in range(4))
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (nn.Linear(width, width) for _ in range(4))
        nn.init.zeros_(self.ln_out.weight)  # so that A starts equal to B

    def forward(self, last: Tensor, late: Tensor, middle: Tensor) -> Tensor:
        inputs = self.q_proj(self.ln_q(last)), self.k_proj(self.ln_k(late)), self.v_proj(self.ln_v(middle))
        windows = (x.unflatten(1, (FUSION_HEADS, -1)).transpose(0, 1).split(self.window, 1) for x in inputs)
        mixed = [functional.scaled_dot_product_attention(*qkv) for qkv in zip(*windows, strict=True)]
        output: Tensor = self.ln_out(self.out_proj(torch.cat(mixed, 1).transpose(0, 1).flatten(1)).float())
        return output
