import os
from pathlib import Path

import pytest

import voicelight  # noqa: F401  (before any framework, so that ONNX Runtime's telemetry is off)


def pytest_configure(config):
    config.addinivalue_line("markers", "wordings: a scenario whose cases differ only in what is said")


@pytest.fixture(scope="session")
def data() -> Path:
    """The folder of public corpora that tests with real voices need."""
    folder = os.environ.get("VOICELIGHT_DATA")
    if not folder:
        pytest.skip("VOICELIGHT_DATA is not set")
    return Path(folder)
