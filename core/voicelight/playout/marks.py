"""Pins the times that a TTS gives for its own text to the written words.

A time is a hint. One that cannot be placed, or that contradicts those before it, is left out, and
the words around it are estimated from the audio.
"""

from collections import deque
from dataclasses import dataclass

from voicelight.playout.script import Script, spoken_letters

LEAD_IN_S = 0.7  # the most silence that a TTS puts before a sentence
USUAL_LEAD_IN_S = 0.05
_LOST_MARKS = 12  # enough single characters to find the place again


@dataclass(frozen=True, slots=True)
class _Mark:
    letters: str
    start_s: float | None
    end_s: float | None
    alone: bool  # whether the TTS timed it apart from other words
    arrivals: tuple[int, int]  # the audio so far when the TTS last gave a time, and when it gave this one


class Marks:
    def __init__(self, script: Script, rate: int) -> None:
        self._script, self._rate = script, rate
        self._early: deque[_Mark] = deque()  # these came before their written text
        self._lost: deque[_Mark] = deque(maxlen=_LOST_MARKS)  # since the last that was in the text
        self._arrival = 0
        self._zero = 0  # the position that the TTS counts from
        self._last: tuple[int, int] | None = None  # the latest word that has a start, and that start

    def add(self, spoken: str, start_s: float | None, end_s: float | None, length: int) -> None:
        parts = spoken_letters(spoken)
        for i, letters in enumerate(parts, 1):
            times = start_s if i == 1 else None, end_s if i == len(parts) else None
            self._early.append(_Mark(letters, *times, len(parts) == 1, (self._arrival, length)))
        self._arrival = length
        self.match()

    def match(self) -> None:
        script = self._script
        while self._early and script.said < len(script.words):
            mark = self._early.popleft()
            if not self._lost and script.goes_on_with(mark.letters):
                self._pin(mark)
                continue
            if not self._lost:  # most likely the next word, spelled out
                self._start(mark)
            self._lost.append(mark)
            lost = list(self._lost)
            for first in range(len(lost)):
                if (found := script.find("".join(mark.letters for mark in lost[first:]))) is not None:
                    script.cursor = found
                    for mark in lost[first:]:
                        self._pin(mark)
                    self._lost.clear()
                    break

    def _pin(self, mark: _Mark) -> None:
        script = self._script
        self._start(mark)
        script.cursor += len(mark.letters)
        if mark.end_s is not None and self._last and script.between_words(script.cursor):
            stop = self._zero + round(mark.end_s * self._rate)
            if stop > self._last[1]:
                script.words[script.said - 1].stop = stop

    def _start(self, mark: _Mark) -> None:
        script, index = self._script, self._script.said
        word = script.words[index]
        if mark.start_s is None or word.start is not None or not script.between_words(script.cursor):
            return
        self._zero = self._origin(index, mark.start_s, mark.arrivals)
        start = max(0, self._zero + round(mark.start_s * self._rate))
        if self._last and start <= self._last[1]:
            if start < self._last[1] or not script.words[index - 1].ends_sentence:
                return
            script.words[self._last[0]].start = None  # it was given the next sentence's time
        word.start, word.timed, self._last = start, mark.alone, (index, start)

    def _origin(self, index: int, start_s: float, arrivals: tuple[int, int]) -> int:
        """A TTS may count from each sentence, or on from speech that is no part of this utterance."""
        words, rate = self._script.words, self._rate
        if self._last is None:
            pauses = "<" in words[0].text  # a tag may ask for any amount of silence
            astray = index == 0 and (start_s < -USUAL_LEAD_IN_S or (start_s > LEAD_IN_S and not pauses))
            return round((USUAL_LEAD_IN_S - start_s) * rate) if astray else 0
        last, last_start = self._last
        first = next((i for i in range(index, last, -1) if words[i - 1].ends_sentence), None)
        if first is None or start_s > LEAD_IN_S + 2 * sum(word.usual_s for word in words[first:index]):
            return self._zero
        usual = round(sum(word.usual_s for word in words[last:first]) * rate)
        if self._zero + start_s * rate > last_start + usual / 2:
            return self._zero
        # A sentence's times come just before its audio or just after it.
        near = [at for at in arrivals if last_start + usual / 2 < at < last_start + 2 * usual + rate]
        return min(near, key=lambda at: abs(at - last_start - usual), default=last_start + usual)
