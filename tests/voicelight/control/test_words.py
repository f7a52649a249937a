import pytest

from voicelight import ACKNOWLEDGEMENTS, Config
from voicelight.control import words

acknowledgements = words.Acknowledgements(ACKNOWLEDGEMENTS)


@pytest.mark.parametrize(
    "text",
    [
        "Mm-hm.",
        "Mmm-hmm",
        "mmhmm",
        "Uh huh",
        "yeah yeah",
        "Oh, okay. I see.",
        "Sí",
        "haan ji",
        "हाँ",
        "はい。",
    ],
)
def test_acknowledgements(text):
    assert text in acknowledgements


@pytest.mark.parametrize(
    "text", ["", "no", "uh-uh", "mm-mm", "nein", "agent", "yeah but", "see", "god", "mum", "7"]
)
def test_other_words(text):
    assert text not in acknowledgements


@pytest.mark.parametrize(
    ("a", "b"),
    [("book it", "Book it."), ("I’m in", "i'm in"), ("well  yes", "Well, yes!"), ("it's 5", "It's 5.")],
)
def test_same_words(a, b):
    assert words.same(a, b)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("-5", "5"),
        ("1.5", "15"),
        ("1.5", "1 5"),
        (".5", "5"),
        ("$5", "5"),
        ("5%", "5"),
        ("we'll", "well"),
        ("a", "a b"),
    ],
)
def test_different_words(a, b):
    assert not words.same(a, b)


@pytest.mark.parametrize("text", ["It is **$1,250.50**,\nin all.", "你好，世界。 OK", " a  b"])
def test_split_words_join_to_the_written_text(text):
    assert "".join(words.split(text)) == text


@pytest.mark.parametrize("text", ["...", "[cough]", "(coughs)", "<noise>", "♪"])
def test_sound_tags_are_not_speech(text):
    assert not words.is_speech(text)


@pytest.mark.parametrize(
    "options", [{"preset": "quick"}, {"speculation": True}, {"acknowledgements": "ok"}, {"tool_timeout_s": 0}]
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Config(**options)
