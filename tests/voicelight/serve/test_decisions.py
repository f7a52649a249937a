"""`POST /v1/decide` and its client."""

import asyncio
import base64
import io
import threading

import httpx
import numpy as np
import pytest

from benchmarks.servers import free_port
from voicelight.decide import Choice, Decider, Score, YesNo, models
from voicelight.decide.engine import Reading
from voicelight.decide.remote import RemoteDecider
from voicelight.decide.wire import answers_to_json
from voicelight.evidence.client import wire
from voicelight.serve import settings

DONE = {"done": {"type": "yes_no", "text": "Is that all?"}}
QUESTIONS = {
    "intent": Choice("What is it about?", {"refund": "money back", "parcel": "a delivery"}),
    "human": YesNo("A person?", abstain_below=0.6),
    "stars": Score("How happy?", 5),
    "urgency": Score("How urgent?", ["low", "high"]),
}


class Gated:
    """An engine that a test can hold up. Its answers change with every part of the turn."""

    name, hears, width = "gated", True, 10

    def __init__(self):
        self.batches, self.running, self.open = [], threading.Event(), threading.Event()
        self.open.set()

    def read(self, jobs):
        self.batches.append([job.text for job in jobs])
        self.running.set()
        self.open.wait(30)
        if any(job.text == "too long" for job in jobs):
            raise ValueError("the prompt is too long")
        if any(job.text == "crash" for job in jobs):
            raise ConnectionError("http://engine.internal is down")
        return [[self._reading(job, ask) for ask in job.asks] for job in jobs]

    def _reading(self, job, ask):
        size = len(job.text or "") + 2 * len(job.context) + (0 if job.audio is None else job.audio.sum())
        return Reading(np.sin([size * len(option) for option in ask.options], dtype=float), 0.9)


async def post(server, **body):
    body = {"questions": DONE} | body
    async with server.http.post("/v1/decide", json=body, headers=wire.credentials()) as response:
        return response.status, await response.json()


async def held_up(start, **options):
    engine = Gated()
    engine.open.clear()
    server = await start(decider=Decider(engine), **options)
    first = asyncio.create_task(post(server, text="first"))
    await asyncio.to_thread(engine.running.wait)
    return server, engine, first


async def test_served_answers_are_the_deciders_own(start, token):
    local = Decider(Gated())
    remote = RemoteDecider((await start(decider=local)).url + "/")
    for turn in ({"text": "Où est-il ?", "context": "Hello."}, {"audio": np.full(800, 1 / 64, np.float32)}):
        assert await asyncio.to_thread(remote.decide, QUESTIONS, **turn) == local.decide(QUESTIONS, **turn)
    assert remote.failures == 0


async def test_waiting_calls_share_a_batch_and_one_past_the_queue_is_refused(start):
    server, engine, first = await held_up(start, max_queue=3)
    waiting = [asyncio.create_task(post(server, text=text)) for text in "abc"]
    await server.reaches(3, "waiting", model="decider")
    assert await post(server, text="d") == (503, {"error": "3 requests are waiting"})
    waiting.pop().cancel()
    await server.reaches(2, "waiting", model="decider")
    engine.open.set()
    assert [status for status, _ in await asyncio.gather(first, *waiting)] == [200] * 3
    assert [sorted(batch) for batch in engine.batches] == [["first"], ["a", "b"]]


async def test_a_request_that_the_model_cannot_take_fails_alone(start):
    server, engine, first = await held_up(start)
    waiting = asyncio.gather(post(server, text="too long"), post(server, text="fine"), first)
    await server.reaches(2, "waiting", model="decider")
    engine.open.set()
    bad, good, _ = await waiting
    assert bad == (400, {"error": "the prompt is too long"}) and good[0] == 200
    assert await post(server, text="crash") == (500, {"error": "the decider failed"})


async def test_a_drain_finishes_the_decisions_that_it_has(start):
    server, engine, first = await held_up(start, drain_s=600)
    drain = asyncio.create_task(server.service.drain())
    assert await post(server, text="late") == (503, {"error": "the server is stopping"})
    assert not drain.done()
    engine.open.set()
    await asyncio.wait_for(drain, 30)
    assert (await first)[0] == 200


def choices(questions, options):
    question = {"type": "choice", "text": "Which?", "options": [*map(str, range(options))]}
    return {"text": "Hi", "questions": dict.fromkeys(map(str, range(questions)), question)}


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ({}, 400, "nothing to decide about"),
        ({"txt": "Hi"}, 400, "txt: Extra inputs"),
        ({"text": "Hi", "questions": []}, 400, "questions: Input should be a valid dictionary"),
        (choices(1, 1), 400, "needs 2 to"),
        ({"audio": "recording.wav"}, 400, "PCM in base64"),
        ({"audio": base64.b64encode(b"RIFF" + bytes(100)).decode()}, 400, "a file with a header"),
        (choices(65, 2), 413, "at most 64 questions"),
        (choices(3, 400), 413, "at most 1000 options"),
        ({"text": "word " * 5000}, 413, "at most 20000 characters"),
    ],
)
async def test_a_bad_request_is_told_what_is_wrong(start, body, status, message):
    answered, reply = await post(await start(decider=Decider(Gated())), **body)
    assert answered == status and message in reply["error"]


async def test_a_body_that_is_broken_huge_or_stalled_holds_up_nobody(start, monkeypatch):
    server = await start(decider=Decider(Gated()), max_queue=1)
    for data, status in ((b"\xff{", 400), (b"[" * 100_000, 400), (bytes(settings.LARGEST_BODY + 1), 413)):
        async with server.http.post("/v1/decide", data=io.BytesIO(data)) as response:
            assert response.status == status

    async def stalled():
        yield b"{"
        await asyncio.Event().wait()

    monkeypatch.setattr(settings, "UPLOAD_S", 1)
    slow = asyncio.ensure_future(server.http.post("/v1/decide", data=stalled()))
    assert (await post(server, text="Hi"))[0] == 200
    async with await slow as response:
        assert response.status == 408


@pytest.mark.parametrize("trouble", ["gone", "slow", "no decider", "wrong token"])
async def test_the_client_decides_for_itself_when_the_server_does_not(
    start, token, monkeypatch, caplog, trouble
):
    monkeypatch.setattr(models, "open_engine", lambda _: Gated())
    server, engine, first = await held_up(start)
    url = {"gone": f"http://127.0.0.1:{free_port()}", "no decider": (await start()).url}.get(
        trouble, server.url
    )
    if trouble == "slow":
        monkeypatch.setattr("voicelight.decide.remote.PATIENCE_S", 0.1)
    if trouble == "wrong token":
        monkeypatch.setenv("VOICELIGHT_TOKEN", f"not-{token}")
    remote = RemoteDecider(url)
    for _ in range(2):
        answers = await asyncio.to_thread(remote.decide, QUESTIONS, text="Hi")
        assert answers == Decider(Gated()).decide(QUESTIONS, text="Hi")
    engine.open.set()
    await first
    assert remote.failures == 1
    assert "Deciding locally" in caplog.text and token not in caplog.text


def test_with_no_model_of_its_own_the_client_says_so(monkeypatch):
    monkeypatch.setattr(models, "open_engine", lambda _: __import__("not_installed"))
    with pytest.raises(ConnectionError, match=r"made no decision.*decide extra"):
        RemoteDecider(f"http://127.0.0.1:{free_port()}").decide(QUESTIONS, text="Hi")


async def test_a_ray_replica_decides_as_the_plain_server_does(token, monkeypatch):
    ray = pytest.importorskip("voicelight.serve.ray")
    assert ray.build({"max_streams": "50", "decisions": "false", "min_replicas": "1"})
    with pytest.raises(ValueError, match="unknown arguments: port"):
        ray.build({"port": "1"})
    monkeypatch.setattr(models, "open_engine", lambda _: Gated())
    replica = object.__new__(ray.Replica)
    await replica.__init__(settings.Settings())
    transport = httpx.ASGITransport(replica.__serve_build_asgi_app__())
    async with httpx.AsyncClient(transport=transport, headers=wire.credentials()) as http:
        reply = await http.post("http://replica/v1/decide", json={"questions": DONE, "text": "Hi"})
    await replica._service.aclose()
    expected = Decider(Gated()).decide({"done": YesNo("Is that all?")}, text="Hi")
    assert reply.json()["answers"] == answers_to_json(expected)
