"""Trains a connector between a frozen encoder and a frozen LLM, and measures what it has learnt."""

import random
from collections.abc import Callable, Sequence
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
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.lr_scheduler import LambdaLR

from voicelight.decide import loader
from voicelight.decide.checkpoint import Checkpoint
from voicelight.decide.connector import Connector, Shape
from voicelight.decide.engine import Ask, Job
from voicelight.training.decisions import clips as corpus
from voicelight.training.decisions.clips import Clip
from voicelight.training.decisions.tasks import TASKS, Example, Examples, Task
from voicelight.training.loop import descend, warm_cosine

Objective = Literal["distil", "answer", "mixed"]
Variant = Literal["A", "B"]
Layer = Literal["last", "middle"]

HIDDEN = 192
BATCH = 16
MATRIX_RATE, VECTOR_RATE = 0.6, 1e-2
TEMPERATURE = 2.0
SHARPNESS = 8.0
_LAYERS = {"last": 0, "middle": 2}
_HEARD = Job(
    (), audio=np.zeros(0, np.float32)
)  # lays a prompt out for audio, whose states come from the cache


@dataclass(frozen=True, slots=True)
class Recipe:
    objective: Objective = "mixed"
    variant: Variant = "B"
    steps: int = 30
    warm_up: int = 600
    layer: Layer = "middle"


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
        torch.manual_seed(0)
        connector = self._new_connector(recipe, start).to(self._llm.model.device)
        examples = Examples(self._train, random.Random(0))
        size = BATCH // 2 if recipe.objective == "mixed" else BATCH

        def draw(count: int) -> tuple[list[Example], list[Example]]:
            words = [examples.about_words() for _ in range(count) if recipe.objective != "answer"]
            voice = [examples.about_voice() for _ in range(count) if recipe.objective != "distil"]
            return words, voice

        _fit(connector, "Warming up", recipe.warm_up, lambda: self._alignment(connector, *draw(size)))
        # The last layer has the most to learn from the LLM. Small, noisy batches would only undo the rest.
        last = connector.linear_2
        _fit(connector, "Training", recipe.steps, lambda: self._loss(connector, *draw(size // 2)), last)
        return connector.eval()

    def _alignment(self, connector: Connector, words: list[Example], voice: list[Example]) -> Tensor:
        """Draws a clip's mean token towards the embedding of the right option, and away from the others'.

        It needs no pass through the LLM, so it is a cheap way to a start that the LLM can make sense of.
        """
        llm, losses = self._llm, []
        for (_, ask, truth), heard in zip(words + voice, self._hear(connector, words + voice), strict=True):
            options = torch.stack([llm.embed(llm.prompt.encode(o)).float().mean(0) for o in ask.options])
            closeness = functional.cosine_similarity(heard.mean(0)[None], options)
            losses.append(-(SHARPNESS * closeness).log_softmax(0)[truth] - closeness[truth])
        return torch.stack(losses).mean()

    def _loss(self, connector: Connector, words: list[Example], voice: list[Example]) -> Tensor:
        """Distillation on `words`, plus the cross-entropy of the answer token on `voice`."""
        words, voice = _mirrored(words), _mirrored(voice)
        logits = self._listen(connector, words + voice)
        loss = logits.new_zeros(())
        if words:
            loss = loss + self._distillation(logits[: len(words)], words)
        if voice:
            answers = torch.tensor([self._llm.prompt.labels(ask)[truth] for _, ask, truth in voice])
            loss = loss + functional.cross_entropy(logits[len(words) :], answers.to(loss.device))
        return loss

    @torch.no_grad()
    def accuracy(self, connector: Connector) -> dict[str, float]:
        """Balanced accuracy on the test split, over two orders, with a wording that training never used."""
        results = {}
        for name, task in TASKS.items():
            rng, guesses = random.Random(0), []
            clips = sorted(task.clips(self._test), key=lambda clip: clip.states.shape[1])
            for start in range(0, len(clips), BATCH):
                ask = Ask(task.wordings[0], tuple(rng.sample(task.options, len(task.options))))
                logits = self._listen(
                    connector, _mirrored([(c, ask, 0) for c in clips[start : start + BATCH]])
                )
                first, second = logits[:, self._llm.prompt.labels(ask)].softmax(-1).chunk(2)
                guesses += [ask.options[i] for i in (first + second.roll(1, -1)).argmax(-1).tolist()]
            if clips:
                results[name] = float(balanced_accuracy_score(_truths(task, clips), guesses))
        return results

    def probes(self, layer: Layer = "middle") -> dict[str, float]:
        """What a linear classifier reads from the mean of a layer, which shows what is there to be heard."""
        results = {}
        for name, task in TASKS.items():
            train, test = task.clips(self._train), task.clips(self._test)
            if test and len(set(_truths(task, train))) > 1:
                x_train, x_test = (
                    [c.states[_LAYERS[layer]].float().mean(0).cpu().numpy() for c in cs]
                    for cs in (train, test)
                )
                probe = make_pipeline(
                    StandardScaler(), LogisticRegression(C=0.1, class_weight="balanced", max_iter=500)
                )
                guesses = probe.fit(x_train, _truths(task, train)).predict(x_test)
                results[name] = float(balanced_accuracy_score(_truths(task, test), guesses))
        return results

    def test_clips(self) -> dict[str, int]:
        return {name: count for name, task in TASKS.items() if (count := len(task.clips(self._test)))}

    def _new_connector(self, recipe: Recipe, start: Connector | None) -> Connector:
        embeddings = self._llm.model.get_input_embeddings().weight
        shape = Shape(self._encoder.width, embeddings.shape[1], HIDDEN, corpus.STACK, standardise=True)
        shape = replace(shape, from_middle=recipe.layer == "middle")
        if start and replace(start.shape, fusion_window=None) != shape:
            raise ValueError("the connector to start from was trained for another encoder, layer or LLM")
        connector = Connector(
            replace(shape, fusion_window=self._encoder.window if recipe.variant == "A" else None)
        )
        if start:
            connector.load_state_dict(start.state_dict(), strict=False)
            return connector
        frames = torch.cat([clip.states[_LAYERS[recipe.layer], ::8].float() for clip in self._train])
        connector.mean, connector.deviation = frames.mean(0), frames.std(0) + 1e-3
        # It starts out nearly linear, with its gates open, and saying one word over and over.
        word = self._llm.embed(self._llm.prompt.encode("something"))[0].float().cpu()
        with torch.no_grad():
            assert isinstance(connector.ln_post, nn.RMSNorm)
            connector.ln_post.weight.fill_(word.square().mean().sqrt())
            connector.linear_1.weight *= 0.3
            connector.linear_1.bias[HIDDEN // 2 :] = 1.5
            connector.linear_2.bias.copy_(functional.rms_norm(word, word.shape))
        return connector

    def _hear(self, connector: Connector, examples: Sequence[Example]) -> list[Tensor]:
        model = self._llm.model
        with torch.autocast(model.device.type, torch.bfloat16, enabled=model.dtype == torch.bfloat16):
            return connector.forward([clip.states.to(model.device) for clip, _, _ in examples])

    def _listen(self, connector: Connector, examples: Sequence[Example]) -> Tensor:
        heard = self._hear(connector, examples)
        return self._llm.logits(
            [self._llm.row(_HEARD, ask, h) for (_, ask, _), h in zip(examples, heard, strict=True)]
        )

    def _distillation(self, logits: Tensor, examples: Sequence[Example]) -> Tensor:
        """The divergence from what the same LLM says when it reads the true transcript."""
        with torch.no_grad():
            teacher = self._llm.logits([self._llm.row(Job((), clip.text), ask) for clip, ask, _ in examples])
        student, target = ((x / TEMPERATURE).log_softmax(-1) for x in (logits, teacher))
        return functional.kl_div(student, target, log_target=True, reduction="batchmean") * TEMPERATURE**2


def _fit(
    connector: Connector, stage: str, steps: int, loss: Callable[[], Tensor], chiefly: nn.Module | None = None
) -> None:
    # Adam moves every weight alike, so a wide layer needs a smaller rate to move its output as far.
    rates = {p: MATRIX_RATE / p.shape[1] if p.dim() > 1 else VECTOR_RATE for p in connector.parameters()}
    shares = dict.fromkeys(chiefly.parameters(), 0.5) if chiefly else dict.fromkeys(rates, 1.0)
    groups = [{"params": [p], "lr": rate * shares.get(p, 0.02)} for p, rate in rates.items()]
    optimiser = torch.optim.Adam(groups, betas=(0.9, 0.98), fused=True)
    schedule = LambdaLR(optimiser, lambda step: warm_cosine(step, steps, 5))
    losses = (loss() for _ in track(range(steps), stage, console=Console(stderr=True), transient=True))
    descend(connector, schedule, losses)


def _mirrored(examples: list[Example]) -> list[Example]:
    """Each twice, with the right option under another letter, so that a taste for letters cancels."""
    return examples + [
        (clip, replace(ask, options=ask.options[1:] + ask.options[:1]), (truth - 1) % len(ask.options))
        for clip, ask, truth in examples
    ]


def _truths(task: Task, clips: Sequence[Clip]) -> list[str]:
    return [clip.labels[task.field] for clip in clips]
