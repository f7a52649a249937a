"""Takes the formatting out of text on its way to a TTS, and leaves every symbol that means something.

The text comes a sentence at a time, so a span's other end may be missing. In doubt a symbol stays:
one that is read out needlessly is a nuisance, and one that is lost changes what was said.
"""

import re
from collections.abc import AsyncIterable, AsyncIterator, Iterable

from markdown_it import MarkdownIt
from markdown_it.token import Token

LONGEST_HELD = 400  # characters that wait for the end of their sentence

TAG = r"</?[A-Za-z][\w:-]*(?:\s[^<>=]{1,40}=[^<>]{0,200}|\s?/)?>"  # for the TTS, such as <break time="1s"/>

_MARKDOWN = MarkdownIt("zero").enable(["backticks", "emphasis", "escape", "image", "link"])

_FLUSH = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # scripts with no space beside emphasis
_ALNUM = rf"[^\W_{_FLUSH}]"
_LITERAL = re.compile(
    rf"""{TAG}
    | \*{{4,}} | _{{4,}}                                   # ****1234
    | (?<={_ALNUM}|\)) \* (?={_ALNUM}|\()                  # 2*3*4
    | (?<={_ALNUM}) \*\* (?=\d) | (?<=\w\ ) \*\* (?=\ \w)  # x**2
    | (?<![\w*]) \*+ (?:-[*\d]+)+ (?![\w*])                # ***-**-6789
    | (?<=\ ) \*\* (?=[.,!?])                              # press **.
    | (?<![*\d\#]) \*[*\d\#]{{1,30}}\# (?!\d)              # *#06#
    | (?<![*\\]) \* (?=[\d\#]) (?![^*]{{0,200}}[^\s*]\*(?![\w*]))  # *67, but not *5 items*
    | (?<=["'“‘(]) \* (?=["'”’)])
    """,
    re.VERBOSE,
)
# Markdown is blind to these stand-ins, which Unicode keeps for a program's own use.
_SYNTAX, _STAND_INS = "*_`~[]\\", "\ufdd0\ufdd1\ufdd2\ufdd3\ufdd4\ufdd5\ufdd6"
_MID_LINE = "\ufdef"
_HIDE, _SHOW = str.maketrans(_SYNTAX, _STAND_INS), str.maketrans(_STAND_INS, _SYNTAX)

_UNPAIRED = re.compile(
    r"""`+ | ~~ | \*{2,3}
    | (?<!\w) (?:\*(?=[^\W\d]|[¿¡"“]) | __?(?=[^\W\d_a-z]))
    | (?<=[.,!?:。！？।]) (?:\*|__?) (?![a-z\d])
    | (?<=[^\W\d_]{2}) (?:\*(?![a-z\d]) | __?(?=[.,!?]))
    | (?<=[^\x00-\u2fff]) \* (?!\d)
    """,
    re.VERBOSE,
)
_LINE_START = re.compile(
    r"""^[ \t]*(?:
        (?:```|~~~)[\w+-]*[ \t]*$ | (?:[-*_|:][ \t]*){3,}$  # fences and rules
        | (?: (?:\#{2,6} | \#(?![ ][\da-z]) | [*•] | [-+>](?![ ][$€£]?\d)) [ \t]+ )+ (?=\S)
    )""",
    re.VERBOSE | re.MULTILINE,
)
_STRUCK = re.compile(r"~~[^~\n]{1,200}~~ ?")  # the writer has taken it back
_NUMBER_IN_LIST = re.compile(r"(?<=\n)[ \t]*-[ \t]+")  # below another line, a dash is no minus sign
_TABLE_ROW = re.compile(r"^\|(.+)\|[ \t]*$", re.MULTILINE)

_MEANINGFUL = "★☆☐☑☒✓✔✕✖✗✘✅❌❎➕➖➗♀♂♭♮♯♠♣♥♦❶-➔➡"
_PICTURE = "[\u2600-\u27bf\u231a\u231b\u23e9-\u23fa\U0001f1e6-\U0001f1ff\U0001f300-\U0001faff]"
_EMOJI = re.compile(
    rf"(?:(?![{_MEANINGFUL}]){_PICTURE}(?:\ufe0f|\u200d{_PICTURE}|[\U000e0020-\U000e007f])*)+|[\ufe0f\u20e3]"
)

_MAY_BE_MARKUP = re.compile(r"[*_`~\[<|\\]|^[ \t]*[-+>#•]", re.MULTILINE)
_SENTENCES = re.compile(r".*(?:\n|[。！？]|[.!?][*_]*(?= ))", re.DOTALL)
_WHOLE_WORDS = re.compile(rf".*(?:\n|\S(?= )|[{_FLUSH}。，！？])", re.DOTALL)


def speakable(text: str, *, after: str = "") -> str:
    """The text without Markdown and emoji, which a TTS would read out. `after` is the text before it."""
    if _MAY_BE_MARKUP.search(text):
        text = _STRUCK.sub("", text)
        lead = "" if not after else "\n" if after.endswith("\n") else _MID_LINE
        lines = _NUMBER_IN_LIST.sub("", _LINE_START.sub("", lead + text))
        lines = _TABLE_ROW.sub(lambda row: ", ".join(map(str.strip, row[1].split("|"))), lines)
        text = _LITERAL.sub(lambda found: found[0].translate(_HIDE), lines[len(lead) :])
        text = _plain(_MARKDOWN.inline.parse(text, _MARKDOWN, {}, [])).translate(_SHOW)
    return _EMOJI.sub(_gap, text)


async def speakable_stream(pieces: AsyncIterable[str]) -> AsyncIterator[str]:
    """`speakable` for an LLM's tokens. Plain words pass at once; a symbol waits for its sentence."""
    held = before = ""
    async for piece in pieces:
        held += piece
        unsure = _MAY_BE_MARKUP.search(held) and len(held) < LONGEST_HELD
        found = (_SENTENCES if unsure else _WHOLE_WORDS).match(held)
        ready = found[0] if found else held if len(held) >= LONGEST_HELD else ""
        if ready and not (unsure and ready.rfind("[") > ready.rfind("]")):
            yield speakable(ready, after=before)
            held, before = held[len(ready) :], ready
    if held:
        yield speakable(held, after=before)


def _plain(tokens: Iterable[Token]) -> str:
    return "".join(
        _plain(token.children)
        if token.children
        else _UNPAIRED.sub("", token.content)
        if token.type == "text"
        else token.content
        for token in tokens
    )


def _gap(emoji: re.Match[str]) -> str:
    """An emoji may be all that parts two words."""
    start, end = emoji.span()
    around = emoji.string[start - 1 : start] + emoji.string[end : end + 1]
    return " " if len(around) == 2 and around.isascii() and around.isalnum() else ""
