"""One stretch of the agent's speech: its audio, and where in that audio each word ends."""

import math
from collections import deque
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, TypeVar

import numpy as np

from voicelight.audio import Resampler, Samples
from voicelight.control import words
from voicelight.playout.align import aligned_word_ends
from voicelight.playout.estimate import PHRASE_END_S, spoken_s, word_ends

Cue = TypeVar("Cue")

_SILENT = 10 ** (-45 / 20)
_DIED_AWAY = 10 ** (-25 / 20)  # of a word's peak
_SHORTEST_WORD_S = 0.07


@dataclass(slots=True, eq=False)
class _Word:
    text: str  # as written, with the space before it
    start: int | None  # known only from a TTS with word times
    end: float = math.inf  # infinite while unknown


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


@dataclass(slots=True)
class _Passage:
    """Text with no word times, whose audio begins at `start` and is still arriving."""

    start: int
    words: list[_Word] = field(default_factory=list)
    estimated_at: float = -math.inf


class Utterance(Generic[Cue]):
    """Filled by a plugin as the TTS produces it. Positions are samples from its start.

    A *cue* is any object of the plugin's. It comes back out of the playout, in order, once all that
    was added before it has been heard.
    """

    def __init__(self, rate: int, *, interruptible: bool = True, remembered: bool = True) -> None:
        self.rate = rate
        self.remembered = remembered
        self.interruptible = interruptible
        self.closed = False
        self.length = 0
        self._buffer: Samples = np.zeros(rate, np.float32)
        self._resampler = Resampler(rate)
        self._entries: deque[_Word | Due[Cue]] = deque()
        self._passage: _Passage | None = None
        self._last_timed: _Word | None = None
        self._timed_until = 0  # about where the last word with a time has surely ended
        self._untrimmed: deque[_Word] = deque()
        self._limit = math.inf
        self._heard: list[str] = []

    def add_audio(self, samples: Samples, rate: int) -> None:
        self._append(self._resampler.push(samples, rate))

    def add_word(self, text: str, start_s: float, end_s: float | None = None) -> None:
        """Add a word whose time the TTS gave. Without `end_s` it ends where its sound does."""
        start = round(start_s * self.rate)
        self._end_last_word(start)
        self._last_timed = _Word(text, start)
        self._entries.append(self._last_timed)
        usual_s = spoken_s(text) + 2 * PHRASE_END_S * words.ends_phrase(text)
        self._timed_until = start + round(usual_s * self.rate)
        if end_s is not None:
            self._end_last_word(round(end_s * self.rate))

    def add_text(self, text: str, *, start_s: float | None = None) -> None:
        """Add whole words with no times, whose audio follows, or began at `start_s` or after its word."""
        start = self.length if start_s is None else min(self.length, round(start_s * self.rate))
        if start_s is not None:
            start = min(self.length, max(start, self._timed_until))
            self._end_last_word(start)
        self._passage = self._passage or _Passage(start)
        self._passage.estimated_at = -math.inf
        added = [_Word(word, None) for word in words.split(f" {text}")]
        self._passage.words += added
        self._entries.extend(added)

    def end_text(self) -> None:
        """Say that the audio for the text so far is all here."""
        self._append(self._resampler.flush())
        if passage := self._passage:
            # Far too little audio means that the TTS failed part way, and the rest is never said.
            loud = np.flatnonzero(np.abs(self._buffer[passage.start : self.length]) > _SILENT)
            whole = loud.max(initial=0) >= _SHORTEST_WORD_S * self.rate * len(passage.words)
            passage.estimated_at = -math.inf
            self._estimate(complete=whole)
            self._drop([] if whole else [word for word in passage.words if word.end > self.length])
        self._passage = None

    def add_cue(self, cue: Cue, *, after_audio: bool = True) -> None:
        """Add a cue after the words so far and, unless told otherwise, after the audio so far."""
        self._entries.append(Due(cue, self.length if after_audio else 0))

    def close(self) -> None:
        if not self.closed:
            self.end_text()
            self._end_last_word(self.length)
            self._drop([word for word in self._words() if (word.start or 0) >= self.length])
            self.closed = True

    def wrap_up(self, position: int) -> None:
        """End at the first phrase boundary after `position`; the words beyond are never heard."""
        self._estimate(complete=False)
        later = [word for word in self._words() if word.end >= position]
        boundary = next((i for i, word in enumerate(later[:-1]) if words.ends_phrase(word.text)), None)
        if boundary is not None and later[boundary].end < self.length:
            end, following = int(later[boundary].end), later[boundary + 1].start
            self._limit = min(
                end + self.rate // 50, self.length if following is None else max(end, following)
            )
            tail = self._buffer[max(0, self.end - self.rate // 100) : self.end]
            tail *= np.linspace(1, 0, len(tail), dtype=np.float32)

    @property
    def end(self) -> int:
        """How much of the audio there is to play."""
        return int(min(self.length, self._limit))

    @property
    def heard(self) -> str:
        return "".join(self._heard).strip()

    @property
    def unheard(self) -> str:
        return "".join(word.text for word in self._words()).strip()

    @property
    def cues(self) -> list[Cue]:
        """The cues not yet released."""
        return [entry.cue for entry in self._entries if isinstance(entry, Due)]

    def read(self, start: int, count: int) -> Samples:
        return self._buffer[start : min(start + count, self.end)]

    def release(self, position: int) -> list[Heard | Due[Cue]]:
        """Take out the words played whole by `position`, and the cues between them."""
        self._estimate(complete=False)
        last = self._last_timed
        if last and position >= self.length and words.ends_phrase(last.text):
            self._end_last_word(self.length, provisional=True)  # the TTS has stalled after a phrase
        released: list[Heard | Due[Cue]] = []
        while self._entries:
            entry = self._entries[0]
            due = entry.end if isinstance(entry, _Word) else entry.position
            if (min(due, self.length) if self.closed else due) > position:
                break
            self._entries.popleft()
            if isinstance(entry, _Word):
                self._heard.append(entry.text)
            released.append(Heard(entry.text, self.remembered) if isinstance(entry, _Word) else entry)
        return released

    def question_ending(self, position: int) -> object | None:
        """The word that ends the sentence now playing, if it is a question in its last second."""
        for word in self._words():
            end = word.end if word.start is None else min(word.end, word.start + 0.4 * self.rate)
            if end > position + self.rate or word.text.rstrip().endswith((".", "!", "。")):
                return None
            if words.is_question(word.text):
                return word
        return None

    def _words(self) -> list[_Word]:
        return [entry for entry in self._entries if isinstance(entry, _Word)]

    def _drop(self, unsaid: list[_Word]) -> None:
        self._entries = deque(entry for entry in self._entries if entry not in unsaid)

    def _append(self, samples: Samples) -> None:
        needed = self.length + len(samples)
        if needed > len(self._buffer):
            self._buffer = np.concatenate([self._buffer, np.zeros(needed, np.float32)])
        self._buffer[self.length : needed] = samples
        self.length = needed
        self._trim_ends()

    def _end_last_word(self, limit: int, *, provisional: bool = False) -> None:
        word = self._last_timed
        if word is None or word.start is None:
            return
        if provisional and not (np.abs(self._buffer[word.start : limit]) > _SILENT).any():
            return
        word.end, self._last_timed = limit, None
        self._untrimmed.append(word)
        self._trim_ends()

    def _trim_ends(self) -> None:
        """A word is over where its sound is, which can be well before the next one starts."""
        while self._untrimmed and self._untrimmed[0].end <= self.length:
            word = self._untrimmed.popleft()
            level = np.abs(self._buffer[word.start : int(word.end)])
            loud = np.flatnonzero(level > max(_SILENT, _DIED_AWAY * level.max(initial=0)))
            if len(loud):
                word.end = (word.start or 0) + int(loud[-1])

    def _estimate(self, *, complete: bool) -> None:
        passage = self._passage
        if not passage or not (complete or self.length > passage.estimated_at + self.rate / 2):
            return
        passage.estimated_at = self.length
        audio = self._buffer[passage.start : self.length]
        if len(audio):
            texts = [word.text.strip() for word in passage.words]
            place = aligned_word_ends if complete else partial(word_ends, complete=False)
            for word, end_s in zip(passage.words, place(texts, audio, self.rate), strict=True):
                word.end = passage.start + end_s * self.rate
