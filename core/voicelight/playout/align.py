"""Corrects estimated word ends by matching the text's vowels, hisses and stops to the audio.

The spelling gives a rough sequence of sounds, and dynamic programming gives each its stretch of the
audio, near where the estimate put it. Digits and other scripts are sounds of no particular kind.
"""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from voicelight.audio import Samples
from voicelight.playout.estimate import spoken_s, word_ends

FRAME_S = 0.02
REACH = 50  # frames by which the estimate may be wrong
LONGEST = 40  # frames in one sound or pause

_BAND_EDGES_HZ = (100, 500, 3000, 8000)
_SOUNDS = re.compile(r"([aeiouy]+)|(t?ch|sh|ti(?=on)|c(?=[eiy])|[szxj]+)|([mnlrw]+g?)|([tp]h|ck|(.)\5?)")
_UNSOUNDED = re.compile(r"(?<=[aeiou])gh|(?<=[aeiouy][^aeiou])e(?=[ds]?$)")
VOWEL, HISS, HUM, STOP, ANY, PAUSE = range(6)  # the first four are the groups of _SOUNDS
_USUAL_S = np.array([0.08, 0.1, 0.07, 0.07, 0.1, 0.0])
# Each kind's level in each band, in standard deviations from the sentence's mean.
_LEVELS = np.array([[0.5, 0.8, 0.3], [-1.2, -0.8, 1.2], [0.6, 0.0, -0.5], [-0.7, -0.8, -0.3]])
_SPREAD = 0.45  # of a sound's log duration
_PAUSE_COST = 3.0


def aligned_word_ends(words: Sequence[str], samples: Samples, rate: int) -> list[float]:
    """The second at which each written word ends in the audio of a whole sentence."""
    ends_s = word_ends(words, samples, rate, complete=True)
    misfit, spoken = _misfit(samples, rate)
    count = misfit.shape[1] - 1
    kinds, centres = [PAUSE], [0.0]
    last_of_word: list[int] = []
    for word, start_s, end_s in zip(words, [0.0, *ends_s], ends_s, strict=False):
        sounds = _sounds(word)
        kinds += [*sounds, PAUSE]
        centres += [*np.linspace(start_s, end_s, len(sounds) + 1)[1:], end_s]
        last_of_word.append(len(kinds) - 2 if sounds else (last_of_word or [0])[-1])
    usual = _USUAL_S[kinds]
    if not spoken or not usual.any():
        return ends_s
    usual = usual * spoken / usual.sum()

    # Row t of a window holds the LONGEST + 1 frames at which a sound that ends at t may start.
    durations = np.arange(LONGEST, -1, -1)
    lengths = np.log((durations + 0.5) / (usual[:, None] + 0.5)) ** 2 / (2 * _SPREAD**2)
    lengths[usual == 0] = _PAUSE_COST * (durations > 0)
    best = np.full(LONGEST + count + 1, np.inf)
    best[LONGEST] = 0
    before = np.full_like(best, np.inf)
    windows = sliding_window_view(before, LONGEST + 1)
    trail = []
    for kind, centre_s, length in zip(kinds, centres, lengths, strict=True):
        centre = min(round(centre_s / FRAME_S), count)
        first, stop = max(0, centre - REACH), min(count, centre + REACH) + 1
        before[LONGEST:] = best[LONGEST:] - misfit[kind]
        costs = windows[first:stop] + length
        choice = costs.argmin(axis=1)
        best[:] = np.inf
        best[LONGEST + first : LONGEST + stop] = costs.min(axis=1) + misfit[kind, first:stop]
        trail.append((first, durations[choice]))
    totals = best[LONGEST:] + misfit[PAUSE, -1] - misfit[PAUSE]
    if not np.isfinite(totals.min()):
        return ends_s
    ends = [int(totals.argmin())]
    for first, taken in reversed(trail[1:]):
        ends.append(ends[-1] - int(taken[ends[-1] - first]))
    return [ends[-1 - index] * FRAME_S for index in last_of_word]


def _sounds(word: str) -> list[int]:
    plain = unicodedata.normalize("NFKD", word).encode("ascii", "ignore").decode()
    if not re.fullmatch(r"\W*[A-Za-z][a-z'-]*\W*", plain):
        return [ANY] * round(spoken_s(word) / _USUAL_S[ANY])
    letters = _UNSOUNDED.sub("", re.sub("[^a-z]", "", plain.lower()))
    return [(match.lastindex or 0) - 1 for match in _SOUNDS.finditer(letters)]


def _misfit(samples: Samples, rate: int) -> tuple[NDArray[np.float64], int]:
    """How badly each kind of sound fits the audio up to each frame, and how many frames are speech."""
    size = round(rate * FRAME_S)
    frames = samples[: len(samples) // size * size].reshape(-1, size)
    power = np.abs(np.fft.rfft(frames * np.hanning(size))) ** 2
    edges = [round(hz * FRAME_S) for hz in _BAND_EDGES_HZ]
    bands = np.add.reduceat(power[:, : edges[-1]], edges[:-1], axis=1) + 1e-9
    level_db = 10 * np.log10(bands.sum(axis=1) / bands.sum(axis=1).max(initial=1e-9))
    spoken = level_db > -35
    if not spoken.any():
        return np.zeros((PAUSE + 1, 1)), 0
    levels = np.log(bands)
    levels = ((levels - levels[spoken].mean(axis=0)) / (levels[spoken].std(axis=0) + 1e-3)).clip(-2.5, 2.5)
    kinds = np.square(levels - _LEVELS[:, None]).sum(axis=2) / 2
    anything = kinds.min(axis=0) + 0.5 + 2 * ~spoken
    pause = ((level_db + 40) / 3).clip(0, 8)
    misfit = np.vstack([kinds, anything, pause]) / 2  # neighbouring frames say much the same
    return np.pad(misfit.cumsum(axis=1), ((0, 0), (1, 0))), int(spoken.sum())
