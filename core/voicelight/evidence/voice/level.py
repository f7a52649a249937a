"""How loud the caller is, and whether fainter talk has shown itself to be someone else's."""

import math
import re
from collections import deque

from voicelight.evidence.voice.onset import hops

FAINT_DB = 11  # talk whose peaks stay this far under the caller's usual ones is faint
CROWDED_DB = 3  # while someone else talks, the bar is this much higher
USUAL_PERCENTILE = 85
BLOCK = hops(0.25)  # talk is remembered as the peak of each block
CALM_BLOCKS, CROWD_GONE_BLOCKS = 8, 12  # a silence this long ends a run of talk, and a crowded one
LONGEST_BLOCKS, LONGEST_OVER_REPLY_BLOCKS = 180, 48  # of nothing but faint talk
# A run is written with a letter for each block: Loud as usual, middling, faint, or a dot for silence.
# This is a second of faint talk on both sides of the caller.
_TWO_VOICES = re.compile(r"(?>.*?(?:f\.*){4})(?>.*?L.*?L).*?(?:f\.*){4}")


class CallerLevel:
    """A caller who has become quieter says something and waits for the answer; a television talks on.

    So faint talk is the caller's, and sets their level when it ends, unless it goes on around the caller's
    usual voice, holds up a reply for 12 s, or lasts for 45 s. The line is then `crowded` until it ends.
    """

    def __init__(self) -> None:
        self.crowded = False
        self._levels_db: deque[float] = deque(maxlen=hops(6))
        self._usual_db = self._peak_db = -math.inf
        self._run: deque[float] = deque(maxlen=LONGEST_BLOCKS + CROWD_GONE_BLOCKS)
        self._hops = self._learnt = 0

    def is_loud(self, level_db: float) -> bool:
        return level_db > self._usual_db - FAINT_DB + CROWDED_DB * self.crowded

    def caller_spoke(self, level_db: float) -> None:
        self._levels_db.append(level_db)
        self._learnt += 1
        if self._learnt % hops(0.5) == 0:
            self._usual_db = sorted(self._levels_db)[len(self._levels_db) * USUAL_PERCENTILE // 100]

    def step(self, level_db: float, *, voiced: bool, replying: bool) -> None:
        self._hops += 1
        self._peak_db = max(self._peak_db, level_db if voiced else -math.inf)
        if self._hops % BLOCK:
            return
        self._run.append(self._peak_db)
        self._peak_db = -math.inf
        run = "".join(map(self._letter, self._run))
        if not run.endswith("." * (CROWD_GONE_BLOCKS if self.crowded else CALM_BLOCKS)):
            faint = re.split("[Lm]", run)[-1].strip(".")
            longest = LONGEST_OVER_REPLY_BLOCKS if replying else LONGEST_BLOCKS
            self.crowded |= len(faint) >= longest or bool(_TWO_VOICES.match(run))
            return
        if "f" in run and not ("L" in run or self.crowded):
            self._usual_db = max(self._run) - CROWDED_DB
            self._levels_db.clear()
        self.crowded = False
        self._run.clear()

    def _letter(self, peak_db: float) -> str:
        if peak_db == -math.inf:
            return "."
        return "L" if peak_db > self._usual_db - CROWDED_DB else "m" if self.is_loud(peak_db) else "f"
