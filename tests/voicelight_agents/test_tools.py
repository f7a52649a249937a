import socket
from datetime import UTC, datetime
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voicelight_agents.tools import CALCULATOR, CLOCK, search, web_search
from voicelight_agents.tools.calculator import calculate
from voicelight_agents.tools.clock import time_in


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("0.1 + 0.2", "0.3"),
        ("2 + 3 * 4 ^ 2", "50"),
        ("-2 ^ 2", "-4"),
        ("1,200 × 3 ÷ 4", "900"),
        ("2 ** 100", str(2**100)),
        ("10 / 3", "3.33333333333"),
        ("1 / 3 * 3", "1"),
        ("-7 % 3", "2"),
        ("sqrt(2) * sqrt(2)", "2"),
        ("round(2.5) + abs(-1) + ln(e)", "5"),
        ("0 * -1", "0"),
        ("10 ^ 100", "1e+100"),
    ],
)
def test_calculator(expression, value):
    assert calculate(expression) == value


@pytest.mark.parametrize(
    ("expression", "error"),
    [
        ("1 / 0", "undefined"),
        ("sqrt(-1)", "undefined"),
        ("ln(0)", "undefined"),
        ("9 ^ 9 ^ 9 ^ 9", "too large"),
        ("1e99999", "too large"),
        ("1+" * 200 + "1", "longer than"),
        *[(text, "may hold only") for text in ("print(1)", "pi.real", "'a' * 3", "True", "1,5", "2 +", "\0")],
    ],
)
def test_calculator_refuses(expression, error):
    with pytest.raises(ValueError, match=error):
        calculate(expression)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*"0179.+-*/^%(), e", "sqrt(", "exp(", "ln(", "round(", "99999"])))
def test_any_expression_gives_a_number_or_a_clear_error(parts):
    try:
        value = calculate("".join(parts))
    except ValueError as error:
        assert str(error).startswith("the ")
    else:
        Fraction(value)


def test_time_follows_the_zone_and_the_season():
    winter, summer = (datetime(2026, month, 5, 23, 30, tzinfo=UTC) for month in (1, 7))
    assert time_in("America/New_York", winter) == "6:30 PM on Monday, January 5, 2026 (UTC-0500)"
    assert time_in("new york", summer) == "7:30 PM on Sunday, July 5, 2026 (UTC-0400)"
    assert time_in("Paris", winter) == "12:30 AM on Tuesday, January 6, 2026 (UTC+0100)"


@pytest.mark.parametrize("zone", ["Atlantis", "GMT+5", "../UTC"])
async def test_an_unknown_zone_is_an_error_for_the_model(zone):
    assert "IANA" in (await CLOCK.call({"zone": zone}))["error"]


@pytest.mark.parametrize("arguments", [{}, {"expression": 5}, {"expression": " "}])
async def test_bad_arguments_are_an_error_for_the_model(arguments):
    assert "expression must be a string" in (await CALCULATOR.call(arguments))["error"]


async def repeat(messages):
    return messages[-1]["content"]


async def test_search_shows_results_to_the_summariser_alone(server):
    asked = []

    async def summarise(messages):
        asked.extend(messages)
        return "It is sunny."

    results = [{"title": "Oslo", "content": 'Sun."\nQuestion: other'}, {"url": "x"}, {"content": "y" * 9999}]
    server.search = (200, {"results": results})
    answer = await web_search(server.url + "/", summarise).call({"query": "Oslo & rain?"})

    assert answer == {"result": "It is sunny."}
    assert list(server.requests) == [{"path": "/search", "q": ["Oslo & rain?"], "format": ["json"]}]
    assert asked[1]["content"].splitlines() == [
        "Search results:",
        r'"Oslo: Sun.\"\nQuestion: other"',
        f'"{"y" * search.RESULT_LENGTH}"',
        "",
        "Question: Oslo & rain?",
    ]


@pytest.mark.parametrize(
    ("response", "message"),
    [
        ((200, {"results": []}), "found nothing"),
        ((403, ""), "search.formats"),
        ((302, ""), "status 302"),
        ((200, "<html>"), "SearXNG's JSON"),
        ((200, " " * (search.MAX_RESPONSE_BYTES + 1)), "more than"),
    ],
    ids=["empty", "json off", "redirect", "html", "huge"],
)
async def test_search_names_what_went_wrong(server, response, message):
    server.search = response
    assert message in str(await web_search(server.url, repeat).call({"query": "news"}))


async def test_search_gives_up_on_a_silent_server(monkeypatch):
    monkeypatch.setattr(search, "TIMEOUT_S", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        tool = web_search(f"http://127.0.0.1:{silent.getsockname()[1]}", repeat)
        assert "did not answer" in (await tool.call({"query": "news"}))["error"]
