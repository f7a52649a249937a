"""Times each reply from the records of a call."""

import math
from itertools import accumulate, pairwise

from voicelight.control import commands as cmd
from voicelight.control import events as ev
from voicelight.latency import Latency


class Stopwatch:
    def __init__(self) -> None:
        self._commit: cmd.Commit | None = None
        self._final_t = self._transcribed_t = 0.0
        self._worded_t = self._voiced_t = math.inf

    def reply_grew(self, t: float, *, has_audio: bool) -> None:
        """The TTS has been given text, and may have answered."""
        self._worded_t = min(self._worded_t, t)
        if has_audio:
            self._voiced_t = min(self._voiced_t, t)

    def see(self, item: object) -> Latency | None:
        match item:
            case ev.Transcript(final=True):
                self._final_t = item.t
            case cmd.Commit():
                self._commit, self._transcribed_t = item, self._final_t
                self._worded_t = self._voiced_t = math.inf
            case cmd.StartTurn():
                self._commit = None
            case ev.PlaybackStarted() if commit := self._commit:
                self._commit = None
                ends = (
                    commit.t - commit.silence_s,
                    self._transcribed_t,
                    commit.t,
                    self._worded_t,
                    self._voiced_t,
                )
                times = accumulate((min(end, item.t) for end in (*ends, item.t)), max)
                return Latency(item.t, *(end - start for start, end in pairwise(times)))
        return None
