"""A room with no server: LiveKit's real `RoomIO` and native audio source, heard through a native stream."""

import asyncio
from types import SimpleNamespace

import numpy as np
from livekit import rtc
from livekit.agents import room_io

from benchmarks.rig.ear import Ear
from benchmarks.rig.livekit_agent import LiveKitAgent
from benchmarks.rig.voices import RATE
from voicelight.audio import from_pcm


class Room(rtc.EventEmitter):
    """Stands for the signalling alone. It plays a published track to its one listener."""

    name, identity, sid, kind = "test", "agent", "0", rtc.ParticipantKind.PARTICIPANT_KIND_AGENT

    def __init__(self) -> None:
        super().__init__()
        self.local_participant = self
        self.remote_participants = {}
        self.heard: list[np.ndarray] = []
        self.stream = None

    def isconnected(self) -> bool:
        return False  # so that nothing is sent

    def join(self) -> None:
        kind = rtc.ParticipantKind.PARTICIPANT_KIND_STANDARD
        reason = rtc.DisconnectReason.SIGNAL_CLOSE
        self.caller = SimpleNamespace(
            identity="caller", sid="1", kind=kind, attributes={}, disconnect_reason=reason
        )
        self.emit("participant_connected", self.caller)

    def leave(self) -> None:
        self.emit("participant_disconnected", self.caller)

    async def publish_track(self, track, options):
        self.stream = rtc.AudioStream(track, sample_rate=RATE)
        self._listening = asyncio.create_task(self._listen())
        return SimpleNamespace(sid="track", wait_for_subscription=lambda: asyncio.sleep(0))

    async def _listen(self) -> None:
        async for event in self.stream:
            self.heard.append(from_pcm(event.frame.data.tobytes()))


class RoomAgent(LiveKitAgent):
    """The native stream runs on its own clock and includes silence, so a late loop does not skew it."""

    async def start(self) -> None:
        self.room = Room()
        self.session.input.audio = self.microphone
        options = room_io.RoomOptions(audio_input=False, text_input=False, text_output=False)
        await self.session.start(self.agent, room=self.room, room_options=options, session_host=False)
        self.session.room_io._room_connected_fut.set_result(None)

    async def stop(self) -> None:
        await self.session.aclose()
        if self.room.stream:
            await self.room.stream.aclose()

    def ear(self) -> Ear:
        ear = Ear(lambda: 0.0, self.call.tts.sentences)
        ear.play(np.concatenate(self.room.heard))
        return ear
