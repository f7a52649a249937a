import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.rig.voices import RATE, synthesise
from voicelight.audio import resample
from voicelight.playout.align import aligned_word_ends
from voicelight.playout.estimate import word_ends

SENTENCES = [
    "The total of the order is $1,250.50 and it ships on Monday.",
    "Your parcel left our warehouse on Monday and should reach you this week.",
    "Let me look into that for you, it will only take a moment, thank you for waiting.",
]


def sound(*seconds: float) -> np.ndarray:
    """Silence and tone by turns, beginning with silence."""
    spans = [np.full(round(length * RATE), 0.1 * (i % 2), np.float32) for i, length in enumerate(seconds)]
    return np.concatenate(spans)


def mean_error(ends, speech, seconds):
    cuts = np.arange(0, seconds, 0.05)
    return np.abs(np.searchsorted(ends, cuts) - np.searchsorted([w.end for w in speech.words], cuts)).mean()


@pytest.mark.parametrize("text", SENTENCES)
def test_a_cut_in_speech_that_is_still_arriving_is_placed_within_a_word(text):
    speech = synthesise(text)
    assert (
        mean_error(word_ends(text.split(), speech.samples[: 2 * RATE], RATE, complete=False), speech, 2) < 1
    )


@pytest.mark.parametrize("text", SENTENCES)
@pytest.mark.parametrize(("rate", "words"), [(8_000, 1), (RATE, 0.5)])
def test_a_cut_in_a_whole_sentence_is_placed_closely(text, rate, words):
    speech = synthesise(text)
    ends = aligned_word_ends(text.split(), resample(speech.samples, RATE, rate), rate)
    assert mean_error(ends, speech, speech.seconds) < words


def test_pauses_anchor_punctuation_and_outer_silence_is_skipped():
    ends = word_ends(["Well,", "maybe", "later."], sound(0.5, 0.7, 0.4, 1.0, 0.8), RATE, complete=True)
    assert ends[0] == pytest.approx(1.2) and 1.6 < ends[1] < ends[2] == pytest.approx(2.6)


def test_a_number_takes_as_long_as_its_words():
    first, number, _ = word_ends(["Pay", "$1,250.50", "now"], sound(0, 3), RATE, complete=True)
    assert number - first > 2


def test_emoji_and_markdown_take_no_time():
    plain = word_ends(["See", "this", "page"], sound(0, 1), RATE, complete=True)
    written = ["##", "**See**", "😀", "[this](https://example.com/a/b)", "`page`"]
    assert word_ends(written, sound(0, 1), RATE, complete=True) == pytest.approx([0, plain[0], *plain])


def test_chinese_characters_share_the_time_evenly():
    ends = word_ends(list("今天天气"), sound(0, 1), RATE, complete=True)
    assert ends == pytest.approx([0.25, 0.5, 0.75, 1])


def test_words_whose_audio_has_not_arrived_end_after_it():
    ends = word_ends(SENTENCES[1].split(), sound(0, 0.5), RATE, complete=False)
    assert ends[0] < 0.5 and 3 < ends[-1] < 5


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.lists(st.text(max_size=8) | st.sampled_from(["yes,", "12.", "😀"]), max_size=12),
    st.lists(st.floats(0, 0.6), min_size=1, max_size=8),
    st.booleans(),
)
def test_ends_are_ordered_and_lie_within_complete_audio(words, seconds, complete):
    samples = sound(*seconds)
    samples *= np.sin(np.arange(len(samples), dtype=np.float32) / 9)
    ends = (
        aligned_word_ends(words, samples, RATE)
        if complete
        else word_ends(words, samples, RATE, complete=False)
    )
    assert len(ends) == len(words) and np.all(np.diff([0, *ends]) > -1e-9)
    assert not complete or max(ends, default=0) <= len(samples) / RATE + 1e-9
