import re

import pytest

from voicelight.playout import speakable, speakable_stream

MEANINGFUL = [
    "Dial *67",
    "Dial *67 or *69, then press * or #.",
    'Press "*" or "*" again.',
    "Try *#06# or *123*1# or **21*555#.",
    "2*3*4 is not 5 * 3, a*b*c, (1+2)*(3+4)*5, x**2 or 2 ** 3.",
    "2 * 3 is 6, 2*3 too, and -5 is first_name@example.com",
    "#1 in C# and F#",
    "# 5",
    "-5",
    "- 5 degrees",
    "> 5",
    "The field _id is not first_name or last_name.",
    "1. Wash\n2. Dry\n3) Fold",
    "4★ or 5⭐, a 4* hotel, an A* grade",
    "Wifi ✓, parking ✗, pool ✅, F♯",
    "The card ending ****1234",
    'Wait <break time="1s"/> for <phoneme alphabet="x-sampa" ph="_a`_ *b*">it</phoneme> &amp; go.',
    "[laughs] About ~5 km, or ~10 minutes [1].",
    "It ends ***-**-6789. Press **.",
    "请拨*67或*69。",
    "Наберите *67, श्‍री",
    "  Spaces  and\n\n lines ",
]
FORMATTED = [
    ("It is **$1,250.50** 🎉", "It is $1,250.50 "),
    ("# Title\n- one\n* _two_\n- 3 more", "Title\none\ntwo\n3 more"),
    ("> ## 1. Quoted", "1. Quoted"),
    ("See [our site](https://example.com/a_(b)) or `help`.", "See our site or help."),
    ("Take *5 items*, ***now***, un**believ**able.", "Take 5 items, now, unbelievable."),
    ("**Dial *67** or `*69` or \\*70 or ***71**.", "Dial *67 or *69 or *70 or *71."),
    ("It is ~~$20~~ $15.", "It is $15."),
    ("You are **#1**.", "You are #1."),
    ("**Please hold.", "Please hold."),
    ("It is *urgent.", "It is urgent."),
    ("Do not hang up.** Or else.* Really._", "Do not hang up. Or else. Really."),
    ("** Next", " Next"),
    ("これは**「重要」**です。*强调*和*강조*는", "これは「重要」です。强调和강조는"),
    ("*Привет*, **مرحبا**", "Привет, مرحبا"),
    ("```python\nprint(1)\n```\n---\nDone", "\nprint(1)\n\n\nDone"),
    ("| Day | Price |\n|---|---|\n| Monday | $5 |", "Day, Price\n\nMonday, $5"),
    ("Hi😀there 🤷‍♀️👍🏽 1️⃣", "Hi there  1"),
]


@pytest.mark.parametrize("text", MEANINGFUL)
def test_symbols_that_carry_meaning_are_spoken(text):
    assert speakable(text) == text


@pytest.mark.parametrize(("written", "spoken"), FORMATTED)
def test_formatting_is_not_spoken(written, spoken):
    assert speakable(written) == spoken


async def streamed(pieces, taken=None):
    async def source():
        for piece in pieces:
            yield piece
            if taken is not None:
                taken.append(piece)

    async for piece in speakable_stream(source()):
        yield piece


@pytest.mark.parametrize("text", [*MEANINGFUL, *(written for written, _ in FORMATTED)])
@pytest.mark.parametrize("token", [r"(?s).", r"\s*\S+|\s+"])
async def test_a_stream_of_tokens_is_spoken_as_the_whole_text_is(text, token):
    spoken = "".join([piece async for piece in streamed(re.findall(token, text))])
    assert spoken.split() == speakable(text).split()


async def test_a_lone_symbol_holds_back_no_more_than_its_sentence():
    taken = []
    async for piece in streamed(["Dial", " *67.", " Then", " wait", " for", " the", " tone."], taken):
        if "*67" in piece:
            assert len(taken) <= 2


@pytest.mark.parametrize("unit", ["*a ", "*1", "[", "[a](", "`a``", "<a b=", "_", "- ", " ", "|", "\n", "😀"])
def test_a_long_run_of_open_markup_loses_no_word(unit):
    assert speakable(f"*{unit * 2_000} end").endswith("end")
