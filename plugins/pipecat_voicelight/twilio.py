"""Twilio's playback marks, for a transport that was given Pipecat's own Twilio serializer."""

import json
from contextlib import suppress
from dataclasses import replace

from pipecat.frames.frames import (
    AudioRawFrame,
    Frame,
    InputAudioRawFrame,
    InterruptionFrame,
    OutputAudioRawFrame,
)
from pipecat.processors.frame_processor import FrameProcessorSetup
from pipecat.serializers.base_serializer import FrameSerializer
from pipecat.serializers.twilio import TwilioFrameSerializer
from pipecat.transports.base_output import BaseOutputTransport

from pipecat_voicelight import patches
from pipecat_voicelight.frames import MARK_MESSAGE, PlaybackAckFrame, PlaybackMarkFrame
from voicelight.audio import Resampler, from_pcm, to_pcm

LINE_RATE = 8000


async def attach(output: BaseOutputTransport | None, changes: patches.Patches) -> bool:
    """If `output` goes to Twilio, have it report Twilio's marks. Returns whether it does."""
    if not (output and isinstance(stock := patches.serializer(output), TwilioFrameSerializer)):
        return False
    params, setup = patches.twilio_params(stock), output.processor_setup
    if params.twilio_sample_rate != LINE_RATE:  # the carrier only imitates Twilio
        return False
    marking = MarkingSerializer(stock, params.sample_rate or setup.audio_in_sample_rate)
    await marking.setup(setup)
    changes.swap_serializer(output, marking)
    return True


class MarkingSerializer(FrameSerializer):
    """Adds marks to a Twilio serializer, and resamples for it.

    Pipecat's resampler releases audio in bursts, up to 150 ms late. That would delay every onset, put
    marks ahead of their audio, and starve a line that is fed just in time.
    """

    def __init__(self, stock: TwilioFrameSerializer, input_rate: int) -> None:
        super().__init__()
        self._stock, self._input_rate = stock, input_rate
        self._stream_sid = None
        self._pending: dict[str, PlaybackMarkFrame] = {}
        self._to_line, self._from_line = Resampler(LINE_RATE), Resampler(input_rate)

    async def setup(self, setup: FrameProcessorSetup) -> None:  # type: ignore[override]
        await self._stock.setup(replace(setup, audio_in_sample_rate=LINE_RATE))
        clear = await self._stock.serialize(InterruptionFrame())
        self._stream_sid = json.loads(clear or "{}").get("streamSid")

    async def serialize(self, frame: Frame) -> str | bytes | None:
        if isinstance(frame, PlaybackMarkFrame):
            name = f"{MARK_MESSAGE}-{frame.mark}"
            self._pending[name] = frame
            return json.dumps({"event": "mark", "streamSid": self._stream_sid, "mark": {"name": name}})
        if isinstance(frame, InterruptionFrame):
            if any(not mark.interruptible for mark in self._pending.values()):
                return None  # a `clear` would cut a hole in the notice that Twilio is playing
            self._pending.clear()  # Twilio returns these at once, unplayed
        elif isinstance(frame, AudioRawFrame):
            samples = self._to_line.push(from_pcm(frame.audio, frame.num_channels), frame.sample_rate)
            frame = OutputAudioRawFrame(to_pcm(samples), LINE_RATE, 1)
        return await self._stock.serialize(frame)

    async def deserialize(self, data: str | bytes) -> Frame | None:
        if isinstance(data, str) and MARK_MESSAGE in data:
            with suppress(ValueError, LookupError, TypeError):
                name = json.loads(data)["mark"]["name"]
                return PlaybackAckFrame(self._pending.pop(name).mark)
        frame = await self._stock.deserialize(data)
        if isinstance(frame, InputAudioRawFrame) and frame.sample_rate != self._input_rate:
            samples = self._from_line.push(from_pcm(frame.audio), frame.sample_rate)
            return InputAudioRawFrame(to_pcm(samples), self._input_rate, 1) if len(samples) else None
        return frame
