"""Words come out as written, however the TTS spells and times them. Each spoken word is a tone."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voicelight.playout import Heard, Utterance

RATE = 8_000
WORD_S = 0.4
WORD = np.pad(0.3 * np.sin(np.arange(2_600) / 3), (0, 600)).astype(np.float32)


def spoken(written, pieces, *, ends=False, text_first=True):
    utterance = Utterance(RATE)
    for character in written if text_first else "":
        utterance.write(character)
    for i, piece in enumerate(pieces.split("|")):
        utterance.say(piece, i * WORD_S, (i + 1) * WORD_S if ends else None)
        utterance.add_audio(WORD, RATE)
    utterance.write("" if text_first else written)
    utterance.close()
    return utterance


def heard(utterance, pieces):
    utterance.release(pieces * len(WORD))
    return utterance.heard


@pytest.mark.parametrize("text_first", [True, False])
@pytest.mark.parametrize("ends", [True, False])
@pytest.mark.parametrize(
    ("written", "pieces", "count", "stored"),
    [
        ("Your **new** total 😀 is here.", "Your|new|total|is|here", 4, "Your **new** total 😀 is"),
        ("See [our site](https://a.example/b) now.", "See|our|site|now", 3, "See [our site](https://a.example/b)"),
        ("It costs $25 today.", "It|costs|twenty|five|dollars|today", 4, "It costs"),
        ("It costs $25 today only.", "It|costs|twenty|five|dollars|today|only", 6, "It costs $25 today"),
        ("Pay 105 and then go.", "Pay|one|hundred|and|five|and|then|go", 4, "Pay"),
        ("Ask Dr. Lee about it.", "Ask|Doctor|Lee|about|it", 3, "Ask Dr. Lee"),
        ("A well-known name.", "A|well|known|name", 2, "A"),
        ("A well-known name.", "A|well|known|name", 3, "A well-known"),
        ("Hi there", "H|i|t|h|e|r|e", 3, "Hi"),
        ("Go (as we said to you) by train today.", "Go|by|train|today", 2, "Go (as we said to you) by"),
        ('Wait <break time="1s"/> for me.', "Wait|for|me", 2, 'Wait <break time="1s"/> for'),
        ("Options:\n- one\n- two", "Options|one|two", 2, "Options:\n- one"),
        ("😀 Hello there", "Hello|there", 0, ""),
        ("你好，世界。", "你好|世界", 1, "你好，"),
        ("料金は25円です。", "料金|は|二十|五|円|です", 3, "料金は"),
        ("", "Hello", 1, ""),
    ],
)  # fmt: skip
def test_a_cut_keeps_the_written_text_up_to_the_last_whole_word(
    written, pieces, count, stored, ends, text_first
):
    utterance = spoken(written, pieces, ends=ends, text_first=text_first)
    assert heard(utterance, count) == stored
    assert heard(utterance, 99) == written


def test_sentences_are_parted_as_their_script_parts_them():
    utterance = Utterance(RATE)
    for sentence in ("Hello.", "你好。", "再见。"):
        utterance.add_text(sentence)
    assert utterance.unheard == "Hello. 你好。再见。"


@pytest.mark.parametrize("ends", [True, False])
def test_a_sentence_that_the_tts_never_made_is_not_stored(ends):
    utterance = spoken("Your order has shipped. It comes soon.", "Your|order|has|shipped.", ends=ends)
    assert heard(utterance, 99) == "Your order has shipped."


def test_a_sentence_that_broke_off_is_stored_as_far_as_it_got():
    utterance = Utterance(RATE)
    utterance.write("Your order has shipped today.")
    for i, word in enumerate(["Your", "order", "has", "shipped", "today"]):
        utterance.say(word, i * WORD_S)
    utterance.add_audio(np.tile(WORD, 2)[:-700], RATE)
    utterance.close()
    assert heard(utterance, 99) == "Your order"


def test_a_sentence_with_no_audio_between_two_others_is_not_stored():
    utterance = Utterance(RATE)
    for sentence, count in (("Good morning.", 2), ("This one fails.", 0), ("Goodbye now.", 2)):
        utterance.add_text(sentence)
        utterance.add_audio(np.tile(WORD, count), RATE)
        utterance.say(sentence)
        utterance.end_text()
    utterance.close()
    assert heard(utterance, 99) == "Good morning. Goodbye now."


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.data())
def test_whatever_the_times_an_uncut_sentence_is_released_whole_and_once(data):
    vocabulary = ["the", "parcel", "$25", "**now**", "😀", "你好", "a,", '<break time="1s"/>', "\n- b"]
    written = " ".join(["Well", *data.draw(st.lists(st.sampled_from(vocabulary), max_size=10))])
    times = st.none() | st.floats(-1, 8)
    marks = data.draw(st.lists(st.tuples(st.sampled_from(["Well", "five", *vocabulary]), times, times)))
    utterance = Utterance(RATE)
    utterance.write(written)
    released = []
    for mark in marks:
        utterance.say(*mark)
        utterance.add_audio(WORD, RATE)
        released += utterance.release(utterance.length // 2)
    utterance.add_audio(np.tile(WORD, 12), RATE)
    utterance.close()
    released += utterance.release(utterance.length)
    assert "".join(word.text for word in released if isinstance(word, Heard)) == written
