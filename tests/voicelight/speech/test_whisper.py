from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from voicelight import audio
from voicelight.speech.whisper import Whisper
from voicelight.training.jsonl import read_rows

RATE = audio.SAMPLE_RATE


@pytest.fixture(scope="module")
def whisper():
    return Whisper()


@pytest.fixture(scope="module")
def orders(data):
    return [audio.read(data / f"audio/coffee-orders/{name}.opus") for name in ("0075d273", "00e09cf0")]


def test_silence_and_noise_have_no_words(whisper):
    noise = np.random.default_rng(0).normal(0, 0.05, 2 * RATE).astype(np.float32)
    assert [whisper.transcribe(samples) for samples in (noise[:0], noise[:1], noise * 0, noise)] == [""] * 4


def test_most_coughs_have_no_words(whisper, data):
    files = [clip["file"] for clip in read_rows(data / "audio/coughs/clips.jsonl", "test")][:5]
    assert [whisper.transcribe(audio.read(data / "audio/coughs" / file)) for file in files].count("") >= 4


def test_threads_get_their_own_transcripts(whisper, orders):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(whisper.transcribe, orders)
    assert "ounce coffee" in first
    assert "triple shot" in second


def test_audio_longer_than_a_window_is_transcribed_to_its_end(whisper, orders):
    text = whisper.transcribe(np.concatenate([orders[0], np.zeros(20 * RATE, np.float32), orders[1]]))
    assert "ounce coffee" in text
    assert "triple shot" in text
