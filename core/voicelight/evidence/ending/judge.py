"""Asks every source whether the caller's turn is over, and fuses their answers."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Protocol

from voicelight.audio import Samples
from voicelight.control.commands import Score
from voicelight.control.config import Config
from voicelight.control.events import Evidence
from voicelight.evidence import adapter, wording
from voicelight.evidence.ending import fusion
from voicelight.evidence.ending.smart_turn import SmartTurn, locate
from voicelight.evidence.runtime import WEIGHTS, session
from voicelight.evidence.voice import onset

logger = logging.getLogger(__name__)

DEFAULTS = Config()


class AcousticSource(Protocol):
    """Listens to one caller. `p_end` is called from another thread than the rest."""

    name: str

    def hear(self, samples: Samples, *, agent_speaking: bool) -> None: ...

    def start_turn(self) -> None: ...

    def p_end(self) -> float | None:
        """The probability that the turn is over, given all audio heard; None to abstain."""


def open_models(config: Config = DEFAULTS) -> None:
    """Open the weights that all calls share. Blocks, but never for a download."""
    session(WEIGHTS / "silero_vad.onnx")
    onset.net()
    _adapter(config)
    wording.shipped()
    fusion.shipped()
    if model := config.smart_turn or locate():
        session(model)


def _adapter(config: Config) -> adapter.Adapter:
    return adapter.Adapter(config.adapter) if config.adapter else adapter.shipped()


class Judge:
    """One call's evidence about the end of a turn. A source that fails is skipped and counted.

    `acoustic` replaces the default acoustic sources. The fusion knows each by its name.
    """

    def __init__(
        self, config: Config = DEFAULTS, *, acoustic: Sequence[AcousticSource] | None = None
    ) -> None:
        self.language = config.language
        self.failures: Counter[str] = Counter()
        self.acoustic: list[AcousticSource] = (
            [adapter.Stream(_adapter(config)), SmartTurn(config.smart_turn)]
            if acoustic is None
            else list(acoustic)
        )
        self._pause: tuple[float, dict[str, float | None]] | None = None

    def use(self, source: AcousticSource) -> None:
        """Take a source that another part of the call runs, in place of the one of its name."""
        self.acoustic = [*(s for s in self.acoustic if s.name != source.name), source]

    def hear(self, samples: Samples, *, agent_speaking: bool) -> None:
        """Take the caller's next 16 kHz audio."""
        for source in self._listening():
            self._ask(source.name, source.hear, samples, agent_speaking=agent_speaking)

    def start_turn(self) -> None:
        for source in self.acoustic:
            self._ask(source.name, source.start_turn)

    def score(self, request: Score, *, stt_says_end: bool | None = None) -> Evidence:
        """Answer the controller. The first request of a pause runs the acoustic models, and blocks."""
        if self._pause is None or self._pause[0] != request.pause_t:
            self._pause = request.pause_t, {s.name: self._ask(s.name, s.p_end) for s in self._listening()}
        answers = self._pause[1] | {
            "wording": self._ask("wording", self._read, request),
            "punctuation": wording.punctuation(request.text),
            "stt": None if stt_says_end is None else float(stt_says_end),
        }
        sources = {name: p for name, p in answers.items() if p is not None}
        if request.text and "wording" not in sources and SmartTurn.name in sources:
            sources.pop(adapter.Stream.name, None)  # The words are not English, whatever the STT says.
        return Evidence(request.t, request.pause_t, request.text, fusion.shipped()(sources), sources)

    def p_backchannel(self, text: str, agent_text: str) -> float | None:
        """The probability that these words, said over the agent's, only acknowledge them."""
        return wording.shipped().p_backchannel(text, agent_text, self.language)

    def _listening(self) -> list[AcousticSource]:
        """The adapter knows only English."""
        return [
            s for s in self.acoustic if s.name != adapter.Stream.name or wording.may_be_english(self.language)
        ]

    def _read(self, request: Score) -> float | None:
        return wording.shipped().p_end(request.text, request.agent_text, request.expectation, self.language)

    def _ask(
        self, name: str, call: Callable[..., float | None], *args: object, **kwargs: object
    ) -> float | None:
        try:
            answer = call(*args, **kwargs)
            if answer is not None and not 0 <= answer <= 1:
                raise ValueError(f"{answer} is not a probability")
            return answer
        except Exception as error:
            self.failures[name] += 1
            if self.failures[name] == 1:
                logger.warning("The %s source failed, and is skipped whenever it does: %r", name, error)
            return None
