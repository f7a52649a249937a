"""A call's acoustic evidence from `voicelight serve`, and from its own models whenever that fails."""

import asyncio
import logging
import random
from collections import Counter, deque
from collections.abc import Callable, Sequence
from threading import Condition, Lock

import aiohttp
import numpy as np

from voicelight.audio import SAMPLE_RATE, Samples
from voicelight.control.config import Config
from voicelight.evidence import adapter
from voicelight.evidence.client import wire
from voicelight.evidence.encoder import FRAME
from voicelight.evidence.ending import smart_turn
from voicelight.evidence.ending.judge import AcousticSource

logger = logging.getLogger(__name__)

CONNECT_S = 2.0
EVIDENCE_PATIENCE_S = 0.1
ANSWER_PATIENCE_S = 0.3
FURTHEST_BEHIND = 3 * SAMPLE_RATE
FIRST_RETRY_S, LAST_RETRY_S = 0.5, 30.0
# Neither model remembers more than this, so one that has heard this much can take over from its twin.
MEMORY = max(smart_turn.SPAN, round(adapter.HISTORY_S * SAMPLE_RATE))


class Connection:
    """One WebSocket. `talk` runs on the loop, and the rest may be called from any thread."""

    def __init__(self, *, from_start: bool) -> None:
        self._loop = asyncio.get_running_loop()
        self._outbox: asyncio.Queue[bytes | str] = asyncio.Queue()
        self._slow = asyncio.Event()
        self._changed = Condition()
        self._warm_at = 0 if from_start else MEMORY
        self._unsent: list[Samples] = []
        self._heard = self._covered = self._asked = self._step = 0
        self._agent_speaking = self._over = False
        self._p_end: float | None = None
        self._answer: wire.Answer | None = None

    @property
    def usable(self) -> bool:
        return bool(self._step) and not self._over and self._covered >= self._warm_at

    def hear(self, samples: Samples, *, agent_speaking: bool) -> None:
        with self._changed:
            if self._over:
                return
            if agent_speaking != self._agent_speaking:
                self._flush()
            self._agent_speaking = agent_speaking
            self._unsent.append(samples)
            self._heard += len(samples)
            if self._heard - self._covered > FURTHEST_BEHIND:
                self._give_up()
            elif self._heard % FRAME < len(samples):  # The server can do nothing with less than a frame.
                self._flush()

    def start_turn(self) -> None:
        with self._changed:
            self._send(wire.StartTurn().model_dump_json())

    def adapter(self) -> float | None:
        with self._changed:
            needed = self._heard - self._heard % self._step
            return self._p_end if self._wait(lambda: self._covered >= needed, EVIDENCE_PATIENCE_S) else None

    def smart_turn(self) -> float | None:
        with self._changed:
            self._asked += 1
            self._answer = None
            self._send(wire.Ask(id=self._asked).model_dump_json())
            self._wait(lambda: self._answer is not None, ANSWER_PATIENCE_S)
            return self._answer.p_end if self._answer else None

    async def talk(self, url: str) -> None:
        """Runs until something goes wrong, and raises it."""
        tasks: list[asyncio.Task[None]] = []
        try:
            async with aiohttp.ClientSession() as session:
                async with asyncio.timeout(CONNECT_S):
                    socket = await session.ws_connect(url, headers=wire.credentials(), max_msg_size=4096)
                tasks = [*map(asyncio.create_task, (self._read(socket), self._write(socket), self._watch()))]
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                done.pop().result()
        finally:
            with self._changed:
                self._over = True
                self._changed.notify_all()
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _read(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        while (message := await socket.receive()).type is aiohttp.WSMsgType.TEXT:
            with self._changed:
                match said := wire.FROM_SERVER.validate_json(message.data):
                    case wire.Ready():
                        self._step = said.step
                    case wire.Evidence():
                        self._covered, self._p_end = said.samples, said.p_end
                    case wire.Answer(id=self._asked):
                        self._answer = said
                self._changed.notify_all()
        raise ConnectionError(message.extra or "the connection closed")

    async def _write(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        while True:
            message = await self._outbox.get()
            await (socket.send_bytes(message) if isinstance(message, bytes) else socket.send_str(message))

    async def _watch(self) -> None:
        await self._slow.wait()
        raise TimeoutError

    def _wait(self, arrived: Callable[[], bool], patience_s: float) -> bool:
        if not self._changed.wait_for(lambda: self._over or arrived(), patience_s):
            self._give_up()
        return arrived()

    def _give_up(self) -> None:
        self._over = True
        self._loop.call_soon_threadsafe(self._slow.set)

    def _send(self, message: str) -> None:
        self._flush()
        self._loop.call_soon_threadsafe(self._outbox.put_nowait, message)

    def _flush(self) -> None:
        samples = np.concatenate([np.zeros(0, np.float32), *self._unsent])
        self._unsent.clear()
        for at in range(0, len(samples), wire.LONGEST_AUDIO):
            message = wire.pack(samples[at : at + wire.LONGEST_AUDIO], agent_speaking=self._agent_speaking)
            self._loop.call_soon_threadsafe(self._outbox.put_nowait, message)


class Link:
    """One call's way to the server. It listens as a source does, and has no opinion of its own."""

    name = "server"

    def __init__(self, config: Config, failures: Counter[str]) -> None:
        self.connection: Connection | None = None
        self._server, self._failures = str(config.server), failures
        asks = {"adapter": Connection.adapter, "smart_turn": Connection.smart_turn}
        # The server does not have the user's own models.
        self._asks = {name: ask for name, ask in asks.items() if not getattr(config, name)}
        self._began = False

    def serve(self, sources: Sequence[AcousticSource]) -> list[AcousticSource]:
        """The sources to use in place of these. Those that the server does not run stay as they are."""
        return [self, *(Served(self, self._asks[s.name], s) if s.name in self._asks else s for s in sources)]

    async def run(self) -> None:
        """Keeps connected until it is cancelled."""
        clock, retry_s = asyncio.get_running_loop().time, FIRST_RETRY_S
        while True:
            self.connection, opened_t = Connection(from_start=not self._began), clock()
            try:
                await self.connection.talk(self._server.rstrip("/") + wire.PATH)
            except Exception as error:
                self._failures[self.name] += 1
                if self._failures[self.name] == 1:
                    logger.warning("Judging turns locally until %s is back: %s", self._server, _cause(error))
            finally:
                self.connection = None
            if clock() - opened_t > LAST_RETRY_S:
                retry_s = FIRST_RETRY_S
            # At random, so that the calls of a lost server do not all arrive at the next one together.
            await asyncio.sleep(retry_s * random.uniform(0.5, 1))
            retry_s = min(2 * retry_s, LAST_RETRY_S)

    def hear(self, samples: Samples, *, agent_speaking: bool) -> None:
        self._began = True
        if connection := self.connection:
            connection.hear(samples, agent_speaking=agent_speaking)

    def start_turn(self) -> None:
        if connection := self.connection:
            connection.start_turn()

    def p_end(self) -> None:
        return None


class Served:
    """A source on the server. Its local twin hears nothing until it is needed, and then what it missed."""

    def __init__(self, link: Link, ask: Callable[[Connection], float | None], local: AcousticSource) -> None:
        self.name = local.name
        self._link, self._ask, self._local = link, ask, local
        self._lock = Lock()
        self._missed: deque[tuple[Samples, bool]] = deque()
        self._kept = 0
        self._turn_began: int | None = None  # Counted in samples back from the end of what was missed.

    def hear(self, samples: Samples, *, agent_speaking: bool) -> None:
        with self._lock:
            self._missed.append((samples, agent_speaking))
            self._kept += len(samples)
            if self._turn_began is not None:
                self._turn_began += len(samples)
            while self._kept - len(self._missed[0][0]) >= MEMORY:
                self._kept -= len(self._missed.popleft()[0])
        if not self._connection():
            self._catch_up()

    def start_turn(self) -> None:
        with self._lock:
            self._turn_began = 0

    def p_end(self) -> float | None:
        if (connection := self._connection()) and (p_end := self._ask(connection)) is not None:
            return p_end
        self._catch_up()
        return self._local.p_end()

    def _connection(self) -> Connection | None:
        connection = self._link.connection
        return connection if connection and connection.usable else None

    def _catch_up(self) -> None:
        with self._lock:
            while True:
                if self._turn_began is not None and self._turn_began >= self._kept:
                    self._local.start_turn()
                    self._turn_began = None
                if not self._missed:
                    return
                samples, agent_speaking = self._missed.popleft()
                self._kept -= len(samples)
                self._local.hear(samples, agent_speaking=agent_speaking)


def _cause(error: Exception) -> str:
    """Never the error's repr, in which aiohttp lists the request's headers, and so the token."""
    if isinstance(error, aiohttp.ClientResponseError):
        hint = f"; check {wire.TOKEN_VARIABLE}" if error.status in (401, 403) else ""
        return f"it answered with status {error.status}{hint}"
    return "it was too slow" if isinstance(error, TimeoutError) else str(error)
