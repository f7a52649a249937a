"""Runs the quick jobs of all of an event loop's calls in one trip to a thread.

Waking a thread and then the loop costs about as much as judging a frame of audio. A job that
arrives while a trip is under way joins the next, so trips grow only as the loop gets busy.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

Result = TypeVar("Result")
_Job = tuple[Callable[[], Any], asyncio.Future[Any]]

# Apart from the models' threads and the loop's own, so that a slow model never delays an onset.
_THREADS = ThreadPoolExecutor(thread_name_prefix="voicelight-audio")
_waiting: WeakKeyDictionary[asyncio.AbstractEventLoop, list[_Job]] = WeakKeyDictionary()


def run(job: Callable[[], Result]) -> asyncio.Future[Result]:
    loop = asyncio.get_running_loop()
    future = loop.create_future()
    if loop not in _waiting:
        _waiting[loop] = []
        loop.call_soon(_leave, loop)
    _waiting[loop].append((job, future))
    return future


def _leave(loop: asyncio.AbstractEventLoop) -> None:
    jobs, _waiting[loop] = _waiting[loop], []
    if not jobs:
        del _waiting[loop]
        return

    def back(trip: asyncio.Future[list[Any]]) -> None:
        failure = asyncio.CancelledError() if trip.cancelled() else trip.exception()
        for (_, future), outcome in zip(
            jobs, [failure] * len(jobs) if failure else trip.result(), strict=True
        ):
            if not future.done():
                (future.set_exception if isinstance(outcome, BaseException) else future.set_result)(outcome)
        _leave(loop)

    loop.run_in_executor(_THREADS, lambda: [_attempt(job) for job, _ in jobs]).add_done_callback(back)


def _attempt(job: Callable[[], Any]) -> Any:
    try:
        return job()
    except Exception as error:
        return error
