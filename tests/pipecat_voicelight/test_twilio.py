"""The phone example over a real WebSocket, and the serializer on its own."""

import asyncio
import json
import socket

import pytest
import uvicorn
import websockets
from fastapi import FastAPI, WebSocket
from pipecat.frames.frames import InputDTMFFrame, InterruptionFrame
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.runner.types import WebSocketRunnerArguments
from pipecat.serializers.twilio import TwilioFrameSerializer

from benchmarks.rig import LLM, Call, Setup, pipecat_agent, speech
from benchmarks.rig.carrier import STREAM_SID, Carrier, Line
from benchmarks.rig.voices import synthesise
from examples import phone_agent
from pipecat_voicelight import PlaybackMarkFrame, load
from pipecat_voicelight.twilio import MarkingSerializer


class ServedExample:
    """The example with the rig's services in place of OpenAI's, and a carrier that dials it."""

    def __init__(self, call: Call, monkeypatch) -> None:
        self.carrier = Carrier(call, Line(delay_s=0.08, jitter_s=0.04, buffer_s=0.3))
        self.context, self.ended = LLMContext(), asyncio.Event()
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        monkeypatch.setattr(phone_agent, "LLMContext", lambda _: self.context)
        monkeypatch.setattr(phone_agent, "OpenAISTTService", lambda **_: pipecat_agent.StreamingSTT(call))
        monkeypatch.setattr(phone_agent, "OpenAILLMService", lambda **_: pipecat_agent.LLM(call))
        monkeypatch.setattr(phone_agent, "OpenAITTSService", lambda **_: pipecat_agent.TTS(call))

    async def start(self) -> None:
        app = FastAPI()

        @app.websocket("/ws")
        async def answer(websocket: WebSocket) -> None:
            await websocket.accept()
            await phone_agent.bot(WebSocketRunnerArguments(websocket=websocket))
            self.ended.set()

        listening = socket.create_server(("127.0.0.1", 0))
        self._server = uvicorn.Server(uvicorn.Config(app, log_level="warning", lifespan="off"))
        self._serving = asyncio.create_task(self._server.serve([listening]))
        self._socket = await websockets.connect(f"ws://127.0.0.1:{listening.getsockname()[1]}/ws", proxy=None)
        self._tasks = [
            asyncio.create_task(job) for job in (self.carrier.run(), self._send(), self._receive())
        ]

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await self._socket.close()
        self._server.should_exit = True
        await asyncio.wait_for(asyncio.gather(self.ended.wait(), self._serving), 30)

    async def hear(self, samples) -> None:
        self.carrier.hear(samples)

    def history(self):
        return pipecat_agent._messages(self.context)

    async def _send(self) -> None:
        while True:
            await self._socket.send(await self.carrier.to_agent.receive())

    async def _receive(self) -> None:
        async for text in self._socket:
            self.carrier.from_agent.send(json.loads(text))


async def test_the_example_stores_no_word_that_the_carrier_did_not_play(monkeypatch):
    stop, answer = speech("Stop!"), LLM().default
    for sentence in (*phone_agent.GREETING.replace(". ", ".\n").splitlines(), answer):
        synthesise(sentence)
    await load()
    async with Call(lambda call: ServedExample(call, monkeypatch), Setup(rate=8000)) as call:
        await call.until(lambda: "calling" in call.ear.heard())
        await call.caller.play(stop)
        await call.until(lambda: ("assistant", answer) in call.agent.history())
    greeting, *rest = call.history
    played = [word.text for word in call.ear.words(margin_s=0.05)]
    assert rest == [("user", "Stop!"), ("assistant", answer)] and not call.errors
    assert greeting.text.split() == played[: len(greeting.text.split())]
    assert greeting.text.startswith("Thank you") and greeting.text != phone_agent.GREETING
    assert call.agent.carrier.unplayed_marks


@pytest.fixture
def serializer() -> MarkingSerializer:
    options = TwilioFrameSerializer.InputParams(auto_hang_up=False)
    return MarkingSerializer(TwilioFrameSerializer(STREAM_SID, params=options), 8000)


async def test_a_mark_is_acknowledged_once_unless_it_was_cleared(serializer):
    played, cleared = [await serializer.serialize(PlaybackMarkFrame.of(mark)) for mark in (1, 2)]
    assert (await serializer.deserialize(played)).mark == 1
    assert json.loads(await serializer.serialize(InterruptionFrame()))["event"] == "clear"
    assert await serializer.deserialize(played) is await serializer.deserialize(cleared) is None


@pytest.mark.parametrize(
    "text",
    [
        '{"event": "mark", "mark": {"name": "the application\'s own"}}',
        '{"event": "mark", "mark": {"name": ["voicelight-mark-1"]}}',
        '{"event": "mark", "mark": "voicelight-mark-1"}',
        '{"event": "mark", "mark": {"name": "voicelight-mark-1',
    ],
)
async def test_other_marks_confirm_nothing(serializer, text):
    await serializer.serialize(PlaybackMarkFrame.of(1))
    assert await serializer.deserialize(text) is None


async def test_key_presses_still_arrive(serializer):
    frame = await serializer.deserialize('{"event": "dtmf", "dtmf": {"digit": "5"}}')
    assert isinstance(frame, InputDTMFFrame) and frame.button.value == "5"
