"""The STT and the LLM of a generated call."""

import asyncio
import random
from collections import deque
from collections.abc import Callable, Sequence
from itertools import accumulate, takewhile

from benchmarks.differential.observation import Written
from benchmarks.differential.script import Mishap, Script
from benchmarks.differential.text import words
from benchmarks.rig.caller import Part
from benchmarks.rig.room import MISHEARINGS
from benchmarks.rig.services import LLM, Message, Reply, ScriptedLLM, ScriptedSTT, bare
from voicelight.audio import SAMPLE_RATE, Samples

DELAYED_S = 2.5
SEGMENT_CLOSED_S = 1.0  # by when any VAD has handed a segment over
SEGMENT_SLACK_S = 0.3  # a segment ends a little before it is handed over


class FlawedSTT(ScriptedSTT):
    """Its finals are always true, and its results always in order."""

    def __init__(self, script: Script, now: Callable[[], float]) -> None:
        super().__init__(script.stt, now)
        self._flaw = script.flaw
        self._rng = random.Random(script.seed)
        self._last_t = 0.0
        self._pending: deque[tuple[str, bool]] = deque()

    def hear(self, parts: Sequence[Part], mishaps: Sequence[Mishap]) -> list[float]:
        """Schedule the results for one turn. Returns when each part's final is due."""
        profile = self.profile
        if not profile.punctuation:
            parts = [Part(part.start, part.end, bare(part.text)) for part in parts]
        if not profile.streaming:
            self._unsent += [word for part in parts for word in _timed(part)]
            return [part.end + SEGMENT_CLOSED_S + profile.final_s for part in parts]
        if self._flaw == "bursty":
            self._interims([word for part in parts for word in _timed(part)], mishaps[-1])
            return [self._queue(part.text, parts[-1].end + profile.final_s, final=True) for part in parts]
        return [self._phrase(part, mishap) for part, mishap in zip(parts, mishaps, strict=True)]

    def phantom(self, text: str) -> None:
        if self.profile.streaming and self.profile.interim_s is not None:
            self._queue(text, self._now(), final=False)

    def _phrase(self, part: Part, mishap: Mishap) -> float:
        self._interims(_timed(part), mishap)
        due = part.end + self.profile.final_s + DELAYED_S * (mishap == "delayed")
        # With no interims either, no system could know the words.
        if mishap == "lost" and self.profile.interim_s is not None:
            return due + DELAYED_S
        return self._queue(part.text, due, final=True)

    def _interims(self, said: list[Part], mishap: Mishap) -> None:
        lag_s = self.profile.interim_s
        if lag_s is None:
            return
        counts = range(1, len(said) + 1)
        counts = counts[-1:] if self._flaw == "sparse" else counts[:1] if mishap == "stalled" else counts
        for count in counts:
            shown, at = [bare(word.text) for word in said[:count]], said[count - 1].end + lag_s
            if mishap != "lost" and self._flaw == "retracting" and self._rng.random() < 0.5:
                shown[-1] = "yes" if shown[-1] == "no" else self._rng.choice(MISHEARINGS)
            if mishap in ("lost", "delayed") or at < said[-1].end + self.profile.final_s:
                self._queue(" ".join(shown), at, final=False)

    def _queue(self, text: str, at: float, *, final: bool) -> float:
        # Timers that are due together fire in any order, so each delivers whichever result is next.
        self._last_t = max(at, self._last_t)
        self._pending.append((text, final))
        delay_s = self._last_t - self._now()
        asyncio.get_running_loop().call_later(delay_s, lambda: self._deliver(*self._pending.popleft()))
        return self._last_t

    def _take(self, samples: Samples | None) -> str:
        """Only the words in the audio that was handed over: those that a VAD missed are gone."""
        now = self._now()
        began = now - len(samples) / SAMPLE_RATE - SEGMENT_SLACK_S
        taken = [word for word in self._unsent if began < word.end and (word.start + word.end) / 2 < now]
        self._unsent = [word for word in self._unsent if word not in taken]
        return " ".join(word.text for word in taken)


def _timed(part: Part) -> list[Part]:
    said = part.text.split()
    shares = [0, *accumulate(len(word) + 1 for word in said)]
    edges = [part.start + (part.end - part.start) * share / shares[-1] for share in shares]
    return [Part(edges[i], edges[i + 1], word) for i, word in enumerate(said)]


class Dialogue(ScriptedLLM):
    """Says the prompt for the caller's next turn, and calls a tool on the words it is shown alone."""

    def __init__(self, script: Script, profile: LLM, now: Callable[[], float]) -> None:
        super().__init__(profile, None, now)
        self.turn = -1  # the last that the caller has begun
        self.written: list[Written] = []
        self._script = script

    def _reply(self, messages: Sequence[Message]) -> Reply:
        unanswered = list(takewhile(lambda message: message.role == "user", reversed(messages)))
        heard = " ".join(word for message in reversed(unanswered) for word in words(message.text))
        reply = Reply(self._script.reply_to(self.turn))
        for tool in self._script.tools:
            _, found, rest = f" {heard} ".rpartition(f" {tool.trigger} ")
            if found and "wait" not in rest.split():
                reply = Reply(tool.preamble, tool.name)
                break
        self.written.append(Written(self._now(), reply.text, reply.tool))
        return reply
