import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass

import aiohttp
import pytest

from benchmarks.servers import metric
from voicelight.evidence.client import wire
from voicelight.serve.service import Service
from voicelight.serve.settings import Settings
from voicelight.serve.web import listening


@dataclass
class Running:
    url: str
    service: Service
    http: aiohttp.ClientSession
    stack: AsyncExitStack

    async def stream(self, **options):
        socket = await self.http.ws_connect(wire.PATH, **options)
        assert await socket.receive_json() == {"type": "ready", "step": 1280}
        return socket

    async def metric(self, name, **labels):
        async with self.http.get("/metrics", headers=wire.credentials()) as response:
            return metric(await response.text(), f"voicelight_{name}", **labels)

    async def reaches(self, value, name, **labels):
        async with asyncio.timeout(30):
            while await self.metric(name, **labels) != value:  # noqa: ASYNC110
                await asyncio.sleep(0.01)


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv(wire.TOKEN_VARIABLE, raising=False)


@pytest.fixture
def token(monkeypatch, no_token):
    monkeypatch.setenv(wire.TOKEN_VARIABLE, secret := "correct-horse-battery")
    return secret


@pytest.fixture
async def start(monkeypatch):
    """Starts a server on this loop. It makes decisions only if it is given a decider."""
    monkeypatch.setattr("voicelight.serve.streams.LATE_S", 600)  # whatever else this machine is doing
    async with AsyncExitStack() as servers:

        async def start(*, port=0, decider=None, **options) -> Running:
            service = Service(Settings(decisions=bool(decider), **options), loopback=True, decider=decider)
            stack = await servers.enter_async_context(AsyncExitStack())
            url = await stack.enter_async_context(listening(service, "127.0.0.1", port))
            await service.load()
            return Running(url, service, await servers.enter_async_context(aiohttp.ClientSession(url)), stack)

        yield start
