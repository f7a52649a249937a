"""What the caller hears, worked out from the audio alone.

The ear knows each sentence that the TTS made. It finds every audible 10 ms of the transport's output
in one of them, which gives position and gain, and so skips, repeats and holes. It trusts no event.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from benchmarks.rig.voices import RATE, Speech, Word
from voicelight.audio import Samples

HOP = RATE // 100
HOP_S = HOP / RATE
WINDOW = 3 * HOP
AUDIBLE = 10 ** (-60 / 20)
# Source audio this loud stays audible when ducked.
SPOKEN = 10 ** (-40 / 20)
MIN_MATCH = 0.9


@dataclass(frozen=True, slots=True)
class Moment:
    """At call time `t`, the caller heard 10 ms of a sentence, from `position` seconds into it."""

    t: float
    sentence: Speech
    position: float
    gain_db: float


class Ear:
    def __init__(self, now: Callable[[], float], sentences: list[Speech]) -> None:
        self.busy_until = 0.0
        self.sound_times: list[float] = []  # the start of every audible 10 ms
        self._now = now
        self._sentences = sentences
        self._stream = np.zeros(RATE * 10, np.float32)  # all that was played, with no gaps
        self._length = 0
        self._offsets: list[int] = []
        self._times: list[float] = []
        self._moments: list[Moment] = []
        self._decoded = 0
        self._lock: tuple[Speech, int] | None = None  # a sentence, and its offset from the stream

    def play(self, samples: Samples, at: float | None = None) -> None:
        """Queue 24 kHz audio behind what is still playing."""
        start = max(self._now() if at is None else at, self.busy_until)
        self.busy_until = start + len(samples) / RATE
        self._offsets.append(self._length)
        self._times.append(start)
        if self._length + len(samples) > len(self._stream):
            self._stream = np.pad(self._stream, (0, len(self._stream) + len(samples)))
        self._stream[self._length : self._length + len(samples)] = samples
        first, self._length = self._length // HOP, self._length + len(samples)
        levels = _levels(self._stream[first * HOP : self._length])
        self.sound_times += [self._time((first + i) * HOP) for i in np.flatnonzero(levels > AUDIBLE)]

    def first_sound(self, after: float = 0.0) -> float | None:
        index = bisect_right(self.sound_times, after)
        return self.sound_times[index] if index < len(self.sound_times) else None

    def silent_from(self, after: float, for_s: float = 0.7) -> float:
        """When the first silence of `for_s` began. The default is longer than a pause between phrases."""
        times = [after, *(t + HOP_S for t in self.sound_times if t > after), np.inf]
        return next(t for t, following in pairwise(times) if following - t > for_s)

    def quieter_from(self, after: float, db: float = -10) -> float:
        """When the voice was first `db` down, or fell silent."""
        ducked = (m.t for m in self.moments(after) if m.gain_db <= db)
        paused = (t for t, _ in self.holes(0.1) if t >= after)
        return min(next(ducked, np.inf), next(paused, np.inf), self.silent_from(after))

    def moments(self, start: float = 0.0, end: float = np.inf) -> list[Moment]:
        self._decode()
        first, last = (bisect_left(self._moments, t, key=lambda moment: moment.t) for t in (start, end))
        return self._moments[first:last]

    def words(self, start: float = 0.0, end: float = np.inf, margin_s: float = 0.0) -> list[Word]:
        """The words played whole. With a positive margin, also those that nearly were."""
        moments = self.moments(start, end)
        heard = []
        for sentence in dict.fromkeys(moment.sentence for moment in moments):
            positions = [moment.position for moment in moments if moment.sentence is sentence]
            reached = heard_up_to(sentence, max(positions))
            heard += [word for word in sentence.words if min(positions) < word.end <= reached + margin_s]
        return heard

    def heard(self, start: float = 0.0, end: float = np.inf) -> str:
        return " ".join(word.text for word in self.words(start, end))

    def skipped_s(self) -> float:
        """Speech that was never played, although what follows it in the sentence was."""
        count = 0
        for a, b in self._steps():
            spoken = _spoken(a.sentence)
            count += np.count_nonzero((spoken > a.position + HOP_S) & (spoken < b.position - HOP_S))
        return count * HOP_S

    def repeated_s(self) -> float:
        return sum(max(0.0, a.position + HOP_S - b.position) for a, b in self._steps())

    def holes(self, longer_than_s: float = 0.02) -> list[tuple[float, float]]:
        """When, and for how long, a sentence stood still."""
        holes = [(a.t + HOP_S, (b.t - a.t) - (b.position - a.position)) for a, b in self._steps()]
        return [(t, seconds) for t, seconds in holes if seconds > longer_than_s]

    def audio(self, start: float, end: float) -> Samples:
        """The output between two call times, with its gaps."""
        out = np.zeros(round((end - start) * RATE), np.float32)
        for i in range(max(0, bisect_right(self._times, start) - 1), bisect_right(self._times, end)):
            stop = self._offsets[i + 1] if i + 1 < len(self._offsets) else self._length
            at = round((self._times[i] - start) * RATE)
            piece = self._stream[self._offsets[i] : stop][max(0, -at) :][: len(out) - max(0, at)]
            out[max(0, at) :][: len(piece)] = piece
        return out

    def _steps(self) -> list[tuple[Moment, Moment]]:
        return [(a, b) for a, b in pairwise(self.moments()) if a.sentence is b.sentence]

    def _time(self, index: int) -> float:
        chunk = bisect_right(self._offsets, index) - 1
        return self._times[chunk] + int(index - self._offsets[chunk]) / RATE

    def _decode(self) -> None:
        while self._decoded + HOP <= self._length:
            index = self._decoded
            frame = self._stream[index : index + HOP]
            if frame @ frame > HOP * AUDIBLE**2:
                gain = self._gain(index)
                if gain is None:
                    if index + WINDOW > self._length:
                        return
                    self._lock = self._search(index) or self._lock
                    gain = self._gain(index)
                if gain is not None:
                    sentence, offset = self._lock
                    position = (index + offset) / RATE
                    self._moments.append(Moment(self._time(index), sentence, position, 20 * math.log10(gain)))
            self._decoded += HOP

    def _gain(self, index: int) -> float | None:
        """The gain of a frame that continues the current sentence; None if it does not."""
        if self._lock is None or index + self._lock[1] < 0:
            return None
        source = self._lock[0].samples[index + self._lock[1] :][:HOP]
        frame = self._stream[index : index + len(source)]
        product, energy = float(frame @ source), float(source @ source)
        return product / energy if product > MIN_MATCH * (energy * float(frame @ frame)) ** 0.5 else None

    def _search(self, index: int) -> tuple[Speech, int] | None:
        window = self._stream[index : index + WINDOW].astype(np.float64)
        known = [s for s in reversed(self._sentences) if len(s.samples) >= WINDOW]
        if self._lock:
            # The same words may have been synthesised twice: stay with a sentence until it has finished.
            current = self._lock[0]
            finished = self._moments and self._moments[-1].position >= current.words[-1].end - 0.1
            known.sort(key=lambda sentence: (sentence is current) == bool(finished))
        best, found = 0.97, None
        for sentence in known:
            source = sentence.samples.astype(np.float64)
            size = 1 << len(source).bit_length()
            products = np.fft.irfft(np.fft.rfft(source, size) * np.fft.rfft(window, size).conj())
            total = np.concatenate([[0], np.cumsum(source**2)])
            energy = total[WINDOW:] - total[:-WINDOW]
            match = products[: len(energy)] / np.sqrt((energy + 1e-9) * (window @ window))
            if match.max() > best + 1e-6:
                best, found = match.max(), (sentence, int(match.argmax()) - index)
            if best > 0.999:
                break
        return found


def heard_up_to(sentence: Speech, position: float) -> float:
    """What follows the last audible moment in silence has been heard too."""
    spoken = _spoken(sentence)
    return float(min(spoken[spoken > position + HOP_S], default=np.inf))


def _levels(samples: Samples) -> np.ndarray:
    return np.sqrt(np.square(samples[: len(samples) // HOP * HOP]).reshape(-1, HOP).mean(axis=1))


def _spoken(sentence: Speech) -> np.ndarray:
    return np.flatnonzero(_levels(sentence.samples) > SPOKEN) * HOP_S
