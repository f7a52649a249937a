"""The voice detector."""

import numpy as np
import pytest

from benchmarks.onset import LINES, in_a_room, spread
from benchmarks.rig import speech
from voicelight.audio import SAMPLE_RATE, read
from voicelight.control.events import BackgroundSpeech, SoundStarted, SoundStopped, SpeechStarted
from voicelight.evidence.voice.detector import VoiceDetector
from voicelight.evidence.voice.onset import HOP
from voicelight.training.augment import at_level
from voicelight.training.onset_scenes import clip_paths

BURST = [SoundStarted, SpeechStarted, SoundStopped]


@pytest.fixture(scope="module")
def clip():
    return speech(0.5, "Can you send it to my", 0.4, "office instead?", 0.5)


def kinds(samples, detector=None):
    return [type(event) for event in (detector or VoiceDetector()).push(samples)]


def test_each_phrase_is_one_burst_dated_to_its_edges(clip):
    events = VoiceDetector().push(clip.samples)
    assert [type(event) for event in events] == BURST * 2
    edges = [t for part in clip.parts for t in (part.start, part.start, part.end)]
    assert [event.t - event.ago_s for event in events] == pytest.approx(edges, abs=0.1)


def test_events_do_not_depend_on_how_the_audio_is_cut(clip):
    cuts = np.sort(np.random.default_rng(0).integers(len(clip.samples), size=300))
    detector = VoiceDetector()
    streamed = [event for chunk in np.split(clip.samples, cuts) for event in detector.push(chunk)]
    assert streamed == VoiceDetector().push(clip.samples)


def test_an_event_needs_no_audio_after_its_time(clip):
    events = VoiceDetector().push(clip.samples)
    for count, event in enumerate(events, 1):
        assert VoiceDetector().push(clip.samples[: round(event.t * SAMPLE_RATE)]) == events[:count]


@pytest.mark.parametrize(
    "line",
    [*LINES.values(), lambda x: (x * 30).clip(-1, 1), lambda x: x / 2 + np.float32(0.2)],
    ids=[*LINES, "clipped", "offset"],
)
def test_speech_is_heard_on_a_poor_line(clip, line):
    assert kinds(line(clip.samples))[-6:] == BURST * 2


def test_silence_and_hiss_start_nothing():
    silence = np.zeros(SAMPLE_RATE, np.float32)
    assert kinds(np.concatenate([silence, in_a_room(silence, -35)])) == []


def test_samples_that_are_not_numbers_do_no_lasting_harm(clip):
    detector = VoiceDetector()
    detector.push(np.array([np.nan, np.inf, -np.inf] * 100, np.float32))
    assert kinds(clip.samples, detector)[-6:] == BURST * 2


def test_hops_flagged_as_echo_are_ignored(clip):
    assert VoiceDetector().push(clip.samples, [True] * (len(clip.samples) // HOP)) == []


def test_a_faint_remark_is_speech_and_sets_the_callers_level(clip):
    detector, calm = VoiceDetector(), np.zeros(3 * SAMPLE_RATE, np.float32)
    remarks = [detector.push(np.r_[at_level(clip.samples, db), calm]) for db in (-20, -40, -40)]
    last = [[event for event in events if isinstance(event, SpeechStarted)][-1] for events in remarks]
    assert [event.faint for event in last] == [False, True, False]


def test_faint_talk_that_goes_on_is_background_and_the_caller_is_still_heard(clip):
    detector, talk = VoiceDetector(), at_level(clip.samples, -40)
    assert kinds(at_level(clip.samples, -20), detector) == BURST * 2
    assert BackgroundSpeech not in kinds(np.tile(talk, 6), detector)
    detector.replying = True
    kinds(talk, detector)
    assert set(kinds(talk, detector)) == {BackgroundSpeech}
    assert SpeechStarted in kinds(at_level(clip.samples, -20), detector)


@pytest.mark.parametrize("line", LINES)
def test_real_words_are_speech(data, line):
    words = spread(clip_paths(data / "audio/commands", "test"), 20)
    assert sum(SpeechStarted in kinds(LINES[line](read(path))) for path in words) >= 18


def test_real_coughs_are_seldom_speech(data):
    coughs = spread(clip_paths(data / "audio/coughs", "test"), 20)
    assert sum(SpeechStarted in kinds(LINES["-23 dBFS"](read(path))) for path in coughs) <= 3
