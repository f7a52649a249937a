import json
import re
import socket
import threading
import wave

import numpy as np
import pytest
import uvicorn
from fastapi.testclient import TestClient
from playwright.sync_api import expect

from benchmarks.rig import speech
from tests.browser import open_page
from voicelight import audio
from voicelight.playout.position import Position
from voicelight_agents.agent import GREETING
from voicelight_agents.demo.server import create_app

WAIT_MS = 90_000


@pytest.fixture
def url(agent):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(create_app(agent), log_level="warning"))
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


def test_a_call_by_microphone(url, server, tmp_path, monkeypatch):
    marks = []
    acknowledge = Position.acknowledge
    monkeypatch.setattr(Position, "acknowledge", lambda self, n: marks.append(n) or acknowledge(self, n))
    server.answer = lambda messages: "It is <b>Paris</b>."
    microphone = tmp_path / "microphone.wav"
    question = audio.resample(speech("What is the capital of France?").samples, audio.SAMPLE_RATE, 48000)
    with wave.open(str(microphone), "wb") as wav:
        wav.setparams((1, 2, 48000, 0, "NONE", ""))
        wav.writeframes(audio.to_pcm(np.pad(question, (6 * 48000, 60 * 48000))))

    flags = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    with open_page(*flags, f"--use-file-for-fake-audio-capture={microphone}") as page:
        page.goto(url)
        page.get_by_role("button", name="Call", exact=True).click()
        expect(page.locator("li.agent").last).to_contain_text("Paris", timeout=WAIT_MS)
        expect(page.locator("li.caller").last).to_contain_text("France")
        expect(page.locator("li.agent .latency").last).to_contain_text(" s")
        for drawn in (".bar.speech", ".bar.speaking", ".estimate", ".flag.commit"):
            expect(page.locator(drawn).first).to_be_attached()
        assert page.locator(".words b").count() == 0
        assert page.evaluate("document.querySelector('audio').currentTime") > 0
        page.get_by_role("button", name="Hang up").click()
        expect(page.get_by_role("status")).to_have_text("The call has ended.")

    assert marks[0] == 0
    assert len(marks) > 5
    assert marks == sorted(marks)


def test_the_synthesised_caller_talks_to_stock_pipecat(url, server):
    with open_page() as page:
        page.goto(url)
        page.get_by_text("Stock Pipecat").click()
        page.get_by_role("button", name="Play a synthesised caller").click()
        expect(page.locator("li.agent").first).to_contain_text(GREETING, timeout=WAIT_MS)
        expect(page.get_by_role("status")).to_contain_text("Stock Pipecat")
        expect(page.locator("li.agent .latency").first).to_be_attached(timeout=WAIT_MS)
    assert re.search(
        "tell|history|telephone", json.dumps([request["messages"] for request in server.requests])
    )


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Origin": "http://127.0.0.1:7860"}, 200),
        ({"Host": "localhost:7860"}, 200),
        ({"Host": "example.com:7860"}, 403),
        ({"Origin": "https://example.com"}, 403),
        ({"Origin": "http://127.0.0.1:8000"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_only_its_own_page_is_served(agent, headers, status):
    client = TestClient(create_app(agent), base_url="http://127.0.0.1:7860", headers=headers)
    assert client.get("/").status_code == status
    assert client.post("/api/call", json={"sdp": ""}).status_code == (400 if status == 200 else 403)


def test_a_malformed_offer_is_refused(agent):
    client = TestClient(create_app(agent), base_url="http://127.0.0.1:7860")
    response = client.post("/api/call", json={"sdp": "v=0\r\nm=audio nonsense"})
    assert response.status_code == 400
    assert "cannot be answered" in response.text
