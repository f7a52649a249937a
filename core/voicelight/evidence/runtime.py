"""Model files, opened once per process and shared by every call."""

from functools import cache
from pathlib import Path
from threading import Lock

import onnxruntime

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
