"""Pipecat's LiveKit transport, whose audio source goes on playing while the event loop stands still."""

import asyncio
from unittest.mock import AsyncMock

import pytest
from pipecat.transports.livekit.transport import LiveKitOutputTransport, LiveKitParams

from benchmarks.rig import Call, Setup, livekit_agent, pipecat_agent, speech
from tests.pipecat_voicelight.agents import GREETING
from tests.virtual import virtual


@pytest.fixture(autouse=True)
def room(monkeypatch):
    """There is no server, so the client is a stand-in, and its source is the rig's model of the real one."""

    def speaker(call, params):
        source = livekit_agent.NativeQueue(call)

        async def publish_audio(frame):
            await source.capture_frame(frame)
            return True

        client = AsyncMock(_audio_source=source, publish_audio=publish_audio)
        return LiveKitOutputTransport(AsyncMock(), client, LiveKitParams(**dict(params)))

    monkeypatch.setattr(pipecat_agent, "Speaker", speaker)


@virtual
async def test_stalls_of_the_loop_leave_no_hole():
    async with Call(pipecat_agent.PipecatAgent, Setup(greeting=GREETING)) as call:
        await call.until_heard("Welcome")
        for _ in range(8):
            asyncio.get_running_loop().stall(0.15)
            await asyncio.sleep(0.213)
        await call.settle(1)
    assert call.ear.heard() == GREETING and not call.ear.holes(0.001)


@virtual
async def test_the_queue_delays_no_duck_and_loses_nothing():
    async with Call(pipecat_agent.PipecatAgent, Setup(greeting=GREETING)) as call:
        await call.until_heard("to")
        okay = await call.caller.play(speech("Okay."))
        await call.until_heard("Sundays")
        await call.caller.play(speech("Stop!"))
        await call.settle(1)
    assert call.ear.quieter_from(okay.start) < okay.start + 0.2 and call.ear.skipped_s() < 0.02
    assert call.ear.heard().startswith(f"{call.said('assistant')[0]} Certainly")
