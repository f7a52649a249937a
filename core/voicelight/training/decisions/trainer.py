"""Trains a connector between a frozen encoder and a frozen LLM, and measures what it has learnt."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from rich.console import Console
from rich.progress import track
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor
from torch.nn import functional

from voicelight.decide import loader
from voicelight.decide.checkpoint import Checkpoint
from voicelight.decide.connector import Connector, Shape
from voicelight.decide.engine import Ask, Job
from voicelight.training.decisions import clips as corpus
from voicelight.training.decisions.clips import Clip
from voicelight.training.decisions.tasks import TASKS, Example, Examples, Task

Objective = Literal["distil", "answer", "mixed"]
Variant = Literal["A", "B"]

HIDDEN = 192
BATCH = 16
LEARNING_RATE = 2e-3
TEMPERATURE = 2.0
_HEARD = Job(
    (), audio=np.zeros(0, np.float32)
)  # lays a prompt out for audio, whose states come from the cache


@dataclass(frozen=True, slots=True)
class Recipe:
    objective: Objective = "mixed"
    variant: Variant = "B"
    steps: int = 300
    seed: int = 0


class Trainer:
    """Holds the frozen models and the encoded clips, so that many connectors can be trained on the same."""

    def __init__(
        self, corpora: Sequence[Path], *, encoder: str, llm: str, clips_per_corpus: int = 600
    ) -> None:
        self._encoder = Checkpoint(encoder).encoder()
        self._train, self._test = (
            corpus.encode(corpora, split, self._encoder, encoder, most=clips_per_corpus)
            for split in ("train", "test")
        )
        self._llm = loader.load(llm)

    def train(self, recipe: Recipe, start: Connector | None = None) -> Connector:
        """From scratch, or on from `start`. Connector A may start from a B."""
        torch.manual_seed(recipe.seed)
        connector = self._new_connector(recipe.variant, start).to(self._llm.model.device)
        examples = Examples(self._train, random.Random(recipe.seed))
        optimiser = torch.optim.AdamW(connector.parameters(), LEARNING_RATE, weight_decay=0.0, fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimiser, lambda step: min((step + 1) / 10, (1 + math.cos(math.pi * step / recipe.steps)) / 2)
        )
        size = BATCH // 2 if recipe.objective == "mixed" else BATCH
        for _ in track(range(recipe.steps), "Training", console=Console(stderr=True), transient=True):
            words = [examples.about_words() for _ in range(size * (recipe.objective != "answer"))]
            voice = [examples.about_voice() for _ in range(size * (recipe.objective != "distil"))]
            logits = self._listen(connector, words + voice)
            loss = logits.new_zeros(())
            if words:
                loss = loss + self._distillation(logits[: len(words)], words)
            if voice:
                answers = [self._llm.prompt.labels(ask)[truth] for _, ask, truth in voice]
                loss = loss + functional.cross_entropy(
                    logits[len(words) :], torch.tensor(answers).to(loss.device)
                )
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(connector.parameters(), 1.0)
            optimiser.step()
            schedule.step()
        return connector.eval()

    @torch.no_grad()
    def accuracy(self, connector: Connector) -> dict[str, float]:
        """Balanced accuracy on the test split, with a wording that training never used."""
        results = {}
        for name, task in TASKS.items():
            rng, guesses = random.Random(0), []
            clips = sorted(task.clips(self._test), key=lambda clip: clip.states.shape[1])
            asks = [Ask(task.wordings[0], tuple(rng.sample(task.options, len(task.options)))) for _ in clips]
            examples = [(clip, ask, 0) for clip, ask in zip(clips, asks, strict=True)]
            for start in range(0, len(examples), 2 * BATCH):
                batch = examples[start : start + 2 * BATCH]
                for (_, ask, _), logits in zip(batch, self._listen(connector, batch), strict=True):
                    guesses.append(ask.options[int(logits[self._llm.prompt.labels(ask)].argmax())])
            if clips:
                results[name] = float(balanced_accuracy_score(_truths(task, clips), guesses))
        return results

    def probes(self) -> dict[str, float]:
        """What a linear classifier reads from the mean of the last layer: the ceiling for connector B."""
        results = {}
        for name, task in TASKS.items():
            train, test = task.clips(self._train), task.clips(self._test)
            if test and len(set(_truths(task, train))) > 1:
                x_train, x_test = (
                    [c.states[0].float().mean(0).cpu().numpy() for c in cs] for cs in (train, test)
                )
                probe = make_pipeline(
                    StandardScaler(), LogisticRegression(C=0.1, class_weight="balanced", max_iter=500)
                )
                guesses = probe.fit(x_train, _truths(task, train)).predict(x_test)
                results[name] = float(balanced_accuracy_score(_truths(task, test), guesses))
        return results

    def test_clips(self) -> dict[str, int]:
        return {name: count for name, task in TASKS.items() if (count := len(task.clips(self._test)))}

    def _new_connector(self, variant: Variant, start: Connector | None) -> Connector:
        embeddings = self._llm.model.get_input_embeddings().weight
        shape = Shape(self._encoder.width, embeddings.shape[1], HIDDEN, corpus.STACK, standardise=True)
        if start and replace(start.shape, fusion_window=None) != shape:
            raise ValueError("the connector to start from was trained for another encoder or LLM")
        connector = Connector(replace(shape, fusion_window=self._encoder.window if variant == "A" else None))
        if start:
            connector.load_state_dict(start.state_dict(), strict=False)
            return connector
        frames = torch.cat([clip.states[0, ::8].float() for clip in self._train])
        connector.mean, connector.deviation = frames.mean(0), frames.std(0) + 1e-3
        assert isinstance(connector.ln_post, torch.nn.RMSNorm)
        torch.nn.init.constant_(
            connector.ln_post.weight, float(embeddings[:2000].float().square().mean().sqrt())
        )
        return connector

    def _listen(self, connector: Connector, examples: Sequence[Example]) -> Tensor:
        heard = connector([clip.states.to(self._llm.model.device) for clip, _, _ in examples])
        return self._llm.logits(
            [self._llm.row(_HEARD, ask, h) for (_, ask, _), h in zip(examples, heard, strict=True)]
        )

    def _distillation(self, logits: Tensor, examples: Sequence[Example]) -> Tensor:
        """The divergence from what the same LLM says when it reads the true transcript."""
        with torch.no_grad():
            teacher = self._llm.logits([self._llm.row(Job((), clip.text), ask) for clip, ask, _ in examples])
        student, target = ((x / TEMPERATURE).log_softmax(-1) for x in (logits, teacher))
        return functional.kl_div(student, target, log_target=True, reduction="batchmean") * TEMPERATURE**2


def _truths(task: Task, clips: Sequence[Clip]) -> list[str]:
    return [clip.labels[task.field] for clip in clips]
