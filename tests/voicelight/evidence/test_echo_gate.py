"""The echo gate on its own: what it flags, however the audio reaches it."""

import numpy as np
import pytest

from benchmarks.rig import speech, voices
from benchmarks.rig.caller import ROOM_NOISE
from benchmarks.rig.room import made_up_response
from voicelight.audio import SAMPLE_RATE, resample
from voicelight.evidence.voice.echo import EchoGate
from voicelight.evidence.voice.onset import HOP, HOP_S

STATEMENT = "Your parcel left our warehouse on Monday and should reach you this week."
FRAME, SIZE = 320, 4 * SAMPLE_RATE


@pytest.fixture(scope="module")
def agent():
    return resample(voices.synthesise(STATEMENT).samples, voices.RATE)[:SIZE]


@pytest.fixture(scope="module")
def echo(agent):
    wet = np.fft.irfft(np.fft.rfft(agent, 2 * SIZE) * np.fft.rfft(made_up_response(), 2 * SIZE))
    return placed(0.07 * wet, 0.25) + ROOM_NOISE[:SIZE]


def placed(samples, at_s):
    return np.pad(samples, (round(at_s * SAMPLE_RATE), SIZE))[:SIZE].astype(np.float32)


def flags_of(heard, agent, *, rate=SAMPLE_RATE, late=lambda t: 0.0, muted=(0, 0), recalled=False):
    gate, flags, played, size = EchoGate(), [], resample(agent, SAMPLE_RATE, rate), rate // 50
    for i in range(SIZE // FRAME):
        t = i / 50
        if recalled:
            gate.played(ROOM_NOISE[: 10 * size] * 1000, rate, t)
        gate.played(played[i * size :][:size], rate, t)
        if not muted[0] <= t < muted[1]:
            flags += gate.push(heard[i * FRAME :][:FRAME], t + 0.02 + late(t), sounding=False)
    return np.array(flags), gate


def loud_hops(samples):
    return samples.reshape(-1, HOP).std(axis=1) > 0.003


@pytest.mark.parametrize(
    "line",
    [
        {},
        {"rate": 8000},
        {"rate": 44_100},
        {"recalled": True},
        {"late": lambda t: -t % 0.1},
        {"late": lambda t: 0.002 * t},
    ],
    ids=["plain", "8k", "44k", "recalled", "bursts", "drift"],
)
def test_all_audible_echo_is_flagged(agent, echo, line):
    flags, gate = flags_of(echo, agent, **line)
    assert loud_hops(echo).sum() > 100 and flags[loud_hops(echo)].all() and not gate.idle
    assert gate.report(4).delay_s == pytest.approx(0.25, abs=0.06)


def test_echo_is_flagged_straight_after_the_microphone_was_muted(agent, echo):
    flags, _ = flags_of(echo, agent, muted=(2.0, 2.8))
    assert flags[loud_hops(np.delete(echo, slice(32_000, 44_800)))].all()


def test_the_caller_is_not_flagged_over_echo(agent, echo):
    caller = placed(speech("Stop!").samples, 2.5)
    flags, _ = flags_of(echo + caller, agent)
    spoken = caller.reshape(-1, HOP).std(axis=1) > 0.03
    assert spoken.sum() > 5 and flags[spoken].mean() < 0.2


@pytest.mark.parametrize("noise", [0, 1, 30])
def test_a_line_with_no_echo_is_soon_left_alone(agent, noise):
    faint = placed(speech("Stop!").gain(-30).samples, 2.5)
    flags, gate = flags_of(noise * ROOM_NOISE[:SIZE] + faint, agent)
    assert gate.idle and not gate.report(4) and not flags[round(1.5 / HOP_S) :].any()


def test_a_backlog_gets_a_flag_for_every_hop(agent):
    gate = EchoGate()
    gate.played(agent, SAMPLE_RATE, 0)
    flags = gate.push(np.tile(ROOM_NOISE[:SAMPLE_RATE], 32) * 1000, 32, sounding=False)
    assert len(flags) == 32 / HOP_S
