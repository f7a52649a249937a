"""A training loop that can be stopped at any time, and goes on from its last checkpoint."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from voicelight.training.turns.corpus import CONSOLE, progress

SAVE_EVERY = 100


def optimise(
    model: nn.Module,
    groups: list[dict[str, Any]],
    loss_of: Callable[[np.random.Generator], Tensor],
    steps: int,
    checkpoint: Path,
    seed: int = 0,
) -> None:
    """AdamW with warm-up and a cosine. Each step has its own seed, so resuming changes no result."""
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
    peaks = [group["lr"] for group in optimiser.param_groups]
    done = _restore(model, optimiser, checkpoint) if checkpoint.exists() else 0
    losses = []
    model.train()
    for step in progress(range(done, steps), f"Training {checkpoint.stem}"):
        share = min((step + 1) / (0.03 * steps), (1 + math.cos(math.pi * step / steps)) / 2)
        for group, peak in zip(optimiser.param_groups, peaks, strict=True):
            group["lr"] = peak * share
        torch.manual_seed(seed * steps + step)
        loss = loss_of(np.random.default_rng([seed, step]))
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        losses.append(loss.item())
        if (step + 1) % SAVE_EVERY == 0 or step + 1 == steps:
            _save(model, optimiser, step + 1, checkpoint)
            CONSOLE.print(f"step {step + 1}: loss {np.mean(losses[-SAVE_EVERY:]):.4f}")
    model.eval()


def _save(model: nn.Module, optimiser: torch.optim.Optimizer, done: int, path: Path) -> None:
    tensors = {f"model/{name}": value.contiguous() for name, value in model.state_dict().items()}
    for index, state in optimiser.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": value.contiguous() for name, value in state.items()}
    save_file(tensors | {"run/done": torch.tensor(done)}, partial := path.with_suffix(".partial"))
    partial.replace(path)


def _restore(model: nn.Module, optimiser: torch.optim.Optimizer, path: Path) -> int:
    parts: dict[str, dict[str, Tensor]] = {}
    for key, value in load_file(path).items():
        part, name = key.split("/")
        parts.setdefault(part, {})[name] = value
    model.load_state_dict(parts["model"])
    state = {int(part): values for part, values in parts.items() if part.isdigit()}
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    return int(parts["run"]["done"])
