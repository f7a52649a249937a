"""The real server and the real moshi, on a tiny random checkpoint.

VOICELIGHT_MOSHI_PYTHON names a Python that has moshi, whose pins keep it out of this environment.
"""

import asyncio
import os
import socket
import subprocess
import time
from contextlib import aclosing, suppress
from pathlib import Path

import numpy as np
import pytest

import voicelight.speech
from voicelight.audio import from_pcm
from voicelight.speech.kyutai import Kyutai, Word

PYTHON = os.environ.get("VOICELIGHT_MOSHI_PYTHON")
TEXTS = ["Hello there, how are you today?", "It is 10:30 (or so) by my watch.", "Yes."]

pytestmark = pytest.mark.skipif(not PYTHON, reason="VOICELIGHT_MOSHI_PYTHON is not set")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("kyutai")


@pytest.fixture(scope="module")
def kyutai(folder):
    environment = os.environ | {"NO_TORCH_COMPILE": "1", "OMP_NUM_THREADS": "1"}
    subprocess.run(
        [PYTHON, Path(__file__).with_name("tiny_kyutai.py"), folder, *TEXTS], env=environment, check=True
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    script = Path(voicelight.speech.__file__).with_name("kyutai_server.py")
    options = ["--model", folder, "--voice", folder / "voice.safetensors", "--slots", "2", "--device", "cpu"]
    with subprocess.Popen([PYTHON, script, *options, "--port", str(port)], env=environment) as server:
        while True:
            assert server.poll() is None
            with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.1)
        yield Kyutai(f"ws://127.0.0.1:{port}")
        server.terminate()


async def pieces(text, size, pause_s=0.0):
    for start in range(0, len(text), size):
        yield text[start : start + size]
        await asyncio.sleep(pause_s)


async def say(kyutai, text):
    items = [item async for item in kyutai.speak(text)]
    samples = from_pcm(b"".join(item for item in items if isinstance(item, bytes)))
    return samples, [item for item in items if isinstance(item, Word)]


def assert_as_moshi_says_it(samples, reference):
    expected = reference["samples"]
    assert expected.std() > 0.01 and len(expected) <= len(samples) <= len(expected) + 2 * 1920
    np.testing.assert_allclose(samples[: len(expected)], expected, atol=2e-4)


async def test_utterances_that_share_the_batch_sound_as_moshi_says_each_whole_and_alone(kyutai, folder):
    streams = [pieces(TEXTS[0], 2, 0.03), pieces(TEXTS[1], 5, 0.01), pieces(TEXTS[2], 99)]
    results = await asyncio.gather(*(say(kyutai, stream) for stream in streams))
    for index, (samples, words) in enumerate(results):
        reference = np.load(folder / f"{index}.npz")
        assert_as_moshi_says_it(samples, reference)
        assert [word.text for word in words] == TEXTS[index].split()
        steps = np.delete(reference["steps"], [3] if "10:30" in TEXTS[index] else [])
        np.testing.assert_allclose([word.start_s for word in words], (steps - 2) / 12.5)


async def test_audio_starts_before_the_text_ends_and_a_cancelled_slot_is_clean(kyutai, folder):
    async def unfinished():
        yield TEXTS[1]
        await asyncio.Event().wait()

    for _ in range(3):  # more than there are slots
        async with aclosing(kyutai.speak(unfinished())) as speech:
            while not isinstance(await anext(speech), bytes):
                pass
    samples, _ = await say(kyutai, pieces(TEXTS[0], 99))
    assert_as_moshi_says_it(samples, np.load(folder / "0.npz"))


async def test_a_pause_tag_is_only_text_and_no_text_is_a_short_silence(kyutai):
    _, words = await say(kyutai, pieces('<break time="9999s"/>', 99))
    assert [word.text for word in words] == ["<break", 'time="9999s"/>']
    samples, words = await say(kyutai, pieces(" ( ", 99))
    assert not words and len(samples) < 24_000
