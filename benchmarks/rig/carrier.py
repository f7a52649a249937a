"""A carrier that speaks Twilio's Media Streams protocol, between the rig's caller and an agent."""

import asyncio
import audioop
import base64
import json
import random
from collections import deque
from dataclasses import dataclass

from pipecat.serializers.twilio import TwilioFrameSerializer
from pipecat.transports.websocket.fastapi import FastAPIWebsocketParams, FastAPIWebsocketTransport
from starlette.websockets import WebSocket

from benchmarks.rig.call import Call
from benchmarks.rig.caller import FRAME_S
from benchmarks.rig.livekit_agent import LiveKitAgent
from benchmarks.rig.pipecat_agent import PipecatAgent
from benchmarks.rig.voices import RATE
from voicelight.audio import Resampler, Samples, from_pcm, to_pcm

LINE_RATE = 8000
STREAM_SID, CALL_SID = "MZ" + 32 * "0", "CA" + 32 * "0"


@dataclass(frozen=True)
class Line:
    delay_s: float = 0.05  # each way
    jitter_s: float = 0.02  # each message is up to this much later again
    buffer_s: float = 0.0  # the carrier holds audio for this long before it plays
    up_after_s: float = 0.0  # and plays none until then
    returns_marks: bool = True


class _Link(asyncio.Queue):
    """One direction of a TCP connection: late, but in order."""

    def __init__(self, line: Line, seed: int) -> None:
        super().__init__()
        self._line, self._rng = line, random.Random(seed)

    def send(self, message: dict) -> None:
        late_s = self._line.delay_s + self._rng.uniform(0, self._line.jitter_s)
        self.put_nowait((asyncio.get_running_loop().time() + late_s, json.dumps(message)))

    async def receive(self) -> str:
        due, text = await self.get()
        await asyncio.sleep(due - asyncio.get_running_loop().time())
        return text


class Carrier:
    """Plays media in order, returns each mark once it is reached, and all of them on `clear`."""

    def __init__(self, call: Call, line: Line) -> None:
        self.to_agent, self.from_agent = _Link(line, 0), _Link(line, 1)
        self.unplayed_marks: list[str] = []  # those that a `clear` returned
        self._call, self._line = call, line
        self._buffer: deque[tuple[float, bytes | str]] = deque()  # audio and the names of marks
        self._resampler = Resampler(RATE)
        self.to_agent.send({"event": "connected", "protocol": "Call", "version": "1.0.0"})
        audio = {"encoding": "audio/x-mulaw", "sampleRate": LINE_RATE, "channels": 1}
        self._send("start", streamSid=STREAM_SID, callSid=CALL_SID, tracks=["inbound"], mediaFormat=audio)

    def hear(self, samples: Samples) -> None:
        if self._call.now() >= self._line.up_after_s:
            payload = base64.b64encode(audioop.lin2ulaw(to_pcm(samples), 2)).decode()
            self._send("media", track="inbound", payload=payload)

    async def run(self) -> None:
        await asyncio.gather(self._listen(), self._play())

    def _send(self, event: str, **body) -> None:
        self.to_agent.send({"event": event, "streamSid": STREAM_SID, event: body})

    def _return(self, name: str) -> None:
        if self._line.returns_marks:
            self._send("mark", name=name)

    async def _listen(self) -> None:
        size = round(FRAME_S * LINE_RATE)
        while True:
            message = json.loads(await self.from_agent.receive())
            due = max(self._call.now() + self._line.buffer_s, self._line.up_after_s)
            match message if message.get("streamSid") == STREAM_SID else None:
                case {"event": "media", "media": {"payload": str(payload)}}:
                    audio = base64.b64decode(payload, validate=True)
                    self._buffer += [(due, audio[at : at + size]) for at in range(0, len(audio), size)]
                case {"event": "mark", "mark": {"name": str(name)}}:
                    self._buffer.append((0, name))
                case {"event": "clear"}:
                    names = [item for _, item in self._buffer if isinstance(item, str)]
                    self._buffer.clear()
                    self.unplayed_marks += names
                    for name in names:
                        self._return(name)
                case _:
                    self._call.errors.append(f"the carrier cannot read {message}")

    async def _play(self) -> None:
        call = self._call
        while True:
            if not self._buffer or self._buffer[0][0] > call.now():
                await asyncio.sleep(FRAME_S / 2)
            elif isinstance(item := self._buffer.popleft()[1], str):
                self._return(item)
            else:
                call.ear.play(self._resampler.push(from_pcm(audioop.ulaw2lin(item, 2)), LINE_RATE))
                await call.sleep_until(call.ear.busy_until - 0.002)


class PhoneAgent(PipecatAgent):
    """Pipecat's own WebSocket transport and serializer, on a socket in memory. The call must be at 8 kHz."""

    def __init__(self, call: Call, line: Line, **params) -> None:
        self.carrier = Carrier(call, line)
        self._params = params
        self._handshake = [{"type": "websocket.connect"}]
        self._socket = WebSocket({"type": "websocket", "headers": []}, self._receive, self._send)
        super().__init__(call)

    def turn_taking(self):
        options = TwilioFrameSerializer.InputParams(auto_hang_up=False)
        serializer = TwilioFrameSerializer(STREAM_SID, params=options)
        params = {"audio_in_enabled": True, "audio_out_enabled": True, "serializer": serializer}
        transport = FastAPIWebsocketTransport(self._socket, FastAPIWebsocketParams(**params | self._params))
        self.microphone, self.speaker = transport.input(), transport.output()
        return super().turn_taking()

    async def start(self) -> None:
        await self._socket.accept()
        await super().start()
        self._carrying = asyncio.create_task(self.carrier.run())

    async def stop(self) -> None:
        self._carrying.cancel()
        await super().stop()

    async def hear(self, samples: Samples) -> None:
        self.carrier.hear(samples)

    async def _receive(self) -> dict:
        if self._handshake:
            return self._handshake.pop()
        return {"type": "websocket.receive", "text": await self.carrier.to_agent.receive()}

    async def _send(self, message: dict) -> None:
        if message["type"] == "websocket.send":
            self.carrier.from_agent.send(json.loads(message["text"]))


class SipAgent(LiveKitAgent):
    """A LiveKit room has no marks. It takes audio once the phone's participant has subscribed."""

    def __init__(self, call: Call, line: Line) -> None:
        super().__init__(call)
        self._line = line

    async def open_speaker(self):
        speaker, loop = await super().open_speaker(), asyncio.get_running_loop()
        speaker._subscribed_fut = loop.create_future()
        loop.call_later(self._line.up_after_s, speaker._subscribed_fut.set_result, None)
        return speaker
