"""The evidence WebSocket, as any client sees it."""

import asyncio
import threading
from contextlib import suppress

import aiohttp
import numpy as np
import pytest

from benchmarks.rig import speech
from voicelight.audio import from_pcm, to_pcm
from voicelight.evidence import adapter
from voicelight.evidence.client import wire
from voicelight.evidence.encoder import FRAME
from voicelight.evidence.ending.smart_turn import SmartTurn
from voicelight.serve import settings

SILENCE = wire.pack(np.zeros(FRAME, np.float32), agent_speaking=False)


async def closing(socket):
    while (message := await socket.receive(30)).type is aiohttp.WSMsgType.TEXT:
        pass
    return message.data, message.extra


async def test_batched_streams_each_score_as_they_would_alone(start):
    server = await start(tick_ms=60)
    audio = from_pcm(to_pcm(speech("I would like to change my address, please.").samples))

    async def call(number):
        socket, alone = await server.stream(), adapter.Stream(background=False)
        for step in range(8):
            frame, speaking = audio[(number + step) * FRAME :][:FRAME], step < number
            alone.hear(frame, agent_speaking=speaking)
            await socket.send_bytes(wire.pack(frame, agent_speaking=speaking))
            said = await socket.receive_json()
            assert said["samples"] == (step + 1) * FRAME
            assert said["p_end"] == pytest.approx(alone.p_end(), abs=0.03)
        return said["p_end"]

    assert len(set(await asyncio.gather(*map(call, range(6))))) == 6
    assert await server.metric("batch_size_sum", model="adapter") == 48
    assert await server.metric("batch_size_count", model="adapter") < 48


@pytest.mark.parametrize(
    ("messages", "code", "reason"),
    [
        ([b""], 1008, "one byte"),
        ([b"\0\0"], 1008, "whole 16-bit samples"),
        ([b"RIFF" + bytes(41)], 1008, "0 or 1"),
        (["{not json"], 1008, "start_turn or an ask"),
        (['{"type": "ask", "id": "x"}'], 1008, "start_turn or an ask"),
        ([bytes(wire.LARGEST_MESSAGE + 2)], 1009, "at most 32001 bytes"),
        ([bytes(3 * wire.LARGEST_MESSAGE)], 1009, ""),
        (['{"type": "ask", "id": 1}'] * 200, 1008, "faster than real time"),
    ],
)
async def test_a_bad_stream_is_closed_with_a_reason_and_others_go_on(start, messages, code, reason):
    server = await start()
    good, bad = await server.stream(), await server.stream()
    with suppress(ConnectionError):
        for message in messages:
            await (bad.send_str if isinstance(message, str) else bad.send_bytes)(message)
    closed_with, why = await closing(bad)
    assert closed_with == code and reason in why
    await good.send_bytes(SILENCE)
    assert (await good.receive_json())["samples"] == FRAME
    await server.reaches(1, "streams")


async def test_a_stream_past_the_limit_is_refused_until_another_ends(start):
    server = await start(max_streams=1)
    first = await server.stream()
    with pytest.raises(aiohttp.WSServerHandshakeError) as refusal:
        await server.stream()
    assert (refusal.value.status, refusal.value.headers["Retry-After"]) == (503, "1")
    assert await server.metric("refused_total", status="503") == 1
    await first.close()
    await server.reaches(0, "streams")
    await server.stream()


async def test_a_silent_client_loses_its_place(start, monkeypatch):
    monkeypatch.setattr(settings, "IDLE_S", 0.05)
    assert await closing(await (await start()).stream()) == (1008, "nothing arrived for 0.05 s")


async def test_a_busy_smart_turn_declines_and_holds_up_no_evidence(start, monkeypatch):
    running, finish = threading.Event(), threading.Event()
    monkeypatch.setattr(SmartTurn, "p_end", lambda _: running.set() or (finish.wait(30) and 0.5))
    server = await start()
    first, second, third = [await server.stream() for _ in range(3)]
    await first.send_json({"type": "ask", "id": 1})
    await asyncio.to_thread(running.wait)
    await second.send_json({"type": "ask", "id": 2})
    await server.reaches(1, "waiting", model="smart_turn")
    await third.send_json({"type": "ask", "id": 3})
    assert await third.receive_json() == {"type": "answer", "id": 3, "p_end": None}
    await first.send_bytes(SILENCE)
    assert (await first.receive_json())["type"] == "evidence"
    finish.set()
    assert await second.receive_json() == {"type": "answer", "id": 2, "p_end": 0.5}


async def test_smart_turn_gives_way_while_evidence_is_late(start, monkeypatch):
    socket = await (await start(tick_ms=0)).stream()
    await socket.send_bytes(SILENCE)
    await socket.receive_json()
    for late_s, answered in ((0, False), (600, True)):
        monkeypatch.setattr("voicelight.serve.streams.LATE_S", late_s)
        await socket.send_json({"type": "ask", "id": 1})
        assert ((await socket.receive_json())["p_end"] is not None) == answered


async def test_the_server_outlives_a_failure_of_its_model(start, monkeypatch):
    server = await start()
    with monkeypatch.context() as broken:
        broken.setattr(adapter.Adapter, "step", lambda *_: 1 / 0)
        socket = await server.stream()
        await socket.send_bytes(SILENCE)
        assert await closing(socket) == (1011, "the adapter failed")
    socket = await server.stream()
    await socket.send_bytes(SILENCE)
    assert (await socket.receive_json())["samples"] == FRAME


async def test_a_drain_refuses_new_calls_and_waits_for_old_ones(start):
    server = await start(drain_s=600)
    socket = await server.stream()
    drain = asyncio.create_task(server.service.drain())
    async with server.http.get("/healthz") as health:
        assert (health.status, (await health.json())["status"]) == (503, "draining")
    with pytest.raises(aiohttp.WSServerHandshakeError, match="503"):
        await server.stream()
    await socket.send_bytes(SILENCE)
    assert (await socket.receive_json())["samples"] == FRAME and not drain.done()
    await socket.close()
    await asyncio.wait_for(drain, 30)


async def test_a_call_that_outlasts_the_drain_is_told_to_try_again(start):
    server = await start(drain_s=0.01)
    socket = await server.stream()
    await server.service.drain()
    closed, _ = await asyncio.gather(closing(socket), server.stack.aclose())
    assert closed == (1013, "the server has stopped")
