"""An event loop whose clock jumps to the next timer, so that a call runs fast and the same every time."""

import asyncio
import selectors
import time
from collections.abc import Coroutine
from unittest.mock import patch

# Code that sleeps "until the deadline" must find it passed, whatever the rounding.
OVERSHOOT_S = 1e-6


class _JumpingSelector(selectors.DefaultSelector):
    def __init__(self) -> None:
        super().__init__()
        self.now = 1000.0

    def select(self, timeout: float | None = None) -> list:
        if timeout is None:
            return super().select()  # With no timer left, only another thread can wake the loop.
        if timeout > 0:
            self.now += timeout + OVERSHOOT_S
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    """Work sent to an executor runs inline and takes no time. Sockets do not work."""

    def __init__(self) -> None:
        self._jumping = _JumpingSelector()
        super().__init__(self._jumping)

    def time(self) -> float:
        return self._jumping.now

    def stall(self, seconds: float) -> None:
        """What a blocking call does to a real loop."""
        self._jumping.now += seconds

    def run_in_executor(self, executor, func, *args) -> asyncio.Future:
        future = self.create_future()
        try:
            future.set_result(func(*args))
        except Exception as error:
            future.set_exception(error)
        return future


def run(main: Coroutine, *, virtual: bool = True):
    """Like `asyncio.run`. In virtual time, the `time` module's clocks follow the loop's."""
    if not virtual:
        return asyncio.run(main)
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        now = runner.get_loop().time
        clocks = {"monotonic": now, "monotonic_ns": lambda: round(now() * 1e9), "time": lambda: 1e9 + now()}
        with patch.multiple(time, **clocks):
            return runner.run(main)
