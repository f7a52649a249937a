"""How far the judging of the caller's audio is behind the call."""

from collections import deque

LAGGING_S = 0.25
REMEMBERED_FRAMES = 100


class Lag:
    """Audio is dated by its earliest recent arrival, since delay on the way can only make it late."""

    def __init__(self) -> None:
        self.received_s = self.judged_s = 0.0
        self._offsets: deque[float] = deque(maxlen=REMEMBERED_FRAMES)

    def arrived(self, seconds: float, now: float) -> None:
        self.received_s += seconds
        self._offsets.append(now - self.received_s)

    def went_silent(self) -> None:
        """The audio has stopped, as when the caller is muted, so what comes next is not late."""
        self._offsets.clear()

    def waiting_s(self, now: float) -> float:
        """The part of the lag that arose in this process, and not while the line was silent."""
        return now - self.judged_s - self._offsets[0] if self._offsets else 0.0

    def heard_t(self, now: float) -> float | None:
        """The call time up to which audio has been judged, or None if that is about `now`."""
        heard_t = self.judged_s + min(self._offsets) if self._offsets else now
        return heard_t if now - heard_t > LAGGING_S else None
