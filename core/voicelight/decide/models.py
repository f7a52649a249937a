"""Opens models by name, once per process. Nothing heavy is imported until one is needed."""

import json
import os
from functools import cache
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

from voicelight.audio import Samples
from voicelight.decide.engine import Engine

if TYPE_CHECKING:
    from voicelight.speech.whisper import Whisper

DEFAULT = "google/flan-t5-base"
RECOGNISER = "openai/whisper-base"
CONNECTOR = Path(__file__).with_name("weights")
"""The connector that ships, from Whisper tiny to the default's LLM. It is for experiments on the voice."""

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
    if "://" in model:
        raise ValueError("for a server, pass an engine of voicelight.decide.servers in place of its address")
    if model == DEFAULT or _config(model).get("model_type") == "t5":
        from voicelight.decide.embedded import Embedded

        return Embedded(model)
    from voicelight.decide.loader import load

    return load(model)


def _config(model: str) -> dict[str, object]:
    from huggingface_hub import hf_hub_download

    path = Path(model, "config.json") if Path(model).is_dir() else Path(hf_hub_download(model, "config.json"))
    return dict(json.loads(path.read_bytes()))


@cache
def _whisper() -> "Whisper":
    from voicelight.speech.whisper import Whisper

    return Whisper(RECOGNISER, threads=min(os.cpu_count() or 1, 4))
