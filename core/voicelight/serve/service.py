"""All that the server does, apart from the network: routes, admission, health and drain."""

import asyncio
import json
from collections.abc import AsyncIterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http import HTTPStatus
from typing import NamedTuple

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from voicelight.decide import Decider, remote
from voicelight.evidence.client import wire
from voicelight.evidence.ending import smart_turn
from voicelight.evidence.runtime import session
from voicelight.serve.access import Access, Refused
from voicelight.serve.decisions import Decisions
from voicelight.serve.metrics import Metrics
from voicelight.serve.settings import Settings
from voicelight.serve.streams import Call, Models, Socket

_METHODS = {"/healthz": "GET", "/metrics": "GET", remote.PATH: "POST"}
_HEADERS = {
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
    HTTPStatus.SERVICE_UNAVAILABLE: {"Retry-After": "1"},
}


class Reply(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes

    @classmethod
    def of(cls, status: HTTPStatus, data: object) -> "Reply":
        headers = {"Content-Type": "application/json", **_HEADERS.get(status, {})}
        return cls(status, headers, json.dumps(data).encode())

    @classmethod
    def refusal(cls, refused: Refused) -> "Reply":
        return cls.of(refused.status, {"error": str(refused)})


class Service:
    """Made on a running loop. `loopback` says that no other machine can reach it, so it needs no token."""

    def __init__(self, options: Settings, *, loopback: bool, decider: Decider | None = None) -> None:
        self._access = Access(wire.token(), loopback=loopback)
        self._options = options
        self._metrics = Metrics()
        self._models = Models(options.tick_ms / 1000, self._metrics)
        self._decisions = Decisions(options, self._metrics, decider)
        self._metrics.streams.set_function(lambda: self._streams)
        self._streams = self._busy = 0
        self._loaded = self._draining = False
        self._idle, self._closing = asyncio.Event(), asyncio.Event()
        batchers = self._models.steps, self._models.asks, self._decisions.batcher
        self._tasks = [asyncio.create_task(batcher.run()) for batcher in batchers]

    async def load(self) -> None:
        """Open the slower models. Until then the server answers, but does not call itself healthy."""
        if model := await asyncio.to_thread(smart_turn.locate):
            await asyncio.to_thread(session, model)
        await asyncio.to_thread(self._decisions.load)
        self._loaded = True

    async def respond(
        self, method: str, path: str, headers: Mapping[str, str], body: AsyncIterable[bytes]
    ) -> Reply:
        try:
            with self._counting_refusals():
                if path != "/healthz":
                    self._access.check(headers)
                if _METHODS.get(path) != method:
                    routes = ", ".join(f"{method} {path}" for path, method in _METHODS.items())
                    raise Refused(HTTPStatus.NOT_FOUND, f"try {routes}, or a WebSocket at {wire.PATH}")
                if path == "/healthz":
                    return self._health()
                if path == "/metrics":
                    text = generate_latest(self._metrics.registry)
                    return Reply(HTTPStatus.OK, {"Content-Type": CONTENT_TYPE_LATEST}, text)
                with self._working():
                    return Reply.of(HTTPStatus.OK, await self._decisions.answer(body))
        except Refused as refused:
            return Reply.refusal(refused)

    @contextmanager
    def admit(self, headers: Mapping[str, str]) -> Iterator[None]:
        """Holds a place for one stream, or raises `Refused` before the WebSocket is accepted."""
        with self._counting_refusals():
            self._access.check(headers)
            if self._streams >= self._options.max_streams:
                raise Refused(HTTPStatus.SERVICE_UNAVAILABLE, f"all {self._streams} streams are in use")
            with self._working():
                self._streams += 1
                try:
                    yield
                finally:
                    self._streams -= 1

    async def stream(self, socket: Socket) -> tuple[int, str]:
        """Serve an admitted stream to its end. Returns the code and reason to close it with."""
        try:
            with self._counting_refusals():
                await Call(self._models, socket).run(self._stop_stream)
        except Refused as refused:
            return refused.close_code, str(refused)
        return 1000, ""

    async def drain(self) -> None:
        """Take nothing new, and give what is running its time to end."""
        self._draining = True
        self._idle.clear()
        if self._busy:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._idle.wait(), self._options.drain_s)

    async def aclose(self) -> None:
        self._closing.set()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _stop_stream(self) -> None:
        await self._closing.wait()
        raise Refused(HTTPStatus.SERVICE_UNAVAILABLE, "the server has stopped")

    def _health(self) -> Reply:
        status = "draining" if self._draining else "ok" if self._loaded else "loading"
        code = HTTPStatus.OK if status == "ok" else HTTPStatus.SERVICE_UNAVAILABLE
        return Reply.of(code, {"status": status, "decisions": self._loaded and not self._decisions.off})

    @contextmanager
    def _working(self) -> Iterator[None]:
        if self._draining:
            raise Refused(HTTPStatus.SERVICE_UNAVAILABLE, "the server is stopping")
        self._busy += 1
        try:
            yield
        finally:
            self._busy -= 1
            if not self._busy:
                self._idle.set()

    @contextmanager
    def _counting_refusals(self) -> Iterator[None]:
        try:
            yield
        except Refused as refused:
            self._metrics.refused.labels(refused.status.value).inc()
            raise
