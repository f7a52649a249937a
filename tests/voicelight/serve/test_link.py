"""A call's evidence through the server, and without it."""

import asyncio
from collections import Counter

import numpy as np
import pytest

from benchmarks.rig import speech
from benchmarks.servers import free_port
from voicelight import Config
from voicelight.audio import from_pcm, to_pcm
from voicelight.evidence import adapter
from voicelight.evidence.client import link as remote
from voicelight.evidence.ending.smart_turn import SmartTurn
from voicelight.serve import settings, streams

PIECE = 320


class Caller:
    """Says the same to sources behind a link and to sources of its own."""

    def __init__(self, url):
        self.failures = Counter()
        self.link = remote.Link(Config(server=url), self.failures)
        self.twin = adapter.Stream(background=False)
        self.served = self.link.serve([self.twin, SmartTurn()])
        self.local = [adapter.Stream(background=False), SmartTurn()]
        self.task = asyncio.create_task(self.link.run())

    @property
    def connected(self):
        return bool(self.link.connection and self.link.connection.usable)

    def say(self, text, *, over_agent=0):
        """Takes under three seconds of audio, which a call may send at once."""
        audio = from_pcm(to_pcm(speech(0.1, text, 0.2).samples))
        for number, at in enumerate(range(0, len(audio), PIECE)):
            for source in self.served + self.local:
                source.hear(audio[at : at + PIECE], agent_speaking=number < over_agent)

    def start_turn(self):
        for source in self.served + self.local:
            source.start_turn()

    async def agrees(self, within=0.03):
        for served, local in zip(self.served[1:], self.local, strict=True):
            assert await asyncio.to_thread(served.p_end) == pytest.approx(local.p_end(), abs=within)


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


@pytest.fixture
async def dial(monkeypatch):
    for name in ("CONNECT_S", "EVIDENCE_PATIENCE_S", "ANSWER_PATIENCE_S"):
        monkeypatch.setattr(remote, name, 30)
    callers = []
    yield lambda url: callers.append(Caller(url)) or callers[-1]
    for caller in callers:
        caller.task.cancel()
    await asyncio.gather(*(caller.task for caller in callers), return_exceptions=True)


async def test_served_evidence_is_what_the_call_would_have_found(start, dial, token):
    server = await start(tick_ms=0)
    caller = dial(server.url)
    await until(lambda: caller.connected)
    caller.say("Hello there.", over_agent=17)
    await caller.agrees()
    caller.start_turn()
    caller.say("I would like to, um,")
    await caller.agrees()
    assert await server.metric("batch_size_count", model="smart_turn") == 2
    assert not caller.failures and caller.twin.consumed == caller.twin.waiting == 0
    caller.task.cancel()
    await server.reaches(0, "streams")


async def test_the_call_takes_over_in_mid_turn_and_later_goes_back(start, dial, monkeypatch, caplog):
    monkeypatch.setattr(remote, "FIRST_RETRY_S", 0.02)
    monkeypatch.setattr(settings, "BURST_S", 60)
    server = await start(port=(port := free_port()), tick_ms=0)
    caller = dial(server.url)
    await until(lambda: caller.connected)
    caller.say("Hello there.")
    await caller.agrees()
    caller.start_turn()
    caller.say("I would like to, um,")
    await server.stack.aclose()
    await until(lambda: not caller.connected)
    await caller.agrees()
    assert caplog.text.count("Judging turns locally") == 1 and "the server has stopped" in caplog.text

    server = await start(port=port, tick_ms=0)
    await server.reaches(1, "streams")
    caller.say("Hello there.")
    assert not caller.connected, "the server has not heard enough to take over"
    for _ in range(40):
        for source in caller.served + caller.local:
            source.hear(np.zeros(4000, np.float32), agent_speaking=False)
        await until(lambda: caller.link.connection._heard - caller.link.connection._covered < 1280)
    assert caller.connected
    caller.say("I would like to, um,")
    await caller.agrees(within=0.15)
    assert await server.metric("batch_size_count", model="smart_turn") == 1


@pytest.mark.parametrize("noticed", ["in a pause", "while the caller talks"])
async def test_a_server_that_stalls_is_left(start, dial, monkeypatch, caplog, noticed):
    monkeypatch.setattr(streams.Call, "_step", lambda _: asyncio.Event().wait())
    monkeypatch.setattr(remote, "EVIDENCE_PATIENCE_S", 0.05)
    caller = dial((await start()).url)
    await until(lambda: caller.connected)
    for _ in range(1 if noticed == "in a pause" else 4):
        caller.say("Hello there.")
    assert caller.connected == (noticed == "in a pause")
    await caller.agrees()
    await until(lambda: "it was too slow" in caplog.text)


async def test_a_refused_token_is_reported_but_not_shown(start, dial, token, monkeypatch, caplog):
    server = await start()
    monkeypatch.setenv("VOICELIGHT_TOKEN", f"not-{token}")
    caller = dial(server.url)
    await until(lambda: caller.failures)
    caller.say("Hello there.")
    await caller.agrees()
    assert "status 401; check VOICELIGHT_TOKEN" in caplog.text and token not in caplog.text


def test_a_users_own_smart_turn_stays_in_the_call(tmp_path):
    config = Config(server="http://127.0.0.1:8790", smart_turn=tmp_path / "tuned.onnx")
    own = SmartTurn(config.smart_turn)
    assert own in remote.Link(config, Counter()).serve([own])
