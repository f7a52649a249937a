"""Real time and real parts: a room's native audio, a job process, the console and a server."""

import asyncio
import json
import os
import runpy
import shutil
import signal
import socket
import struct
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from livekit import api, rtc
from livekit.agents import AgentServer
from livekit.protocol.agent_pb.agent_session import AgentSessionMessage

from benchmarks.rig import Call, Setup, speech
from tests.livekit_voicelight.calls import ANSWER, STATEMENT
from tests.livekit_voicelight.room import RoomAgent
from voicelight.audio import from_pcm, resample, to_pcm
from voicelight.control import commands as cmd

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
WIRE_RATE = 48_000
PATIENCE_S = 120


async def test_a_rooms_native_output_waits_for_a_listener_and_loses_nothing_in_a_pause():
    async with Call(RoomAgent, Setup(greeting=STATEMENT)) as call:
        await call.until(lambda: call.tts.ready)
        assert not call.events
        call.agent.room.join()
        await call.until(lambda: call.agent.session.agent_state == "speaking")
        await call.caller.play(speech(0.6, "Yeah, yeah."))
        await call.until(call.agent.history)
        await asyncio.sleep(0.1)
    ear = call.agent.ear()
    assert call.seen(cmd.Duck) and min(moment.gain_db for moment in ear.moments()) < -10
    assert ear.heard() == STATEMENT and ear.skipped_s() < 0.03
    assert call.history == [("assistant", STATEMENT)] and not call.errors


async def test_a_caller_who_drops_out_has_not_heard_the_rest_and_can_come_back():
    async with Call(RoomAgent, Setup(greeting=STATEMENT)) as call:
        call.agent.room.join()
        await call.until(lambda: any(getattr(event, "word", "") == "parcel" for _, event in call.events))
        call.agent.room.leave()
        await call.until(call.agent.history)
        call.agent.room.join()
        await call.caller.play(speech(0.2, "Are you still there?"))
        await call.until(lambda: len(call.agent.history()) == 3)
    assert "parcel" in call.history[0].text and "week" not in call.history[0].text
    assert call.history[1:] == [("user", "Are you still there?"), ("assistant", ANSWER)]


def test_a_call_runs_in_a_job_process_without_pipecat_or_pytorch(tmp_path):
    environment = os.environ | {"OUTCOME": str(tmp_path / "outcome.json"), "PYTHONPATH": str(ROOT)}
    command = [sys.executable, HERE / "job.py"]
    worker_pid = int(subprocess.check_output(command, env=environment, timeout=PATIENCE_S).split()[-1])
    outcome = json.loads((tmp_path / "outcome.json").read_text())
    assert outcome["history"] == [["user", "Where is my parcel?"], ["assistant", ANSWER]]
    assert outcome["pid"] != worker_pid and "livekit_voicelight" in outcome["plugins"]
    assert not outcome["errors"] and not outcome["imported"]


@pytest.mark.parametrize("name", ["livekit_room.py", "livekit_sip.py"])
def test_an_example_defines_a_worker(name):
    assert isinstance(runpy.run_path(str(ROOT / "examples" / name))["server"], AgentServer)


@asynccontextmanager
async def running(*command, **environment):
    process = await asyncio.create_subprocess_exec(
        *command, env=os.environ | environment, start_new_session=True
    )
    try:
        yield process
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        await process.wait()


@pytest.fixture
async def llm():
    """An OpenAI-compatible API that calls the calculator, and then answers."""

    async def complete(request: web.Request) -> web.Response:
        served.chats.append(messages := (await request.json())["messages"])
        function = {"name": "calculate", "arguments": '{"expression": "6*7"}'}
        choice = {
            "delta": {"tool_calls": [{"index": 0, "id": "1", "function": function}]},
            "finish_reason": "tool_calls",
        }
        if messages[-1]["role"] == "tool":
            choice = {"delta": {"content": "It is forty two."}, "finish_reason": "stop"}
        chunk = json.dumps({"id": "1", "choices": [choice]})
        return web.Response(text=f"data: {chunk}\n\ndata: [DONE]\n\n", content_type="text/event-stream")

    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    async with TestServer(app) as server:
        served = SimpleNamespace(url=f"http://127.0.0.1:{server.port}", chats=[])
        yield served


def local_worker(llm, command, *options):
    script = str(HERE / "local_worker.py")
    return running(sys.executable, "-m", "livekit.agents", command, script, *options, LLM_URL=f"{llm.url}/v1")


async def ask_over_the_greeting(llm, send, heard: list) -> None:
    """Speak into `send` in real time, until the agent's answer is audible in `heard`."""
    question = resample(speech("What is six times seven?").samples, 16_000, WIRE_RATE)
    size, answered_at = WIRE_RATE // 50, None

    def loud(chunks) -> bool:
        return any(np.abs(chunk).max(initial=0) > 0.05 for chunk in chunks)

    async with asyncio.timeout(PATIENCE_S):
        due = asyncio.get_running_loop().time()
        while answered_at is None or not loud(heard[answered_at:]):
            frame, question = np.split(question, [size if loud(heard) else 0])
            await send(to_pcm(np.pad(frame, (0, size - len(frame)))))
            if answered_at is None and llm.chats and llm.chats[-1][-1]["role"] == "tool":
                answered_at = len(heard)
            due += size / WIRE_RATE
            await asyncio.sleep(due - asyncio.get_running_loop().time())
    messages = llm.chats[-1]
    assert "times" in [m["content"] for m in messages if m["role"] == "user"][-1]
    assert json.loads(messages[-1]["content"]) == {"result": "42"}


async def test_the_local_agent_answers_in_console_mode(llm):
    connected, heard = asyncio.Future(), []
    console = await asyncio.start_server(lambda *ends: connected.set_result(ends), "127.0.0.1", 0)
    address = f"127.0.0.1:{console.sockets[0].getsockname()[1]}"
    async with console, local_worker(llm, "console", "--connect-addr", address):
        reader, writer = await asyncio.wait_for(connected, PATIENCE_S)

        def post(**fields) -> None:
            data = AgentSessionMessage(**fields).SerializeToString()
            writer.write(struct.pack(">I", len(data)) + data)

        async def listen() -> None:
            while True:
                (size,) = struct.unpack(">I", await reader.readexactly(4))
                message = AgentSessionMessage.FromString(await reader.readexactly(size))
                if message.HasField("audio_output"):
                    heard.append(from_pcm(message.audio_output.data))
                elif message.HasField("audio_playback_flush"):
                    post(audio_playback_finished={})

        async def send(pcm: bytes) -> None:
            shape = {"sample_rate": WIRE_RATE, "num_channels": 1, "samples_per_channel": len(pcm) // 2}
            post(audio_input={"data": pcm, **shape})

        listening = asyncio.create_task(listen())
        await ask_over_the_greeting(llm, send, heard)
        listening.cancel()
        writer.close()


@pytest.mark.skipif(not shutil.which("livekit-server"), reason="livekit-server is not on the PATH")
async def test_a_dev_worker_joins_a_room_and_answers_a_client(llm):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, key, secret = f"ws://127.0.0.1:{port}", "devkey", "secret"  # those of `livekit-server --dev`
    sfu = ["livekit-server", "--dev", "--bind", "127.0.0.1", "--node-ip", "127.0.0.1"]
    options = ["--dev", "--url", url, "--api-key", key, "--api-secret", secret]
    grants = api.VideoGrants(room_join=True, room="test")
    token = api.AccessToken(key, secret).with_identity("caller").with_grants(grants).to_jwt()
    room, track, heard = rtc.Room(), asyncio.Future(), []
    room.on("track_subscribed", lambda subscribed: track.set_result(subscribed))

    async def listen() -> None:
        async for event in rtc.AudioStream(await track):
            heard.append(from_pcm(event.frame.data.tobytes()))

    async with running(*sfu, "--config-body", f"port: {port}"), local_worker(llm, "start", *options):
        # A room that opens before the worker has registered gets no agent, so ask for one until it comes.
        async with asyncio.timeout(PATIENCE_S), api.LiveKitAPI(url, key, secret) as client:
            await asyncio.sleep(3)
            await room.connect(url, token)
            while not room.remote_participants:
                await client.agent_dispatch.create_dispatch(api.CreateAgentDispatchRequest(room="test"))
                await asyncio.sleep(10)
        microphone = rtc.AudioSource(WIRE_RATE, 1)
        await room.local_participant.publish_track(
            rtc.LocalAudioTrack.create_audio_track("microphone", microphone),
            rtc.TrackPublishOptions(source=rtc.TrackSource.SOURCE_MICROPHONE),
        )

        async def send(pcm: bytes) -> None:
            await microphone.capture_frame(rtc.AudioFrame(pcm, WIRE_RATE, 1, len(pcm) // 2))

        listening = asyncio.create_task(listen())
        await ask_over_the_greeting(llm, send, heard)
        listening.cancel()
        await room.disconnect()
