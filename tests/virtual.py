import asyncio
from functools import wraps

from benchmarks.rig import run


def virtual(test):
    """Run an async test in virtual time."""

    @wraps(test)
    def sync(*args, **kwargs):
        run(test(*args, **kwargs))

    assert not asyncio.iscoroutinefunction(sync)
    return sync
