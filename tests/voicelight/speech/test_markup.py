from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voicelight.speech.markup import MARKUP, Call, Parser, as_text, written

CALLS = st.builds(
    Call, st.sampled_from(["calculate", "get_time", "_a.b-c"]), st.dictionaries(st.text(), st.text())
)
SPEECH = st.text(st.characters(exclude_characters="<{"))
CUTS = st.lists(st.integers(0, 80))


def parse(text, cuts):
    parser = Parser()
    pieces = [text[start:end] for start, end in pairwise([0, *sorted(cuts), None])]
    return "".join(map(parser.feed, pieces)), parser.call


@settings(derandomize=True)
@given(SPEECH, CALLS, st.text(), CUTS)
def test_no_part_of_a_call_is_spoken_however_it_is_split(speech, call, after, cuts):
    assert parse(speech + written(call) + after, cuts) == (speech, call)


@settings(derandomize=True)
@given(st.text('<>{}":a3 =/|['), CUTS)
def test_any_text_parses_the_same_in_pieces_as_whole(text, cuts):
    speech, _ = whole = parse(text, [])
    assert parse(text, cuts) == whole
    assert text.startswith(speech)
    assert not MARKUP.search(speech)


def test_a_call_that_stops_short_is_neither_spoken_nor_made():
    call = written(Call("calculate", {"expression": "17 * 23"}))
    for length in range(len(call)):
        assert parse("One moment. " + call[:length], range(80)) == ("One moment. ", None)


@pytest.mark.parametrize(
    "markup", ['{"name": "x"}', "<tool_call>x", "</calculate>", "<x>[1]", "<x>" + "[" * 9999]
)
def test_other_markup_is_dropped(markup):
    assert parse(f"Right. {markup}", []) == ("Right. ", None)


def test_a_comparison_is_speech():
    assert parse("3 < 5, 3 <= 5 and 3<5.", range(80)) == ("3 < 5, 3 <= 5 and 3<5.", None)


def test_a_bridge_and_its_call_are_one_message_again():
    call = {"function": {"name": "get_time", "arguments": '{"zone": "local"}'}}
    messages = [{"role": "assistant", "content": "Hold on. "}, {"role": "assistant", "tool_calls": [call]}]
    assert as_text(messages) == [{"role": "assistant", "content": 'Hold on. <get_time>{"zone": "local"}'}]
