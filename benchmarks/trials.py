"""The systems under test, and how their calls are run.

A system is named `family[:setting][+option...][@framework]`:

    stock, stock:1.2      stock Pipecat, by default or with that fallback in seconds
    ours, ours:eager      VoiceLight at a preset
    timer:0.8             VoiceLight's controller with only a timer, of that many seconds
    +never                no speculation
    +interims             the STT's interim results lag by 0.1 s, so the last one has every word
    +whisper              a live Whisper-tiny in place of the scripted STT
    +slow                 a single-slot LLM, and a TTS that takes 0.3 s to reconnect when interrupted
    @livekit, @core       through LiveKit, or with no framework, in place of Pipecat
"""

import asyncio
import gc
import importlib
import json
import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

from rich.console import Console
from rich.table import Table

from benchmarks.rig import STT, Call, Setup, speech

# A trial gives its row, or a function that works it out once no call is left for that to stall.
Trial = Callable[[], Awaitable[dict | Callable[[], dict]]]
_NAME = re.compile(r"(stock|ours|timer)(?::([\w.]+))?((?:\+(?:never|interims|whisper|slow))*)(?:@(\w+))?")
_AGENTS = {"pipecat": "PipecatAgent", "livekit": "LiveKitAgent", "core": "CoreAgent"}


@dataclass(frozen=True)
class Job:
    corpus: Path
    turns: Path | None
    split: str
    size: int
    virtual: bool
    concurrency: int


class System:
    """Make only one in a process: a timer changes the controller for every call."""

    def __init__(self, name: str) -> None:
        match = _NAME.fullmatch(name)
        if not match or match[4] not in (None, *_AGENTS):
            raise ValueError(f"{name!r} is not a system.\n{__doc__}")
        family, setting, self._options, framework = *match.groups()[:3], match[4] or "pipecat"
        module = importlib.import_module(f"benchmarks.rig.{framework}_agent")
        self.agent = getattr(module, ("Stock" if family == "stock" else "") + _AGENTS[framework])
        self.lag_s: list[list[float]] = []
        self._config = {"speculation": "never" if "+never" in self._options else "always"}
        self._stt = STT(interim_s=0.1) if "+interims" in self._options else STT()
        if "+whisper" in self._options:
            from voicelight.speech.whisper import Whisper

            self._stt = STT(streaming=False, recogniser=Whisper("openai/whisper-tiny").transcribe)
        if family == "timer":
            _use_timer(float(setting))
        elif family == "ours":
            self._config["preset"] = setting or "balanced"
        elif setting:
            self.agent = partial(self.agent, fallback_s=float(setting))

    def call(self, **arguments) -> Call:
        setup = Setup(**{"stt": self._stt, "config": self._config} | arguments)
        if "+slow" in self._options:
            llm, tts = replace(setup.llm, single_slot=True), replace(setup.tts, reconnect_s=0.3)
            setup = replace(setup, llm=llm, tts=tts)
        call = Call(self.agent, setup)
        self.lag_s.append(call.caller.lag_s)
        return call

    async def warm_up(self) -> None:
        """Load every model, as a server's first call would."""
        async with self.call() as call:
            await call.sleep_until(1)
            await call.caller.play(speech("Hello, is anyone there?"))
            await call.until_sound()
        self.lag_s.clear()
        # A full collection over the frameworks' modules would stall every call at once.
        gc.collect()
        gc.freeze()


def _use_timer(seconds: float) -> None:
    patch("voicelight.control.wait.WaitPolicy.wait_s", lambda *_, **__: seconds).start()
    patch("voicelight.control.controller.UNLIKELY_END", 0.0).start()


async def run_trials(trials: Iterable[Trial], concurrency: int) -> list[dict]:
    waiting, rows = list(trials), []

    async def line(delay_s: float) -> None:
        await asyncio.sleep(delay_s)
        while waiting:
            rows.append(await waiting.pop(0)())

    await asyncio.gather(*(line(5 * i / concurrency) for i in range(concurrency)))
    return [row() if callable(row) else row for row in rows]


def show(reports: dict[str, dict], as_json: bool) -> None:
    if as_json:
        print(json.dumps(reports, default=lambda number: number.item()))
        return
    columns = list(dict.fromkeys(key for figures in reports.values() for key in figures))
    table = Table("System", *columns)
    for name, figures in reports.items():
        table.add_row(name, *(str(figures.get(column, "")) for column in columns))
    Console().print(table)
