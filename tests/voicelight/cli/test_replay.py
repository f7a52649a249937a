import json
import sys
import wave
from pathlib import Path

import numpy as np
import pytest

from benchmarks.rig import speech
from voicelight import audio
from voicelight.cli import main

LOG = Path(__file__).parents[1] / "format-1.jsonl"


@pytest.fixture
def voicelight(monkeypatch, capsys, tmp_path):
    """Runs the command in an empty folder. Gives its output, or raises its one-line error."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["voicelight", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        if stopped.value.code:
            raise RuntimeError(stopped.value.code)
        out = capsys.readouterr().out
        return [json.loads(line) for line in out.splitlines()] if "--json" in arguments else out

    return run


def record(name, clip, rate=16_000, channels=1):
    with wave.open(name, "wb") as file:
        file.setparams((channels, 2, rate, 0, "NONE", ""))
        file.writeframes(audio.to_pcm(np.repeat(audio.resample(clip.samples, 16_000, rate), channels)))
    return "".join(
        json.dumps({"file": name, "t": part.end + 0.25, "text": part.text, "final": True}) + "\n"
        for part in clip.parts
    )


def commits(lines):
    return [(line["file"], line["text"]) for line in lines if line["type"] == "commit"]


def test_each_recording_gets_its_own_transcripts(voicelight):
    two_turns = speech(0.3, "I would like to, um,", 0.7, "change my address.", 5.0, "Thank you.")
    lines = record("a.wav", two_turns) + record("b.wav", speech(0.3, "Where is my parcel?"), 44_100, 2)
    Path("stt.jsonl").write_text(lines + "\n", encoding="utf-8-sig", newline="\r\n")
    printed = voicelight("replay", "a.wav", "b.wav", "--transcripts", "stt.jsonl", "--json")
    assert commits(printed) == [
        ("a.wav", "I would like to, um, change my address."),
        ("a.wav", "Thank you."),
        ("b.wav", "Where is my parcel?"),
    ]
    scores = [line["p_end"] for line in printed if line["type"] == "evidence"]
    assert scores and all(0 <= p <= 1 for p in scores)


def test_what_is_printed_up_to_a_time_depends_only_on_the_audio_before_it(voicelight):
    first = speech(0.3, "Where is my parcel?", 1.0)
    Path("stt.jsonl").write_text(record("a.wav", first))
    alone = voicelight("replay", "a.wav", "--transcripts", "stt.jsonl", "--json")
    record("a.wav", speech(0.3, "Where is my parcel?", 1.0, "Thank you."))
    longer = voicelight("replay", "a.wav", "--transcripts", "stt.jsonl", "--json")
    shared_s = len(first.samples) / 16_000 - 0.05
    assert alone != longer
    assert [line for line in alone if line["t"] < shared_s] == [
        line for line in longer if line["t"] < shared_s
    ]


def test_without_transcripts_a_local_recogniser_makes_them(voicelight):
    record("a.wav", speech(0.3, "What time do you open on Monday?"))
    [(_, text)] = commits(voicelight("replay", "a.wav", "--json"))
    assert "monday" in text.lower()


def test_a_log_is_replayed_with_another_preset_and_drawn(voicelight):
    assert "Please book a table." in voicelight("replay", LOG, "--preset", "patient")
    voicelight("timeline", LOG, "-o", "call.html")
    assert "Please book a table." in Path("call.html").read_text()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"file": "a.wav", "t": "soon", "text": "hi"}', r"stt\.jsonl, line 1: t "),
        (b'\n{"file": "a.wav", "t": 1}', r"stt\.jsonl, line 2: text "),
        (b'{"file": "a.wav", "t": 1, "text": "caf\xe9"}', r"stt\.jsonl, line 1: .*unicode"),
    ],
)
def test_a_bad_transcript_line_is_named(voicelight, content, message):
    record("a.wav", speech("Thank you."))
    Path("stt.jsonl").write_bytes(content)
    with pytest.raises(RuntimeError, match=message):
        voicelight("replay", "a.wav", "--transcripts", "stt.jsonl")


def test_a_missing_file_is_named(voicelight):
    with pytest.raises(RuntimeError, match=r"No such file.*gone\.mp3"):
        voicelight("replay", "gone.mp3")
