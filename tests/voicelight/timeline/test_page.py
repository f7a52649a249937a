from dataclasses import replace
from typing import get_args

import pytest
from playwright.sync_api import expect

from tests.browser import open_page
from voicelight.control import commands as cmd
from voicelight.control import events as ev
from voicelight.latency import Latency
from voicelight.observe.eventlog import record
from voicelight.observe.timeline import ASSETS, render
from voicelight.playout import Cut

MARKUP = "</script><img src=x> {script} <!-- é"
CALL = [
    ev.SoundStarted(1.1, 0.1),
    ev.SpeechStarted(1.2, 0.2),
    ev.SoundStopped(2.2, 0.2),
    ev.Transcript(2.25, "Book a table"),
    ev.Evidence(2.3, 2.0, "Book a table", 0.6),
    cmd.Speculate(2.3, 1, "Book a table"),
    cmd.Commit(2.5, "Book a table", 0.5, 0.6, "silence", promotes=1),
    ev.ReplyStarted(2.5),
    ev.SpeechStarted(2.9, 0.2),
    cmd.Interrupt(2.9, "continuation"),
    cmd.TakeBack(2.9, "Book a table"),
    ev.SoundStopped(4.2, 0.2),
    ev.Transcript(4.25, MARKUP),
    cmd.Speculate(4.3, 2, MARKUP),
    cmd.Withdraw(4.4, 2),
    cmd.Commit(4.6, f"Book a table {MARKUP}", 0.6, 0.9, "silence"),
    ev.ReplyStarted(4.6),
    ev.ToolStarted(4.7, "a", "book"),
    ev.ToolFinished(5.4, "a"),
    ev.PlaybackStarted(5.5),
    Latency(5.5, 0.25, 0.35, 0.7, 0.2, 0.0),
    ev.WordHeard(5.8, "Your"),
    ev.SoundStarted(6.0),
    cmd.Duck(6.0),
    ev.SoundStopped(6.3),
    ev.Transcript(6.4, "mm-hm"),
    cmd.Backchannel(6.4, "mm-hm"),
    cmd.Resume(6.5),
    ev.WordHeard(6.6, "table"),
    cmd.Pause(7.0),
    cmd.Interrupt(8.0, "words"),
    Cut(8.0, "Your table", "is booked."),
    ev.CallEnded(9.0),
]


def test_the_page_shows_the_call_and_needs_nothing_else(tmp_path):
    path = tmp_path / "call.html"
    path.write_text(render(map(record, CALL)), "utf-8")
    with open_page() as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())

        def texts(selector):
            return page.locator(selector).all_text_contents()

        def spans(selector):
            script = "bars => bars.map(bar => [bar.offsetLeft / 40, bar.offsetWidth / 40])"
            return page.locator(selector).evaluate_all(script)

        assert requests == [path.as_uri()]
        assert texts(".words") == [f"Book a table {MARKUP}", "Your table is booked.", "mm-hm"]
        assert page.locator("img").count() == 0
        assert texts("del") == ["is booked."]
        assert texts("li.agent .notes > *") == [
            "1.50 s",
            "STT 0.25 s",
            "endpoint 0.35 s",
            "LLM 0.70 s",
            "TTS 0.20 s",
            "Cut: the caller took the floor",
        ]
        assert spans(".bar.speech") == [[1, 1], [2.7, 1.3]]
        assert spans(".bar.sound") == [[6, 0.3]]
        assert spans(".bar.speaking") == [[5.5, 0.5], [6.5, 0.5]]
        assert spans(".bar.ducked") == [[6, 0.5]]
        assert spans(".bar.paused") == [[7, 1]]
        assert spans(".bar.promoted") == [[2.3, 0.2]]
        assert spans(".bar.withdrawn") == [[4.3, 0.1]]
        assert spans(".bar.tool") == [[4.7, 0.7]]
        assert texts(".tools .total") == ["book 0.70 s"]
        assert spans(".gap .bar") == [[4, 0.25], [4.25, 0.35], [4.6, 0.7], [5.3, 0.2]]
        assert texts(".estimate") == ["0.60"]
        assert texts(".flag") == ["commit", "interrupt", "take back", "commit", "backchannel", "interrupt"]
        assert all(page.locator(".flag").evaluate_all("flags => flags.map(flag => flag.title)"))


def test_two_hours_open_and_the_last_turn_can_be_reached(tmp_path):
    path = tmp_path / "call.html"
    records = [replace(item, t=item.t + start) for start in range(0, 7200, 10) for item in CALL[:-1]]
    path.write_text(render(map(record, records)), "utf-8")
    with open_page() as page:
        page.goto(path.as_uri())
        assert page.locator("li.agent .latency").count() == 720
        page.locator("li.agent .when").last.click()
        expect(page.locator(".bar.paused").last).to_be_in_viewport(timeout=30_000)


def test_every_reason_is_put_into_words():
    script = (ASSETS / "timeline.js").read_text("utf-8")
    for reason in (*get_args(cmd.CommitReason), *get_args(cmd.InterruptReason)):
        assert f'  {reason}: "' in script


@pytest.mark.parametrize("t", [1e12, float("nan")])
def test_an_impossible_time_is_refused(t):
    with pytest.raises(ValueError, match="48 hours"):
        render([record(ev.CallEnded(t))])
