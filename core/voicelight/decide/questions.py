"""The three kinds of question, and their answer."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Literal

Kind = Literal["choice", "yes_no", "score"]

MOST_OPTIONS = 500
MOST_LEVELS = 11
LONGEST_WORDING = 1_000  # characters in a question or an option


@dataclass(frozen=True, slots=True)
class Answer:
    """An answer is true if its value is, so `if answers["human"]:` means what it says.

    Attributes:
        value: The likeliest option or level, or a bool for `YesNo`. None if the decider abstained.
        confidence: The probability of that option.
        probabilities: By option or level, in the question's order; by "yes" and "no" for `YesNo`.
        mass: The share of the model's probability that fell on valid letters, where the engine knows it.
            Near zero, the model wanted to say something else, and the answer means little.
        score: For `Score`, the expected position on the scale, counted from 0.
    """

    value: str | bool | int | None
    confidence: float
    probabilities: dict[str, float]
    mass: float | None = None
    score: float | None = None

    def __bool__(self) -> bool:
        return bool(self.value)


@dataclass(frozen=True)
class _Question:
    text: str
    _: KW_ONLY
    abstain_below: float = 0.0
    kind: ClassVar[Kind]

    @property
    def wordings(self) -> dict[str, str]:
        """What the model reads for each key of `Answer.probabilities`."""
        raise NotImplementedError

    def __post_init__(self) -> None:
        _check_wording("a question", self.text)
        if not 0 <= self.abstain_below <= 1:
            raise ValueError(f"abstain_below is a probability, not {self.abstain_below!r}")

    def answer(self, probabilities: Sequence[float], mass: float | None = None) -> Answer:
        by_key = dict(zip(self.wordings, map(float, probabilities), strict=True))
        best = max(by_key, key=by_key.__getitem__)
        value = self._value(best) if by_key[best] >= self.abstain_below else None
        score = sum(level * p for level, p in enumerate(by_key.values())) if self.kind == "score" else None
        return Answer(value, by_key[best], by_key, mass, score)

    @property
    def no_answer(self) -> Answer:
        """For audio with no words in it."""
        share = 1 / len(self.wordings)
        return Answer(None, share, dict.fromkeys(self.wordings, share))

    def _value(self, key: str) -> str | bool | int:
        return key


@dataclass(frozen=True)
class YesNo(_Question):
    """A question whose answer is True or False."""

    kind = "yes_no"

    @property
    def wordings(self) -> dict[str, str]:
        return {"yes": "yes", "no": "no"}

    def _value(self, key: str) -> bool:
        return key == "yes"


@dataclass(frozen=True)
class Choice(_Question):
    """One of `options`: a list, or a mapping from each value to the words that the model reads for it."""

    options: Sequence[str] | Mapping[str, str]
    kind = "choice"

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_options(self.text, "options", self.options, MOST_OPTIONS)

    @property
    def wordings(self) -> dict[str, str]:
        options = self.options
        return dict(options) if isinstance(options, Mapping) else {option: option for option in options}


@dataclass(frozen=True)
class Score(_Question):
    """A place on a scale: `levels` in words, lowest first, or their number for a scale from 1 up."""

    levels: Sequence[str] | int = 5
    kind = "score"

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.levels, int):
            _check_count(self.text, "levels", self.levels, MOST_LEVELS)
        else:
            _check_options(self.text, "levels", self.levels, MOST_LEVELS)

    @property
    def wordings(self) -> dict[str, str]:
        levels = map(str, range(1, self.levels + 1)) if isinstance(self.levels, int) else self.levels
        return {level: level for level in levels}

    def _value(self, key: str) -> str | int:
        return int(key) if isinstance(self.levels, int) else key


Question = Choice | YesNo | Score


def described(descriptions: Mapping[str, str]) -> dict[str, str]:
    """Options for `Choice`, from names and what each is for, where the names say something too."""
    return {name: f"{name}: {text}" if text.strip() else name for name, text in descriptions.items()}


def _check_wording(what: str, text: object) -> None:
    if not isinstance(text, str) or not text.strip():
        raise ValueError(f"{what} must be some text, not {text!r}")
    if len(text) > LONGEST_WORDING:
        raise ValueError(f"{what} has {len(text)} characters; the limit is {LONGEST_WORDING}")


def _check_count(question: str, noun: str, count: int, most: int) -> None:
    if not 2 <= count <= most:
        raise ValueError(f"{question!r} needs 2 to {most} {noun}, not {count}")


def _check_options(question: str, noun: str, options: Sequence[str] | Mapping[str, str], most: int) -> None:
    if isinstance(options, str):
        raise ValueError(f"{question!r} takes a list of {noun}, not one string")
    _check_count(question, noun, len(options), most)
    wordings = list(options.values() if isinstance(options, Mapping) else options)
    for text in (*options, *wordings):
        _check_wording(f"each of the {noun} of {question!r}", text)
    [(commonest, count)] = Counter(" ".join(text.casefold().split()) for text in wordings).most_common(1)
    if count > 1:
        raise ValueError(f"{question!r} has duplicate {noun}: {commonest!r}")
