"""What the caller's words say: is the turn over, and is an overlap only a backchannel?

A small recurrent net reads the last words, given the kind of thing that the agent asked for.
It never sees punctuation, which STTs differ on; `punctuation` is a source of its own.
"""

import re
from functools import cache
from pathlib import Path
from typing import get_args

import numpy as np

from voicelight.control.events import Expectation
from voicelight.evidence.runtime import WEIGHTS, gru, linear, logistic, read_weights
from voicelight.evidence.wording import dictation
from voicelight.evidence.wording.reading import LETTER, Asked, asked_for, last_request, tokens

WORDING_WEIGHTS = WEIGHTS / "wording.npz"
ASKED: tuple[Asked, ...] = get_args(Asked)
LAST_WORDS, LAST_CHARACTERS = 24, 500
COMMONEST_WORDS = 1000
DIGIT = "<digit>"
# A word outside the vocabulary is known by its ending alone.
ENDINGS = ("ing", "ed", "ly", "'s", "s", "")
CLASSES = (DIGIT, LETTER, *(f"<-{ending}>" for ending in ENDINGS))


UNKNOWN = frozenset({"auto", "mul", "multi", "und", "unknown"})  # what STTs give in place of a language


def may_be_english(language: str) -> bool:
    return re.split("[-_]", language.lower())[0] in {"en", "eng", "english", *UNKNOWN}


def word_class(token: str) -> str:
    if token.isdigit():
        return DIGIT
    return LETTER if len(token) == 1 else next(f"<-{end}>" for end in ENDINGS if token.endswith(end))


def punctuation(text: str) -> float | None:
    """What the STT's last mark says about the end of the turn. None if it seems to write no marks."""
    text = text[-LAST_CHARACTERS:].rstrip(" \n\"'”’)")
    if text.endswith(("...", "…", ",", "-", "–", "—", ":", ";", "，", "、", "،")):
        return 0.02
    if text.endswith(("?", "？", "؟")):
        return 0.85
    if text.endswith((".", "!", "。", "！", "।")):
        return 0.75
    # An STT that writes marks or capitals leaves a sentence open on purpose, but a number from habit.
    writes_marks = re.search(r"[.,?!] |^[A-Z][a-z]", text)
    return 0.25 if writes_marks and text[-2:].isalpha() and text[-1].islower() else None


class Wording:
    """Holds no state, so calls share one. Each method returns None for a language that it does not know."""

    def __init__(self, path: Path = WORDING_WEIGHTS) -> None:
        arrays = read_weights(path, version=2)
        self._ids = {str(word): i for i, word in enumerate(arrays.pop("vocabulary"))}
        self._weights = {name: array.astype(np.float32) for name, array in arrays.items()}

    def p_end(
        self, text: str, agent_text: str = "", expectation: Expectation = "speech", language: str = "en"
    ) -> float | None:
        """The probability that a caller who pauses after `text` has finished."""
        read, asked = tokens(text[-LAST_CHARACTERS:]), asked_for(agent_text, expectation)
        # Numerals read the same in any language, if the application has said that it wants them.
        known = self._knows(read, language)
        if not (known or (read and expectation == "digits" and read[-1].isdigit())):
            return None
        dictated = dictation.p_end(read, asked, last_request(agent_text))
        return self._read(read, asked)[0] if dictated is None and known else dictated

    def p_backchannel(self, text: str, agent_text: str = "", language: str = "en") -> float | None:
        """The probability that `text`, said over the agent, leaves it the floor."""
        read = tokens(text[-LAST_CHARACTERS:])
        return self._read(read, asked_for(agent_text))[1] if self._knows(read, language) else None

    def _knows(self, read: list[str], language: str) -> bool:
        """The words are checked too, since an STT need not say that the caller has changed language."""
        if not read or not may_be_english(language):
            return False
        words = [token for token in read[-LAST_WORDS:] if not token.isdigit()]
        if sum(not word.isascii() for word in words) * 3 > len(words):
            return False
        words = [word for word in words if len(word) > 1]
        ranks = [self._ids[word] for word in words if word in self._ids]
        # The rarer words of the vocabulary include "de" and "und", so they count for less.
        english = sum(1 if rank < COMMONEST_WORDS else 0.4 for rank in ranks)
        return len(words) < 3 or 2 * english >= len(words) or 2 * len(words) < len(read)

    def _read(self, read: list[str], asked: Asked) -> tuple[float, float]:
        weights = self._weights
        context = weights["asked.weight"][ASKED.index(asked)]
        state = None
        for token in read[-LAST_WORDS:]:
            word = weights["words.weight"][self._ids.get(token, self._ids[word_class(token)])]
            state = gru(weights, np.concatenate([word, context]), state)
        assert state is not None
        end, backchannel = linear(weights, "out", state)
        return logistic(end), logistic(backchannel)


@cache
def shipped() -> Wording:
    return Wording()
