"""One stretch of the agent's speech: its audio, and where in that audio each word ends."""

import math
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Generic, TypeVar

import numpy as np

from voicelight.audio import Resampler, Samples
from voicelight.playout.marks import Marks
from voicelight.playout.script import Script, Word
from voicelight.playout.timing import Timing

Cue = TypeVar("Cue")

_UNSPACED = re.compile("[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]")  # Chinese and Japanese
_NEEDS_NO_SPACE = re.compile(r'\s|(?:\*{2,3}|[_)"”’]+)(?!\S)')  # the last sentence may have lost its end


@dataclass(frozen=True, slots=True)
class Due(Generic[Cue]):
    """A cue, which is released once the audio up to `position` has been heard."""

    cue: Cue
    position: int = 0


@dataclass(frozen=True, slots=True)
class Heard:
    """A word that has played whole, as written and with the space before it."""

    text: str
    remembered: bool


class Utterance(Generic[Cue]):
    """Filled by a plugin as the TTS produces it. Positions are samples from its start.

    The plugin reports three things, in whatever order they come: the text as it was written, the audio,
    and anything that the TTS says about its own text. Words are released as written, once heard.

    A *cue* is any object of the plugin's. It comes back out of the playout, in order, once all that
    was spoken before it has been heard.
    """

    def __init__(self, rate: int, *, interruptible: bool = True, remembered: bool = True) -> None:
        self.rate = rate
        self.remembered = remembered
        self.interruptible = interruptible
        self.closed = False
        self.over = False
        """Whether it has left the playout, heard to its end or cut."""
        self.length = 0
        self._buffer: Samples = np.zeros(rate, np.float32)
        self._resampler = Resampler(rate)
        self._script = Script()
        self._marks = Marks(self._script, rate)
        self._timing = Timing(self._script, rate)
        self._cues: deque[tuple[int, Due[Cue]]] = deque()  # each with the number of words before it
        self._written_at = 0
        self._in_step: bool | None = None  # whether the TTS finishes a sentence before it takes the next
        self._played = 0
        self._limit = math.inf

    def add_audio(self, samples: Samples, rate: int) -> None:
        self._append(self._resampler.push(samples, rate))

    def write(self, text: str) -> None:
        """Add written text, in pieces of any size that bring their own spaces."""
        self._written_at = self.length
        self._script.write(text)
        self._marks.match()

    def add_text(self, text: str) -> None:
        """Add whole written words, such as a sentence, that may have lost the space before them."""
        before = "".join(word.text[-1] for word in self._script.words[-1:])
        self.write(text if _NEEDS_NO_SPACE.match(text) or _UNSPACED.match(before) else f" {text}")

    def say(self, spoken: str, start_s: float | None = None, end_s: float | None = None) -> None:
        """The TTS speaks this next: a character, a word or a sentence, in its own spelling."""
        self._marks.add(spoken, start_s, end_s, self.length)

    def end_text(self) -> None:
        """The TTS has dealt with the text so far. One that streams says so ahead of the audio."""
        if self._in_step is None:
            self._in_step = self.length > self._written_at
        if self._in_step and (written := self._script.words):
            self._append(self._resampler.flush())
            last = written[self._script.said - 1]
            last.stop = self.length if last.stop is None else last.stop

    def add_cue(self, cue: Cue, *, after_audio: bool = True) -> None:
        """Add a cue after the words said so far and, unless told otherwise, after the audio so far."""
        self._cues.append((self._script.said, Due(cue, self.length if after_audio else 0)))

    def close(self) -> None:
        if not self.closed:
            self._append(self._resampler.flush())
            self.closed = True

    def wrap_up(self, position: int) -> None:
        """End at the first phrase boundary after `position`; the words beyond are never heard."""
        for word, following in pairwise(self._words()):
            if word.ends_phrase and position <= word.end < self.length:
                end = int(word.end)
                room = self.length if following.start is None else max(end, following.start)
                self._limit = min(end + self.rate // 50, room)
                tail = self._buffer[max(0, self.end - self.rate // 100) : self.end]
                tail *= np.linspace(1, 0, len(tail), dtype=np.float32)
                return

    @property
    def end(self) -> int:
        """How much of the audio there is to play."""
        return int(min(self.length, self._limit))

    @property
    def heard(self) -> str:
        released = self._script.words[: self._script.released]
        return "".join(word.text for word in released if not word.unsaid).strip()

    @property
    def unheard(self) -> str:
        script = self._script
        return "".join(w.text for i, w in enumerate(script.words) if w.unsaid or i >= script.released).strip()

    @property
    def cues(self) -> list[Cue]:
        """The cues not yet released."""
        return [due.cue for _, due in self._cues]

    def read(self, start: int, count: int) -> Samples:
        return self._buffer[start : min(start + count, self.end)]

    def release(self, position: int) -> list[Heard | Due[Cue]]:
        """Take out the words played whole by `position`, and the cues between them."""
        self._played = position
        script, unreleased = self._script, self._words()
        released: list[Heard | Due[Cue]] = []
        while True:
            if self._cues and self._cues[0][0] <= script.released:
                if self._cues[0][1].position > position:
                    return released
                released.append(self._cues.popleft()[1])
            elif (word := next(unreleased, None)) and word.end <= position:
                script.released += 1
                released += [] if word.unsaid else [Heard(word.text, self.remembered)]
            else:
                return released

    def _words(self) -> Iterator[Word]:
        audio = self._buffer[: self.length]
        return self._timing.words(audio, closed=self.closed, drained=self._played >= self.length)

    def _append(self, samples: Samples) -> None:
        needed = self.length + len(samples)
        if needed > len(self._buffer):
            self._buffer = np.concatenate([self._buffer, np.zeros(needed, np.float32)])
        self._buffer[self.length : needed] = samples
        self.length = needed
