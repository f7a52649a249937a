"""Keeps the agent's own voice from the voice detector.

Nothing is subtracted. Once the microphone is found to repeat what was played, each 16 ms that the
echo alone can explain is replaced by the room's own quiet. All other audio passes untouched and on time.
"""

import math
from collections import deque

import numpy as np

from voicelight.audio import SAMPLE_RATE, Samples
from voicelight.evidence import echo_path as path
from voicelight.evidence.echo_path import Tape
from voicelight.evidence.onset import HOP, HOP_S

HEADROOM = 10 ** (7 / 10)  # echo may be this much louder than expected
CALLERS_SHARE = 0.3  # of a hop's power, left over once echo and noise are allowed for
HANGOVER_HOPS = 10

# Until the first reply has had time to come back, a faint sound may be its echo.
FIRST_ECHO_S, FIRST_ECHO_GAIN, FIRST_ECHO_HOPS = 0.9, 10 ** (-19 / 10), 25

MATCH_HOPS = round(path.MATCH_S / HOP_S)
REMEMBERED_HOPS = len(path.DECAY) + MATCH_HOPS - 1
RINGS_FOR_S = len(path.DECAY) * HOP_S


class EchoGate:
    """`played` may be called from one thread while `push` runs on another."""

    def __init__(self) -> None:
        self.delay_s: float | None = None
        """How late the agent's voice comes back, if it does."""
        self._sent: deque[tuple[Samples, int, float]] = deque(maxlen=500)
        self._played, self._heard = Tape(SAMPLE_RATE), Tape(SAMPLE_RATE)
        self._first_t, self._last_t = math.inf, -math.inf  # of the agent's sound
        self._offsets: deque[float] = deque(maxlen=15)
        self._offset_s = math.inf  # call time minus audio time
        self._rest = np.zeros(0, np.float32)
        self._hops = self._open = self._doubted = 0
        self._searched_t = -math.inf
        self._levels: deque[tuple[float, Samples]] = deque(maxlen=round(4 / HOP_S))
        self._quiet: list[Samples] = []
        self._gains: deque[Samples] = deque(maxlen=12)
        self._gain = self._noise = self._recent = np.zeros(0, np.float32)

    def played(self, samples: Samples, rate: int, at_t: float) -> None:
        self._sent.append((samples, rate, at_t))

    def push(self, samples: Samples, arrived_t: float, *, sounding: bool) -> Samples:
        """Take 16 kHz audio and return its whole hops. `sounding` says that the detector hears a voice."""
        self._record_played()
        audio = np.nan_to_num(np.concatenate([self._rest, samples])).clip(-1, 1)
        self._follow_clock(arrived_t - self._hops * HOP_S - len(audio) / SAMPLE_RATE)
        whole = len(audio) // HOP * HOP
        self._rest = audio[whole:]
        return np.concatenate(
            [audio[:0], *(self._step(hop, sounding) for hop in audio[:whole].reshape(-1, HOP))]
        )

    def _record_played(self) -> None:
        while self._sent:
            samples, rate, at_t = self._sent.popleft()
            if rate != self._played.rate:
                self._played = Tape(rate)
            self._played.write(samples, at_t)
            if samples.max(initial=0) > 0.01:
                self._first_t, self._last_t = min(self._first_t, at_t), at_t + len(samples) / rate

    def _follow_clock(self, offset_s: float) -> None:
        """Jitter only makes audio late, so the earliest arrivals date it. A gap in it moves them all."""
        self._offsets.append(offset_s)
        if abs(min(self._offsets) - self._offset_s) > 2 * HOP_S:
            self._offset_s = min(self._offsets)

    def _step(self, hop: Samples, sounding: bool) -> Samples:
        self._hops += 1
        now = self._hops * HOP_S + self._offset_s
        self._heard.write(hop, now - HOP_S)
        self._levels.append((float(hop @ hop), hop))
        if not self._first_t < now < self._last_t + path.LATEST_S + RINGS_FOR_S:
            return hop
        doubtful = self.delay_s is None and not sounding and self._may_be_first_echo(now)
        every_s = 0.04 if doubtful else 0.1 if sounding else 1.0 if self.delay_s is None else 0.25
        if self.delay_s is not None:
            self._recent = np.concatenate([self._recent[1:], self._played_spectra(1, now, self.delay_s)])
        if now > self._searched_t + every_s and now < self._last_t + (self.delay_s or path.LATEST_S):
            self._search(now)
        if self.delay_s is None:
            echo = doubtful
        else:
            expected = self._gain * (path.DECAY @ self._recent[-len(path.DECAY) :])
            echo = expected.sum() > 0.1 * self._noise.sum() and self._explains(expected, now)
        # A word has weak sounds in it too, but a stray hop earns no more than itself.
        self._open = max(0, self._open - 1) if echo else min(HANGOVER_HOPS, self._open + 1)
        return self._quiet[self._hops % len(self._quiet)] if echo and not self._open else hop

    def _may_be_first_echo(self, now: float) -> bool:
        if now > self._first_t + FIRST_ECHO_S or self._doubted >= FIRST_ECHO_HOPS:
            return False
        if not self._quiet:
            self._measure_quiet()
        self._open = 0
        if self._explains(0 * self._noise, now):
            return False
        loudest = self._played.spectra(round((now - self._first_t) / HOP_S) + 2, now).max(axis=0)
        doubtful = self._explains(FIRST_ECHO_GAIN * loudest, now)
        self._doubted += doubtful
        return doubtful

    def _explains(self, expected: Samples, now: float) -> bool:
        heard = self._heard.spectra(1, now)[0]
        left = np.maximum(heard - HEADROOM * (expected + self._noise), 0)
        return bool(left.sum() <= CALLERS_SHARE * heard.sum())

    def _played_spectra(self, hops: int, now: float, delay_s: float) -> Samples:
        return self._played.spectra(hops, now - delay_s + path.WOBBLE_HOPS * HOP_S)

    def _search(self, now: float) -> None:
        self._searched_t = now
        delay_s, sureness = path.find_delay(self._heard, self._played, now)
        if sureness > path.SURE:
            if self.delay_s is None or abs(delay_s - self.delay_s) > HOP_S:
                self.delay_s = delay_s
                self._recent = self._played_spectra(REMEMBERED_HOPS, now, delay_s)
            self._measure_quiet()
            heard = np.maximum(self._heard.spectra(MATCH_HOPS, now) - self._noise, 0)
            self._gains.append(path.fit_gain(heard, path.reverberate(self._recent)))
            # The caller's voice can only raise a measurement, so the lower ones are believed.
            self._gain = np.sort(self._gains, axis=0)[len(self._gains) // 3]
        elif self._gains and self._open < HANGOVER_HOPS:
            self._gains.popleft()
            if not self._gains:
                self.delay_s = None

    def _measure_quiet(self) -> None:
        by_level = sorted(self._levels, key=lambda entry: entry[0])
        self._quiet = [hop for _, hop in by_level[: max(2, len(by_level) // 8)]]
        tape = Tape(SAMPLE_RATE)
        tape.write(np.concatenate(self._quiet), 0)
        count = len(self._quiet)
        self._noise = tape.spectra(max(1, count - 1), count * HOP_S).mean(axis=0)
