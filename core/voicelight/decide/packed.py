"""Prefix sharing for causal LLMs: a turn is read once, however many questions are asked about it.

All the questions about a turn go in one row. A block mask lets each see the turn and itself, and its
positions restart where the turn ended, so the result is that of asking one by one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from inspect import signature
from threading import Lock
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache

from voicelight.audio import Samples
from voicelight.decide.engine import Job, Reading, from_log_probs
from voicelight.decide.local import Local, Prompt

# Plain attention in every layer, and logits that are a product with the head and nothing more.
ARCHITECTURES = {"llama", "qwen2", "qwen3", "qwen3_moe", "smollm3", "olmo2"}
KEPT_TOKENS = 16_384  # of prefixes, over all calls
ROW_TOKENS = 512  # of questions: attention is quadratic in a row, so a longer one is split
PASS_TOKENS = 8_192

_Layers = list[Tensor]  # each [2, heads, tokens, head width]: keys, then values


@dataclass(frozen=True, slots=True, eq=False)
class _Prefix:
    tokens: tuple[int, ...]
    layers: _Layers


@dataclass(slots=True)
class _Row:
    """`embeddings` follow `past`. Each sees all of that, and what precedes it in its own block."""

    past: _Layers
    embeddings: Tensor
    blocks: list[int]
    positions: list[int]

    @property
    def seen(self) -> int:
        return self.past[0].shape[2] if self.past else 0


class Packed(Local):
    """Multiplies only the letters' rows of the head or, with `health`, all of it, which gives a `mass`."""

    shares_prefix = True

    def __init__(
        self,
        name: str,
        model: Any,
        prompt: Prompt,
        ear: Callable[[Samples], Tensor] | None = None,
        *,
        health: bool = False,
    ) -> None:
        super().__init__(name, model, prompt, ear)
        self.health = health
        self._kept: list[_Prefix] = []
        self._lock = Lock()
        renamed = "cache" in signature(model.base_model.forward).parameters  # as of Transformers 5.27
        self._cache_argument = "cache" if renamed else "past_key_values"

    @staticmethod
    def suits(config: Any) -> bool:
        return config.model_type in ARCHITECTURES and not getattr(config, "sliding_window", None)

    def forget(self) -> None:
        """Drop the prefixes that are kept from earlier turns."""
        with self._lock:
            self._kept.clear()

    @torch.no_grad()
    def read(self, jobs: Sequence[Job]) -> list[list[Reading]]:
        with self._lock:
            suffixes = [[self.prompt.suffix(ask) for ask in job.asks] for job in jobs]
            prefixes = self._prefixes(jobs, suffixes)
            rows, ends = [], []
            for (past, shared), job_suffixes in zip(prefixes, suffixes, strict=True):
                for group in _groups([suffix[shared:] for suffix in job_suffixes], len, ROW_TOKENS):
                    rows.append(self._pack(past, group))
                    ends.append(torch.tensor([len(suffix) for suffix in group]).cumsum(0) - 1)
            states = torch.cat([hidden[end] for (hidden, _), end in zip(self._run(rows), ends, strict=True)])
        readings = iter(self._letters(states, [self.prompt.labels(ask) for job in jobs for ask in job.asks]))
        return [[next(readings) for _ in job.asks] for job in jobs]

    def _prefixes(self, jobs: Sequence[Job], suffixes: list[list[list[int]]]) -> list[tuple[_Layers, int]]:
        """Each job's keys and values, and how many tokens common to all its questions they include."""
        rows, texts, shares = [], [], []
        for job, job_suffixes in zip(jobs, suffixes, strict=True):
            (before, after), heard = self.prompt.prefix(job), self.hear(job)
            shared = min(_common(job_suffixes[0], suffix[:-1]) for suffix in job_suffixes)
            after = after + job_suffixes[0][:shared]
            parts = [self.embed(before), self.embed(after)]
            embeddings = torch.cat(parts if heard is None else [parts[0], heard.to(parts[0]), parts[1]])
            self.check_length(len(embeddings) + max(map(len, job_suffixes)) - shared)
            text = tuple(before + after if heard is None else before)
            past = self._recall(text[:-1])
            new = range(past[0].shape[2] if past else 0, len(embeddings))
            rows.append(_Row(past, embeddings[new.start :], [0] * len(new), list(new)))
            texts.append(text)
            shares.append(shared)
        pasts = [layers for _, layers in self._run(rows, keep=True)]
        for text, layers in zip(texts, pasts, strict=True):
            self._keep(_Prefix(text, layers))
        return list(zip(pasts, shares, strict=True))

    def _pack(self, past: _Layers, suffixes: list[list[int]]) -> _Row:
        start = past[0].shape[2]
        return _Row(
            past,
            self.embed([token for suffix in suffixes for token in suffix]),
            [block for block, suffix in enumerate(suffixes, 1) for _ in suffix],
            [start + offset for suffix in suffixes for offset in range(len(suffix))],
        )

    def _recall(self, tokens: tuple[int, ...]) -> _Layers:
        """The longest start of these tokens that an earlier turn has paid for."""
        length, best = max(
            ((_common(tokens, kept.tokens), i) for i, kept in enumerate(self._kept)), default=(0, 0)
        )
        return [layer[:, :, :length] for layer in self._kept[best].layers] if length else []

    def _keep(self, prefix: _Prefix) -> None:
        self._kept = [kept for kept in self._kept if kept.tokens != prefix.tokens[: len(kept.tokens)]]
        self._kept.append(prefix)
        while sum(kept.layers[0].shape[2] for kept in self._kept) > KEPT_TOKENS:
            del self._kept[0]

    def _run(self, rows: list[_Row], *, keep: bool = False) -> list[tuple[Tensor, _Layers]]:
        passes = _groups(rows, lambda row: row.seen + len(row.blocks), PASS_TOKENS)
        return [result for batch in passes for result in self._pass(batch, keep)]

    def _pass(self, rows: list[_Row], keep: bool) -> list[tuple[Tensor, _Layers]]:
        """Pasts are padded on the left and new tokens on the right, so that each row is unbroken."""
        device, seen = self.model.device, max(row.seen for row in rows)
        cache = DynamicCache()
        for index, sample in enumerate(max(rows, key=lambda row: row.seen).past):
            layers = [row.past[index] if row.past else sample[:, :, :0] for row in rows]
            keys, values = torch.stack(
                [functional.pad(x, (0, 0, seen - x.shape[2], 0)) for x in layers], dim=1
            )
            cache.update(keys, values, index)
        positions = pad_sequence([torch.tensor(row.positions) for row in rows], batch_first=True)
        hidden = self.model.base_model(
            inputs_embeds=pad_sequence([row.embeddings for row in rows], batch_first=True),
            # With no past, rows are prefixes and plainly causal, which attention does in half the time.
            attention_mask=_mask(rows, seen, self.model.dtype).to(device) if seen else None,
            position_ids=positions.to(device) if seen else None,
            use_cache=True,
            **{self._cache_argument: cache},
        ).last_hidden_state
        results = []
        for i, row in enumerate(rows):
            span = slice(seen - row.seen, seen + len(row.blocks))
            kept: list[Any] = cache.layers if keep else []
            results.append(
                (hidden[i], [torch.stack([x.keys[i, :, span], x.values[i, :, span]]) for x in kept])
            )
        return results

    def _letters(self, states: Tensor, letters: list[list[int]]) -> list[Reading]:
        head = self.model.get_output_embeddings()
        if self.health:
            log_probs = head(states).float().log_softmax(-1)
            return [from_log_probs(p[ids].tolist()) for p, ids in zip(log_probs, letters, strict=True)]
        logits = (
            head.weight[ids].float() @ state.float() for state, ids in zip(states, letters, strict=True)
        )
        return [Reading(row.double().cpu().numpy()) for row in logits]


def _mask(rows: list[_Row], seen: int, dtype: torch.dtype) -> Tensor:
    blocks = pad_sequence([torch.tensor(row.blocks) for row in rows], batch_first=True, padding_value=-1)
    own = (blocks[:, :, None] == blocks[:, None, :]).tril()
    past = torch.arange(seen) >= torch.tensor([seen - row.seen for row in rows])[:, None, None]
    visible = torch.cat([past.expand(-1, own.shape[1], -1), own], dim=-1)[:, None]
    return torch.zeros_like(visible, dtype=dtype).masked_fill(~visible, torch.finfo(dtype).min)


def _common(a: Sequence[int], b: Sequence[int]) -> int:
    return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def _groups(items: list[Any], size: Callable[[Any], int], limit: int) -> list[list[Any]]:
    groups: list[list[Any]] = []
    total = limit
    for item in items:
        if (total := total + size(item)) > limit:
            groups.append([])
            total = size(item)
        groups[-1].append(item)
    return groups
