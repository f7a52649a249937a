import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voicelight.control import commands as cmd
from voicelight.control import events as ev
from voicelight.playout import Chunk, Due, Finished, Heard, Line, Playout

RATE = 8_000
WORD_S = 0.25
seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)


class Stage:
    """A playout of twelve timed words over a constant level, so that what comes out is the gain."""

    def __init__(self, **options):
        self.playout, self.t, self.out = Playout(Line(RATE)), 0.0, []
        self.utterance = self.playout.add_utterance(**options)
        self.utterance.add_audio(np.full(round(12 * WORD_S * RATE), 0.5, np.float32), RATE)
        for index in range(12):
            self.utterance.add_text(str(index))
            self.utterance.say(str(index), index * WORD_S)
        self.utterance.close()
        self.playout.add_cue("end")

    def run(self, seconds):
        end = self.t + seconds
        while self.t < end - 1e-9:
            self.out += self.playout.advance(self.t)
            self.t = min(end, self.t + 0.005)

    def of(self, kind):
        return [item for item in self.out if isinstance(item, kind)]

    @property
    def gain(self):
        return np.concatenate([chunk.samples for chunk in self.of(Chunk)]) * 2

    def cut(self):
        cut, _, _ = self.playout.cut(self.t)
        return cut.heard.split()


@seeded
@given(st.integers(0, 2**32).map(random.Random))
def test_ducks_and_pauses_lose_no_audio_and_never_click(rng):
    stage = Stage()
    stage.run(0.05)
    for _ in range(10):
        stage.playout.follow(rng.choice([cmd.Pause, cmd.Duck, cmd.Resume])(stage.t))
        stage.run(rng.choice([0.005, 0.03, 0.2]))
    stage.playout.follow(cmd.Resume(stage.t))
    stage.run(3.2)
    gain = np.trim_zeros(stage.gain)
    fades_in = np.count_nonzero((gain[:-1] == 0) & (gain[1:] > 0))  # each begins with one silent sample
    assert np.count_nonzero(gain) + fades_in == 12 * WORD_S * RATE
    assert np.abs(np.diff(gain)).max() < 0.01
    assert [word.text for word in stage.of(Heard)] == [f" {index}" for index in range(12)]
    assert [type(item) for item in stage.out[-3:]] == [Finished, Due, ev.ReplyEnded]


@seeded
@given(st.floats(0.01, 2.9).filter(lambda t: 0.002 < t % WORD_S < WORD_S - 0.002))
def test_a_cut_keeps_the_words_played_whole(t):
    stage = Stage()
    stage.run(t)
    assert len(stage.cut()) == int(t / WORD_S)


def test_a_duck_is_fifteen_decibels():
    stage = Stage()
    stage.run(0.1)
    stage.playout.follow(cmd.Duck(stage.t))
    stage.run(0.1)
    assert 20 * np.log10(stage.gain[-1]) == pytest.approx(-15)


def test_acknowledged_marks_count_and_impossible_ones_do_not():
    stage = Stage()
    stage.playout.position.acknowledge(0)
    stage.run(2.0)
    marks = [chunk.mark for chunk in stage.of(Chunk) if chunk.mark]
    for mark in (marks[6], marks[6], marks[2], 10_000, -1):  # 0.56 s, again, late, never sent
        stage.playout.position.acknowledge(mark)
    assert stage.cut() == ["0", "1"]


def test_a_listener_that_stops_acknowledging_does_not_hold_the_reply_for_ever():
    stage = Stage()
    stage.playout.position.acknowledge(0)
    stage.run(4.0)
    assert not stage.of(Heard)
    stage.run(2.0)
    assert stage.of(Finished)


def test_an_uninterruptible_utterance_survives_a_cut_with_what_follows_it():
    stage = Stage(interruptible=False)
    stage.run(1.0)
    assert stage.playout.cut(stage.t) == (None, [], [])
    stage.run(2.2)
    assert len(stage.of(Heard)) == 12
    assert stage.of(Due) == [Due("end")]
