"""How the wording model reads English: the caller's words as tokens, and what the agent asked for."""

import re
from typing import Literal

from voicelight.control import words
from voicelight.control.events import Expectation

Asked = Literal[
    "unknown", "nothing", "story", "yes_no", "detail", "name", "spelling", "email", "address",
    "phone", "card", "zip", "digits",
]  # fmt: skip

LETTER, FILLER = "<letter>", "um"

_UNITS = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMBERS = {word: str(n) for n, word in enumerate(f"{_UNITS} sixteen seventeen eighteen nineteen".split())}
NUMBERS |= {word: f"{n}0" for n, word in enumerate(_TENS.split(), 2)}

_SPELLINGS = [
    (re.compile(pattern), standard)
    for pattern, standard in {
        r"\b(?:m+[- ]?hm+|uh[- ]?huh|um[- ]?hm+)\b": "mhm",
        r"\b(?:u+[hm]+|e+r+m*|e+h+m*|a+h+m+)\b": FILLER,
        r"\b(?:h+m+|mm+)\b": "mm",
        r"\b(?:ok|o_k|k?'kay)\b": "okay",
        r"\ball right\b": "alright",
        r"(?<=\w)@": " at ",
        r"\.(?=(?:com|org|net|edu|gov|io|co|uk)\b)": " dot ",
        r"(?<![a-z])([ap])\.? ?m\b": r" \1m",
        r"(?<=\d):(?=\d\d)\d\d": " o'clock",
        r"(?<=\d)(?:st|nd|rd|th)\b": " th",
        r"[$€£]([\d.,]*\d)": r"\1 dollars",
        r"(?<=\d),(?=000)000": " thousand",
    }.items()
]
_TOKEN = re.compile(r"\d|[^\W\d_]+(?:'[^\W\d_]+)*")

# The first that matches the agent's last request wins.
_REQUESTS: dict[Asked, str] = {
    "email": r"\be-?mail\b",
    "spelling": r"\bspell",
    "zip": r"\bzip\b",
    "card": r"\bcard number|number on (?:the|your) (?:\w+ )?card",
    "phone": r"\b(?:(?:tele)?phone|mobile|cell|contact|call-?back|best|good) number|"
    r"\bnumber\b.*\b(?:reach|call|text|contact)|"
    r"\byour (?:(?:tele)?phone|mobile|cell|number)\W*(?:please\W*)?$",
    "digits": r"\b(?:number|digits?|code|pin|id|reference|postcode)\b(?! of)",
    "address": r"\baddress\b",
    "name": r"\b(?:sur)?name\b",
    "story": r"\b(?:help|assist|do for you|tell me|describe|explain|why|happened|problem|issue|going on)\b",
    "detail": r"\b(?:what|when|where|which|who|how|or)\b",
}
_POLITE = re.compile(
    r"\b(?:(?:can|could|may) (?:i|we) (?:please )?(?:have|get|take|ask)|please|"
    r"(?:can|could|would|will) you(?! like)|do you (?:have|know)|i(?:'ll)? need)\b"
)
_YES_NO = re.compile(r"(?:^|, )(?:and |so )?(?:is|are|was|do|does|did|have|has|would|shall|should|can|may)\b")
_IMPERATIVE = re.compile(r"\b(?:say|tell|give|read|enter|spell|provide|confirm|go ahead)\b")


def tokens(text: str) -> list[str]:
    """Lower-case words and single digits, the same however an STT punctuates or writes numbers."""
    text = text.casefold().replace("’", "'")
    for pattern, standard in _SPELLINGS:
        text = pattern.sub(standard, text)
    read: list[str] = []
    previous = ""
    for word in _TOKEN.findall(text):
        digits = "0" if word in ("oh", "o") and read and read[-1].isdigit() else NUMBERS.get(word, word)
        if not digits.isdigit():
            read.append(word)
        elif previous in _TENS.split() and word in NUMBERS and len(digits) == 1 and digits != "0":
            read[-1] = digits
        elif previous in ("double", "triple"):
            read[-1:] = digits * (2 if previous == "double" else 3)
        else:
            read += digits
        previous = word
    return read


def asked_for(agent_text: str, expectation: Expectation = "speech") -> Asked:
    """What kind of answer the agent's last words call for. The application's hint overrules them."""
    asked = _asked_in(last_request(agent_text)) if agent_text.strip() else "unknown"
    if expectation == "digits" and asked not in ("phone", "card", "zip"):
        return "digits"
    return "yes_no" if expectation == "yes_no" else asked


def last_request(agent_text: str) -> str:
    """The last sentence that asks for something, if it is among the last three."""
    sentences = re.split(r"(?<=[.!?])\s+", agent_text[-400:].casefold().replace("’", "'").strip())[:-4:-1]
    questions = [s for s in sentences if words.is_question(s)]
    return next(iter(questions or [s for s in sentences if _POLITE.search(s) or _IMPERATIVE.search(s)]), "")


def _asked_in(request: str) -> Asked:
    if not request:
        return "nothing"
    asks_to_confirm = _YES_NO.search(request) and not re.search(_REQUESTS["detail"], request)
    if asks_to_confirm and not _POLITE.search(request):
        return "yes_no"
    otherwise: Asked = "yes_no" if words.is_question(request) else "unknown"
    return next((asked for asked, pattern in _REQUESTS.items() if re.search(pattern, request)), otherwise)
