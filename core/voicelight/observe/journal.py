"""Passes a call's records to whoever wants them: subscribers, the event log and OpenTelemetry."""

import asyncio
from collections.abc import Awaitable, Callable
from inspect import isawaitable

from voicelight.audio import Samples
from voicelight.control.config import Config
from voicelight.control.events import Prepared
from voicelight.evidence.listener import Fail
from voicelight.observe import telemetry
from voicelight.observe.eventlog import EventLog, Record
from voicelight.observe.stopwatch import Stopwatch

Subscriber = Callable[[Record], object]


class Journal:
    """Nothing that goes wrong here stops the call."""

    def __init__(self, fail: Fail) -> None:
        self.subscribers: list[Subscriber] = [telemetry.report]
        self.stopwatch = Stopwatch()
        self._fail = fail
        self._log: EventLog | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    def open(self, config: Config, *, prepares: Prepared) -> None:
        if config.event_log:
            self._log = EventLog(config.event_log, config, prepares=prepares)
            self.subscribers.append(self._log.write)

    def close(self) -> None:
        log, self._log = self._log, None
        if log:
            self.subscribers.remove(log.write)
            log.close()

    def publish(self, item: Record) -> None:
        for subscriber in self.subscribers:
            try:
                if isawaitable(result := subscriber(item)):
                    task = asyncio.create_task(self._await(subscriber, result))
                    self._tasks.add(task)
                    task.add_done_callback(self._tasks.discard)
            except Exception as error:
                self._blame(subscriber, error)
        if latency := self.stopwatch.see(item):
            self.publish(latency)

    def hear(self, samples: Samples, rate: int) -> None:
        if self._log:
            try:
                self._log.write_audio(samples, rate)
            except OSError as error:
                self._fail(f"cannot save the caller's audio: {error}", once="log_audio")

    async def _await(self, subscriber: Subscriber, result: Awaitable[object]) -> None:
        try:
            await result
        except Exception as error:
            self._blame(subscriber, error)

    def _blame(self, subscriber: Subscriber, error: Exception) -> None:
        name = getattr(subscriber, "__qualname__", "a subscriber")
        self._fail(f"{name} raised {error!r}", once=name)
