"""Runs models without PyTorch. Files are opened once per process, and shared by every call."""

from functools import cache
from math import log, tanh
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import onnxruntime

from voicelight.audio import Samples

WEIGHTS = Path(__file__).with_name("weights")

_opening = Lock()


def session(path: Path) -> onnxruntime.InferenceSession:
    """A model that runs on the calling thread alone, so that many calls can share the cores."""
    with _opening:
        return _open(path)


@cache
def _open(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def read_weights(path: Path, *, version: int) -> dict[str, Any]:
    """The arrays of an .npz file that one of our trainers wrote."""
    with np.load(path, allow_pickle=False) as file:
        arrays = dict(file)
    if arrays.pop("version", None) != version:
        raise ValueError(f"{path} is not in version {version} of its format: train it again")
    return arrays


def linear(weights: dict[str, Samples], name: str, x: Samples) -> Samples:
    return weights[f"{name}.weight"] @ x + weights[f"{name}.bias"]


def gru(weights: dict[str, Samples], x: Samples, state: Samples | None) -> Samples:
    """One step of a `torch.nn.GRU` that was saved under the name "gru"."""
    recurrent = weights["gru.weight_hh_l0"]
    state = np.zeros_like(recurrent[0]) if state is None else state
    new = (weights["gru.weight_ih_l0"] @ x + weights["gru.bias_ih_l0"]).reshape(3, -1)
    old = (recurrent @ state + weights["gru.bias_hh_l0"]).reshape(3, -1)
    reset, keep = np.tanh((new[:2] + old[:2]) / 2) / 2 + 0.5
    candidate = np.tanh(new[2] + reset * old[2])
    return np.asarray(candidate + keep * (state - candidate))


def logistic(x: float) -> float:
    """Written with tanh, which cannot overflow."""
    return tanh(x / 2) / 2 + 0.5


def logit(p: float, margin: float = 1e-3) -> float:
    p = min(max(p, margin), 1 - margin)
    return log(p / (1 - p))
