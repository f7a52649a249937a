"""Holds the agent's audio and lets it out just in time, so that it can still be ducked or kept."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Generic, TypeAlias

import numpy as np

from voicelight.audio import Samples
from voicelight.control import commands as cmd
from voicelight.control import events as ev
from voicelight.playout.position import Position
from voicelight.playout.utterance import Cue, Due, Heard, Utterance

DUCKED = 10 ** (-15 / 20)
FADE_S = 0.015
LONGEST_LEAD_S = 0.07
DEPTH_S = 0.21  # about all that a native audio queue takes without blocking
_STARVED_S = 0.1  # a TTS that has sent nothing for this long will not fill the chunk


@dataclass(frozen=True, slots=True)
class Chunk(Generic[Cue]):
    """Audio to send now. Report its `mark`, if it has one, when it has been written or played.

    `confirmed` says that the listener has promised to report marks.
    """

    samples: Samples
    mark: int | None
    utterance: Utterance[Cue]
    confirmed: bool = False


@dataclass(frozen=True, slots=True)
class Sent(Generic[Cue]):
    """The last of an utterance's audio has been sent."""

    utterance: Utterance[Cue]


@dataclass(frozen=True, slots=True)
class Finished(Generic[Cue]):
    """An utterance has been heard to its end."""

    utterance: Utterance[Cue]


@dataclass(frozen=True, slots=True)
class Recall:
    """Drop what the transport holds, and answer with `rewind`. Only a deep playout asks."""


@dataclass(frozen=True, slots=True)
class Cut:
    """A reply was cut short. History keeps `heard`."""

    t: float
    heard: str
    unheard: str


Output: TypeAlias = Chunk[Cue] | Heard | Due[Cue] | Sent[Cue] | Finished[Cue] | Recall


@dataclass(frozen=True, slots=True)
class Line:
    """What a transport takes.

    `lead_s` is how long before it runs dry the next chunk is sent. That is the price of every duck, so
    it starts small, and grows only while the driver is seen to wake late.

    One that `recalls` can hand audio back. It is kept deep while the gain is full, which rides out a
    stall. A duck then recalls that audio and sends it anew.
    """

    rate: int
    chunk_s: float = 0.02
    lead_s: float = 0.025
    recalls: bool = False


class Playout(Generic[Cue]):
    """A queue of utterances and cues. No I/O and no clock: the driver calls `advance` at `deadline`."""

    def __init__(self, line: Line) -> None:
        self._line, self.rate = line, line.rate
        self.position = Position(line.rate)
        self.deadline = math.inf
        self.expecting = False
        """Whether the LLM may add more."""
        self.replying = False
        """Whether a reply has begun, and not yet been reported as ended."""
        self.held: cmd.Interrupt | None = None
        """Why nothing more is released until `cut`."""
        self._size = round(line.rate * line.chunk_s)
        self._lead_s = line.lead_s
        self._queue: deque[Utterance[Cue] | Due[Cue]] = deque()
        self._gain = self._wanted = 1.0
        self._restart()

    def _restart(self) -> None:
        self._cursor = 0
        self._all_sent = False
        self._interruptible: bool | None = None  # as last reported
        self._seen, self._grew_t = 0, 0.0
        self._audible_until = -math.inf
        self._deep = False
        self._steady_t = -math.inf  # from here on, the transport holds nothing but audio at full gain

    def add_utterance(self, *, interruptible: bool = True, remembered: bool = True) -> Utterance[Cue]:
        utterance: Utterance[Cue] = Utterance(self.rate, interruptible=interruptible, remembered=remembered)
        self._queue.append(utterance)
        self.replying = True
        return utterance

    def open_with(self, samples: Samples, rate: int) -> bool:
        """Put a sound with no words ahead of the reply, unless that already has audio."""
        if self.held or any(utterance.length for utterance in self.utterances):
            return False
        opener = self.add_utterance(remembered=False)
        opener.add_audio(samples, rate)
        opener.close()
        self._queue.rotate()
        return True

    def add_cue(self, cue: Cue) -> None:
        self._queue.append(Due(cue))

    @property
    def utterances(self) -> list[Utterance[Cue]]:
        return [item for item in self._queue if isinstance(item, Utterance)]

    @property
    def playing(self) -> bool:
        return self._cursor > 0

    def expect(self, more: bool) -> None:
        self.expecting = more
        self.replying |= more

    def follow(self, command: cmd.Command) -> None:
        """Fade as the controller has decided. In a pause the audio waits."""
        match command:
            case cmd.Duck() | cmd.Pause() | cmd.Resume():
                self._wanted = {cmd.Duck: DUCKED, cmd.Pause: 0.0, cmd.Resume: 1.0}[type(command)]
            case cmd.Interrupt():
                self.held, self._wanted = command, 1.0
            case cmd.Respond():
                self.expect(True)
                if command.ends_bridge and self.playing and not self.utterances[0].remembered:
                    self.utterances[0].wrap_up(self._cursor)

    @property
    def _target(self) -> float:
        return 0.0 if self.held else self._wanted

    @property
    def silent_t(self) -> float:
        """When the last sound sent so far will have played."""
        return self._audible_until

    def rewind(self, unplayed_s: float, now: float) -> None:
        """The transport has dropped the last `unplayed_s` that it was sent."""
        if self.playing:
            self._cursor = self.position.rewind(unplayed_s, now)
            self._all_sent = False

    def cut(self, now: float) -> tuple[Cut | None, list[Heard], list[Cue]]:
        """Drop all that is interruptible. Returns the cut, the words just heard, and the dropped cues."""
        head = self._queue[0] if self._queue else None
        released: list[Heard | Due[Cue]] = []
        if isinstance(head, Utterance) and head.interruptible:
            taken_back = self.held and self.held.reason == "continuation"
            released = [] if taken_back else head.release(self.position.heard(now))
            self.position.restart(cleared=True)
            self._restart()
        dropped = [u for u in self.utterances if u.interruptible]
        cues = [item.cue for item in released if isinstance(item, Due)]
        kept: deque[Utterance[Cue] | Due[Cue]] = deque()
        for item in self._queue:
            if isinstance(item, Utterance) and item.interruptible:
                cues += item.cues
                item.over = True
            elif isinstance(item, Utterance) or kept:  # cues keep their place behind what is kept
                kept.append(item)
            else:
                cues.append(item.cue)
        self._queue, self.held, self._gain = kept, None, 1.0
        self.expecting, self.replying = False, bool(kept)
        cut = Cut(now, dropped[0].heard, " ".join(u.unheard for u in dropped).strip()) if dropped else None
        return cut, [item for item in released if isinstance(item, Heard)], cues

    def advance(self, now: float) -> Iterator[Output[Cue] | ev.AgentEvent]:
        """Yield all that is due. Lazy, so that what the consumer does about one item affects the next."""
        late_s = now - self.deadline if self.playing else 0.0
        self._lead_s = min(LONGEST_LEAD_S, max(self._line.lead_s, self._lead_s - 0.0005, late_s + 0.01))
        self.deadline = math.inf
        while self._queue:
            head = self._queue[0]
            if isinstance(head, Due):
                if self.held:
                    return
                self._queue.popleft()
                yield head
                continue
            yield from self._send(head, now)
            if self.held or not self._is_head(head):
                return
            heard = self.position.heard(now)
            yield from head.release(heard)
            if not self._is_head(head):
                continue
            if not (head.closed and self._all_sent and heard >= head.end):
                if self._cursor > heard or self._cursor < head.end:
                    self.deadline = min(self.deadline, now + self._size / self.rate)
                return
            self._queue.popleft()
            self.position.restart(cleared=False)
            self._restart()
            head.over = True
            yield Finished(head)
        if self.replying and not (self.expecting or self.held):
            self.replying = False
            yield ev.ReplyEnded(now)

    def _is_head(self, utterance: Utterance[Cue]) -> bool:
        return bool(self._queue) and self._queue[0] is utterance

    def _send(self, head: Utterance[Cue], now: float) -> Iterator[Output[Cue] | ev.AgentEvent]:
        if head.length != self._seen:
            self._seen, self._grew_t = head.length, now
        if self._deep and self._target < 1.0 and head.interruptible:
            self._deep, self._audible_until = False, now + FADE_S + self._size / self.rate
            yield Recall()
        while self._is_head(head) and not self._all_sent:
            target = self._target if head.interruptible or not self.playing else 1.0
            remaining = head.end - self._cursor
            complete = head.closed or head.end < head.length
            if complete and remaining <= 0:
                self._all_sent = True
                yield Sent(head)
                return
            if not self.playing:
                self._gain = target
            paused = self._gain == target == 0
            ahead = self.position.dry_t - now > self._lead_s + 1e-6
            patient = now < self._grew_t + _STARVED_S or (self._deep and ahead)
            starved = remaining < self._size and not complete and patient
            if (paused and (self.held or not self.playing)) or (not paused and (starved or remaining <= 0)):
                self._gain = target if now >= self._audible_until else self._gain
                return
            self._deep |= self._line.recalls and self._gain == target == 1.0 and now >= self._steady_t
            lead_s = max(self._lead_s, DEPTH_S) if self._deep else self._lead_s
            # A fade-out is sent at once: nothing could change it, and the cut is waiting for it.
            if self.position.dry_t - now > lead_s + 1e-6 and not self.held:
                self.deadline = self.position.dry_t - lead_s
                return
            yield self._chunk(head, target, now)
            # A tool may protect the speech that announced it.
            if self._is_head(head) and self._interruptible != head.interruptible:
                self._interruptible = head.interruptible
                yield ev.PlaybackStarted(now, head.interruptible)

    def _chunk(self, head: Utterance[Cue], target: float, now: float) -> Chunk[Cue]:
        """The next chunk, padded with silence. A pause sends silence, so the transport stays open."""
        fade = round(FADE_S * self.rate)
        count = self._size if target else fade if self._gain else 0
        source = head.read(self._cursor, count)
        samples = np.zeros(self._size, np.float32)
        samples[: len(source)] = source
        if self._gain != target:
            samples *= np.interp(np.arange(self._size), [0, fade], [self._gain, target]).astype(np.float32)
        elif target != 1.0:
            samples *= np.float32(target)
        steady = self._gain == target == 1.0
        start, self._cursor, self._gain = self._cursor, self._cursor + len(source), target
        last = len(source) > 0 and (self._cursor >= head.end or not target)
        duration_s = self._size / self.rate
        mark = self.position.send(start, self._cursor, duration_s, now, last=last)
        if not steady:
            self._steady_t = self.position.dry_t
        if len(source):
            self._audible_until = self.position.dry_t - duration_s + len(source) / self.rate
        return Chunk(samples, mark, head, self.position.acknowledged)
