"""How much of the audio that was sent has been heard."""

import logging
import math
from collections import deque
from dataclasses import dataclass

logger = logging.getLogger(__name__)

MARK_EVERY_S = 0.08
ACK_TIMEOUT_S = 5.0


@dataclass(slots=True)
class _Span:
    """A chunk on its way: its place in the utterance, and when the clock expects it to play."""

    start: int
    end: int
    starts_t: float
    ends_t: float
    mark: int | None


class Position:
    """Follows the listener's acknowledgements of marks if there are any, and the clock if not."""

    def __init__(self, rate: int) -> None:
        self._rate = rate
        self._spans: deque[_Span] = deque()
        self._heard = 0
        self._mark = 0
        self._unmarked_s = 0.0
        self.acknowledged = False
        """Whether the listener is reporting what it has played."""
        self.dry_t = -math.inf
        """When the transport will have played all that it was sent."""

    def send(self, start: int, end: int, duration_s: float, now: float, *, last: bool) -> int | None:
        """Record a chunk. Returns the mark that should follow it, if one is due."""
        starts_t = max(now, self.dry_t)
        self.dry_t = starts_t + duration_s
        self._unmarked_s += duration_s
        mark = None
        if last or self._unmarked_s > MARK_EVERY_S - 1e-6:
            self._unmarked_s = 0.0
            self._mark = mark = self._mark + 1
        self._spans.append(_Span(start, end, starts_t, self.dry_t, mark))
        return mark

    def written(self, mark: int, now: float) -> None:
        """The transport has only now got to `mark`. If that is late, so is all that follows."""
        span = next((span for span in self._spans if span.mark == mark), None)
        if span and (late_s := now - span.ends_t) > 0.02:
            self.delay(late_s)

    def delay(self, seconds: float) -> None:
        """All that was sent plays this much later than the clock expected."""
        for span in self._spans:
            span.starts_t += seconds
            span.ends_t += seconds
        self.dry_t += seconds

    def rewind(self, unplayed_s: float, now: float) -> int:
        """Forget the last `unplayed_s` that was sent. Returns where the transport had got to."""
        self._heard = self.by_clock(self.dry_t - unplayed_s)
        self._spans.clear()
        self.dry_t = now
        return self._heard

    def acknowledge(self, mark: int) -> None:
        """The listener has played up to `mark`; 0 promises such reports. Stale marks say nothing."""
        if mark == 0 or any(span.mark == mark for span in self._spans):
            self.acknowledged = True
            while mark and self._spans:
                span = self._spans.popleft()
                self._heard = max(self._heard, span.end)
                if span.mark == mark:
                    break

    def heard(self, now: float) -> int:
        if self.acknowledged and self._spans and now > self._spans[0].ends_t + ACK_TIMEOUT_S:
            logger.warning("The listener has stopped acknowledging playback; going by the clock")
            self.acknowledged = False
        if not self.acknowledged:
            self._heard = max(self._heard, self.by_clock(now))
            # Kept a little longer, since `written` may yet show that they were late.
            while len(self._spans) > 1 and self._spans[0].ends_t < now - 1.0:
                self._spans.popleft()
        return self._heard

    def by_clock(self, now: float) -> int:
        span = next((span for span in reversed(self._spans) if span.starts_t <= now), None)
        if span is None:
            return self._heard
        return min(span.end, span.start + round((now - span.starts_t) * self._rate))

    def restart(self, *, cleared: bool) -> None:
        """Begin another utterance. `cleared` says that the transport has dropped what it held."""
        self._spans.clear()
        self._heard = 0
        if cleared:
            self.dry_t = -math.inf
