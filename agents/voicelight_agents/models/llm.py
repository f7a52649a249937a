"""A small chat model on the CPU, as a stream of speech and calls."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from pathlib import Path

from voicelight.speech.chat import Chat, ChatModel
from voicelight.speech.markup import Call, Message, Parser, Schema, as_text

GARBLED = "Sorry, I lost my place. Could you say that again?"


class LocalLLM:
    """`model` is the hub name or folder of a chat model, and `lora` a PEFT folder for it.

    History is read again for every reply, so only the newest turns that fit in `history_tokens` are kept.
    Replies are made one at a time.
    """

    def __init__(
        self, model: str, *, lora: Path | None = None, history_tokens: int = 192, threads: int = 1
    ) -> None:
        self.name = model
        self._model = ChatModel(model, lora=lora, threads=threads)
        self._history_tokens = history_tokens
        self._worker = ThreadPoolExecutor(1, "llm")

    async def stream(
        self, messages: Sequence[Message], tools: Sequence[Schema] = ()
    ) -> AsyncGenerator[str | Call, None]:
        """The reply to OpenAI-style `messages`: pieces of speech, then perhaps a call to one of `tools`.

        An empty piece says that the speech is over and the call is being written. Closing the stream stops
        the model within a token.
        """
        parser = Parser()
        async with aclosing(self._text(as_text(messages, tools))) as pieces:
            async for piece in pieces:
                was_speaking = not parser.has_markup
                if speech := parser.feed(piece) if tools else piece:
                    yield speech
                if was_speaking and parser.has_markup:
                    yield ""
                if call := parser.call:
                    yield call
                    return
        if parser.has_markup:
            yield GARBLED

    async def complete(self, messages: Sequence[Message], tools: Sequence[Schema] = ()) -> str:
        """The reply's speech."""
        return "".join([part async for part in self.stream(messages, tools) if isinstance(part, str)]).strip()

    def recent(self, chat: Chat) -> Chat:
        """The system message and the newest whole turns. The last turn is kept whatever its length."""
        first = int(chat[0]["role"] == "system")
        start, tokens = None, 0
        for index in reversed(range(first, len(chat))):
            tokens += len(self._model.template.tokenizer.tokenize(chat[index]["content"]))
            if tokens > self._history_tokens and start is not None:
                return chat[:first] + chat[start:]
            if chat[index]["role"] == "user":
                start = index
        return chat

    async def _text(self, chat: Chat) -> AsyncGenerator[str, None]:
        loop = asyncio.get_running_loop()
        pieces: asyncio.Queue[str | None] = asyncio.Queue()
        closed = threading.Event()

        def on_piece(piece: str) -> bool:
            if not closed.is_set():
                loop.call_soon_threadsafe(pieces.put_nowait, piece)
            return closed.is_set()

        job = loop.run_in_executor(
            self._worker, lambda: self._model.reply([self.recent(chat)], on_piece=on_piece)
        )
        job.add_done_callback(lambda _: pieces.put_nowait(None))
        try:
            while (piece := await pieces.get()) is not None:
                yield piece
            await job
        finally:
            closed.set()
            job.cancel()
