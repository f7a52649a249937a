"""Engines that read letters from an LLM server: vLLM, and any other with OpenAI's chat API."""

import io
import re
from base64 import b64encode
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

import httpx
import numpy as np

from voicelight.decide.chat import ChatPrompt, question_text, turn_text
from voicelight.decide.engine import LETTERS, Ask, Job, Reading, from_log_probs

if TYPE_CHECKING:
    from torch import Tensor

PARALLEL = 8
TOP_LOGPROBS = 20  # the most that OpenAI's API allows
MOST_UNSEEN = 0.05

# Control tokens come in angle or square brackets, and a chat server would read them as such.
_CONTROL_OPENER = re.compile(r"<(?=\S)|\[(?=/?[A-Z_]{3,}\])")


class _Server:
    shares_prefix = True

    def __init__(self, url: str, model: str, api_key: str | None, timeout_s: float) -> None:
        address = httpx.URL(url)
        if address.scheme not in ("http", "https") or not address.host or address.userinfo:
            raise ValueError("the server's address must be like http://host:8000/v1; a key goes in api_key")
        self.name, self._url = model, url
        self._client = httpx.Client(
            base_url=url if address.path.strip("/") else address.join("/v1"),
            headers={"Authorization": f"Bearer {api_key}"} if api_key else {},
            timeout=timeout_s,
            trust_env=False,  # a proxy is not the address that the caller's words were meant for
        )
        self._threads = ThreadPoolExecutor(PARALLEL, "voicelight-requests")

    def _post(self, path: str, **body: Any) -> list[Any]:
        """The choices of the response."""
        try:
            response = self._client.post(path, json={"model": self.name, "max_tokens": 1, **body})
        except httpx.HTTPError as error:
            raise ConnectionError(f"{self._url} did not answer: {error or type(error).__name__}") from None
        try:
            return list(response.raise_for_status().json()["choices"])
        except (httpx.HTTPError, ValueError, KeyError, TypeError):
            raise ConnectionError(
                f"{self._url} answered {response.status_code}: {response.text[:200]}"
            ) from None


class OpenAICompatible(_Server):
    """Works from the transcript, with one request per question, and needs `top_logprobs` from the server.

    A letter that is not among those is given the most that it could have: the lowest probability listed,
    or its share of what the list leaves over. If that could be more than 5% of the answer, it is an error.
    `extra_body` is added to each request, for example to switch a model's thinking off.
    """

    hears = False
    width = 10  # so that the letters fit in the list with room to spare

    def __init__(
        self,
        url: str,
        model: str,
        *,
        api_key: str | None = None,
        timeout_s: float = 10.0,
        top_logprobs: int = TOP_LOGPROBS,
        extra_body: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(url, model, api_key, timeout_s)
        self._body = {"logprobs": True, "top_logprobs": top_logprobs, **(extra_body or {})}

    def read(self, jobs: Sequence[Job]) -> list[list[Reading]]:
        asked = [[self._threads.submit(self._ask, job, ask) for ask in job.asks] for job in jobs]
        try:
            return [[reading.result() for reading in job] for job in asked]
        finally:
            for reading in (reading for job in asked for reading in job):
                reading.cancel()

    def _ask(self, job: Job, ask: Ask) -> Reading:
        content = _CONTROL_OPENER.sub(r"\g<0> ", "".join(turn_text(job)) + question_text(ask))
        choices = self._post(
            "chat/completions", messages=[{"role": "user", "content": content}], **self._body
        )
        found: dict[str, float] = defaultdict(float)
        try:
            listed = [
                (top["token"], np.exp(top["logprob"]))
                for top in choices[0]["logprobs"]["content"][0]["top_logprobs"]
            ]
            ceiling = min(p for _, p in listed)
        except (LookupError, TypeError, ValueError):
            raise ConnectionError(f"{self._url} returned no top_logprobs") from None
        for token, p in listed:
            found[token.strip()] += p
        letters = LETTERS[: len(ask.options)]
        missing = [letter for letter in letters if letter not in found]
        mass = sum(found.get(letter, 0.0) for letter in letters)
        unseen = max(1e-12, min(ceiling * len(missing), 1 - sum(found.values()))) if missing else 0.0
        if unseen > MOST_UNSEEN * (mass + unseen):
            raise ValueError(
                f"{self.name} did not list {', '.join(missing)} among its {len(listed)} likeliest tokens for "
                f"{ask.text!r}: raise top_logprobs, or use a model that answers with a letter"
            )
        shares = [found[letter] if letter in found else unseen / len(missing) for letter in letters]
        return Reading(np.log(np.maximum(shares, 1e-300)), min(1.0, float(mass)))


class Vllm(_Server):
    """Sends token ids and asks for the letters by id, so that none can be missing.

    Args:
        url: The server, whose prefix caching (on by default) does the sharing.
        model: The name that it serves.
        connector: A connector checkpoint for that model. Its encoder runs in this process, and the
            server, started with --enable-prompt-embeds, is sent embeddings.
        source: The model's hub name or folder, if the served name is neither.
    """

    width = len(LETTERS)

    def __init__(
        self,
        url: str,
        model: str,
        *,
        connector: str | Path | None = None,
        source: str | Path | None = None,
        api_key: str | None = None,
        timeout_s: float = 10.0,
    ) -> None:
        from transformers import AutoTokenizer

        super().__init__(url, model, api_key, timeout_s)
        self._prompt = ChatPrompt(AutoTokenizer.from_pretrained(source or model, trust_remote_code=False))
        self.hears = connector is not None
        if connector is not None:
            from voicelight.decide.checkpoint import Checkpoint, token_embeddings

            self._ear, self._table = Checkpoint(connector).ear(), token_embeddings(source or model)
            if (width := self._ear.connector.shape.llm_width) != self._table.shape[1]:
                raise ValueError(f"{connector} was trained for an LLM of width {width}, and not for {model}")

    def read(self, jobs: Sequence[Job]) -> list[list[Reading]]:
        return list(self._threads.map(self._read, jobs))

    def _read(self, job: Job) -> list[Reading]:
        (before, after), suffixes = self._prompt.prefix(job), map(self._prompt.suffix, job.asks)
        prompts: dict[str, Any]
        if job.audio is None:
            prompts = {"prompt": [before + after + suffix for suffix in suffixes]}
        else:
            heard = self._ear(job.audio)
            prompts = {
                "prompt_embeds": [self._serialise(before, heard, after + suffix) for suffix in suffixes]
            }
        labels = [self._prompt.labels(ask) for ask in job.asks]
        wanted = max(labels, key=len)
        options = {"logprobs": len(wanted), "logprob_token_ids": wanted, "return_tokens_as_token_ids": True}
        choices = self._post("completions", temperature=0, **options, **prompts)
        try:
            tops = {choice["index"]: choice["logprobs"]["top_logprobs"][0] for choice in choices}
            return [from_log_probs([tops[i][f"token_id:{t}"] for t in ids]) for i, ids in enumerate(labels)]
        except (LookupError, TypeError):
            raise ConnectionError(
                f"{self._url} left a letter out: it must be a vLLM that knows logprob_token_ids"
            ) from None

    def _serialise(self, before: list[int], heard: "Tensor", after: list[int]) -> str:
        import torch

        file = io.BytesIO()
        torch.save(torch.cat([self._table[before], heard.to(self._table), self._table[after]]), file)
        return b64encode(file.getvalue()).decode()
