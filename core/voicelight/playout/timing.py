"""Where each written word ends in the audio, from whatever times the TTS gave.

Those times divide the words into *runs*. With a time for every word each run is one word; with none
the whole utterance is one run. The words of a run share out its audio.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from voicelight.audio import Samples
from voicelight.playout.align import aligned_word_ends
from voicelight.playout.estimate import PHRASE_END_S, word_ends
from voicelight.playout.script import Script, Word

_SILENT = 10 ** (-45 / 20)
_DIED_AWAY = 10 ** (-25 / 20)  # of a word's peak
_QUIET_S = 0.02  # audio that ends in this much silence was not broken off
_SHORTEST_WORD_S = 0.07
_TAIL_S = 0.3  # by which a word may sound on after its given or likely end
_FASTEST = 0.7  # of a sentence's usual length
_ESTIMATE_EVERY_S = 0.5  # of new audio


class Timing:
    def __init__(self, script: Script, rate: int) -> None:
        self._script, self._rate = script, rate
        self._placed: dict[int, object] = {}  # by a run's first word, all that its ends depended on

    def words(self, audio: Samples, *, closed: bool, drained: bool) -> Iterator[Word]:
        """The words not yet released, with their ends. `drained` says that all the audio has played."""
        words, first = self._script.words, self._script.released
        while 0 < first < len(words) and not self._begins_run(first):
            first -= 1
        while first < len(words):
            after = next((i for i in range(first + 1, len(words)) if self._begins_run(i)), len(words))
            self._place(first, after, audio, closed, drained)
            yield from words[max(first, self._script.released) : after]
            first = after

    def _begins_run(self, index: int) -> bool:
        words = self._script.words
        return words[index].start is not None or words[index - 1].stop is not None

    def _place(self, first: int, after: int, audio: Samples, closed: bool, drained: bool) -> None:
        words, said = self._script.words, self._script.said
        run, following = words[first:after], words[after : after + 1]
        start = run[0].start if run[0].start is not None else (words[first - 1].stop or 0) if first else 0
        stops = (run[-1].stop, *(word.start for word in following), len(audio) if closed else None)
        stop = min((at for at in stops if at is not None), default=None)
        complete = stop is not None and stop <= len(audio)
        progress = None if complete else (len(audio) // (self._rate * _ESTIMATE_EVERY_S), said, drained)
        if self._placed.get(first) == (basis := (after, start, stop, progress)):
            return
        self._placed[first] = basis
        sound = audio[start:stop]
        tail = round(_TAIL_S * self._rate)
        skip = tail if first and run[0].start is None and words[first - 1].timed else 0
        if complete and self._has_room(run, sound[skip:]):
            ends = self._whole(run, sound)
        else:
            named = 0 if complete else said - first
            ends = [skip + end for end in self._arriving(run, sound[skip:], named, drained and stop is None)]
        # A TTS that went on with the sentence, or let it die away, chose to leave the other words out.
        last = not following or run[-1].ends_sentence or start >= len(audio)
        finished = not last or self._ends_quietly(audio[:stop])
        begun = first > 0 and not (words[first - 1].ends_sentence or words[first - 1].unsaid)
        for word, end in zip(run, ends, strict=True):
            reached = end <= len(sound)
            begun |= not last or end + tail <= len(sound) or (word.start is not None and len(sound) > 0)
            word.unsaid = complete and bool(word.plain) and not (reached or (begun and finished))
            word.end = min(start + end, math.inf if stop is None else stop)
            begun &= not word.ends_sentence

    def _has_room(self, run: Sequence[Word], sound: Samples) -> bool:
        """Far too little audio means that the TTS did not say all of the words."""
        if len(run) == 1 and run[0].start is not None:
            return len(sound) > 0
        first_s = run[0].usual_s if run[0].timed else _SHORTEST_WORD_S
        return _last_sound(sound) >= (first_s + _SHORTEST_WORD_S * (len(run) - 1)) * self._rate

    def _whole(self, run: Sequence[Word], sound: Samples) -> list[float]:
        if len(run) == 1:
            return [_word_end(sound)]
        return [end_s * self._rate for end_s in aligned_word_ends([w.plain for w in run], sound, self._rate)]

    def _arriving(self, run: Sequence[Word], sound: Samples, said: int, stalled: bool) -> list[float]:
        """Ends for words of which `sound` is only the beginning. The TTS has named the first `said`."""
        rate, ends = self._rate, list[float]()
        if run[0].timed and said <= 1:
            # Later words have no times, so they get only the audio that this one surely does not need.
            surely = round((run[0].usual_s + PHRASE_END_S * run[0].ends_phrase) * rate)
            if len(sound) > surely:
                rest = word_ends([word.plain for word in run[1:]], sound[surely:], rate, complete=False)
                ends = [_word_end(sound[:surely]), *(surely + end_s * rate for end_s in rest)]
            elif stalled and run[0].ends_phrase and _last_sound(sound):
                ends = [_word_end(sound)]
        elif len(sound):
            known = run[:said] if said > 0 else run
            usual = sum(word.usual_s for word in known) * rate
            if stalled and said > 0 and self._ends_quietly(sound) and _last_sound(sound) > _FASTEST * usual:
                ends = self._whole(known, sound)  # nothing marks the end of a sentence but the next
            else:
                ends = [
                    end_s * rate for end_s in word_ends([w.plain for w in known], sound, rate, complete=False)
                ]
        return ends + [math.inf] * (len(run) - len(ends))

    def _ends_quietly(self, sound: Samples) -> bool:
        return not _last_sound(sound[-round(_QUIET_S * self._rate) :])


def _last_sound(sound: Samples) -> int:
    return int(np.flatnonzero(np.abs(sound) > _SILENT).max(initial=0))


def _word_end(sound: Samples) -> int:
    """A word is over where its sound is, which can be well before the next one starts."""
    level = np.abs(sound)
    loud = np.flatnonzero(level > max(_SILENT, _DIED_AWAY * level.max(initial=0)))
    return int(loud[-1]) if len(loud) else len(sound)
