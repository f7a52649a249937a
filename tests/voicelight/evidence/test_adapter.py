"""The shipped encoder and adapter, as a call runs them."""

import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest

from benchmarks.rig.voices import CALLER, RATE, synthesise
from voicelight.audio import SAMPLE_RATE, resample
from voicelight.evidence.adapter import HISTORY_S, LONGEST_BACKLOG, Adapter, Stream, shipped
from voicelight.evidence.encoder import ENCODER_WEIGHTS, FRAME, SmallEncoder

# A sum in another order can round an activation to the next int8 step.
ROUNDING = 0.02


@pytest.fixture(scope="module")
def speech():
    said = synthesise("I would like to change the address on my order, and then to pay for it.", CALLER)
    samples = np.pad(resample(said.samples, RATE), (FRAME, 4 * FRAME))
    return samples[: len(samples) // FRAME * FRAME]


def heads(audio):
    adapter = shipped()
    features, _ = adapter.encoder.step(audio[None], [adapter.encoder.start()])
    return adapter.heads(features, np.zeros(features.shape[:2], np.float32), [adapter.start()])[0][0]


def heard(*chunks, speaking=False, background=False):
    stream = Stream(background=background)
    for chunk in chunks:
        stream.hear(chunk, agent_speaking=speaking)
    return stream


def test_streamed_equals_whole(speech):
    whole, stream = heads(speech)[:, 0], heard()
    cuts = np.sort(np.random.default_rng(0).integers(FRAME, len(speech), 60))
    for start, end in pairwise([0, *cuts, len(speech)]):
        stream.hear(speech[start:end], agent_speaking=False)
        assert stream.p_end() == pytest.approx(whole[end // FRAME - 1], abs=ROUNDING)
    assert np.ptp(whole) > 10 * ROUNDING


def test_future_audio_changes_no_past_output(speech):
    changed = speech.copy()
    changed[20 * FRAME :] = np.random.default_rng(0).uniform(-1, 1, len(speech) - 20 * FRAME)
    before, after = heads(speech), heads(changed)
    assert np.array_equal(before[:20], after[:20])
    assert not np.allclose(before[20], after[20])


def test_batched_equals_alone(speech):
    clips = [speech, speech[::-1] * 0.01, np.roll(speech, 9000)[: 30 * FRAME + 7], speech[:100]]
    streams = [heard(clip, speaking=i == 1) for i, clip in enumerate(clips)]
    while any(stream.ready for stream in streams):
        shipped().step(streams)
    assert [stream.consumed for stream in streams] == [len(clip) // FRAME * FRAME for clip in clips]
    assert streams[3].scores is None
    for i in range(3):
        alone = heard(clips[i], speaking=i == 1)
        alone.p_end()
        assert streams[i].scores == pytest.approx(alone.scores, abs=ROUNDING)


def test_work_in_the_background_changes_no_score(speech):
    stream = heard(*np.split(speech, len(speech) // 320), background=True)
    stream._job.result()
    assert stream.consumed
    assert stream.p_end() == pytest.approx(heads(speech)[-1, 0], abs=ROUNDING)


def test_a_fresh_stream_catches_up_with_a_long_call(speech):
    call = np.tile(speech, 6)
    fresh = heard(call[-int(HISTORY_S * SAMPLE_RATE) :])
    assert fresh.p_end() == pytest.approx(heard(call).p_end(), abs=0.05)


def test_it_hears_that_the_agent_speaks(speech):
    over, alone = heard(speech[: 14 * FRAME], speaking=True), heard(speech[: 14 * FRAME])
    shipped().step([over, alone])
    assert over.scores != alone.scores


def test_a_stream_that_nobody_steps_keeps_bounded_audio():
    stream = heard(*np.zeros((50, SAMPLE_RATE), np.float32))
    assert stream.waiting < LONGEST_BACKLOG + FRAME
    assert stream.consumed + stream.waiting == 50 * SAMPLE_RATE


def test_broken_samples_do_not_poison_the_call(speech):
    assert 0 < heard(np.array([np.nan, np.inf, -1e30] * FRAME, np.float32), speech).p_end() < 1


def test_it_refuses_another_encoder_and_other_files(tmp_path):
    other = SmallEncoder()
    other.identity = "another"
    with pytest.raises(ValueError, match=r"was trained on the encoder voicelight-small-\w+, not on another"):
        Adapter(encoder=other)
    with pytest.raises(ValueError, match="is not an adapter"):
        Adapter(ENCODER_WEIGHTS)
    (tmp_path / "notes.onnx").write_text("hello")
    with pytest.raises(ValueError, match="cannot be opened"):
        Adapter(tmp_path / "notes.onnx")


def test_it_runs_without_pytorch():
    code = "import sys, voicelight.evidence.adapter as a; a.Stream(); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
