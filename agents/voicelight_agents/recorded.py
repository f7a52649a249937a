"""A call in real time, with recordings as the caller."""

import asyncio
import wave
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
from pipecat.frames.frames import ErrorFrame, InputAudioRawFrame, OutputAudioRawFrame, StartFrame
from pipecat.pipeline.worker import PipelineWorker
from pipecat.transports.base_input import BaseInputTransport
from pipecat.transports.base_output import BaseOutputTransport
from pipecat.transports.base_transport import BaseTransport, TransportParams

from voicelight.audio import SAMPLE_RATE, Samples, to_pcm
from voicelight.control import commands, events
from voicelight.observe.eventlog import Record
from voicelight_agents.agent import Agent
from voicelight_agents.pipeline import Call

FRAME_S = 0.02
FRAME_BYTES = 2 * round(FRAME_S * SAMPLE_RATE)
BREATH_S = 0.8
# With no sign of life from the agent for this long, the caller goes on.
PATIENCE_S = 10.0
PARAMS = TransportParams(
    audio_in_enabled=True,
    audio_out_enabled=True,
    audio_out_sample_rate=SAMPLE_RATE,
    audio_out_10ms_chunks=2,
    audio_out_end_silence_secs=0,
)


@dataclass(frozen=True, slots=True)
class Outcome:
    caller: bytes
    agent: bytes
    history: list[Any]
    records: list[Record]
    errors: list[str]

    def write_wav(self, path: Path) -> None:
        """The caller is on the left, and the agent on the right."""
        size = max(len(self.caller), len(self.agent))
        channels = [np.frombuffer(pcm.ljust(size, b"\0"), np.int16) for pcm in (self.caller, self.agent)]
        with path.open("wb") as file, wave.open(file, "wb") as wav:
            wav.setparams((2, 2, SAMPLE_RATE, 0, "NONE", ""))
            wav.writeframes(np.stack(channels, axis=1).tobytes())


async def hold_call(
    agent: Agent,
    turns: Sequence[Samples],
    *,
    stock: bool = False,
    barge_in_s: float | None = None,
    on_turn: Callable[[], None] = lambda: None,
) -> Outcome:
    """Say each turn once the agent has answered the one before, or `barge_in_s` into that answer."""
    line, listener = _Line(), _Listener()
    call = Call(agent, line, listener.on_record, stock=stock)
    errors: list[str] = []

    @call.worker.event_handler("on_pipeline_error")  # type: ignore[untyped-decorator]
    async def on_error(_: PipelineWorker, frame: ErrorFrame) -> None:
        errors.append(frame.error)

    async def talk() -> None:
        await line.microphone.ready.wait()
        for number, turn in enumerate(turns, 1):
            listener.reset()
            await line.microphone.say(to_pcm(turn))
            said = monotonic()
            while not errors and not listener.may_speak(said, barge_in_s if number < len(turns) else None):
                await line.microphone.say(bytes(FRAME_BYTES))
            on_turn()
            if errors:
                break
        await call.worker.cancel()

    async with asyncio.TaskGroup() as tasks:
        talking = tasks.create_task(talk())
        await call.run()
        talking.cancel()
    history = call.context.get_messages()[1:]
    return Outcome(bytes(line.microphone.track), bytes(line.speaker.track), history, listener.records, errors)


class _Listener:
    """Follows the call's records to tell when the caller's next turn is due."""

    def __init__(self) -> None:
        self.records: list[Record] = []
        self._playing = False
        self._last_record = 0.0
        self._tools = 0
        self.reset()

    def reset(self) -> None:
        self._reply_due = False
        self._reply_began: float | None = None
        self._reply_ended: float | None = None

    def on_record(self, record: Record) -> None:
        self.records.append(record)
        if not isinstance(record, events.Tick):
            self._last_record = monotonic()
        match record:
            case events.SpeechStarted():
                self.reset()
            case commands.Commit():
                self.reset()
                self._reply_due = True
            case events.PlaybackStarted():
                self._playing = True
                self._reply_began = self._reply_began or monotonic()
            case events.ReplyStarted():
                self._reply_ended = None
            case events.ToolStarted():
                self._tools += 1
            case events.ToolFinished():
                self._tools -= 1
                self._reply_ended = None
            case commands.Interrupt():
                self._playing = False
            case events.ReplyEnded() if self._playing:
                self._playing, self._reply_ended = False, monotonic()

    def may_speak(self, said: float, barge_in_s: float | None) -> bool:
        now = monotonic()
        if barge_in_s is not None and self._reply_began is not None and now >= self._reply_began + barge_in_s:
            return True
        if self._reply_ended is not None and not self._tools:
            return now >= self._reply_ended + BREATH_S
        # Nothing is reported while a slow machine thinks, or while stock Pipecat plays a long sentence.
        busy = self._reply_due or self._playing or self._tools
        return now >= max(said, self._last_record) + PATIENCE_S * (3 if busy else 1)


class _Microphone(BaseInputTransport):
    def __init__(self) -> None:
        super().__init__(PARAMS)
        self.ready = asyncio.Event()
        self.began = 0.0
        self.track = bytearray()

    async def start(self, frame: StartFrame) -> None:
        await super().start(frame)
        await self.set_transport_ready(frame)
        self.began = monotonic()
        self.ready.set()

    async def say(self, pcm: bytes) -> None:
        for start in range(0, len(pcm), FRAME_BYTES):
            frame = pcm[start : start + FRAME_BYTES].ljust(FRAME_BYTES, b"\0")
            self.track += frame
            await asyncio.sleep(self.began + _seconds(self.track) - monotonic())
            await self.push_audio_frame(InputAudioRawFrame(frame, SAMPLE_RATE, 1))


class _Speaker(BaseOutputTransport):
    """Plays in real time, with two frames of buffer."""

    def __init__(self, microphone: _Microphone) -> None:
        super().__init__(PARAMS)
        self._microphone = microphone
        self.track = bytearray()

    async def start(self, frame: StartFrame) -> None:
        await super().start(frame)
        await self.set_transport_ready(frame)

    async def write_audio_frame(self, frame: OutputAudioRawFrame) -> bool:
        now = monotonic() - self._microphone.began
        self.track += bytes(2 * max(0, round((now - _seconds(self.track)) * SAMPLE_RATE))) + frame.audio
        await asyncio.sleep(_seconds(self.track) - now - 2 * FRAME_S)
        return True


class _Line(BaseTransport):
    def __init__(self) -> None:
        super().__init__()
        self.microphone = _Microphone()
        self.speaker = _Speaker(self.microphone)

    def input(self) -> _Microphone:
        return self.microphone

    def output(self) -> _Speaker:
        return self.speaker


def _seconds(pcm: bytearray) -> float:
    return len(pcm) / 2 / SAMPLE_RATE
