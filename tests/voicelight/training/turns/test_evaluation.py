import json

import numpy as np
import pyarrow
import pytest
from pyarrow import parquet

from voicelight.audio import SAMPLE_RATE
from voicelight.cli.train_turns import smart_turn_model
from voicelight.evidence.adapter import shipped
from voicelight.training.turns import evaluate, metrics
from voicelight.training.turns.pauses import heard_before, read_turns

LABELS = """turn_id,audio_file,pause_index,pause_start,pause_end,label
a,turn.wav,0,1.0,1.1,hold
a,turn.wav,1,1.4,2.2,hold
a,turn.wav,2,3.3,4.0,eot
"""
SPANS = [{"start": 1.0, "end": 1.1}, {"start": 1.4, "end": 2.2}, {"start": 3.3, "end": 4.0}]


@pytest.fixture
def folder(lay, save, tmp_path):
    save(tmp_path / "turn.wav", lay([(0.4, "I want to book"), (2.2, "a table for two")], 4))
    (tmp_path / "labels.csv").write_text(LABELS)
    return tmp_path


def test_every_layout_gives_the_same_turn(folder):
    [expected] = read_turns(folder)
    (folder / "labels.csv").unlink()
    row = {
        "id": "a",
        "language": "en",
        "silence_spans": SPANS,
        "messages": [{"role": "assistant", "content": "Hi"}],
    }
    (folder / "rows.jsonl").write_text(json.dumps(row | {"audio": "turn.wav"}))
    embedded = row | {"audio": {"bytes": (folder / "turn.wav").read_bytes(), "path": None}}
    parquet.write_table(pyarrow.Table.from_pylist([embedded]), folder / "rows.parquet")
    turns = read_turns(folder)
    assert [(turn.pauses, turn.prompt) for turn in turns] == [(expected.pauses, "Hi")] * 2
    assert all(np.array_equal(turn.audio(), expected.audio()) for turn in turns)


def test_a_spreadsheets_csv_reads_the_same(folder):
    expected = read_turns(folder)
    saved = LABELS.replace(",", ";").replace(".", ",").replace(",wav", ".wav").replace("eot", "EOT")
    (folder / "labels.csv").write_text(f"My calls;;\n\n{saved};;;;;\n", "utf-8-sig", newline="\r\n")
    assert read_turns(folder) == expected


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("eot", "end", "line 4: label"),
        ("1.4,", "nan,", "line 3: pause_start"),
        ("2.2", "1.2", "line 3: the pause ends before"),
        ("turn.wav,2", "gone.wav,2", "line 4: .*gone.wav does not exist"),
        ("pause_end", "stop", "names: pause_end"),
        ("3.3,4.0", "3300,4000", "after its audio has ended"),
    ],
)
def test_bad_labels_are_named(voicelight, folder, old, new, problem):
    (folder / "labels.csv").write_text(LABELS.replace(old, new))
    with pytest.raises(ValueError, match=problem):
        voicelight("eval", "turns", folder)


def test_a_clip_that_stops_short_fills_every_pause_alike():
    audio = np.random.default_rng(0).normal(0, 0.01, round(2.05 * SAMPLE_RATE)).astype(np.float32)
    for pause_s in (1, 2):
        heard = heard_before(audio, pause_s, last_pause_s=2)
        assert len(heard) == (pause_s + 0.2) * SAMPLE_RATE
        assert np.flatnonzero(heard != np.resize(audio, len(heard)))[0] / SAMPLE_RATE == pytest.approx(
            pause_s + 0.03, abs=1e-3
        )


def test_a_pause_is_scored_without_what_follows(folder, lay, save):
    def scores():
        table = evaluate.score(read_turns(folder), shipped(), smart_turn_model())
        return np.array([scored.p_end for name, scored in table.systems.items() if name != "timer"])

    before = scores()
    save(folder / "turn.wav", lay([(0.4, "I want to book"), (2.2, "Yeah")], 4))
    after = scores()
    assert np.array_equal(before[:, 0], after[:, 0]) and (before[:, 1] != after[:, 1]).all()


def test_the_command_reports_each_system_and_plots(voicelight, folder):
    header, *rows = LABELS.splitlines()
    lines = [f"{split}{row},{split}" for split in ("dev", "test") for row in rows]
    (folder / "labels.csv").write_text("\n".join([f"{header},split", *lines]))
    report = voicelight(
        "eval", "turns", folder, "--split", "test", "--json", "--plot", folder / "frontier.svg"
    )
    assert (report["holds"], report["ends"], report["prior_brier"]) == (1, 1, 0.25)
    assert (
        list(report["systems"])
        == list(report["locked"])
        == ["timer", "smart_turn", "adapter", "adapter+words", "default"]
    )
    assert report["systems"]["timer"]["wait_s_at_5_percent"] == report["locked"]["timer"]["delay_s"] == 0.8
    assert "adapter" in (folder / "frontier.svg").read_text()
    assert "95% range" in voicelight("eval", "turns", folder, "--split", "dev", "--telephone")
    with pytest.raises(ValueError, match="must be a new"):
        voicelight("eval", "turns", folder, "--plot", folder / "frontier.svg")


def test_the_shipped_adapter_beats_smart_turn_on_a_corpus_that_it_never_heard(data):
    turns = [turn for turn in read_turns(data / "audio/an4") if turn.split == "test"]
    table = evaluate.score(
        [t for t in turns if sum(p.scored for p in t.pauses) > 1], shipped(), smart_turn_model()
    )
    ours, theirs = (metrics.figures(table.systems[name])["auroc"] for name in ("adapter", "smart_turn"))
    assert ours >= theirs > 0.7
