"""Training on a tiny random model shows that the parts fit; docs/connector.md has what real ones learn."""

import json
import wave

import numpy as np
import pytest
import torch
import typer
from typer.testing import CliRunner

from voicelight import audio
from voicelight.cli.train_connector import connector
from voicelight.decide import CONNECTOR, Answer, Choice, Decider, YesNo
from voicelight.decide.checkpoint import Checkpoint
from voicelight.decide.loader import load
from voicelight.training.decisions import measure, suites, trainer
from voicelight.training.decisions.tasks import GENDER
from voicelight.training.jsonl import read_rows


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Low and high hums, whose text says nothing of their pitch."""
    folder, lines = tmp_path_factory.mktemp("hums"), []
    for i in range(16):
        gender, hz = ("female", 900) if i % 2 else ("male", 110)
        with wave.open(str(folder / f"{i}.wav"), "wb") as file:
            file.setparams((1, 2, 16_000, 0, "NONE", ""))
            file.writeframes(audio.to_pcm(0.3 * np.sin(np.arange(8_000) * 2 * np.pi * (hz + i) / 16_000)))
        labels = {"gender": gender, "text": "abcd"[i // 2 % 4], "split": "test" if i < 4 else "train"}
        lines.append(json.dumps({"file": f"{i}.wav", "seconds": 0.5, **labels}))
    (folder / "clips.jsonl").write_text("\n".join(lines))
    return folder


@pytest.fixture(scope="module")
def models(split_checkpoint):
    return {"encoder": str(split_checkpoint / "encoder"), "llm": str(split_checkpoint / "llm")}


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path))


def test_answer_supervision_teaches_a_frozen_model_what_the_probe_can_read(corpus, models):
    taught = trainer.Trainer([corpus], **models)
    frozen = [p.clone() for p in taught._llm.model.parameters()]
    examples = trainer.Examples(taught._test, trainer.random.Random(0))
    voice = [examples.about_voice() for _ in range(8)]
    before, after = (taught.train(trainer.Recipe("answer", "B", steps, warm_up=5)) for steps in (0, 15))
    assert taught._loss(after, [], voice) < taught._loss(before, [], voice)
    assert taught.probes() == {"gender": 1.0}
    assert all(map(torch.equal, frozen, taught._llm.model.parameters()))


def test_the_command_writes_a_connector_that_a_decider_opens(corpus, models, tmp_path):
    app = typer.Typer()
    app.command()(connector)
    options = [f"--{name}={value}" for name, value in models.items()]
    command = [
        str(corpus),
        *options,
        "--variant=A",
        "--steps=2",
        "--warm-up=2",
        f"-o{tmp_path / 'a'}",
        "--json",
    ]
    assert json.loads(CliRunner().invoke(app, command, catch_exceptions=False).stdout)["clips"] == {
        "gender": 4
    }
    assert Checkpoint(tmp_path / "a").ear().connector.fusion.ln_out.weight.any()
    decider, question = Decider(load(tmp_path / "a", dtype=torch.float32)), {"q": YesNo("Is it low?")}
    assert decider.decide(question, audio=corpus / "0.wav") != decider.decide(
        question, audio=corpus / "1.wav"
    )
    with pytest.raises(ValueError, match="is not empty"):
        CliRunner().invoke(app, command, catch_exceptions=False)


def test_the_shipped_connector_hears_voices_of_a_corpus_that_it_never_met(data):
    folder, question = data / "audio" / "librispeech", Choice(GENDER.wordings[0], GENDER.options)
    speakers = {row["speaker"]: row for row in read_rows(folder / "clips.jsonl", "dev")}.values()
    rows = [row for gender in GENDER.options for row in [r for r in speakers if r["gender"] == gender][:6]]
    decider = Decider(CONNECTOR)
    heard = [
        decider.decide({"q": question}, audio=audio.read(folder / r["file"])[:48_000])["q"] for r in rows
    ]
    assert sum(answer.value == row["gender"] for answer, row in zip(heard, rows, strict=True)) >= 9


def test_calibration_error_is_the_gap_between_confidence_and_accuracy():
    sure = Answer(True, 0.95, {"yes": 0.95, "no": 0.05})
    report = measure.report([(suites.Case(YesNo("Is it?"), truth), sure) for truth in ["yes"] * 3 + ["no"]])
    assert (report.accuracy, report.calibration_error) == (0.75, pytest.approx(0.2))
    assert report.temperature == pytest.approx(np.log(19) / np.log(3), rel=0.03)
