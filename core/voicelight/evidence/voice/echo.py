"""Tells which of the microphone's audio is only the agent's own voice coming back.

Nothing is subtracted or delayed: each 16 ms that the echo alone explains is flagged, and the voice
detector takes it for silence. On a line found to have no echo, the gate only keeps its tapes.
"""

import math
from collections import deque

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voicelight.audio import SAMPLE_RATE, Samples
from voicelight.control.events import EchoHeard
from voicelight.evidence.voice.echo_path import LAGS, LIKELY_LAGS, EchoPath, Tape
from voicelight.evidence.voice.onset import HOP, HOP_S

AUDIBLE, LOUD = 1e-6, 1e-4  # the power of the agent's voice
LONGEST_JITTER_S = 0.5

FIRST_GAIN = 0.005  # at each likely delay, until the line has shown otherwise
FIRST_WORD_HOPS = 12  # a delay is not ruled out before this much of the agent's voice has tried it

# A bin may have HEADROOM times its expected power. What goes beyond that is the excess, in nats a bin.
HEADROOM = 10.0
CLEAR_EXCESS, FAINT_EXCESS = 0.05, 0.02
GOES_ON_HOPS = 8  # for this long after the caller was heard, a faint excess is theirs too

REPORT_EVERY = 6  # flagged hops that were louder than the room's noise
FAIR_FIT = 1.3  # a hop that the path fits this well is a sign of echo
SIGNS_OF_ECHO = 3  # with fewer, nothing is flagged while the caller is heard
# A sound that lasts may be an echo that has begun or changed. It is, if a new path fits it.
REFIT_HOPS, REFIT_EVERY, REFIT_ROUNDS, GOOD_FIT = 24, 12, 6, 0.75


class EchoGate:
    """`played` may be called on one thread while `push` runs on another."""

    def __init__(self) -> None:
        self._masked = 0
        self._refitted = False
        self._sent: deque[tuple[Samples, int, float]] = deque(maxlen=128)
        self._played, self._heard = Tape(), Tape()
        self._first_t, self._last_t = math.inf, -math.inf  # of the agent's sound
        self._offsets: deque[float] = deque(maxlen=15)
        self._offset_s = math.inf  # call time minus audio time
        self._path: EchoPath | None = None
        self._recent, self._recent_t = np.zeros(0, np.float32), -math.inf  # the spectra played until then
        self._samples = self._hops = 0
        self._age = self._sounded = 0  # hops since the agent's first loud one, and of the caller's sound
        self._caller_hop = -GOES_ON_HOPS
        self._fitted, self._unechoed = 0, 0.0  # hops that speak for an echo, and against one

    def played(self, samples: Samples, rate: int, at_t: float) -> None:
        """Note audio that starts to play at `at_t`, in place of any that was due from then on."""
        self._sent.append((samples, rate, at_t))

    def push(self, samples: Samples, arrived_t: float, *, sounding: bool) -> list[bool]:
        """Take 16 kHz audio, and say of each hop that it completes whether it is only echo.

        `sounding` says that the detector hears the caller, who must not be learnt as echo.
        """
        self._record_played()
        self._follow_clock(arrived_t - (self._samples + len(samples)) / SAMPLE_RATE)
        flags = []
        for start in range(0, len(samples), SAMPLE_RATE):  # a backlog may not fit on the tape
            piece = samples[start : start + SAMPLE_RATE]
            self._heard.write(piece, self._samples / SAMPLE_RATE)
            self._samples += len(piece)
            flags += [self._step(sounding) for _ in range(self._hops, self._samples // HOP)]
        return flags

    def report(self, t: float) -> EchoHeard | None:
        """What has been flagged since the last report, if that is enough to tell of."""
        if self._path is None or not (self._masked >= REPORT_EVERY or self._refitted):
            return None
        heard = EchoHeard(t, self._path.delay_s, self._refitted)
        self._masked, self._refitted = 0, False
        return heard

    @property
    def idle(self) -> bool:
        """The agent has talked for longer than an echo takes to come back, and none has."""
        return self._unechoed > LIKELY_LAGS + min(self._fitted, LAGS)

    @property
    def _now(self) -> float:
        return self._hops * HOP_S + self._offset_s

    def _record_played(self) -> None:
        while self._sent:
            samples, rate, at_t = self._sent.popleft()
            if rate != self._played.rate:
                self._played = Tape(rate)
            self._played.write(samples, at_t)
            if samples @ samples > AUDIBLE * len(samples):
                self._first_t, self._last_t = min(self._first_t, at_t), at_t + len(samples) / rate

    def _follow_clock(self, offset_s: float) -> None:
        """Jitter only makes audio late, so the earliest arrivals date it. A gap in it moves them all."""
        if offset_s > self._offset_s + LONGEST_JITTER_S:
            self._offsets.clear()
        self._offsets.append(offset_s)
        if abs((earliest_s := min(self._offsets)) - self._offset_s) > HOP_S:
            self._offset_s = earliest_s

    def _step(self, sounding: bool) -> bool:
        self._hops += 1
        if not self._first_t < self._now < self._last_t + LAGS * HOP_S:
            self._sounded = 0
            return False
        self._sounded = self._sounded + 1 if sounding else 0
        if self._sounded and self._sounded % REFIT_EVERY == 0:
            self._refit()
        if self.idle or (sounding and self._fitted < SIGNS_OF_ECHO):
            return False
        path = self._path = self._path or EchoPath(self._noise(), FIRST_GAIN)
        heard, played = self._heard.spectra(1, self._hops * HOP_S), self._recently_played()
        echo = path.echo(played)
        goes_on = self._hops - self._caller_hop < GOES_ON_HOPS
        if _excess(heard, echo + path.noise) > (FAINT_EXCESS if goes_on else CLEAR_EXCESS):
            self._caller_hop = self._hops
        explained = self._caller_hop < self._hops and bool(echo.sum() > path.noise.sum())
        quiet = _excess(heard, path.noise) < FAINT_EXCESS
        self._masked += explained and not quiet
        if not sounding:
            self._learn(path, heard, played, explained=explained, quiet=quiet)
        return explained

    def _recently_played(self) -> Samples:
        if abs(self._now - self._recent_t - HOP_S) < 1e-6:
            self._recent = np.concatenate([self._recent[1:], self._played.spectra(1, self._now)])
        else:
            self._recent = self._played.spectra(LAGS, self._now)
        self._recent_t = self._now
        return self._recent

    def _learn(
        self, path: EchoPath, heard: Samples, played: Samples, *, explained: bool, quiet: bool
    ) -> None:
        loud = bool(played[-1].sum() > LOUD)
        if explained and not quiet and path.misfit(heard, played[None]) < FAIR_FIT:
            self._fitted += 1
            self._unechoed = max(0, self._unechoed - 3)
        elif loud:
            # A path takes a second or two to fit an echo, so other sound counts for less than silence.
            self._unechoed += 1 if quiet else 0.2
        path.learn(heard, played[None])
        self._age += loud or self._age > 0
        path.reopen(self._age - FIRST_WORD_HOPS)

    def _refit(self) -> None:
        spectra = self._played.spectra(LAGS + REFIT_HOPS - 1, self._now)
        played = sliding_window_view(spectra, LAGS, axis=0).transpose(0, 2, 1)
        heard = self._heard.spectra(REFIT_HOPS, self._hops * HOP_S)
        source = played[:, -LIKELY_LAGS:].sum()
        if 4 * source <= LIKELY_LAGS * heard.sum():  # an echo is not much louder than its source
            return
        path = EchoPath(self._noise(), heard.sum() / source)
        for _ in range(REFIT_ROUNDS):
            path.learn(heard, played, again=True)
        if path.misfit(heard, played) < GOOD_FIT:
            self._path, self._unechoed, self._refitted = path, 0, True
            self._fitted += REFIT_HOPS

    def _noise(self) -> Samples:
        """The quietest fifth of the last two seconds."""
        heard = self._heard.spectra(min(self._hops, 125), self._hops * HOP_S)
        return np.asarray(heard[heard.sum(axis=1).argsort()[: len(heard) // 5 + 1]].mean(axis=0))


def _excess(heard: Samples, expected: Samples) -> float:
    return float(np.log(np.maximum(heard / (HEADROOM * expected), 1)).sum()) / heard.size
