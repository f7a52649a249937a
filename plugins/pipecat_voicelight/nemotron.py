"""Nemotron streaming ASR as a Pipecat service."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Any

from pipecat.frames.frames import (
    EndFrame,
    Frame,
    InterimTranscriptionFrame,
    StartFrame,
    TranscriptionFrame,
    VADUserStoppedSpeakingFrame,
)
from pipecat.processors.frame_processor import FrameDirection
from pipecat.services.settings import STTSettings
from pipecat.services.stt_service import STTService
from pipecat.transcriptions.language import Language
from pipecat.utils.time import time_now_iso8601

from voicelight.audio import SAMPLE_RATE, from_pcm
from voicelight.speech.nemotron import Nemotron, Transcriber


class NemotronSTTService(STTService):
    """One call's recogniser. If `model` has an adapter, VoiceLight takes its evidence from this service.

    Args:
        model: The weights, which all calls share.
        **kwargs: As for `STTService`.
    """

    def __init__(self, model: Nemotron, **kwargs: Any) -> None:
        kwargs.setdefault("ttfs_p99_latency", 0.4 + 2 * model.chunk / SAMPLE_RATE)
        super().__init__(settings=STTSettings(model=model.name, language=Language.EN), **kwargs)
        self._transcriber = Transcriber(model)
        self._reading: asyncio.Task[None] | None = None
        self.acoustic_source = self._transcriber.acoustic_source

    def can_generate_metrics(self) -> bool:
        return True

    async def start(self, frame: StartFrame) -> None:
        await super().start(frame)
        self._reading = self.create_task(self._read())

    async def stop(self, frame: EndFrame) -> None:
        await super().stop(frame)
        self._transcriber.end()
        if self._reading:
            await self._reading

    async def cleanup(self) -> None:
        await super().cleanup()  # type: ignore[no-untyped-call]
        if self._reading:
            await self.cancel_task(self._reading)

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, VADUserStoppedSpeakingFrame):
            self._transcriber.flush()

    async def run_stt(self, audio: bytes) -> AsyncGenerator[Frame | None, None]:
        try:
            self._transcriber.hear(from_pcm(audio), self.sample_rate)
        except OSError as error:
            await self.push_error(str(error), exception=error, force_treat_as_permanent=True)
        yield None

    async def _read(self) -> None:
        try:
            async for heard in self._transcriber.transcripts():
                fields = heard.text, self._user_id, time_now_iso8601(), Language.EN
                await self.push_frame(
                    TranscriptionFrame(*fields, finalized=True)
                    if heard.final
                    else InterimTranscriptionFrame(*fields)
                )
        except Exception as error:
            await self.push_error(f"Nemotron failed: {error}", exception=error, force_treat_as_permanent=True)
