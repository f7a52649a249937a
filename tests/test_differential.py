"""Generated calls through stock and VoiceLight, and proof that their oracle can fail."""

import asyncio
from collections import Counter
from dataclasses import replace
from itertools import count, islice

import pytest

from benchmarks.differential.caller import ScriptedCaller
from benchmarks.differential.generate import generate
from benchmarks.differential.observation import JSON, HeardWord, Observation, Played, Said, Written
from benchmarks.differential.oracle import Fault, judge, worse
from benchmarks.differential.play import PAIRS, play
from benchmarks.differential.script import Aside, Cue, HangUp, Phrase, Script, Tool, Turn
from benchmarks.rig import STT, TTS, Message, run

SAMPLE = range(10)
UNTIMED = {"lost", "altered", "invented", "crashed or hung"}


@pytest.fixture
def corpus(data):
    return data / "audio"


@pytest.mark.parametrize("seed", SAMPLE)
@pytest.mark.parametrize("framework", PAIRS)
def test_no_word_or_tool_goes_wrong_that_stock_gets_right(corpus, framework, seed):
    script = generate(corpus, "dev", seed)
    stock, ours = (run(play(corpus, script, system)) for system in PAIRS[framework])
    assert not stock.failure, stock.story
    assert not ours.failure, ours.story
    assert not worse(judge(script, ours), judge(script, stock)), ours.story


def is_untimed(script: Script) -> bool:
    """Whether every word is owed and gets a final, however late anything runs."""
    plain = all(t.kind in ("plain", "interruption", "choice", "hesitation", "payment") for t in script.turns)
    return plain and len(script.turns) == 2 and not (script.flaw or script.echo or script.hang_up)


def test_every_word_is_kept_in_real_time_with_real_threads(corpus):
    scripts = islice(filter(is_untimed, (generate(corpus, "dev", seed) for seed in count())), 2)
    calls = [(script, ours) for script in scripts for _, ours in PAIRS.values()]
    for call in calls:
        run(play(corpus, *call))  # Loading models and synthesising prompts would stall the loop.

    async def together() -> list[Observation]:
        return await asyncio.gather(*(play(corpus, *call) for call in calls))

    for (script, _), seen in zip(calls, run(together(), virtual=False), strict=True):
        assert not [fault for fault in judge(script, seen) if fault.count in UNTIMED], seen.story


def test_a_seed_always_gives_the_same_script(corpus):
    assert generate(corpus, "dev", 1) == generate(corpus, "dev", 1) != generate(corpus, "dev", 2)


@pytest.mark.parametrize("failure", ["crashed", "hung"])
def test_a_call_that_fails_is_counted(corpus, monkeypatch, failure):
    async def talk(_):
        if failure == "crashed":
            raise RuntimeError
        await asyncio.Event().wait()

    monkeypatch.setattr(ScriptedCaller, "talk", talk)
    monkeypatch.setattr("benchmarks.differential.play.LONGEST_CALL_S", 2)
    script = generate(corpus, "dev", 0)
    assert judge(script, run(play(corpus, script, "ours"))) == [Fault("crashed or hung", failure)]


PROMPT, ANSWER, GOODBYE = "How much shall I send?", "Pay twenty five.", "That is all, goodbye."
TOOLS = Tool("pay_25", "pay twenty five", 0.1, "", True), Tool("pay_20", "pay twenty", 0.1, "", False)
TURN = Turn("payment", PROMPT, Cue("end", 0.5), (Phrase(ANSWER),), tools=TOOLS)
SCRIPT = Script(0, (TURN,), "Thank you.", GOODBYE, STT(), "", TTS(), 0.4, False, 16_000, -20)


def sentence(text: str, start: float, whole: int | None = None) -> Played:
    """Each word takes 0.4 s. With `whole`, it is cut in the middle of the word after that many."""
    seconds = 0.4 * len(text.split()) if whole is None else 0.4 * whole + 0.2
    spares = [round(seconds - 0.4 * (i + 1), 2) for i in range(len(text.split()))]
    return Played([(start, start + seconds)], list(map(HeardWord, text.split(), spares, spares)))


def messages(user: str = ANSWER, reply: str = GOODBYE, prompt: str = PROMPT) -> dict:
    history = [Message("assistant", prompt), Message("user", user), Message("assistant", reply)]
    return {"history": history, "stored": history}


def heard(*sentences: Played) -> dict:
    return {"played": [sentence(PROMPT, 0.5), *sentences]}


GOOD = Observation(
    said=[Said(0, 4.0, 6.0, ANSWER, 6.3)],
    written=[Written(0.0, PROMPT), Written(4.5, GOODBYE)],
    tools=[(6.8, "pay_25")],
    closed_t=14.0,
    **heard(sentence(GOODBYE, 7.5)),
    **messages(),
)


def counts(script: Script = SCRIPT, **changes) -> dict[str, int]:
    return dict(Counter(fault.count for fault in judge(script, replace(GOOD, **changes))))


def with_aside(kind: str, **changes) -> Script:
    return replace(SCRIPT, turns=(replace(TURN, aside=Aside(kind, Cue("start", 0), Phrase("")), **changes),))


def test_a_good_call_has_no_faults_and_survives_json():
    assert counts() == {}
    assert JSON.validate_json(JSON.dump_json(GOOD)) == GOOD


@pytest.mark.parametrize(
    ("planted", "expected"),
    [
        (messages("Pay twenty."), {"lost": 1}),
        (messages("Pay twenty nine."), {"altered": 1}),
        (messages("Pay twenty twenty five."), {"invented": 1}),
        (messages("Five pay twenty."), {"lost": 1, "invented": 1}),
        (heard(sentence(GOODBYE, 5.0)), {"talk-overs": 1}),
        ({"played": [sentence(PROMPT, 3.5), sentence(GOODBYE, 7.5)]}, {"talk-overs": 1}),
        (heard() | messages(reply=""), {"unanswered": 1}),
        (
            heard(sentence(GOODBYE, 7.5), sentence(GOODBYE, 9.5)) | messages(reply=f"{GOODBYE} {GOODBYE}"),
            {"needless replies": 1},
        ),
        ({"tools": [(6.8, "pay_20")]}, {"wrong tools": 1}),
        ({"tools": [(5.0, "pay_25")]}, {"wrong tools": 1}),
        ({"tools": [(6.8, "pay_25"), (7.0, "pay_25")]}, {"wrong tools": 1}),
        ({"stored": [Message("user", "Pay twenty"), *GOOD.history]}, {"stored wrongly": 1}),
        ({"stored": [*GOOD.history, Message("user", "")]}, {"stored wrongly": 1}),
        ({"stored": GOOD.history[:2]}, {"stored wrongly": 1}),
        (heard(sentence(GOODBYE, 7.5, whole=2)) | messages(reply="That is"), {"unplayed": 2}),
        ({"written": [*GOOD.written, Written(6.3, "Right away.", "pay_25")]}, {"unplayed": 2}),
        (messages(reply="That is all,"), {"misremembered": 1}),
        (messages(reply=f"{GOODBYE} Take care."), {"misremembered": 2}),
        ({"failure": "hung"}, {"crashed or hung": 1}),
    ],
)
def test_the_oracle_counts_a_planted_fault(planted, expected):
    assert counts(**planted) == expected


def test_an_acknowledgement_may_be_absent_only_if_the_agent_talked_on():
    script, said = with_aside("acknowledgement"), [Said(0, 0.8, 1.1, "Okay.", 1.4, aside=True), *GOOD.said]
    assert counts(script, said=said) == counts(script, said=said, **messages(f"Okay. {ANSWER}")) == {}
    stopped = {"played": [sentence(PROMPT, 0.5, whole=2), GOOD.played[1]]} | messages(prompt="How much")
    assert counts(script, said=said, **stopped) == {"lost": 1, "stopped for nothing": 1}


def test_a_hello_over_a_notice_that_asks_something_needs_no_reply():
    script, said = (
        with_aside("hello", protected=True),
        [Said(0, 0.8, 1.1, "Hello?", 1.4, aside=True), *GOOD.said],
    )
    written = [Written(0.0, PROMPT, protected=True), Written(2.5, "Thank you."), GOOD.written[1]]
    answered = heard(sentence("Thank you.", 3.0), GOOD.played[1])
    history = messages(f"Hello? {ANSWER}", f"Thank you. {GOODBYE}")
    assert counts(script, said=said, written=written, **answered, **history) == {"needless replies": 1}


def test_a_hang_up_excuses_only_words_whose_final_was_not_due():
    script, cut_off = replace(SCRIPT, hang_up=HangUp("turn", 0)), heard() | messages("", "") | {"tools": []}
    assert counts(script, closed_t=6.2, **cut_off) == {}
    assert counts(script, closed_t=6.6, **cut_off) == {"lost": 3}


def test_one_word_at_a_cut_is_allowed_only_without_word_times():
    cut = heard(sentence(GOODBYE, 7.5, whole=2)) | messages(reply="That is all,") | {"closed_t": 8.5}
    assert counts(**cut) == {"misremembered": 1}
    assert counts(replace(SCRIPT, tts=TTS(word_times=False)), **cut) == {}


def test_a_word_that_stock_lost_does_not_excuse_losing_another():
    def faults(user: str) -> list[Fault]:
        return judge(SCRIPT, replace(GOOD, **messages(user)))

    assert worse(faults("Pay twenty."), faults("Twenty five."))
    assert not worse(faults("Pay twenty."), faults("Pay."))
