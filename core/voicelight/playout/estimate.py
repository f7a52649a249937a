"""Where each word ends in a sentence whose TTS gave no word times.

The text says how long each word should take, and the audio says how long they took together and
where the voice paused. Words share out the time between pauses by their expected lengths.
"""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from voicelight.audio import Samples

FRAME_S = 0.01
MIN_PAUSE_S = 0.1  # Shorter silences are the closures of stop consonants.
SYLLABLE_S = 0.07
LETTER_S = 0.04
PHRASE_END_S = 0.18  # The last word of a phrase is drawn out.

_TOKEN = re.compile(r"\d+(?:,\d{3})*|[^\W\d_]+|[$€£%&@+=#°]|(?<=\w)[./](?=\w)")
_VOWELS = re.compile(r"[aeiouy]+")
_PHRASE_END = re.compile(r"[,.;:!?…—、。，；：！？]\W*$")
_LINK_TARGET = re.compile(r"\]\(\S*\)")


def word_ends(words: Sequence[str], samples: Samples, rate: int, *, complete: bool) -> list[float]:
    """The second at which each written word ends in `samples`.

    Unless `complete`, the audio is only the start of the sentence: a usual speaking rate is
    assumed, and ends may lie beyond the audio. A word that is not spoken ends with the one before.
    """
    if not words:
        return []
    closes = np.array([bool(_PHRASE_END.search(word)) for word in words])
    lengths = np.array([spoken_s(word) for word in words])
    expected = np.cumsum(lengths + PHRASE_END_S * (closes & (lengths > 0)))
    duration = len(samples) / rate
    spans = _speech_spans(samples, rate) or [(0.0, duration) if complete else (duration, duration)]
    if expected[-1] == 0:
        return [spans[-1][1]] * len(words)

    # The speech clock stands still in pauses. Anchors tie expected times to it.
    spoken = np.cumsum([end - start for start, end in spans])
    anchors = [(0.0, 0.0)]
    for pause in spoken[:-1]:
        text_at, speech_at = anchors[-1]
        pace = (spoken[-1] - speech_at) / (expected[-1] - text_at) if complete else 1.0
        miss = np.abs(speech_at + (expected - text_at) * pace - pause)
        miss[~closes | (expected <= text_at) | (expected == expected[-1])] = np.inf
        if miss.min() < 0.25 + 0.25 * (pause - speech_at):
            anchors.append((expected[miss.argmin()], pause))
    text_at, speech_at = anchors[-1]
    last = spoken[-1] if complete else max(spoken[-1], speech_at + expected[-1] - text_at)
    anchors.append((expected[-1], last))

    clock = np.interp(expected, *np.transpose(anchors))
    span = np.searchsorted(spoken, clock - 1e-9).clip(max=len(spans) - 1)
    return [float(spans[i][1] - spoken[i] + at) for i, at in zip(span, clock, strict=True)]


def _speech_spans(samples: Samples, rate: int) -> list[tuple[float, float]]:
    hop = round(rate * FRAME_S)
    frames = samples[: len(samples) // hop * hop].reshape(-1, hop)
    power = np.einsum("ij,ij->i", frames, frames) / hop
    loud = np.flatnonzero(power > max(1e-6, power.max(initial=0) * 1e-3))
    if not len(loud):
        return []
    gaps = np.flatnonzero(np.diff(loud) > MIN_PAUSE_S / FRAME_S)
    starts, ends = loud[np.r_[0, gaps + 1]], loud[np.r_[gaps, -1]] + 1
    return list(zip(starts * hop / rate, ends * hop / rate, strict=True))


def spoken_s(word: str) -> float:
    """How long a written word takes at a usual rate. Emoji and Markdown take no time."""
    tokens = _TOKEN.findall(_LINK_TARGET.sub("", word).lstrip("#"))
    return sum(map(_token_s, tokens))


def _token_s(token: str) -> float:
    if token[0].isdecimal():
        return _number_s(token.replace(",", ""))
    if not token[0].isalpha():
        return 0.3 if token in "./@&+" else 0.45
    if unicodedata.east_asian_width(token[0]) == "W":
        return 0.19 * len(token)  # Chinese, Japanese and Korean write a syllable as one character.
    plain = unicodedata.normalize("NFKD", token).encode("ascii", "ignore").decode().lower()
    if not plain:
        return 0.075 * len(token)
    syllables = len(_VOWELS.findall(plain.removesuffix("e"))) or len(_VOWELS.findall(plain))
    if not syllables or (token.isupper() and 1 < len(token) < 5):
        return 0.19 * len(token)  # Spelled out.
    return SYLLABLE_S * syllables + LETTER_S * len(plain)


def _number_s(digits: str) -> float:
    """Each digit but zero is a word, and so is each "hundred" and "thousand"."""
    if digits[0] == "0" or len(digits) > 12:
        return 0.33 * len(digits)
    places = [place for place, digit in enumerate(reversed(digits)) if digit != "0"]
    scales = sum(place % 3 == 2 for place in places) + len({place // 3 for place in places} - {0})
    return 0.33 * len(places) + 0.4 * scales
