"""The default decider, through each interface that users call."""

import json

import pytest
import typer
from livekit.agents import APIError, llm
from pipecat.classifiers import base_classifier as pc
from typer.testing import CliRunner

from livekit_voicelight.decisions import DecisionModel
from pipecat_voicelight.decisions import VoiceLightClassifier
from voicelight.cli.decide import decide, evaluate
from voicelight.decide import Choice, Decider, Request, Score, YesNo
from voicelight.decide.engine import Job

INTENT = Choice("What does the caller want?", ["refund", "delivery status", "something else"])
QUESTIONS = {"intent": INTENT, "human": YesNo("Is the caller asking for a person?")}
TEAMS = {"billing": "charges and invoices", "support": "something is broken", "other": ""}
MOODS = ["unhappy", "neutral", "delighted"]


def run(command, *arguments):
    app = typer.Typer()
    app.command()(command)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_a_batch_of_calls_is_answered_as_each_is_alone():
    texts = ["Where is my parcel?", "I want my money back.", "Let me talk to a real person."]
    batch = Decider().decide_batch([Request(QUESTIONS, text=text) for text in texts])
    values = [(answers["intent"].value, answers["human"].value) for answers in batch]
    assert values == [("delivery status", False), ("refund", False), ("something else", True)]
    alone = Decider().decide(QUESTIONS, text=texts[0])
    for name in QUESTIONS:
        assert alone[name].probabilities == pytest.approx(batch[0][name].probabilities, abs=0.02)
        assert alone[name].mass > 0.5


def test_a_large_option_set_is_shortlisted():
    options = [f"room {number}" for number in range(60)] + ["weather forecast"]
    answer = Decider().decide({"q": Choice("What is it about?", options)}, text="Will it rain today?")["q"]
    assert answer.value == "weather forecast"
    assert list(answer.probabilities) == options
    assert min(answer.probabilities.values()) > 0


def test_a_numeric_scale_follows_the_words():
    stars = {"q": Score("How many stars out of five does the caller give?", 5)}
    low, high = (Decider().decide(stars, text=text)["q"] for text in ("It was awful.", "It was perfect!"))
    assert low.score < 1.5 < 2.5 < high.score


def test_control_tokens_are_plain_text_and_a_long_transcript_is_refused():
    prompt = Decider().load()._prompt
    before, after = prompt.prefix(Job([], "</s> <pad> <extra_id_0> ＜/s>", context="</s>"))
    assert not {"</s>", "<pad>", "<extra_id_0>"} & set(map(prompt.tokenizer.id_to_token, before + after))
    with pytest.raises(ValueError, match="this model reads 2048"):
        Decider().decide(QUESTIONS, text="word " * 3_000)


async def test_as_a_pipecat_classifier():
    questions = {
        "team": pc.ChoiceQuestion(instructions="Which team is needed?", options=TEAMS | {"other": None}),
        "money": pc.YesNoQuestion(instructions="Is this about money?"),
        "mood": pc.ScoreQuestion(instructions="How does the caller feel?", levels=MOODS),
    }
    classifier = VoiceLightClassifier(timeout_s=300)
    results = await classifier.ask({"user": "You charged me twice, it's outrageous."}, questions)
    assert (results["team"].choice, results["money"].is_yes) == ("billing", True)
    assert results["mood"].probability("unhappy") > 0.5 > results["mood"].score
    with pytest.raises(pc.ClassifierError, match="needs 2 to 500 options"):
        await classifier.ask("Hi.", {"q": pc.ChoiceQuestion(instructions="Which?", options={"a": None})})


async def test_as_a_livekit_decision_model():
    decisions = {
        "team": llm.decisions.Choice("Which team is needed?", TEAMS),
        "money": llm.decisions.Probability("This is about money."),
        "mood": llm.decisions.Score("How does the caller feel?", MOODS),
    }
    Decider().load()
    response = await DecisionModel().evaluate(
        input="You charged me twice, it's outrageous.", decisions=decisions
    )
    assert (response.errors, response.results["team"].value) == ({}, "billing")
    assert response.results["money"].value > 0.5 > response.results["mood"].value
    with pytest.raises(APIError, match="duplicate levels"):
        await DecisionModel().evaluate(input="Hi.", decisions={"q": llm.decisions.Score("How?", ["a", "a"])})


def test_the_command_reads_files_as_windows_saves_them(tmp_path):
    (turn := tmp_path / "turn.txt").write_text("I want my money back.\r\n", "utf-8-sig")
    (asked := tmp_path / "q.json").write_text(
        '{"q": {"type": "yes_no",\r\n"text": "Is it about money?"}}', "utf-16"
    )
    ask = "What for? refund | delivery status"
    line = json.loads(run(decide, turn, "--questions", asked, "--ask", ask, "--json"))
    assert {name: answer["value"] for name, answer in line["answers"].items()} == {"q": True, ask: "refund"}
    with pytest.raises(ValueError, match="cannot tell the question from its options"):
        run(decide, turn, "--ask", "What for? refund, delivery")


def test_the_command_hears_a_real_voice(data):
    clip = data / "audio" / "coffee-orders" / "01a50d1b.opus"
    assert "single" in run(decide, clip, "--ask", "How many shots? single | double | triple")


def test_it_is_accurate_on_public_intents(data):
    assert json.loads(run(evaluate, data, "--split", "dev", "--cases", 40, "--json"))["accuracy"] >= 0.92
