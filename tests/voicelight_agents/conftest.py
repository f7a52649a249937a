import json
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from voicelight import Config
from voicelight.speech.whisper import Whisper
from voicelight_agents.agent import Agent
from voicelight_agents.models.endpoint import Endpoint
from voicelight_agents.models.piper import Piper
from voicelight_agents.tools import CALCULATOR, CLOCK


class Server(ThreadingHTTPServer):
    """An OpenAI-compatible API at /v1, and SearXNG at /search."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = deque()
        # From the request's messages to text, a (tool, arguments) pair, or an HTTP status.
        self.answer = lambda messages: "Very well."
        self.search = (200, {"results": []})


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        address = urlsplit(self.path)
        self.server.requests.append({"path": address.path, **parse_qs(address.query)})
        status, body = self.server.search
        self.send(status, "application/json", body if isinstance(body, str) else json.dumps(body))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append({**request, "key": self.headers["Authorization"]})
        match self.server.answer(request["messages"]):
            case int(status):
                return self.send(status, "application/json", '{"error": {"message": "no such model"}}')
            case str(text):
                delta = {"content": text}
            case (name, arguments):
                function = {"name": name, "arguments": json.dumps(arguments)}
                call = {"index": 0, "id": f"call{len(self.server.requests)}", "function": function}
                delta = {"tool_calls": [call]}
        chunk = json.dumps({"choices": [{"index": 0, "delta": delta}]})
        return self.send(200, "text/event-stream", f"data: {chunk}\n\ndata: [DONE]\n\n")

    def send(self, status, content_type, body):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def whisper():
    return Whisper()


@pytest.fixture(scope="session")
def piper():
    return Piper("en_US-ljspeech-medium")


@pytest.fixture
def agent(whisper, piper, server):
    """Real ears and voice, and an LLM that `server.answer` scripts."""
    llm = Endpoint(f"{server.url}/v1", "scripted")
    return Agent(whisper, llm, piper, (CALCULATOR, CLOCK), Config(speculation="always"))
