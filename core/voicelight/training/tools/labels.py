"""Rules that find the arguments in a typed request. Where they are unsure they give None."""

import re

from num2words import num2words

SMALL = {num2words(n): n for n in [*range(20), *range(20, 100, 10)]}
SCALES = {"hundred": 100, "thousand": 1000, "million": 10**6}
WORD = "|".join([*SMALL, *SCALES])
SPELLED = re.compile(
    rf"\b(?:\d+ (?=hundred|thousand|million))?(?:{WORD})\b(?:(?:[ -]|(?<=d) and )(?:{WORD})\b)*"
)
NUMBER = re.compile(r"\d+(?:\.\d+)?")

N = rf"\$?({NUMBER.pattern})"
PERCENT = rf"{N} ?(?:%|percent)"
REWRITES = {
    rf"square root of {N}": r"sqrt(\1)",
    rf"{PERCENT} off(?: of)? {N}": r"\2 - \2 * \1 / 100",
    rf"{PERCENT} (?:of|tip on) {N}": r"\1 / 100 * \2",
    rf"(?:subtract|take) {N} from {N}": r"\2 - \1",
    rf"(?:add|sum of) {N} (?:and|to) {N}": r"\1 + \2",
    rf"(?:multiply|product of) {N} (?:by|and) {N}": r"\1 * \2",
    rf"divide {N} by {N}": r"\1 / \2",
    rf"times (?:can|does) {N} go into {N}": r"\2 / \1",
    rf"{N} to the (?:power of )?{N}(?:st|nd|rd|th)?": r"\1 ^ \2",
    r" squared": " ^ 2",
    r" cubed": " ^ 3",
    r"(?<=[\d)]) ?(?:plus|added to|\+) ?(?=\d)": " + ",
    r"(?<=[\d)]) ?(?:minus|-) ?(?=\d)": " - ",
    r"(?<=[\d)]) ?(?:times|multiplied by|x|\*) ?(?=\d)": " * ",
    r"(?<=[\d)]) (?:divided by|over) (?=\d)": " / ",
}
TERM = rf"(?:sqrt\({NUMBER.pattern}\)|{NUMBER.pattern}(?:/\d+)?)"
EXPRESSION = re.compile(rf"{TERM}(?: [-+*/^] {TERM})*")
UNREAD = re.compile(r"\d|half|third|quarter|fifth|sixth|negative|root|percent|%|factorial|log")

_ZONES = {
    "America/New_York": "New York, Boston, Miami, Atlanta, Florida, Washington, eastern, EST",
    "America/Chicago": "Chicago, Dallas, Houston, Austin, Texas, central, CST",
    "America/Denver": "Denver, Colorado, Utah, mountain, MST",
    "America/Los_Angeles": "Los Angeles, Seattle, San Francisco, Las Vegas, California, pacific, PST",
    "America/Anchorage": "Anchorage, Alaska",
    "America/Phoenix": "Phoenix",
    "America/Toronto": "Toronto",
    "America/Mexico_City": "Mexico City",
    "America/Lima": "Lima, Peru",
    "Pacific/Honolulu": "Honolulu, Hawaii, HST",
    "Pacific/Auckland": "Auckland, New Zealand",
    "Australia/Sydney": "Sydney",
    "Europe/London": "London, England, Manchester",
    "Europe/Paris": "Paris, France",
    "Europe/Berlin": "Berlin, Munich, Germany",
    "Europe/Rome": "Rome, Italy",
    "Europe/Madrid": "Madrid, Barcelona, Spain",
    "Europe/Moscow": "Moscow",
    "Europe/Istanbul": "Istanbul",
    "Africa/Cairo": "Cairo, Egypt",
    "Africa/Nairobi": "Nairobi, Kenya",
    "Asia/Tokyo": "Tokyo, Osaka, Japan",
    "Asia/Shanghai": "Shanghai, Beijing, China",
    "Asia/Kolkata": "Delhi, Mumbai, India",
    "Asia/Seoul": "Seoul",
    "Asia/Dubai": "Dubai",
    "UTC": "UTC, GMT",
}
ZONES = {name: zone for zone, names in _ZONES.items() for name in names.split(", ")}
PLACES = [name for name in ZONES if name.istitle()]
PLACE = re.compile(rf"\b(?:{'|'.join(ZONES)})\b", re.IGNORECASE)
ELSEWHERE = re.compile(r"\b(?:in|over|for) (?!me\b)|zone|coast")
POLITENESS = re.compile(
    r"^(?:please |(?:can|could|would) you |i(?: would|'d| need| want| have)(?: like)? to (?:know|see) "
    r"|(?:tell|give|show) me (?:about )?|let me know |what(?: is|'s|s| are) |the )+|,? please$"
)


def with_digits(request: str) -> str:
    """ "two hundred and five" becomes "205"."""

    def value(spelled: re.Match[str]) -> str:
        total = group = 0
        for word in re.findall(r"\w+", spelled[0].replace(" and ", " ")):
            if word == "hundred":
                group = (group or 1) * 100
            elif word in SCALES:
                total, group = total + (group or 1) * SCALES[word], 0
            else:
                group += int(word) if word.isdigit() else SMALL[word]
        return str(total + group)

    return SPELLED.sub(value, re.sub(r"(?<=\d),(?=\d{3})", "", request))


def expression(request: str) -> str | None:
    text = with_digits(request)
    for pattern, replacement in REWRITES.items():
        text = re.sub(pattern, replacement, text)
    found = EXPRESSION.search(text)
    if not found or NUMBER.fullmatch(found[0]) or re.search(r"(?<![\d.])0\d", found[0]):
        return None
    return None if UNREAD.search(text.replace(found[0], "", 1)) else found[0]


def place(request: str) -> str | None:
    """A key of ZONES, or "" for the caller's own time."""
    if found := PLACE.search(request):
        return next(name for name in ZONES if name.lower() == found[0].lower())
    return None if ELSEWHERE.search(request) else ""


def query(request: str) -> str:
    return POLITENESS.sub("", request)


def wording(request: str) -> str:
    """The same for two requests that differ only in their numbers, places and punctuation."""
    return " ".join(re.findall(r"\w+", PLACE.sub("P", NUMBER.sub("N", with_digits(request.lower())))))
