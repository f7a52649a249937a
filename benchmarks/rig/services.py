"""Scripted STT, LLM and TTS. Each framework's agent wraps these in its own service classes."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from benchmarks.rig.caller import Part
from benchmarks.rig.voices import RATE, Speech, Word, synthesise
from voicelight.audio import Samples


class Message(NamedTuple):
    role: str  # "user", "assistant", "tool" or "system"
    text: str


@dataclass(frozen=True)
class STT:
    final_s: float = 0.25  # after the speech or, unless streaming, after the segment is handed over
    interim_s: float | None = 0.25  # how far interim results lag the speech; None for no interim results
    punctuation: bool = True
    streaming: bool = True
    recogniser: Callable[[Samples], str] | None = None  # a real one, which an STT that is not streaming uses
    language: str | None = None  # that it reports with each result


@dataclass(frozen=True)
class Reply:
    """Say `text`. With a tool, call it next, and say `then` once its result is in the context."""

    text: str = ""
    tool: str | None = None
    then: str = ""


@dataclass(frozen=True)
class LLM:
    """The first of `replies` whose key is in the latest user or system messages is given, else `default`."""

    replies: Mapping[str, str | Reply] = field(default_factory=dict)
    default: str = "Certainly, I can help with that."
    tools: Mapping[str, float] = field(default_factory=dict)  # how many seconds each one takes
    first_token_s: float = 0.4
    single_slot: bool = False


@dataclass(frozen=True)
class TTS:
    first_audio_s: float = 0.2
    word_times: bool = True
    trailing_s: float = 0.1  # of silence after each sentence
    stalls: Mapping[str, float] = field(default_factory=dict)  # extra wait for a sentence that holds the key
    reconnect_s: float = 0.0  # out of service for this long after an interruption


def bare(text: str) -> str:
    """Lower case, without the punctuation between words."""
    return re.sub(r"[.,!?;:]+(?=\s|$)", "", text).lower().strip()


class ScriptedSTT:
    def __init__(self, profile: STT, now: Callable[[], float]) -> None:
        self.profile = profile
        self.results: asyncio.Queue[tuple[str, bool]] = asyncio.Queue()  # of a streaming STT: text, final
        self.delivered: list[tuple[float, str, bool]] = []  # when, the text, and whether it was final
        self._now = now
        self._unsent: list[Part] = []

    def transcribe(self, part: Part) -> None:
        if not part.text:
            return
        if not self.profile.punctuation:
            part = replace(part, text=bare(part.text))
        if not self.profile.streaming:
            self._unsent.append(part)
            return
        self.send(part.text, at=part.end + self.profile.final_s)
        if self.profile.interim_s is not None:
            words = bare(part.text).split()
            shares = np.cumsum([len(word) + 1 for word in words])
            for count, share in enumerate((shares / shares[-1]).tolist(), 1):
                at = part.start + share * (part.end - part.start) + self.profile.interim_s
                if at < part.end + self.profile.final_s - 0.01:
                    self.send(" ".join(words[:count]), at=at, final=False)

    def send(self, text: str, *, at: float | None = None, final: bool = True) -> None:
        """Deliver a result now or at a call time, whether or not there was any sound."""
        delay = 0 if at is None else at - self._now()
        asyncio.get_running_loop().call_later(delay, self._deliver, text, final)

    def _deliver(self, text: str, final: bool) -> None:
        self.delivered.append((self._now(), text, final))
        self.results.put_nowait((text, final))

    async def segment(self, samples: Samples | None = None) -> str:
        """What an STT that is not streaming answers, when it is handed the speech so far."""
        if self.profile.recogniser:
            return await asyncio.to_thread(self.profile.recogniser, samples)
        text = self._take(samples)
        await asyncio.sleep(self.profile.final_s)
        self.delivered.append((self._now(), text, True))
        return text

    def _take(self, samples: Samples | None) -> str:
        now = self._now()
        text = " ".join(part.text for part in self._unsent if (part.start + part.end) / 2 < now)
        self._unsent = [part for part in self._unsent if (part.start + part.end) / 2 >= now]
        return text


class ToolCall(NamedTuple):
    name: str
    id: str


class ScriptedLLM:
    def __init__(self, profile: LLM, greeting: str | Reply | None, now: Callable[[], float]) -> None:
        self.profile = profile
        self.requests: list[tuple[float, list[Message]]] = []
        self.tools_started: list[tuple[float, str]] = []
        self.tools_finished: list[tuple[float, str]] = []
        self._greeting = greeting
        self._now = now
        self._slot = asyncio.Lock() if profile.single_slot else nullcontext()

    async def generate(self, messages: Sequence[Message]) -> AsyncIterator[str | ToolCall]:
        """Depends on `messages` alone, so a run that is thrown away changes nothing."""
        self.requests.append((self._now(), list(messages)))
        call_id = f"call-{len(self.requests)}"
        reply = self._reply(messages)
        async with self._slot:
            await asyncio.sleep(self.profile.first_token_s)
            for token in re.findall(r"\s*\S+", reply.text):
                yield token
                await asyncio.sleep(0.001)
            if reply.tool:
                yield ToolCall(reply.tool, call_id)

    async def run_tool(self, name: str) -> str:
        self.tools_started.append((self._now(), name))
        await asyncio.sleep(self.profile.tools[name])
        self.tools_finished.append((self._now(), name))
        return f"{name} done"

    def _reply(self, messages: Sequence[Message]) -> Reply:
        asked = max((i for i, m in enumerate(messages) if m.role in ("user", "system")), default=-1)
        if any(message.role == "user" for message in messages):
            latest = takewhile(lambda m: m.role in ("user", "system"), messages[asked::-1])
            text = " ".join(message.text.lower() for message in latest)
            matches = (reply for key, reply in self.profile.replies.items() if key in text)
            reply = next(matches, self.profile.default)
        else:
            reply = self._greeting or self.profile.default
        reply = Reply(reply) if isinstance(reply, str) else reply
        return Reply(reply.then) if any(m.role == "tool" for m in messages[asked + 1 :]) else reply


class ScriptedTTS:
    BATCH_S = 0.5

    def __init__(self, profile: TTS, now: Callable[[], float]) -> None:
        self.profile = profile
        self.requests: list[tuple[float, str]] = []
        self.ready: list[tuple[float, str]] = []  # when each sentence's first audio was delivered
        self.sentences: list[Speech] = []
        self._now = now
        self._back_at = 0.0

    def interrupted(self) -> None:
        self._back_at = self._now() + self.profile.reconnect_s

    async def speak(self, text: str) -> AsyncIterator[tuple[Samples, list[Word]]]:
        """A sentence in batches, ten times faster than it plays, each with the words that start in it."""
        text = text.strip()
        self.requests.append((self._now(), text))
        stall = sum(seconds for key, seconds in self.profile.stalls.items() if key in text)
        await asyncio.sleep(max(0, self._back_at - self._now()) + self.profile.first_audio_s + stall)
        made = synthesise(text)
        speech = Speech(np.pad(made.samples, (0, round(self.profile.trailing_s * RATE))), made.words)
        self.sentences.append(speech)
        self.ready.append((self._now(), text))
        size = round(self.BATCH_S * RATE)
        for at in range(0, len(speech.samples), size):
            if at:
                await asyncio.sleep(self.BATCH_S / 10)
            words = [word for word in speech.words if at <= word.start * RATE < at + size]
            yield speech.samples[at : at + size], words if self.profile.word_times else []
