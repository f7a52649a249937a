"""Training of the encoder and the adapter, which can be stopped at any time and resumed."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from voicelight.training.loop import descend, save_whole, warm_cosine
from voicelight.training.turns.corpus import CONSOLE, progress

SAVE_EVERY = 100


def optimise(
    model: nn.Module,
    groups: list[dict[str, Any]],
    loss_of: Callable[[np.random.Generator], Tensor],
    steps: int,
    checkpoint: Path,
) -> None:
    """AdamW with warm-up and a cosine. Each step has its own seed, so resuming changes no result."""
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
    done = _restore(model, optimiser, checkpoint) if checkpoint.exists() else 0
    schedule = LambdaLR(optimiser, lambda taken: warm_cosine(done + taken, steps, 0.03 * steps))
    seen = []

    def loss_at(step: int) -> Tensor:
        torch.manual_seed(step)
        return loss_of(np.random.default_rng([0, step]))

    def after_step(taken: int, loss: float) -> None:
        seen.append(loss)
        if (step := done + taken) % SAVE_EVERY == 0 or step == steps:
            _save(model, optimiser, step, checkpoint)
            CONSOLE.print(f"step {step}: loss {np.mean(seen[-SAVE_EVERY:]):.4f}")

    model.train()
    losses = map(loss_at, progress(range(done, steps), f"Training {checkpoint.stem}"))
    descend(model, schedule, losses, after_step=after_step)
    model.eval()


def _save(model: nn.Module, optimiser: torch.optim.Optimizer, done: int, path: Path) -> None:
    tensors = {f"model/{name}": value.contiguous() for name, value in model.state_dict().items()}
    for index, state in optimiser.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": value.contiguous() for name, value in state.items()}
    save_whole(tensors | {"run/done": torch.tensor(done)}, path)


def _restore(model: nn.Module, optimiser: torch.optim.Optimizer, path: Path) -> int:
    parts: dict[str, dict[str, Tensor]] = {}
    for key, value in load_file(path).items():
        part, name = key.split("/")
        parts.setdefault(part, {})[name] = value
    model.load_state_dict(parts["model"])
    state = {int(part): values for part, values in parts.items() if part.isdigit()}
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    return int(parts["run"]["done"])
