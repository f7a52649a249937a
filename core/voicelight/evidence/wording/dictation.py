"""Numbers, spellings, addresses and emails in progress, or about to begin.

No corpus of dialogue has enough of them to learn from, and their formats are known, so these are rules.
Each gives the probability that the turn is over.
"""

import re
from itertools import takewhile

from voicelight.evidence.wording.reading import FILLER, NUMBERS, Asked

UNFINISHED, DOUBTFUL, OPEN, LIKELY, FINISHED = 0.01, 0.15, 0.35, 0.75, 0.96

_LENGTHS: dict[Asked, int] = {"card": 16, "zip": 5}
_STATED_LENGTH = re.compile(rf"\b(?:last (?=four\b|4\b)(\w+)|(\d+|{'|'.join(NUMBERS)})[- ]digit)")
_LEADS_ON = {"dash", "hyphen", "slash", "underscore", "dot", "double", "triple", "capital", "extension"}
_DOMAINS = {"com", "org", "net", "edu", "gov", "io", "uk", "ca", "au", "de", "fr", "in", "us", "ai"}
_STREETS = {"street", "road", "avenue", "lane", "drive", "boulevard", "court", "way", "place", "terrace"}
_UNITS = {"apartment", "apt", "suite", "unit", "flat"}
_NOT_AN_EMAIL = {"yes", "no", "not", "don't", "sorry", "wrong", "fine", "same", "please"}
# "Yes, of course" agrees to give an answer, which is still to come.
_AGREES = re.compile(r"(?:(?:yes|yeah|yep|sure|okay|alright|of course|certainly|oh|hi|hello|there|well) ?)+")
_LOOKS_IT_UP = re.compile(
    r"\b(?:(?:1|(?:just|give me|wait|on) a) (?:second|sec|moment|minute)|(?:hold|hang) on|bear with me|"
    r"let me (?:just )?(?:see|check|look|think|find|get|grab)(?: (?:it|that|here))?)(?: please)?$"
)
_INTRODUCES: dict[Asked, str] = {
    "email": r"\be ?mail(?: address)?(?: is|'s| would be)\b",
    "phone": r"\b(?:(?:phone|mobile|cell|my)(?: number)?(?: is|'s)|"
    r"(?:call|reach|text) me (?:back )?(?:at|on))\b",
    "card": r"\bcard number(?: is|'s)\b",
    "zip": r"\bzip(?: code)?(?: is|'s)\b",
    "digits": r"\b(?:number|code|id|reference)(?: is|'s)\b",
    "address": r"\b(?:address(?: is|'s)|i live at)\b",
}


def p_end(tokens: list[str], asked: Asked, request: str) -> float | None:
    """None where no rule applies. `request` is the agent's question."""
    if tokens[-1] == FILLER:
        return None
    tokens = [token for token in tokens if token != FILLER]
    text = " ".join(tokens)
    if _LOOKS_IT_UP.search(text):
        return UNFINISHED
    if asked not in ("unknown", "nothing", "yes_no", "detail") and _AGREES.fullmatch(text):
        return DOUBTFUL
    # What the caller says that they are giving counts for more than what was asked.
    offers = [(m.end(), kind) for kind, words in _INTRODUCES.items() for m in re.finditer(words, text)]
    if offers:
        start, offered = max(offers, key=lambda offer: offer[0])
        asked = asked if offered == "digits" and asked in ("phone", "card", "zip") else offered
        tokens = text[start:].split()
    if not tokens:
        return UNFINISHED
    code = list(takewhile(_is_symbol, reversed(tokens)))[::-1]
    if tokens[-1] in _LEADS_ON and (len(tokens) > 1 and _is_symbol(tokens[-2])):
        return UNFINISHED
    if asked == "email" or "dot" in tokens[-3:]:
        return _email(tokens, code)
    if asked == "address":
        return _address(tokens, code)
    if re.search(r"\b\w (?:as in|like|for) \w+$", text) and any(
        len(t) == 1 and t.isalpha() for t in tokens[-4:-2]
    ):
        return DOUBTFUL if "as in" in text[-25:] or asked == "spelling" else None
    if code == ["1"] and len(tokens) > 1 and tokens[-2] not in ("is", "it's", "that's"):
        return None  # "I don't have one"
    if code and code[-1].isdigit():
        return _number(tokens, code, asked, request)
    return _spelling(tokens, code, asked) if code else None


def _is_symbol(token: str) -> bool:
    return len(token) == 1 or token in ("oh", "hundred", "dash", "hyphen")


def _number(tokens: list[str], code: list[str], asked: Asked, request: str) -> float | None:
    count = sum(2 if token == "hundred" else len(token) == 1 or token == "oh" for token in code)
    stated = _STATED_LENGTH.search(request)
    length = int(NUMBERS.get(n := stated[1] or stated[2], n)) if stated else _LENGTHS.get(asked)
    if length:
        return FINISHED if count == length else LIKELY if count > length or count == 15 else UNFINISHED
    if asked == "phone":
        # An area code may be set off by words: "area code 415, and then 555 0199".
        count = max(count, min(sum(map(str.isdigit, tokens)), 10))
        if count >= 10:
            # A trunk or country prefix may leave a digit to come.
            return LIKELY if count > 11 or (count == 10 and code[0] in ("0", "1", "oh")) else FINISHED
        return UNFINISHED if count < 7 else DOUBTFUL
    if asked in ("digits", "spelling"):
        return UNFINISHED if count < 4 else DOUBTFUL if count < 7 else OPEN if count < 10 else LIKELY
    # Unasked, a short number is a quantity, a time or a year, unless it is all that was said.
    if count < 3 or (count < 5 and len(code) < len(tokens)):
        return None
    return FINISHED if count == 10 else DOUBTFUL if count in (3, 6) else OPEN


def _spelling(tokens: list[str], code: list[str], asked: Asked) -> float | None:
    if len(code) < 2 and (asked not in ("spelling", "name", "digits") or code[0] in ("a", "i", "oh")):
        return None
    letters = "".join(code)
    said = [token for token in tokens if len(token) > 1]
    if len(letters) > 2 and any(letters.endswith(word) for word in said[-4:] if len(word) > 2):
        return LIKELY
    if len(code) > 1 and any(word.startswith(letters) for word in said[-4:]):
        return UNFINISHED
    if len(code) < 4:
        # Two or three letters inside a sentence are an abbreviation.
        return DOUBTFUL if asked in ("spelling", "name", "digits") or not said else None
    return OPEN


def _email(tokens: list[str], code: list[str]) -> float | None:
    if len(tokens) > 1 and tokens[-2] == "dot" and tokens[-1] in _DOMAINS:
        return FINISHED
    if tokens[-1] in _LEADS_ON or tokens[-1] == "at" or code:
        return UNFINISHED
    if "dot" in tokens[-4:] and "at" not in tokens and not _DOMAINS.intersection(tokens):
        return UNFINISHED
    if "at" in tokens[-3:] or (len(tokens) < 4 and _NOT_AN_EMAIL.isdisjoint(tokens)):
        return DOUBTFUL
    return None


def _address(tokens: list[str], code: list[str]) -> float | None:
    street = any(token in _STREETS for token in tokens)
    numbered = any(token.isdigit() for token in tokens)
    if tokens[-1] in _UNITS or (code and len(code) == len(tokens)):
        return UNFINISHED
    if not street:
        return DOUBTFUL if numbered and len([t for t in tokens if len(t) > 1]) < 4 else None
    if code:
        return FINISHED if len(code) == 5 and "".join(code).isdigit() else OPEN
    return OPEN if tokens[-1] in _STREETS else None
