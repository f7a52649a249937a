"""The adapter in PyTorch, as in the Voice-Light paper."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from voicelight.evidence.adapter import HEADS

TAP_WIDTH, WIDTH, KERNEL = 32, 64, 5
DROPOUT = 0.35


class CausalConvolution(nn.Module):
    """Residual and depthwise-separable."""

    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.reach = (KERNEL - 1) * dilation
        self.in_time = nn.Conv1d(WIDTH, WIDTH, KERNEL, dilation=dilation, groups=WIDTH)
        self.across = nn.Linear(WIDTH, WIDTH)

    def forward(self, x: Tensor, before: Tensor) -> tuple[Tensor, Tensor]:
        seen = torch.cat([before, x], dim=1)
        change = functional.gelu(self.across(self.in_time(seen.transpose(1, 2)).transpose(1, 2)))
        return x + functional.dropout(change, DROPOUT, self.training), seen[:, -self.reach :]


class Network(nn.Module):
    mean: Tensor
    spread: Tensor

    def __init__(self, taps: int, width: int) -> None:
        super().__init__()
        self.width = width
        # A few channels of a Transformer are far larger than the rest, even after a layer norm.
        self.register_buffer("mean", torch.zeros(taps, width))
        self.register_buffer("spread", torch.ones(taps, width))
        self.taps = nn.ModuleList(nn.Linear(width, TAP_WIDTH) for _ in range(taps))
        self.fuse = nn.Linear(taps * TAP_WIDTH, WIDTH)
        self.convolutions = nn.ModuleList(CausalConvolution(dilation) for dilation in (1, 2))
        self.gru = nn.GRU(WIDTH + 1, WIDTH, batch_first=True)
        self.heads = nn.Linear(WIDTH, len(HEADS))

    def standardise(self, features: Tensor) -> None:
        normal = functional.layer_norm(features, (self.width,))
        self.mean, self.spread = normal.mean(dim=0), normal.std(dim=0) + 0.01

    def start(self, streams: int) -> list[Tensor]:
        return [torch.zeros(streams, reach, WIDTH) for reach in (KERNEL - 1, 2 * (KERNEL - 1), 1)]

    def logits(self, features: Tensor, speaking: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        """[streams, frames, HEADS], then the next state."""
        normal = functional.layer_norm(features, (self.width,))
        taps = []
        for i, tap in enumerate(self.taps):
            assert isinstance(tap, nn.Linear)
            # Scaling the weights is far less work than scaling the features.
            weight = tap.weight / self.spread[i]
            taps.append(functional.linear(normal[:, :, i], weight) + (tap.bias - weight @ self.mean[i]))
        x = functional.dropout(functional.gelu(torch.cat(taps, dim=2)), DROPOUT, self.training)
        x, after = self.fuse(x), []
        for convolution, before in zip(self.convolutions, state, strict=False):
            x, kept = convolution(x, before)
            after.append(kept)
        x, last = self.gru(torch.cat([x, speaking[:, :, None]], dim=2), state[-1].transpose(0, 1))
        return self.heads(functional.dropout(x, DROPOUT, self.training)), *after, last.transpose(0, 1)

    def forward(self, features: Tensor, speaking: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        logits, *after = self.logits(features, speaking, *state)
        return logits.sigmoid(), *after
