"""The training loop. Each trainer brings its own optimiser, schedule and losses."""

import math
from collections.abc import Callable, Iterable
from pathlib import Path

from safetensors.torch import save_file
from torch import Tensor, nn
from torch.optim.lr_scheduler import LRScheduler


def descend(
    model: nn.Module,
    schedule: LRScheduler,
    losses: Iterable[Tensor],
    *,
    max_norm: float | None = 1.0,
    after_step: Callable[[int, float], None] | None = None,
) -> None:
    """One step for each of `losses`, which must be lazy. `after_step` gets the steps taken, and the loss."""
    for taken, loss in enumerate(losses, 1):
        loss.backward()
        if max_norm:
            nn.utils.clip_grad_norm_(model.parameters(), max_norm)
        schedule.optimizer.step()
        schedule.optimizer.zero_grad()
        schedule.step()
        if after_step:
            after_step(taken, loss.item())


def warm_cosine(step: int, steps: int, warm_up: float) -> float:
    """The share of the peak learning rate."""
    return min((step + 1) / warm_up, (1 + math.cos(math.pi * step / max(steps, 1))) / 2)


def save_whole(tensors: dict[str, Tensor], path: Path, **metadata: str) -> None:
    """A run that is stopped meanwhile leaves the file as it was."""
    save_file(tensors, partial := path.with_suffix(".partial"), metadata or None)
    partial.replace(path)
