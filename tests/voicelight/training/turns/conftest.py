import json
import wave

import numpy as np
import pytest
from typer.testing import CliRunner

from benchmarks.rig.voices import CALLER, RATE, synthesise
from voicelight.audio import SAMPLE_RATE, resample, to_pcm
from voicelight.cli import app


@pytest.fixture(scope="session")
def lay():
    """Puts (start, text) lines on one channel, over faint noise."""

    def lay(lines, seconds, voice=CALLER):
        audio = np.random.default_rng(len(voice)).normal(0, 1e-4, round(seconds * SAMPLE_RATE))
        for start, text in lines:
            said = synthesise(text, voice)
            samples = resample(said.samples[round(said.words[0].start * RATE) :], RATE)
            audio[round(start * SAMPLE_RATE) :][: len(samples)] += samples
        return audio.astype(np.float32)

    return lay


@pytest.fixture(scope="session")
def save():
    def save(path, *channels):
        path.parent.mkdir(parents=True, exist_ok=True)
        with wave.open(str(path), "wb") as file:
            file.setparams((len(channels), 2, SAMPLE_RATE, 0, "NONE", ""))
            file.writeframes(to_pcm(np.stack(channels, axis=1).ravel()))
        return path

    return save


@pytest.fixture(scope="session")
def voicelight():
    def run(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout) if "--json" in arguments else result.stdout

    return run
