"""What the controller needs to know about text: acknowledgements, questions, sameness."""

import re
import unicodedata
from collections.abc import Collection

_ENGLISH = (
    "mm-hm, mhm, mm, hm, uh-huh, aha, ah, oh, uh, um, er, yeah, yes, yep, yup, ya, yea, okay, ok, kay, "
    "right, alright, all right, sure, i see, got it, gotcha, go on, cool, nice, great, good, wow, true, "
    "exactly, indeed, of course, makes sense, sounds good"
)
_OTHER_LANGUAGES = (
    "sí, si, vale, claro, ajá, ja, genau, ach so, oui, ouais, d'accord, sì, certo, sim, tá, tak, да, ага, "
    "угу, haan, han, ji, accha, acha, achha, theek hai, हाँ, हां, जी, अच्छा, hai, はい, うん, ええ, 嗯, 对, 好, "
    "好的, 是的, 네, 예, 응, evet, نعم"
)
ACKNOWLEDGEMENTS = frozenset(f"{_ENGLISH}, {_OTHER_LANGUAGES}".split(", "))

_STOP_WORDS = frozenset({"stop", "wait", "no", "nope", "hold", "sorry", "what", "pardon", "cancel", "but"})
_HUM = re.compile(r"[mhua]+|o+h+")
_CLOSERS = " \n\"'”’)*_"
_HUMMED_NO = re.compile(r"\b(?:uh-uh|mm-mm)\b", re.I)
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # kana and Chinese characters, each taken as a word
_WRITTEN_WORD = re.compile(rf"\s*(?:[{_UNSPACED}][^\w\s]*|[^\s{_UNSPACED}]+)")
_NUMBER = r"(?:(?<!\w)[-+−])?[$€£]?\.?\d+(?:[.,:/-]\d+)*"
_TOKEN = re.compile(rf"{_NUMBER}|[{_UNSPACED}]|[^\s\d{_UNSPACED}.,!?;:…\"“”«»()\[\]¿¡。、，！？।—–-]+")
_SOUND_TAG = re.compile(r"\[[\w ]+\]|<[\w ]+>|\((?:cough|laugh|sigh|sneez|noise|music)\w*\)|[♪♫]", re.I)


def split(text: str) -> list[str]:
    """Written words, each with the space before it, so that any prefix joins to the text as written."""
    return _WRITTEN_WORD.findall(text)


def tokens(text: str) -> tuple[str, ...]:
    """Words without case or punctuation. A number keeps its sign and its decimal point."""
    return tuple(_TOKEN.findall(unicodedata.normalize("NFKC", text).casefold().replace("’", "'")))


def same(a: str, b: str) -> bool:
    return tokens(a) == tokens(b)


def begins(text: str, start: str) -> bool:
    return tokens(text)[: len(tokens(start))] == tokens(start)


def is_hum(text: str) -> bool:
    return all(map(_HUM.fullmatch, tokens(text)))


def is_speech(text: str) -> bool:
    """False for punctuation alone, and for tags such as "[cough]" that some STTs write."""
    return any(character.isalnum() for character in _SOUND_TAG.sub("", text))


def is_question(text: str) -> bool:
    return text.rstrip(_CLOSERS).endswith(("?", "？", "؟"))


def ends_sentence(text: str) -> bool:
    return text.rstrip(_CLOSERS).endswith(tuple(".!?。！？؟।"))


def ends_phrase(text: str) -> bool:
    return text.rstrip(_CLOSERS).endswith(tuple(".,!?;:…。，、！？؟।"))


def has_stop_word(text: str) -> bool:
    return not _STOP_WORDS.isdisjoint(tokens(text))


class Acknowledgements:
    """Recognises any run of the given phrases, however an STT draws them out ("Mmm-hmm, okay")."""

    def __init__(self, phrases: Collection[str]) -> None:
        self._phrases = {self._spelling(phrase) for phrase in phrases} - {()}
        self._longest = max(map(len, self._phrases), default=0)

    def __contains__(self, text: str) -> bool:
        words = self._spelling(text)
        reached = {0}
        for end in range(1, len(words) + 1):
            starts = range(max(0, end - self._longest), end)
            if any(start in reached and words[start:end] in self._phrases for start in starts):
                reached.add(end)
        return bool(words) and len(words) in reached and not _HUMMED_NO.search(text)

    @staticmethod
    def _spelling(text: str) -> tuple[str, ...]:
        # Only hums are drawn out in writing; squeezing every word would make "god" of "good".
        return tuple(re.sub(r"(.)\1+", r"\1", w) if _HUM.fullmatch(w) else w for w in tokens(text))
