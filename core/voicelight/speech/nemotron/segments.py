"""Cuts an RNN-T's endless text into interim and final transcripts, without resetting the model."""

from collections import deque
from dataclasses import dataclass

# An RNN-T writes a word some time after it is said, so it hears this much more before a flush counts.
SETTLE_S = 0.12
QUIET_S = 0.8  # with no flush, text is final once it has not grown for this long
LONGEST = 1000  # characters in one transcript


@dataclass(frozen=True, slots=True)
class Transcript:
    text: str
    final: bool


class Segments:
    """Times are seconds of audio."""

    def __init__(self) -> None:
        self.text = ""
        self._grown_t = 0.0
        self._flushes: deque[float] = deque()
        self._flushing = False

    def flush(self, t: float) -> None:
        """Say that a voice detector had found the speech to be over by `t`."""
        self._flushes.append(t + SETTLE_S)

    def add(self, t: float, more: str) -> list[Transcript]:
        """Take what the model wrote for the chunk that ends at `t`."""
        while self._flushes and self._flushes[0] <= t:
            self._flushes.popleft()
            self._flushing = True
        # A full stop that comes after its sentence was made final would begin the next.
        more = more if self.text else more.lstrip(" .,?!")
        if not more:
            over, self._flushing = self._flushing or t - self._grown_t >= QUIET_S, False
            return self.finish() if over else []
        if " " in more:  # the caller has gone on, and a final now could split a word
            self._flushing = False
        self.text, self._grown_t = self.text + more, t
        finals = []
        if len(self.text) > LONGEST:
            done, _, last = self.text.rpartition(" ")
            finals, self.text = [Transcript(done or last, True)], last if done else ""
        return [*finals, Transcript(self.text.strip(), False)] if self.text else finals

    def finish(self) -> list[Transcript]:
        text, self.text = self.text.strip(), ""
        return [Transcript(text, True)] if text else []
