"""The server's side of the evidence WebSocket."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from http import HTTPStatus
from typing import Any, Protocol

from pydantic import BaseModel, ValidationError

from voicelight.audio import SAMPLE_RATE
from voicelight.evidence import adapter
from voicelight.evidence.client import wire
from voicelight.evidence.ending.smart_turn import SmartTurn
from voicelight.serve import settings
from voicelight.serve.access import Refused
from voicelight.serve.batcher import Batcher
from voicelight.serve.metrics import Metrics

LARGEST_BATCH = 32
MOST_ASKS_WAITING = 1  # One more, and the caller's own Smart Turn would answer sooner.
LATE_S = 0.025  # Past this, Smart Turn would be taking CPU that the adapter needs.


class Socket(Protocol):
    async def receive(self) -> bytes | str | None:
        """The next message, or None once the client has gone."""

    async def send(self, message: str) -> None: ...


class Models:
    """The two models that all streams share. Each has a thread, and Smart Turn gives way to the adapter."""

    def __init__(self, tick_s: float, metrics: Metrics) -> None:
        self.metrics = metrics
        self.adapter = adapter.shipped()
        self.steps = Batcher("adapter", self._step, metrics, largest=LARGEST_BATCH, tick_s=tick_s)
        self.asks = Batcher("smart_turn", self._ask, metrics, largest=1)

    def _step(self, streams: list[adapter.Stream]) -> list[None]:
        self.adapter.step(streams)
        return [None] * len(streams)

    def _ask(self, sources: list[SmartTurn]) -> list[float | None]:
        return [source.p_end() if self.steps.late_s < LATE_S else None for source in sources]


class Call:
    """One stream. It has at most one job with each model, so whatever it sends, it takes only its share."""

    def __init__(self, models: Models, socket: Socket) -> None:
        self._models, self._socket = models, socket
        self._adapter = adapter.Stream(models.adapter, background=False)
        self._smart_turn = SmartTurn()
        self._clock = asyncio.get_running_loop().time
        self._has_step, self._has_ask = asyncio.Event(), asyncio.Event()
        self._heard = self._ask_id = 0
        self._allowance_s, self._last_t = settings.BURST_S, self._clock()

    async def run(self, stop: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Returns when the client leaves. Raises `Refused` if it is cut off, as `stop` may do."""
        with suppress(ConnectionError):
            await self._send(wire.Ready(step=self._models.adapter.encoder.chunk))
            jobs = self._read(), self._step(), self._answer(), self._watch(), stop()
            tasks = [asyncio.create_task(job) for job in jobs]
            try:
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                done.pop().result()
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)

    async def _read(self) -> None:
        while (message := await self._socket.receive()) is not None:
            if len(message) > wire.LARGEST_MESSAGE:
                limit = f"a message holds at most {wire.LARGEST_MESSAGE} bytes"
                raise Refused(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, limit)
            try:
                cost_s = self._hear(message) if isinstance(message, bytes) else self._obey(message)
            except ValidationError:
                raise Refused(HTTPStatus.BAD_REQUEST, "a text message is a start_turn or an ask") from None
            except ValueError as error:
                raise Refused(HTTPStatus.BAD_REQUEST, str(error)) from None
            self._spend(max(cost_s, settings.MESSAGE_COST_S))
            if self._allowance_s < settings.BURST_S - 1:
                # Messages that are already buffered arrive without a pause in which others could run.
                await asyncio.sleep(0)

    def _hear(self, message: bytes) -> float:
        samples, agent_speaking = wire.unpack(message)
        self._heard += len(samples)
        if self._heard - self._adapter.consumed > settings.BURST_S * SAMPLE_RATE:
            raise Refused(HTTPStatus.SERVICE_UNAVAILABLE, f"evidence fell {settings.BURST_S:g} s behind")
        self._adapter.hear(samples, agent_speaking=agent_speaking)
        self._smart_turn.hear(samples, agent_speaking=agent_speaking)
        if self._adapter.ready:
            self._has_step.set()
        return len(samples) / SAMPLE_RATE

    def _obey(self, message: str) -> float:
        said = wire.FROM_CALL.validate_json(message)
        if isinstance(said, wire.Ask):
            self._ask_id = said.id
            self._has_ask.set()
            return settings.ASK_COST_S
        self._adapter.start_turn()
        self._smart_turn.start_turn()
        return 0.0

    def _spend(self, cost_s: float) -> None:
        now = self._clock()
        earned_s = settings.PACE * (now - self._last_t)
        self._allowance_s, self._last_t = min(self._allowance_s + earned_s, settings.BURST_S) - cost_s, now
        if self._allowance_s < 0:
            raise Refused(HTTPStatus.TOO_MANY_REQUESTS, "the stream is far faster than real time")

    async def _step(self) -> None:
        stream = self._adapter
        while await self._has_step.wait():
            self._has_step.clear()
            while stream.ready:
                await self._models.steps.submit(stream)
                if scores := stream.scores:
                    await self._send(wire.Evidence(samples=stream.consumed, **scores._asdict()))

    async def _answer(self) -> None:
        while await self._has_ask.wait():
            self._has_ask.clear()
            ask_id, p_end = self._ask_id, None
            if self._models.asks.waiting < MOST_ASKS_WAITING:
                p_end = await self._models.asks.submit(self._smart_turn)
            if p_end is None:
                self._models.metrics.declined.inc()
            await self._send(wire.Answer(id=ask_id, p_end=p_end))

    async def _watch(self) -> None:
        while (left_s := self._last_t + settings.IDLE_S - self._clock()) > 0:  # noqa: ASYNC110
            await asyncio.sleep(left_s)
        raise Refused(HTTPStatus.REQUEST_TIMEOUT, f"nothing arrived for {settings.IDLE_S:g} s")

    async def _send(self, message: BaseModel) -> None:
        await self._socket.send(message.model_dump_json())
