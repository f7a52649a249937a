"""Trains the net in `evidence/voice/onset.py`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from rich.progress import track
from torch import Tensor, nn

from voicelight.evidence.voice.onset import BANDS, HOP, INPUTS, WINDOW, net_input
from voicelight.training.loop import descend
from voicelight.training.onset_scenes import Scenes, silero_by_hop, widen

SCENE_HOPS, PIECE_HOPS = 1000, 125
SCENES, STEPS, BATCH = 1800, 3200, 32


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.bands, self.mix = nn.Linear(INPUTS, 96), nn.Linear(96, 48)
        self.gru, self.out = nn.GRU(48, 64, batch_first=True), nn.Linear(64, 1)

    def forward(self, x: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor]:
        x, last = self.gru(self.mix(self.bands(x).relu()).relu(), state)
        return self.out(x)[..., 0], last


def example(scenes: Scenes) -> tuple[Tensor, Tensor, Tensor]:
    """A scene's inputs, labels and weights, by hop."""
    audio, speech = scenes.scene(SCENE_HOPS)
    windows = sliding_window_view(np.pad(audio, (WINDOW - HOP, 0)), WINDOW)[::HOP]
    inputs = net_input(windows, silero_by_hop(audio)[:, None])
    # What counts is a word's first moments, and sounds that are nowhere near a word.
    early = speech & widen(~widen(speech, 0, 10), 0, 8)
    weights = np.where(speech, np.where(early, 2, 0.6), np.where(widen(speech, 4, 8), 0.4, 2))
    return torch.tensor(inputs).half(), torch.tensor(speech).float(), torch.tensor(weights).float()


def losses(net: Net, inputs: Tensor, labels: Tensor, weights: Tensor) -> Iterator[Tensor]:
    """Scenes are heard piece by piece, and the net's state goes on from one piece to the next."""
    state: Tensor | None = None
    for step in track(range(STEPS), "Training"):
        start = step * PIECE_HOPS % SCENE_HOPS
        if start == 0:
            batch = torch.randint(len(inputs), (BATCH,))
            # A call starts with no state, but soon has a long past.
            state = None if state is None else state * (torch.rand(BATCH, 1) < 0.5)
        piece = batch, slice(start, start + PIECE_HOPS)
        x = inputs[piece].float()
        x[..., :BANDS] += 0.06 * torch.randn(BATCH, 1, BANDS)
        # A gap in the spectrum keeps the net from knowing each recording by heart.
        gap = (torch.arange(BANDS) - BANDS * torch.rand(BATCH, 1, 1)).abs() < 4 * torch.rand(BATCH, 1, 1)
        x[..., :BANDS] -= 0.5 * gap
        logits, last = net(x, state)
        state = last.detach()
        # One confident frame of noise is a needless duck, so those cost extra.
        alarm = 1 + 4 * (1 - labels[piece]) * logits.detach().sigmoid() ** 2
        yield nn.functional.binary_cross_entropy_with_logits(logits, labels[piece], weights[piece] * alarm)


def fit(inputs: Tensor, labels: Tensor, weights: Tensor) -> Net:
    torch.manual_seed(0)
    net = Net()
    optimiser = torch.optim.AdamW(net.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, total_steps=STEPS, pct_start=0.1)
    descend(net, schedule, losses(net, inputs, labels, weights), max_norm=0.5)
    return net


def save(net: Net, output: Path) -> None:
    with output.open("wb") as file:
        np.savez(file, version=2, **{name: value.numpy() for name, value in net.state_dict().items()})


def train(audio: Path, output: Path) -> None:
    scenes = Scenes.load(audio, "train")
    examples = [example(scenes) for _ in track(range(SCENES), "Mixing scenes")]
    save(fit(*map(torch.stack, zip(*examples, strict=True))), output)
