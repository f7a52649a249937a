"""Opens models by name, once per process. Nothing heavy is imported until one is needed."""

from functools import cache
from threading import Lock
from typing import TYPE_CHECKING

from voicelight.audio import Samples
from voicelight.decide.engine import Engine

if TYPE_CHECKING:
    from voicelight.speech.whisper import Whisper

DEFAULT = "google/flan-t5-base"
RECOGNISER = "openai/whisper-base"

_opening = Lock()


def open_engine(model: str) -> Engine:
    with _opening:
        return _engine(model)


def transcribe(samples: Samples) -> str:
    with _opening:
        whisper = _whisper()
    return whisper.transcribe(samples)


@cache
def _engine(model: str) -> Engine:
    from voicelight.decide.embedded import Embedded

    return Embedded(model)


@cache
def _whisper() -> "Whisper":
    from voicelight.speech.whisper import Whisper

    return Whisper(RECOGNISER, threads=2)
