import subprocess
import sys

import numpy as np
import pytest

from voicelight.decide import Choice, Decider, Request, Score, YesNo
from voicelight.decide.engine import Reading
from voicelight.decide.wire import questions_from_json, questions_to_json

HUMAN = {"human": YesNo("Is the caller asking for a person?")}


class Table:
    """An engine that gives each option a fixed logit, plus `first` for being shown first."""

    name, hears, shares_prefix = "table", False, False

    def __init__(self, logits, *, width=26, first=0.0):
        self.logits, self.width, self.first, self.jobs = logits, width, first, []

    def read(self, jobs):
        self.jobs += jobs
        return [[self._read(ask.options) for ask in job.asks] for job in jobs]

    def _read(self, options):
        assert len(options) <= self.width
        return Reading(
            np.array([self.logits[o] for o in options]) + self.first * np.eye(len(options))[0], 0.5
        )


def answer(question, engine, **options):
    return Decider(engine, **options).decide({"q": question}, text="Hello.")["q"]


def test_each_kind_has_its_value():
    engine = Table(
        dict(zip(["yes", "no", "1", "2", "3", "money back"], np.log([1, 3, 1, 1, 2, 9]), strict=True))
    )
    no = answer(YesNo("Is it?"), engine)
    assert (no.value, bool(no), no.mass) == (False, False, 0.5)
    assert no.probabilities == pytest.approx({"yes": 0.25, "no": 0.75})
    level = answer(Score("How much?", 3), engine)
    assert (level.value, level.confidence, level.score) == (3, pytest.approx(0.5), pytest.approx(1.25))
    assert answer(Choice("What?", {"refund": "money back", "other": "no"}), engine).value == "refund"


@pytest.mark.parametrize(("floor", "value"), [(0.7, True), (0.8, None)])
def test_it_abstains_under_a_confidence(floor, value):
    assert answer(YesNo("Is it?", abstain_below=floor), Table({"yes": np.log(3), "no": 0})).value is value


def test_averaging_over_every_order_cancels_a_taste_for_the_first_letter():
    question, engine = Choice("Which?", ["a", "b", "c"]), Table(dict.fromkeys("abc", 0.0), first=2.0)
    assert answer(question, engine).confidence > 0.7
    assert answer(question, engine, orders=3).confidence == pytest.approx(1 / 3)


def test_letters_are_permuted_but_a_scale_keeps_its_order():
    engine = Table(dict.fromkeys("abcd", 0.0))
    for i in range(20):
        answer(Choice(f"Which {i}?", list("abcd")), engine)
    assert {job.asks[0].options[0] for job in engine.jobs} == set("abcd")
    answer(Score("How much?", list("abcd")), engine, orders=4)
    assert [ask.options for ask in engine.jobs[-1].asks] == [tuple("abcd")]


@pytest.mark.parametrize(("count", "width"), [(27, 26), (150, 10), (9, 2)])
def test_the_letter_tree_equals_one_softmax_over_all_options(count, width):
    logits = np.random.default_rng(0).normal(size=count)
    options = [f"option {i}" for i in range(count)]
    engine = Table(dict(zip(options, logits, strict=True)) | {"yes": 1.0, "no": 0.0}, width=width)
    requests = [Request({"big": Choice("Which?", options), **HUMAN}, text="a"), Request(HUMAN, text="b")]
    first, second = Decider(engine).decide_batch(requests)
    assert [*first["big"].probabilities.values()] == pytest.approx(np.exp(logits) / np.exp(logits).sum())
    assert first["human"] == second["human"]


def test_audio_is_transcribed_only_for_want_of_text():
    engine, samples = Table({"yes": 0, "no": 0}), np.zeros(1600, np.float32)
    decider = Decider(engine, recogniser=lambda _: "heard")
    decider.decide(HUMAN, audio=samples)
    decider.decide(HUMAN, audio=samples, text="given")
    assert [(job.text, job.audio) for job in engine.jobs] == [("heard", None), ("given", None)]


def test_audio_with_no_words_gets_no_answer():
    decider = Decider(Table({"yes": 9, "no": 0}), recogniser=lambda _: "")
    silent, spoken = decider.decide_batch([Request(HUMAN, audio=np.zeros(1600)), Request(HUMAN, text="Hi.")])
    assert (silent["human"].value, spoken["human"].value) == (None, True)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Choice("Which?", ["a"]), "needs 2 to 500 options, not 1"),
        (lambda: Choice("Which?", [str(i) for i in range(501)]), "needs 2 to 500 options, not 501"),
        (lambda: Choice("Which?", ["Refund", "other", " refund"]), "duplicate options: 'refund'"),
        (lambda: Choice("Which?", "refund"), "not one string"),
        (lambda: Choice("Which?", ["refund", ""]), "must be some text"),
        (lambda: Score("How much?", 100), "needs 2 to 11 levels"),
        (lambda: YesNo(" "), "must be some text"),
        (lambda: YesNo("Is it?", abstain_below=70), "is a probability"),
        (lambda: Request({"q": "Is it?"}, text="a"), "must map names to questions"),
        (lambda: Request(HUMAN, text=" "), "nothing to decide about"),
        (lambda: Request(HUMAN, text="a" * 200_000), "the limit is 100000"),
        (lambda: Request(HUMAN, audio=np.zeros(0, np.float32)), "the audio is empty"),
        (lambda: Request(HUMAN, audio=np.zeros(16_000 * 121, np.float32)), "lasts 121 s; the limit is 120 s"),
        (lambda: Request(HUMAN, audio=np.zeros(100, np.int16)), "mono float samples"),
        (lambda: Request(HUMAN, audio=np.full(100, np.nan)), "not finite"),
        (lambda: answer(HUMAN["human"], Table({"yes": np.nan, "no": 0})), "not finite"),
        (lambda: questions_from_json({"q": {"type": "maybe", "text": "a"}}), r"questions\.q\.type"),
        (
            lambda: questions_from_json({"q": {"type": "yes_no", "text": "a", "options": []}}),
            "takes no options",
        ),
    ],
)
def test_bad_input_names_its_cause(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_questions_survive_json():
    questions = {**HUMAN, "a": Choice("A?", {"x": "ex", "y": "why"}, abstain_below=0.5), "b": Score("B?", 3)}
    assert questions_from_json(questions_to_json(questions)) == questions


def test_declaring_questions_imports_no_model_library():
    code = (
        "import sys, voicelight, voicelight.decide.live; voicelight.Decider(); "
        "assert not {'torch', 'transformers', 'ctranslate2'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
