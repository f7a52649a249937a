"""The client of `kyutai_server.py`, which describes the protocol."""

import asyncio
import os
from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import aiohttp

URL = "ws://127.0.0.1:8089"
SAMPLE_RATE = 24_000
TOKEN_VARIABLE = "VOICELIGHT_KYUTAI_TOKEN"
CONNECT_TIMEOUT_S = 5.0
# Longer than the server waits for text, so that it means a dead server and not a slow LLM.
SILENCE_TIMEOUT_S = 40.0

_REFUSALS = {401: f"{TOKEN_VARIABLE} is missing or wrong", 503: "all of its --slots are busy"}


@dataclass(frozen=True, slots=True)
class Word:
    text: str  # as written
    start_s: float  # from the start of the utterance's audio


@dataclass(frozen=True, slots=True)
class Kyutai:
    url: str = URL
    token: str | None = field(default_factory=lambda: os.environ.get(TOKEN_VARIABLE), repr=False)

    def __post_init__(self) -> None:
        if urlsplit(self.url).scheme not in ("ws", "wss"):
            raise ValueError(f"the Kyutai server's address must start with ws:// or wss://, not {self.url!r}")

    async def speak(self, text: AsyncIterable[str]) -> AsyncGenerator[bytes | Word, None]:
        """One utterance as 16-bit PCM, with each word ahead of its audio. Raises ConnectionError.

        The model looks two words ahead, so the last words are said only once `text` ends. Closing the
        generator drops the connection, which frees the server's slot at its next step.
        """
        async with aiohttp.ClientSession() as session:
            socket = await self._connect(session)
            sending = asyncio.create_task(_send(socket, text))
            try:
                while True:
                    match await self._receive(socket):
                        case bytes(pcm):
                            yield pcm
                        case {"word": str(word), "start_s": float(start_s)}:
                            yield Word(word, start_s)
                        case {"end": True}:
                            await sending
                            return
                        case {"error": str(reason)}:
                            raise self._error(reason)
                        case _:
                            raise self._error("it broke off in mid-utterance")
            finally:
                sending.cancel()

    async def _connect(self, session: aiohttp.ClientSession) -> aiohttp.ClientWebSocketResponse:
        """A full server is asked again: speech is made faster than it plays, so slots free up soon."""
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        reason = "it cannot be reached"
        with suppress(aiohttp.ClientError, TimeoutError):
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                while True:
                    try:
                        return await session.ws_connect(f"{self.url.rstrip('/')}/v1/speak", headers=headers)
                    except aiohttp.WSServerHandshakeError as error:
                        reason = _REFUSALS.get(error.status, f"it answered HTTP {error.status}")
                        if error.status != 503:
                            break
                    await asyncio.sleep(0.05)
        raise self._error(reason)

    async def _receive(self, socket: aiohttp.ClientWebSocketResponse) -> object:
        try:
            message = await socket.receive(SILENCE_TIMEOUT_S)
        except TimeoutError:
            raise self._error(f"it sent nothing for {SILENCE_TIMEOUT_S:g} s") from None
        return message.json() if message.type is aiohttp.WSMsgType.TEXT else message.data

    def _error(self, reason: str) -> ConnectionError:
        return ConnectionError(f"the Kyutai server at {self.url} failed: {reason}")


async def _send(socket: aiohttp.ClientWebSocketResponse, text: AsyncIterable[str]) -> None:
    with suppress(ConnectionError):  # the receiving side learns why
        try:
            async for piece in text:
                await socket.send_json({"text": piece})
        finally:
            await socket.send_json({"end": True})
