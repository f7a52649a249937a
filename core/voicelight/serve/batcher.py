"""Gathers the work of many calls into one run of a model."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from itertools import islice
from typing import Generic, TypeVar

from voicelight.serve.access import Refused
from voicelight.serve.metrics import Metrics

logger = logging.getLogger(__name__)

Job = TypeVar("Job")
Result = TypeVar("Result")


class Batcher(Generic[Job, Result]):
    """First come, first served, on a thread of its own.

    A batch starts when the last one is done and a tick has passed since it began, or at once if it is
    full. `work` returns a result for each job, or the error that is that job's alone.
    """

    def __init__(
        self,
        name: str,
        work: Callable[[list[Job]], Sequence[Result | Exception]],
        metrics: Metrics,
        *,
        largest: int,
        tick_s: float = 0.0,
    ) -> None:
        self._name, self._work, self._largest, self._tick_s = name, work, largest, tick_s
        self._waiting: dict[asyncio.Future[Result], tuple[Job, float]] = {}
        self.late_s = 0.0  # The most that recent jobs took beyond a tick. It fades over some 20 batches.
        self._arrived = asyncio.Event()
        self._delay, self._size = metrics.delay.labels(name), metrics.batch.labels(name)
        metrics.waiting.labels(name).set_function(lambda: self.waiting)

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    async def submit(self, job: Job) -> Result:
        """If this is cancelled before the job's batch starts, the job never runs."""
        loop = asyncio.get_running_loop()
        result: asyncio.Future[Result] = loop.create_future()
        self._waiting[result] = job, loop.time()
        self._arrived.set()
        try:
            return await result
        finally:
            self._waiting.pop(result, None)

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        thread = ThreadPoolExecutor(1, f"voicelight-{self._name}")
        due_t = loop.time()
        try:
            while True:
                if not self._waiting:
                    self._arrived.clear()
                    await self._arrived.wait()
                elif self.waiting < self._largest and loop.time() < due_t:
                    await asyncio.sleep(due_t - loop.time())
                    due_t = loop.time()
                else:
                    due_t = loop.time() + self._tick_s
                    await self._run_batch(thread)
        finally:
            thread.shutdown(wait=False)

    async def _run_batch(self, thread: ThreadPoolExecutor) -> None:
        loop = asyncio.get_running_loop()
        batch = {future: self._waiting.pop(future) for future in list(islice(self._waiting, self._largest))}
        self._size.observe(len(batch))
        try:
            results = await loop.run_in_executor(thread, self._work, [job for job, _ in batch.values()])
        except Exception:
            logger.exception("The %s failed", self._name)
            results = [Refused(HTTPStatus.INTERNAL_SERVER_ERROR, f"the {self._name} failed") for _ in batch]
        longest_s = loop.time() - min(since_t for _, since_t in batch.values())
        self.late_s = max(longest_s - self._tick_s, 0.95 * self.late_s)
        for (future, (_, since_t)), result in zip(batch.items(), results, strict=True):
            self._delay.observe(loop.time() - since_t)
            if future.cancelled():
                continue
            if isinstance(result, Exception):
                future.set_exception(result)
            else:
                future.set_result(result)
