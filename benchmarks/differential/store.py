"""Keeps each call's observation in a file, and plays the calls that have none."""

import gc
import logging
import multiprocessing
import signal
import time
import traceback
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from rich.console import Console
from rich.progress import track

from benchmarks.differential.observation import JSON, Observation
from benchmarks.differential.play import play
from benchmarks.differential.script import Script
from benchmarks.rig import run

WATCHDOG_S = 120  # of real time, for a call that spins or blocks where virtual time cannot end it


class _Stuck(KeyboardInterrupt):
    """Of this kind because asyncio lets no other out of a task."""


@dataclass(frozen=True)
class Store:
    corpus: Path
    split: str
    folder: Path

    def read(self, script: Script, system: str) -> Observation | None:
        """None also if the seed gave another script when the call was played."""
        path = self._path(script, system)
        seen = JSON.validate_json(path.read_bytes()) if path.exists() else None
        return seen if seen and seen.fingerprint == script.fingerprint else None

    def forget(self, scripts: Sequence[Script], systems: Sequence[str]) -> None:
        for script in scripts:
            for system in systems:
                self._path(script, system).unlink(missing_ok=True)

    def fill(self, scripts: Sequence[Script], systems: Sequence[str], processes: int) -> None:
        missing = [
            (script, system) for system in systems for script in scripts if not self.read(script, system)
        ]
        pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"))
        try:
            done = as_completed([pool.submit(self._play, *call) for call in missing])
            for future in track(done, "Calling", len(missing), console=Console(stderr=True), transient=True):
                future.result()
        finally:
            pool.shutdown(cancel_futures=True)

    def _path(self, script: Script, system: str) -> Path:
        return self.folder / system / f"{self.split}-{script.seed}.json"

    def _play(self, script: Script, system: str) -> None:
        began = time.process_time()
        signal.signal(signal.SIGALRM, _give_up)
        # It repeats, since closing the loop may get stuck too.
        signal.setitimer(signal.ITIMER_REAL, WATCHDOG_S, 5)
        try:
            seen = run(play(self.corpus, script, system))
        except (_Stuck, Exception) as error:
            failure, trace = "hung" if isinstance(error, _Stuck) else "crashed", traceback.format_exc()
            seen = Observation(script.fingerprint, errors=[trace], failure=failure, story=trace)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
        seen.cpu_s = time.process_time() - began
        path = self._path(script, system)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        partial.write_bytes(JSON.dump_json(seen))
        partial.replace(path)
        _settle(system)


def _give_up(*_) -> None:
    raise _Stuck


@cache
def _settle(system: str) -> None:
    """Once a system's modules are loaded, spare every later collection from going through them."""
    gc.collect()
    gc.freeze()
    logging.getLogger("livekit.agents").setLevel(logging.ERROR)
