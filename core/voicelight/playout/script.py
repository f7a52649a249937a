"""The words of an utterance as they were written, and which of them a TTS means by what it speaks."""

import math
import re
import unicodedata
from bisect import bisect_right
from dataclasses import dataclass

from voicelight.control import words
from voicelight.playout.estimate import PHRASE_END_S, spoken_s
from voicelight.playout.markup import TAG

# Once the TTS has departed from the text, it is found again by a run of whole words. A further
# jump takes more proof, or the "and" of "a hundred and five" would be taken for a later one.
NEAR_WORDS, NEAR_BYTES = 4, 5
FAR_WORDS, FAR_BYTES = 60, 10

_SILENT = re.compile(rf"{TAG}|\]\(\S*\)")  # markup for the TTS, and the targets of links
_OPEN_TAG = re.compile(r"<[A-Za-z][\w:-]*\s+[\w:-]+=[^<>]{0,200}$")
_SENTENCE_END = re.compile(r"[.!?…。！？؟।]\W*$")


@dataclass(slots=True, eq=False)
class Word:
    """Positions are samples of the utterance's audio."""

    text: str  # as written, with the space before it and any emoji or tag beside it
    plain: str  # the part that is spoken
    offset: int  # where its letters begin among the script's
    start: int | None = None  # if the TTS said so
    stop: int | None = None  # likewise; its sound may be over sooner
    timed: bool = False  # whether `start` was given for this word, and not for a whole sentence
    end: float = math.inf  # the best guess, and infinite while there is none
    unsaid: bool = False  # the TTS failed before it got here

    @property
    def usual_s(self) -> float:
        return spoken_s(self.plain) + PHRASE_END_S * self.ends_phrase

    @property
    def ends_phrase(self) -> bool:
        return words.ends_phrase(self.plain)

    @property
    def ends_sentence(self) -> bool:
        return bool(_SENTENCE_END.search(self.plain))


class Script:
    """Compares letters and digits alone, so a TTS may divide and punctuate the text as it likes."""

    def __init__(self) -> None:
        self.words: list[Word] = []
        self.released = 0  # words that have been heard, and can no longer change
        self.cursor = 0  # letters that the TTS has spoken
        self._letters = ""
        self._space = ""

    def write(self, text: str) -> None:
        """Add text, which may begin or end in the middle of a word."""
        text, last = self._space + text, None
        if len(self.words) > self.released:
            last = self.words.pop()
            text, self._letters = last.text + text, self._letters[: last.offset]
        self._space = text[len(text.rstrip()) :]
        for written, plain in _spoken_words(text):
            word = last or Word(written, plain, len(self._letters))
            word.text, word.plain, last = written, plain, None
            self.words.append(word)
            self._letters += letters(plain)

    def index(self, letter: int) -> int:
        """The word that holds this letter, which is also the number of words wholly before it."""
        if letter >= len(self._letters):
            return len(self.words)
        return bisect_right(self.words, letter, key=lambda word: word.offset) - 1

    def between_words(self, letter: int) -> bool:
        return letter >= len(self._letters) or self.words[self.index(letter)].offset == letter

    @property
    def said(self) -> int:
        """How many words the TTS has spoken whole."""
        return self.index(self.cursor)

    def goes_on_with(self, spoken: str) -> bool:
        return self._letters.startswith(spoken, self.cursor)

    def find(self, spoken: str) -> int | None:
        """Where these letters are, as whole words, in what the TTS has yet to speak."""
        proof, first = len(spoken.encode()), self.said
        reach = FAR_WORDS if proof >= FAR_BYTES else NEAR_WORDS if proof >= NEAR_BYTES else 0
        for word in self.words[first : first + reach]:
            if self._letters.startswith(spoken, word.offset) and self.between_words(
                word.offset + len(spoken)
            ):
                return word.offset
        return None


def letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).casefold()))


def spoken_letters(text: str) -> list[str]:
    """The letters of each word of a TTS's own text."""
    return [found for word in words.split(_SILENT.sub("", text)) if (found := letters(word))]


def _spoken_words(text: str) -> list[tuple[str, str]]:
    """Each word as written and as spoken. What takes no time goes with a word on its line."""
    pieces: list[str] = []
    for piece in words.split(text):
        if pieces and ">" not in pieces[-1].rpartition("<")[2] and _in_tag(pieces[-1], piece):
            pieces[-1] += piece
        else:
            pieces.append(piece)
    found: list[tuple[str, str]] = []
    for piece in pieces:
        plain = _SILENT.sub("", piece).strip()
        plain = plain if letters(plain) or spoken_s(plain) else ""
        if found and not (found[-1][1] and (plain or "\n" in piece)):
            found[-1] = found[-1][0] + piece, found[-1][1] or plain
        else:
            found.append((piece, plain))
    return found


def _in_tag(before: str, piece: str) -> bool:
    return "<" in before and bool(_OPEN_TAG.search(before + piece.partition(">")[0]))
