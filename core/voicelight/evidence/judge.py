"""Asks every source whether the caller's turn is over, and fuses their answers."""

import logging
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from voicelight.audio import Samples
from voicelight.control.commands import Score
from voicelight.control.events import Evidence
from voicelight.evidence.runtime import WEIGHTS, session
from voicelight.evidence.smart_turn import SmartTurn, locate

logger = logging.getLogger(__name__)


class AcousticSource(Protocol):
    """Listens to one caller. `p_end` is called from another thread than the rest."""

    name: str

    def hear(self, samples: Samples, *, agent_speaking: bool) -> None: ...

    def start_turn(self) -> None: ...

    def p_end(self) -> float | None:
        """The probability that the turn is over, given all audio heard; None to abstain."""


def load(smart_turn: Path | None = None) -> None:
    """Open the weights that all calls share. Blocks, but never for a download."""
    session(WEIGHTS / "silero_vad.onnx")
    if model := smart_turn or locate():
        session(model)


class Judge:
    """One call's evidence about the end of a turn. A source that fails is skipped and counted."""

    def __init__(self, *, language: str = "en", smart_turn: Path | None = None) -> None:
        self.language = language
        self.failures: Counter[str] = Counter()
        self.acoustic: list[AcousticSource] = [SmartTurn(smart_turn)]
        self._pause: tuple[float, dict[str, float | None]] | None = None

    def hear(self, samples: Samples, *, agent_speaking: bool) -> None:
        """Take the caller's next 16 kHz audio."""
        for source in self.acoustic:
            self._ask(source.name, source.hear, samples, agent_speaking=agent_speaking)

    def start_turn(self) -> None:
        for source in self.acoustic:
            self._ask(source.name, source.start_turn)

    def score(self, request: Score, *, stt_says_end: bool | None = None) -> Evidence:
        """Answer the controller. The first request of a pause runs the acoustic models, and blocks."""
        if self._pause is None or self._pause[0] != request.pause_t:
            self._pause = request.pause_t, {s.name: self._ask(s.name, s.p_end) for s in self.acoustic}
        sources = {name: p for name, p in self._pause[1].items() if p is not None}
        p_end = 0.15 + 0.7 * sources.get("smart_turn", 0.5)
        return Evidence(request.t, request.pause_t, request.text, p_end, sources)

    def p_backchannel(self, text: str, agent_text: str) -> float | None:
        """The probability that these words, said over the agent's, only acknowledge them."""
        return None

    def _ask(
        self, name: str, call: Callable[..., float | None], *args: object, **kwargs: object
    ) -> float | None:
        try:
            return call(*args, **kwargs)
        except Exception as error:
            self.failures[name] += 1
            if self.failures[name] == 1:
                logger.warning("The %s source failed, and is skipped whenever it does: %r", name, error)
            return None
