"""A small chat model on the CPU."""

import asyncio
import re
import threading
from collections.abc import AsyncGenerator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from typing import Any

import ctranslate2
from tokenizers.decoders import DecodeStream
from transformers import PreTrainedTokenizerFast

from voicelight.speech.converted import converted

Message = Mapping[str, Any]

# Small models ramble. A reply ends with the sentence that passes the first limit, or at the second.
ENOUGH_TOKENS = 40
MAX_TOKENS = 120
SENTENCE_END = re.compile(r"[^\W\d]{3}[.!?]$")


class LocalLLM:
    """`model` is the hub name or folder of a chat model that CTranslate2 can convert.

    `examples` are questions and answers that follow the system message; both are read once and cached.
    The rest of the prompt is read again for every reply, so only the newest messages that fit in
    `history_tokens` are kept. Replies are made one at a time.
    """

    def __init__(
        self,
        model: str,
        *,
        examples: Sequence[tuple[str, str]] = (),
        history_tokens: int = 192,
        threads: int = 1,
    ) -> None:
        folder = converted(model)
        self.name = model
        self._history_tokens = history_tokens
        self._examples = [
            {"role": role, "content": text}
            for pair in examples
            for role, text in zip(("user", "assistant"), pair, strict=True)
        ]
        self._tokenizer = PreTrainedTokenizerFast.from_pretrained(folder)
        if not self._tokenizer.chat_template:
            raise ValueError(f"{model} is not a chat model: it has no chat template")
        controls = [token.content for token in self._tokenizer.added_tokens_decoder.values() if token.special]
        self._control_token = re.compile("|".join(map(re.escape, controls)))
        self._generator = ctranslate2.Generator(str(folder), compute_type="int8", intra_threads=threads)
        self._worker = ThreadPoolExecutor(1, "llm")

    async def stream(self, messages: Sequence[Message]) -> AsyncGenerator[str, None]:
        """The reply to OpenAI-style `messages`, in pieces. Closing it stops the model within a token."""
        loop = asyncio.get_running_loop()
        pieces: asyncio.Queue[str | None] = asyncio.Queue()
        closed = threading.Event()
        decoder = DecodeStream(skip_special_tokens=True)
        reply = ""

        def on_token(step: ctranslate2.GenerationStepResult) -> bool:
            nonlocal reply
            if closed.is_set():
                return True
            if piece := decoder.step(self._tokenizer.backend_tokenizer, step.token_id):
                reply += piece
                loop.call_soon_threadsafe(pieces.put_nowait, piece)
            return step.step >= ENOUGH_TOKENS and bool(SENTENCE_END.search(reply))

        def generate() -> None:
            prefix, rest = self.prompt(messages)
            self._generator.generate_batch(
                [rest],
                static_prompt=prefix or None,
                include_prompt_in_result=False,
                max_length=MAX_TOKENS,
                repetition_penalty=1.1,
                callback=on_token,
            )

        job = loop.run_in_executor(self._worker, generate)
        job.add_done_callback(lambda _: pieces.put_nowait(None))
        try:
            while (piece := await pieces.get()) is not None:
                yield piece
            await job
        finally:
            closed.set()
            job.cancel()

    async def complete(self, messages: Sequence[Message]) -> str:
        async with aclosing(self.stream(messages)) as pieces:
            return "".join([piece async for piece in pieces]).strip()

    def prompt(self, messages: Sequence[Message]) -> tuple[list[str], list[str]]:
        """The tokens that are the same for every reply, and those of the history that follows them."""
        chat = [self._as_text(message) for message in messages if message.get("content")]
        system = chat[:1] if chat and chat[0]["role"] == "system" else []
        history = self._newest(chat[len(system) :])
        fixed = system + self._examples
        tokens = self._tokens(fixed + history, reply=True)
        prefix = self._tokens(fixed, reply=False) if fixed else []
        shared = len(prefix) if tokens[: len(prefix)] == prefix else 0
        return tokens[:shared], tokens[shared:]

    def _as_text(self, message: Message) -> dict[str, str]:
        content = message["content"]
        text = content if isinstance(content, str) else " ".join(part.get("text", "") for part in content)
        role = "user" if message["role"] == "developer" else message["role"]
        # A control token inside a message would let its author end the message and forge another.
        return {"role": role, "content": self._control_token.sub(" ", text)}

    def _newest(self, history: list[dict[str, str]]) -> list[dict[str, str]]:
        kept: list[dict[str, str]] = []
        room = self._history_tokens
        for message in reversed(history):
            room -= len(self._tokenizer.tokenize(message["content"]))
            if room < 0 and kept:
                break
            kept.insert(0, message)
        return kept

    def _tokens(self, chat: list[dict[str, str]], *, reply: bool) -> list[str]:
        text = self._tokenizer.apply_chat_template(chat, add_generation_prompt=reply, tokenize=False)
        return self._tokenizer.tokenize(str(text))
