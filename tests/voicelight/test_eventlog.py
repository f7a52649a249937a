"""A live call's log: it replays to the same commands, and opens however it was saved."""

import asyncio
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.rig import LLM, Call, Reply, Setup, run, speech
from benchmarks.rig.core_agent import CoreAgent
from voicelight import Config, audio
from voicelight.control import commands as cmd
from voicelight.observe import eventlog

FORMAT_1 = Path(__file__).with_name("format-1.jsonl")
GREETING = "Welcome to the clinic. Our offices are closed on Sundays and on public holidays."


def hold_call(**config) -> Call:
    async def script():
        llm = LLM(replies={"book": Reply(tool="book", then="Your table is booked.")}, tools={"book": 1.5})
        setup = Setup(greeting=GREETING, llm=llm, config={"speculation": "always"} | config)
        async with Call(CoreAgent, setup) as call:
            await call.until_heard("Welcome")
            await call.caller.play(speech("Okay.", 2.0, "Please book a table."))
            await call.until_heard("booked")
            await asyncio.sleep(0.5)
        return call

    return run(script())


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    path = tmp_path_factory.mktemp("logs") / "call.jsonl"
    return path, hold_call(event_log=path)


def test_the_log_holds_every_record_and_replays_to_the_same_commands(logged):
    path, call = logged
    log = eventlog.read(path)
    assert log.records == [record for _, record in call.events]
    assert list(log.replay()) == call.seen(cmd.Command)
    assert {cmd.Backchannel, cmd.Interrupt, cmd.Commit, cmd.Bridge} <= set(map(type, log.records))
    assert list(path.parent.iterdir()) == [path]


def test_another_preset_commits_at_another_time(logged):
    log = eventlog.read(logged[0])
    eager, patient = (
        next(c for c in log.replay(p) if isinstance(c, cmd.Commit)) for p in ("eager", "patient")
    )
    assert eager.text == patient.text and eager.t < patient.t


def test_words_can_be_left_out_and_audio_asked_for(tmp_path):
    call = hold_call(event_log=tmp_path, log_words=False, log_audio=True)
    [path] = tmp_path.glob("*.jsonl")
    _header, records = path.read_text().lower().split("\n", 1)
    assert not [word for word in ("clinic", "okay", "table", "holidays") if word in records]
    with pytest.raises(ValueError, match="without words"):
        list(eventlog.read(path).replay())
    loud = np.flatnonzero(np.abs(audio.read(path.with_suffix(".wav"))) > 0.02) / audio.SAMPLE_RATE
    assert loud[[0, -1]] == pytest.approx([call.caller.parts[0].start, call.caller.parts[-1].end], abs=0.1)


def test_a_log_is_never_overwritten(logged):
    with pytest.raises(FileExistsError):
        eventlog.EventLog(logged[0], Config(), prepares="nothing")


def test_format_1_opens_whole():
    lines = [json.loads(line) for line in FORMAT_1.read_text().splitlines()[1:]]
    records = [eventlog.record(record) for record in eventlog.read(FORMAT_1).records]
    assert all(line.items() <= record.items() for line, record in zip(lines, records, strict=True))


def test_a_log_that_an_editor_saved_or_a_crash_cut_short_opens(tmp_path):
    text, path, records = FORMAT_1.read_text(), tmp_path / "call.jsonl", eventlog.read(FORMAT_1).records
    path.write_text(text + "\n", encoding="utf-8-sig", newline="\r\n")
    assert eventlog.read(path).records == records
    path.write_text(text[:-9])
    assert eventlog.read(path).records == records[:-1]


def test_a_newer_format_is_refused(tmp_path):
    path = tmp_path / "call.jsonl"
    path.write_text(FORMAT_1.read_text().replace('"version": 1', '"version": 99'))
    with pytest.raises(ValueError, match="format 99"):
        eventlog.read(path)


JUNK = st.sampled_from([None, "", "x", [], {}, [1], True, -1e308, 1e308, float("nan"), float("inf")])


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.data())
def test_a_damaged_log_replays_or_is_refused_by_name(tmp_path_factory, data):
    lines = [json.loads(line) for line in FORMAT_1.read_text().splitlines()]
    line = data.draw(st.sampled_from([lines[0]["config"], *lines]))
    line[data.draw(st.sampled_from(sorted(line)))] = data.draw(JUNK)
    path = tmp_path_factory.getbasetemp() / "damaged.jsonl"
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    try:
        commands = list(eventlog.read(path).replay("eager"))
    except ValueError as error:
        assert "damaged.jsonl" in str(error) or "without words" in str(error)
    else:
        assert [command.t for command in commands] == sorted(command.t for command in commands)


def test_subscribers_may_be_async_and_may_fail():
    seen = []

    async def note(record):
        seen.append(record)

    async def script():
        call = Call(CoreAgent, Setup(greeting="Welcome."))
        call.agent.conversation.subscribe(lambda _: 1 / 0)
        call.agent.conversation.subscribe(note)
        async with call:
            await call.settle(1)
        return call

    call = run(script())
    assert seen == [record for _, record in call.events] and call.said("assistant") == ["Welcome."]
    assert ["ZeroDivisionError" in error for error in call.errors] == [True]
