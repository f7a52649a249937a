"""One call: it wires a caller, scripted services and an ear to an agent, and lets a script wait on them."""

import asyncio
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

from benchmarks.rig.caller import Caller
from benchmarks.rig.ear import Ear
from benchmarks.rig.services import LLM, STT, TTS, Message, Reply, ScriptedLLM, ScriptedSTT, ScriptedTTS, bare
from voicelight.audio import Samples

_ROUTINE = {"Tick", "ReplyStarted", "WordHeard"}


@dataclass(frozen=True)
class Setup:
    greeting: str | Reply | None = None  # what the LLM opens the call with
    stt: STT = field(default_factory=STT)
    llm: LLM = field(default_factory=LLM)
    tts: TTS = field(default_factory=TTS)
    rate: int = 16_000  # of the caller's audio
    config: Mapping[str, Any] = field(default_factory=dict)  # arguments of voicelight.Config


class Agent(Protocol):
    """A voice agent in some framework, made from a `Call`.

    It uses `call.stt`, `call.llm` and `call.tts` as its services, plays its output to `call.ear` at the
    pace of a sound card, passes VoiceLight's events to `call.record`, and appends to `call.errors` and
    `call.client_messages`.
    """

    async def start(self) -> None: ...
    async def stop(self) -> None: ...
    async def hear(self, samples: Samples) -> None: ...
    async def greet(self) -> None: ...
    async def say(self, text: str, *, interruptible: bool = True) -> None: ...
    async def add_instruction(self, text: str) -> None: ...
    def expect(self, expectation: str) -> None: ...
    def history(self) -> list[Message]: ...


class Call:
    """Times are seconds since the caller's audio began."""

    def __init__(self, agent: Callable[["Call"], Agent], setup: Setup | None = None) -> None:
        self.setup = setup = setup or Setup()
        self._loop = asyncio.get_running_loop()
        self._began = self._loop.time()
        self.stt = ScriptedSTT(setup.stt, self.now)
        self.llm = ScriptedLLM(setup.llm, setup.greeting, self.now)
        self.tts = ScriptedTTS(setup.tts, self.now)
        self.caller = Caller(self.now, setup.rate, self.stt.transcribe)
        self.ear = Ear(self.now, self.tts.sentences)
        self.events: list[tuple[float, Any]] = []
        self.client_messages: list[str] = []
        self.errors: list[str] = []
        self.history: list[Message] = []  # as it stood when the script ended
        self.agent = agent(self)

    def now(self) -> float:
        return self._loop.time() - self._began

    async def __aenter__(self) -> Self:
        await self.agent.start()
        self._began = self._loop.time()
        self._line = asyncio.create_task(self.caller.run(self.agent.hear))
        if self.setup.greeting:
            await self.agent.greet()
        return self

    async def __aexit__(self, *_) -> None:
        self.history = self.agent.history()
        if self._line.done():
            self._line.result()
        self._line.cancel()
        await self.agent.stop()

    def record(self, event: Any) -> None:
        self.events.append((self.now(), event))

    def forget(self) -> None:
        """Drop the rig's own records, which would hide the agent's memory in a long call."""
        caller, llm, tts = self.caller, self.llm, self.tts
        for records in (caller.parts, caller.lag_s, llm.requests, tts.requests, tts.ready, tts.sentences):
            records.clear()
        self.stt.delivered.clear()
        self.events, self.client_messages, self.ear = [], [], Ear(self.now, tts.sentences)

    def seen(self, kind: type) -> list:
        return [event for _, event in self.events if isinstance(event, kind)]

    def said(self, role: str) -> list[str]:
        return [message.text for message in self.history if message.role == role]

    async def until(self, condition: Callable[[], Any], timeout_s: float = 30) -> None:
        deadline = self.now() + timeout_s
        while not condition():
            if self.now() > deadline:
                raise TimeoutError(f"still waiting after {timeout_s} s\n{self.story()}")
            await asyncio.sleep(0.01)

    async def sleep_until(self, t: float) -> None:
        await asyncio.sleep(t - self.now())

    async def until_sound(self, timeout_s: float = 30) -> float:
        """Wait for the agent's next sound, and return its time."""
        after = self.now()
        await self.until(lambda: self.ear.first_sound(after), timeout_s)
        return self.ear.first_sound(after)

    async def until_heard(self, word: str) -> None:
        """Wait until the agent has next said a word to its end."""
        after = self.now()

        def end() -> float | None:
            for moment in self.ear.moments(max(after, self.now() - 0.1)):
                for found in moment.sentence.words:
                    if bare(found.text) == bare(word) and found.start <= moment.position < found.end:
                        return moment.t + found.end - moment.position
            return None

        await self.until(end)
        await self.sleep_until(end())

    async def settle(self, quiet_s: float = 4.0) -> None:
        """Wait until neither side has made a sound for a while."""
        began = self.now()

        def last_sound() -> float:
            return max([began, *self.ear.sound_times[-1:], *(part.end for part in self.caller.parts)])

        await self.until(lambda: self.now() - last_sound() >= quiet_s, 120)

    def story(self) -> str:
        """Everything that happened, in order, for a person who is debugging."""
        lines = [(p.start, f"CALLER {p.text!r} until {p.end:.2f}") for p in self.caller.parts]
        lines += [(t, f"STT {text!r}{'' if final else '...'}") for t, text, final in self.stt.delivered]
        lines += [(t, f"LLM {messages[-1:]}") for t, messages in self.llm.requests]
        lines += [(t, f"TTS {text!r}") for t, text in self.tts.requests]
        lines += [(t, f"TOOL {name}") for t, name in self.llm.tools_started]
        lines += [(t, f"  {event}") for t, event in self.events if type(event).__name__ not in _ROUTINE]
        t = self.ear.first_sound()
        while t is not None:
            end = self.ear.silent_from(t)
            lines.append((t, f"EAR {self.ear.heard(t, end)!r} until {end:.2f}"))
            t = self.ear.first_sound(end)
        timed = [f"{t:6.2f} {line}" for t, line in sorted(lines, key=lambda line: line[0])]
        story = "\n".join([*timed, *map(str, self.history or self.agent.history()), *self.errors])
        return re.sub(r"(\.\d\d)\d{4,}", r"\1", story)
