"""An LLM in this process, in PyTorch, asked one question per row. Connectors are trained through it."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from voicelight.audio import Samples
from voicelight.decide.engine import LETTERS, Ask, Job, Reading, from_log_probs

ROWS_PER_PASS = 16


class Prompt(Protocol):
    def encode(self, text: str) -> list[int]: ...

    def prefix(self, job: Job) -> tuple[list[int], list[int]]: ...

    def suffix(self, ask: Ask) -> list[int]: ...

    def labels(self, ask: Ask) -> list[int]: ...


class Local:
    """Right for any architecture: encoder-decoder, recurrent or causal. `Packed` is the fast one."""

    width = len(LETTERS)
    shares_prefix = False

    def __init__(
        self, name: str, model: Any, prompt: Prompt, ear: Callable[[Samples], Tensor] | None = None
    ) -> None:
        self.name, self.prompt, self.ear = name, prompt, ear
        self.model = model.eval().requires_grad_(False)

    @property
    def hears(self) -> bool:
        return self.ear is not None

    @torch.no_grad()
    def read(self, jobs: Sequence[Job]) -> list[list[Reading]]:
        return [self._read_rows(job) for job in jobs]

    def embed(self, tokens: Sequence[int]) -> Tensor:
        ids = torch.tensor(tokens, dtype=torch.long, device=self.model.device)
        embeddings: Tensor = self.model.get_input_embeddings()(ids)
        return embeddings

    def row(self, job: Job, ask: Ask, heard: Tensor | None = None) -> Tensor:
        """The whole prompt as embeddings. `heard` is the connector's output for the job's audio."""
        before, after = self.prompt.prefix(job)
        start, end = self.embed(before), self.embed(after + self.prompt.suffix(ask))
        return torch.cat([start, end] if heard is None else [start, heard.to(start), end])

    def logits(self, rows: list[Tensor]) -> Tensor:
        """The next token's logits after each row, with gradients."""
        model, embeddings = self.model, pad_sequence(rows, batch_first=True)
        lengths = torch.tensor([len(row) for row in rows], device=model.device)
        mask = torch.arange(embeddings.shape[1], device=model.device) < lengths[:, None]
        inputs = {"inputs_embeds": embeddings, "attention_mask": mask.long(), "use_cache": False}
        if model.config.is_encoder_decoder:
            start = torch.full_like(lengths, model.config.decoder_start_token_id)[:, None]
            logits = model(**inputs, decoder_input_ids=start).logits[:, 0]
        else:
            self.check_length(embeddings.shape[1])
            logits = model(**inputs, logits_to_keep=lengths - 1).logits.diagonal().T
        return torch.as_tensor(logits, dtype=torch.float32)

    def check_length(self, tokens: int) -> None:
        if tokens > (limit := getattr(self.model.config, "max_position_embeddings", tokens)):
            raise ValueError(f"the prompt has {tokens} tokens; {self.name} reads {limit}")

    def hear(self, job: Job) -> Tensor | None:
        return self.ear(job.audio) if self.ear and job.audio is not None else None

    def _read_rows(self, job: Job) -> list[Reading]:
        heard, readings = self.hear(job), []
        for start in range(0, len(job.asks), ROWS_PER_PASS):
            asks = job.asks[start : start + ROWS_PER_PASS]
            log_probs = self.logits([self.row(job, ask, heard) for ask in asks]).log_softmax(-1).cpu()
            readings += [
                from_log_probs(p[self.prompt.labels(a)].tolist())
                for a, p in zip(asks, log_probs, strict=True)
            ]
        return readings
