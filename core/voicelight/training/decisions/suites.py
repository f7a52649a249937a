"""Questions with known answers, drawn from public corpora. No decider here was trained on their words."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

from voicelight.decide import Choice, Question, YesNo, ready
from voicelight.decide.questions import Kind
from voicelight.training.decisions import wordings, written
from voicelight.training.jsonl import MANIFEST, read_rows


@dataclass(frozen=True, slots=True)
class Case:
    """`truth` is a key of the answer's probabilities."""

    question: Question
    truth: str
    text: str | None = None
    audio: Path | None = None
    context: str = ""


Suite = Callable[[Path, str, random.Random], Iterator[Case]]


def cases(suite: str, data: Path, split: str, count: int) -> list[Case]:
    """The same cases every time, and those of a smaller count first."""
    if suite not in SUITES:
        raise ValueError(f"there is no suite {suite!r}; choose from {', '.join(SUITES)}")
    return list(islice(SUITES[suite](data, split, random.Random(split)), count))


@cache
def _intents(corpus: str, data: Path, split: str) -> dict[str, list[str]]:
    if corpus == "banking77" and split == "dev":
        split = "train"  # it has no dev split, and nothing is trained on it
    texts = defaultdict(list)
    for row in read_rows(data / "intents" / f"{corpus}.jsonl.gz", split):
        if row["intent"] != "oos":
            texts[row["intent"]].append(row["text"])
    return dict(sorted(texts.items()))


def _words(intent: str) -> str:
    return intent.replace("_", " ").lower().rstrip("?")


def _choose(
    corpus: str, data: Path, split: str, rng: random.Random, *, ways: int, other: bool = False
) -> Iterator[Case]:
    """Options are the bare names of intents. With `other`, the last stands for any that is not listed."""
    texts = _intents(corpus, data, split)
    while True:
        intents = rng.sample(list(texts), ways)
        options = list(map(_words, intents))
        if other:
            options[-1] = rng.choice(wordings.OTHERS)
        truth = rng.randrange(ways)
        question = Choice(rng.choice(wordings.INTENT_QUESTIONS), options)
        yield Case(question, options[truth], rng.choice(texts[intents[truth]]))


def _topics(data: Path, split: str, rng: random.Random) -> Iterator[Case]:
    while True:
        texts = _intents(rng.choice(["clinc150", "banking77"]), data, split)
        asked, other = rng.sample(list(texts), 2)
        truth, intent = rng.choice([("yes", asked), ("no", other)])
        question = YesNo(rng.choice(wordings.TOPIC_QUESTIONS).format(_words(asked)))
        yield Case(question, truth, rng.choice(texts[intent]))


def _yes_no(data: Path, split: str, rng: random.Random) -> Iterator[Case]:
    """Half are yes, and every no is a near miss."""
    table = [("clinc150", *row) for row in wordings.CLINC_YES_NO]
    table += [("banking77", *row) for row in wordings.BANKING_YES_NO]
    while True:
        for corpus, question, yes, no in table:
            for truth, intents in (("yes", yes), ("no", no)):
                texts = _intents(corpus, data, split)[rng.choice(intents.split())]
                yield Case(YesNo(question), truth, rng.choice(texts))


def _written(kind: Kind, data: Path, split: str, rng: random.Random) -> Iterator[Case]:
    for question, turns in written.TURNS:
        if question.kind == kind:
            yield from (Case(question, truth, text) for truth in turns for text in turns[truth].split("|"))


def _ordinary(data: Path, split: str) -> list[str]:
    texts = _intents("clinc150", data, split)
    return [text for intent in wordings.ORDINARY.split() for text in texts[intent]]


def _rare(data: Path, split: str, rng: random.Random) -> Iterator[Case]:
    """Questions that a call asks of every turn, though few turns say yes. Here two in three say no."""
    table: list[tuple[Question, list[str]]]
    table = [(YesNo(text), rng.sample(written.PERSON, 4)) for text in written.ASKING_FOR_A_PERSON]
    table += [(q, turns["yes"].split("|")) for q, turns in written.TURNS if q.text in written.RARELY_YES]
    for question, texts in table:
        yield from (Case(question, "yes", text) for text in texts)
        yield from (Case(question, "no", text) for text in rng.sample(_ordinary(data, split), 2 * len(texts)))


def _shuffled(items: Sequence[Any], rng: random.Random) -> list[Any]:
    return rng.sample(items, len(items))


def _orders(data: Path, split: str, rng: random.Random) -> Iterator[Case]:
    """Spoken coffee orders, each asked about one of its slots."""
    folder = data / "audio" / "coffee-orders"
    choices = {
        "coffeeDrink": Choice(
            "Which drink is ordered?", ["americano", "cappuccino", "espresso", "latte", "mocha"]
        ),
        "roast": Choice("Which roast does the caller want?", ["light roast", "medium roast", "dark roast"]),
        "numberOfShots": Choice("How many shots?", ["single shot", "double shot", "triple shot"]),
    }
    extras = {
        "milkAmount": YesNo("Does the caller ask for milk or cream?"),
        "sugarAmount": YesNo("Does the caller want sugar or sweetener?"),
    }
    for row in _shuffled(read_rows(folder / MANIFEST, split), rng):
        slots = {slot: value.strip().removeprefix("iced ") for slot, value in row["slots"].items()}
        asked: list[tuple[Question, str]] = [
            (q, slots[s]) for s, q in choices.items() if slots.get(s) in q.options
        ]
        asked += [(question, "yes" if slot in slots else "no") for slot, question in extras.items()]
        for question, truth in asked:
            yield Case(question, truth, audio=folder / row["file"])


def _commands(data: Path, split: str, rng: random.Random) -> Iterator[Case]:
    folder = data / "audio" / "commands"
    question = Choice("Which word did the caller say?", ["yes", "no", "stop"])
    for row in _shuffled(read_rows(folder / MANIFEST, split), rng):
        if row["text"] in question.options:
            yield Case(question, row["text"], audio=folder / row["file"])


def _by_intent(
    question: Question, truths: Mapping[str, str], data: Path, split: str, rng: random.Random
) -> Iterator[Case]:
    texts = _intents("clinc150", data, split)
    while True:
        for truth, intents in truths.items():
            yield Case(question, truth, rng.choice(texts[rng.choice(intents.split())]))


def _person(data: Path, split: str, rng: random.Random) -> Iterator[Case]:
    others = _ordinary(data, split)
    for text in written.PERSON:
        yield Case(ready.WANTS_PERSON, "yes", text)
        yield Case(ready.WANTS_PERSON, "no", rng.choice(others))


def _turn_state(data: Path, split: str, rng: random.Random) -> Iterator[Case]:
    """Requests, whole or cut after a random word, as an STT without punctuation gives them."""
    texts = [text.split() for texts in _intents("clinc150", data, split).values() for text in texts]
    for words in _shuffled([words for words in texts if len(words) > 4], rng):
        cut = rng.choice([len(words), rng.randrange(2, len(words) - 1)])
        yield Case(ready.TURN_STATE, "finished" if cut == len(words) else "unfinished", " ".join(words[:cut]))


def _barge_in(data: Path, split: str, rng: random.Random) -> Iterator[Case]:
    """The first words of backchannels, against those of questions and suggestions, in meetings."""
    meetings = read_rows(data / "dialogue" / "ami.jsonl.gz", split)
    said = [u for meeting in meetings for u in meeting["utterances"] if u["text"].strip()]
    acts = {"no": {"backchannel"}, "yes": {"elicit-inform", "suggest"}}
    texts = {truth: [u["text"] for u in said if u.get("act") in names] for truth, names in acts.items()}
    while True:
        for truth in texts:
            yield Case(ready.BARGE_IN, truth, " ".join(rng.choice(texts[truth]).split()[:4]))


SUITES: dict[str, Suite] = {
    "clinc-4": partial(_choose, "clinc150", ways=4),
    "banking-4": partial(_choose, "banking77", ways=4),
    "clinc-other": partial(_choose, "clinc150", ways=4, other=True),
    "clinc-150": partial(_choose, "clinc150", ways=150),
    "banking-77": partial(_choose, "banking77", ways=77),
    "topics": _topics,
    "yes-no": _yes_no,
    "written-choice": partial(_written, "choice"),
    "written-yes-no": partial(_written, "yes_no"),
    "rare-yes": _rare,
    "wants-person": _person,
    "needs-tool": partial(_by_intent, ready.NEEDS_TOOL, wordings.NEEDS_TOOL),
    "openers": partial(_by_intent, Choice(ready.OPENER_QUESTION, list(wordings.OPENERS)), wordings.OPENERS),
    "turn-state": _turn_state,
    "barge-in": _barge_in,
    "spoken-orders": _orders,
    "spoken-words": _commands,
}
