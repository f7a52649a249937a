"""Smart Turn v3 (Daily, BSD-2-Clause): does the last 8 s of a turn sound finished?"""

import logging
from collections import deque
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from threading import Lock, Thread

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voicelight.audio import SAMPLE_RATE, Samples
from voicelight.evidence.runtime import session
from voicelight.evidence.spectrum import hann, mel_filters

logger = logging.getLogger(__name__)

REPOSITORY, FILE = "pipecat-ai/smart-turn-v3", "smart-turn-v3.2-cpu.onnx"
SPAN = 8 * SAMPLE_RATE
# A turn is announced some time after its first sound.
LEAD_IN = SAMPLE_RATE
WINDOW, HOP = 400, 160
HANN, MEL = hann(WINDOW), mel_filters(80, WINDOW)

_found: list[Path] = []
_searching = Lock()


def locate() -> Path | None:
    """Pipecat's copy of the model, else the hub's. None while it downloads, or if it cannot."""
    with _searching:
        _search()
    return _found[0] if _found else None


def download() -> None:
    """Fetch the one model that is not in the package, unless it is here already."""
    from huggingface_hub import hf_hub_download

    if not locate():
        hf_hub_download(REPOSITORY, FILE)


@cache
def _search() -> None:
    pipecat = find_spec("pipecat")
    for folder in (pipecat and pipecat.submodule_search_locations) or ():
        if (path := Path(folder, "audio/turn/smart_turn/data", FILE)).is_file():
            _found.append(path)
            return
    Thread(target=_download, name="smart-turn-download", daemon=True).start()


def _download() -> None:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(REPOSITORY, FILE)
        _found.append(Path(cached if isinstance(cached, str) else hf_hub_download(REPOSITORY, FILE)))
    except Exception as error:
        logger.warning("Turns will be judged without Smart Turn: %s did not download (%r)", REPOSITORY, error)


def log_mel(samples: Samples) -> Samples:
    """Whisper's features of the last 8 s, as [80, 800]."""
    span = np.pad(samples[-SPAN:], (max(SPAN - len(samples), 0), 0))
    span = (span - span.mean()) / np.sqrt(span.var() + 1e-7)
    frames = sliding_window_view(np.pad(span, WINDOW // 2, "reflect"), WINDOW)[::HOP][:-1]
    # einsum keeps to this thread, where a matrix product would wake BLAS's whole pool.
    power = np.einsum("tf,fm->mt", np.abs(np.fft.rfft(frames * HANN)) ** 2, MEL)
    logs = np.log10(np.maximum(power, 1e-10))
    return np.asarray(np.maximum(logs, logs.max() - 8) / 4 + 1, np.float32)


def predict(samples: Samples, model: Path) -> float:
    """The probability that a turn which sounds like this is over."""
    (p_end,) = session(model).run(None, {"input_features": log_mel(samples)[None]})
    return float(p_end.item())


class SmartTurn:
    """One caller's recent audio, as an acoustic source for the judge."""

    name = "smart_turn"

    def __init__(self, model: Path | None = None) -> None:
        self._model = model
        self._lock = Lock()
        self._chunks: deque[Samples] = deque()
        self._kept = 0
        self._turn = SPAN

    def hear(self, samples: Samples, *, agent_speaking: bool) -> None:
        with self._lock:
            self._chunks.append(samples[-SPAN:].copy())
            self._kept += len(self._chunks[-1])
            self._turn += len(samples)
            while self._kept - len(self._chunks[0]) >= SPAN:
                self._kept -= len(self._chunks.popleft())

    def start_turn(self) -> None:
        with self._lock:
            self._turn = LEAD_IN

    def p_end(self) -> float | None:
        with self._lock:
            chunks, turn = list(self._chunks), self._turn
        model = self._model or locate()
        return predict(np.concatenate(chunks)[-turn:], model) if model and chunks else None
