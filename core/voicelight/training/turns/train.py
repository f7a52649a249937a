"""Train the adapter on a frozen encoder: pre-train, fine-tune with replay, calibrate."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from torch import Tensor
from torch.nn import functional

from voicelight.evidence.adapter import EVENTS
from voicelight.evidence.encoder import StreamingEncoder
from voicelight.training.augment import Channel
from voicelight.training.turns.corpus import Clip
from voicelight.training.turns.network import Network
from voicelight.training.turns.resumable import optimise
from voicelight.training.turns.tapes import Tape, real_holds, record

BATCH, FRAMES = 32, 100
REPLAY = 0.15
# Beyond this many holds, a corpus gets no larger a share: variety matters more than size.
ENOUGH_HOLDS = 600
# Faster or longer training does no better on the corpora that it sees, and worse on those left out.
LEARNING_RATE, WEIGHT_DECAY = 5e-4, 0.1


def shares_of(corpora: dict[str, list[Clip]]) -> dict[str, float]:
    """The share of fine-tuning that each corpus gets."""
    sizes = {name: (min(sum(map(real_holds, c)), ENOUGH_HOLDS) + 20) ** 0.5 for name, c in corpora.items()}
    synthetic = {name: clips[0].synthetic for name, clips in corpora.items()}
    totals = {kind: sum(sizes[name] for name in sizes if synthetic[name] == kind) for kind in (True, False)}
    parts = {True: REPLAY, False: 1 - REPLAY} if all(totals.values()) else {True: 1.0, False: 1.0}
    return {name: parts[kind] * sizes[name] / totals[kind] for name, kind in synthetic.items()}


def loss_on(
    network: Network, tapes: list[Tape], shares: list[float]
) -> Callable[[np.random.Generator], Tensor]:
    """Masked soft-label cross-entropy: the end of a turn, plus a quarter each for events and activity."""
    weights = [tape.end_weights() for tape in tapes]
    frames = min(FRAMES, *(len(tape.speaking) for tape in tapes))

    def loss_of(rng: np.random.Generator) -> Tensor:
        rows = []
        for i in rng.choice(len(tapes), BATCH, p=np.divide(shares, sum(shares))):
            tape, start = tapes[i], rng.integers(len(weights[i]) - frames + 1)
            columns = tape.features, tape.speaking, tape.targets, weights[i]
            rows.append([column[start : start + frames] for column in columns])
        features, speaking, targets, weight = (torch.from_numpy(np.stack(c)) for c in zip(*rows, strict=True))
        logits = network.logits(features.float(), speaking, *network.start(BATCH))[0]
        known = ~targets.isnan()
        losses = functional.binary_cross_entropy_with_logits(logits, targets.nan_to_num(), reduction="none")
        by_head = (losses * known).sum(dim=(0, 1)) / known.sum(dim=(0, 1)).clamp(min=1)
        primary = (losses[:, :, 0] * weight).sum() / weight.sum().clamp(min=1)
        return primary + (by_head[1 : 1 + len(EVENTS)].mean() + by_head[1 + len(EVENTS) :].mean()) / 4

    return loss_of


@torch.no_grad()
def at_pauses(network: Network, tape: Tape) -> tuple[np.ndarray, np.ndarray]:
    """The logit when a call would ask for it, at each real pause, and whether the turn ended."""
    state, logits = network.start(1), []
    for start in range(0, len(tape.speaking), 1000):
        features, speaking = (
            torch.tensor(c[None, start : start + 1000]) for c in (tape.features, tape.speaking)
        )
        heads, *state = network.logits(features.float(), speaking, *state)
        logits.append(heads[0, :, 0].numpy())
    asked = (tape.silence_s > 0.16) & (tape.silence_s <= 0.24) & ~tape.made
    return np.concatenate(logits)[asked], tape.targets[asked, 0] > 0.5


def calibrate(network: Network, answers: list[tuple[np.ndarray, np.ndarray]]) -> None:
    """Platt scaling, folded into the head, for pauses that end a turn half of the time."""
    logits, ended = map(np.concatenate, zip(*answers, strict=True))
    weights = np.concatenate([np.where(e, 1 / e.mean(), 1 / (~e).mean()) for _, e in answers])
    fitted = LogisticRegression().fit(logits[:, None], ended, weights)
    with torch.no_grad():
        network.heads.weight[0] *= fitted.coef_.item()
        network.heads.bias[0] = network.heads.bias[0] * fitted.coef_.item() + fitted.intercept_.item()


def train(
    clips: list[Clip], encoder: StreamingEncoder[Any], channel: Channel, work: Path, hours: float, steps: int
) -> tuple[Network, dict[str, float]]:
    """The adapter, and its AUROC on each real corpus's dev split."""
    corpora: dict[str, dict[str, list[Clip]]] = {"train": {}, "dev": {}, "test": {}}
    for clip in clips:
        if clip.speech:
            corpora[clip.split].setdefault(clip.corpus, []).append(clip)
    if not corpora["train"]:
        raise ValueError("no clip of the train split has spans of speech: label the recordings first")
    shares = shares_of(corpora["train"])
    tapes = {
        name: record(own, encoder, channel, 3600 * hours * shares[name], work / f"{name}-train")
        for name, own in corpora["train"].items()
    }
    torch.manual_seed(0)
    network = Network(*next(iter(tapes.values())).features.shape[1:])
    sample = [tape.features[:: len(tape.features) // 1000 + 1] for tape in tapes.values()]
    network.standardise(torch.tensor(np.concatenate(sample)).float())

    synthetic = [name for name, own in corpora["train"].items() if own[0].synthetic]
    for stage, names, count in (("pretrain", synthetic, steps // 8), ("adapter", list(tapes), steps)):
        if names and count:
            groups = [{"params": network.parameters(), "lr": LEARNING_RATE, "weight_decay": WEIGHT_DECAY}]
            loss_of = loss_on(network, [tapes[name] for name in names], [shares[name] for name in names])
            optimise(network, groups, loss_of, count, work / f"{stage}.safetensors")

    answers = {
        name: at_pauses(network, record(own, encoder, None, 0, work / f"{name}-dev"))
        for name, own in corpora["dev"].items()
        if not own[0].synthetic and sum(map(real_holds, own)) >= 20
    }
    answers = {name: answer for name, answer in answers.items() if 0 < answer[1].mean() < 1}
    if answers:
        calibrate(network, list(answers.values()))
    return network, {name: roc_auc_score(ended, logits) for name, (logits, ended) in answers.items()}
