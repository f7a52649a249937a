"""A deep playout, in front of a transport that hands back what it has not played."""

import random

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from voicelight.control import commands as cmd
from voicelight.playout import Chunk, Finished, Line, Playout, Recall
from voicelight.playout.player import DUCKED

RATE, STEP = 8_000, 40
SOURCE = np.linspace(0.2, 0.8, 3 * RATE, dtype=np.float32)


class Transport:
    def __init__(self):
        self.playout = Playout(Line(RATE, recalls=True))
        utterance = self.playout.add_utterance()
        utterance.add_audio(SOURCE, RATE)
        utterance.close()
        self.queue, self.played, self.finished = np.zeros(0), np.zeros(0), False

    def run(self, seconds):
        for _ in range(round(seconds * RATE / STEP)):
            now = len(self.played) / RATE
            for output in self.playout.advance(now):
                if isinstance(output, Chunk):
                    self.queue = np.append(self.queue, output.samples)
                elif isinstance(output, Recall):
                    self.playout.rewind(len(self.queue) / RATE, now)
                    self.queue = self.queue[:0]
                self.finished |= isinstance(output, Finished)
            step, self.queue = np.split(self.queue, [STEP])
            self.played = np.append(self.played, np.pad(step, (0, STEP - len(step))))


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.integers(0, 2**32).map(random.Random))
def test_ducks_are_prompt_and_lose_and_repeat_nothing(rng):
    line = Transport()
    line.run(rng.uniform(0.05, 0.5))
    while not line.finished:
        line.playout.follow(cmd.Duck(0.0))
        line.run(0.07)
        assert line.played[-1] <= DUCKED * SOURCE[-1]
        line.playout.follow(cmd.Resume(0.0))
        line.run(rng.uniform(0.005, 0.5))
    gain = line.played[: len(SOURCE)] / SOURCE
    assert gain.min() > DUCKED - 1e-4 and gain.max() < 1 + 1e-4 and not line.played[len(SOURCE) :].any()
    assert np.abs(np.diff(gain)).max() < 0.01


def test_the_transport_is_kept_full_while_the_gain_is():
    line = Transport()
    line.run(1.0)
    assert len(line.queue) >= 0.19 * RATE
