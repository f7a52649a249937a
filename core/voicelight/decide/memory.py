"""What a decider is shown of a call besides the turn's words: its audio, and what was said before."""

import re
from collections import deque
from threading import Lock

import numpy as np

from voicelight.audio import SAMPLE_RATE, Samples
from voicelight.control import commands as cmd
from voicelight.control import events as ev
from voicelight.observe.eventlog import Record

LONGEST_AUDIO_S = 30
LEAD_S = 0.2
LONGEST_CONTEXT = 6_000  # characters
SHORT_TURN = 3  # words


class Memory:
    """Gets the audio as one of the judge's acoustic sources, which never has an opinion."""

    name = "decider"

    def __init__(self) -> None:
        self.whole_call = False
        self._lines: list[str] = []
        self._agent_words: deque[str] = deque(maxlen=200)
        self._chunks: deque[Samples] = deque()
        self._samples = 0
        self._lock = Lock()
        self._speech_t = self._committed_t = 0.0
        self._turn_t: float | None = None

    def see(self, record: Record) -> None:
        match record:
            case ev.WordHeard():
                self._agent_words.append(record.word)
            case ev.SpeechStarted():
                self._speech_t = record.t - record.ago_s
            case cmd.StartTurn() if self._turn_t is None:
                self._turn_t = self._speech_t
            case cmd.TakeBack():
                self._turn_t = self._committed_t
                del self._lines[-1:]
            case cmd.Abandon():
                self._turn_t = None

    def add_turn(self, text: str) -> None:
        self._committed_t, self._turn_t = self._turn_t or 0.0, None
        self._lines = [*self._dialogue(), f"User: {text}"]
        self._agent_words.clear()
        if sum(map(len, self._lines)) > LONGEST_CONTEXT:
            # Half at a time: dropping a line every turn would spoil the cached prefix every turn.
            del self._lines[: len(self._lines) // 2 + 1]

    def context(self, text: str) -> str:
        """A model that reads the context again for each question is small, and easily misled by it.

        It is shown only the agent's last sentence, and only where the turn is too short to stand alone.
        """
        lines = self._dialogue()
        if self.whole_call:
            return "\n".join(lines)
        if not lines or not lines[-1].startswith("Assistant: ") or len(text.split()) > SHORT_TURN:
            return ""
        sentences = re.split(r"(?<=[.!?])\s+", lines[-1].removeprefix("Assistant: "))
        return f'The assistant said: "{sentences[-1]}"'

    def audio(self, now: float) -> Samples | None:
        """The turn so far or, outside a turn, the latest speech. None unless the decider hears."""
        with self._lock:
            chunks = list(self._chunks)
        seconds = now - (self._speech_t if self._turn_t is None else self._turn_t) + LEAD_S
        return np.concatenate(chunks)[-round(seconds * SAMPLE_RATE) :] if chunks else None

    def _dialogue(self) -> list[str]:
        return (
            [*self._lines, f"Assistant: {' '.join(self._agent_words)}"] if self._agent_words else self._lines
        )

    def hear(self, samples: Samples, *, agent_speaking: bool) -> None:
        with self._lock:
            self._chunks.append(samples)
            self._samples += len(samples)
            while self._samples > LONGEST_AUDIO_S * SAMPLE_RATE:
                self._samples -= len(self._chunks.popleft())

    def start_turn(self) -> None:
        pass

    def p_end(self) -> None:
        return None
