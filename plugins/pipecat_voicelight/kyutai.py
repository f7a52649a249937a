"""Kyutai TTS as a Pipecat service."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

from pipecat.frames.frames import Frame, TTSAudioRawFrame
from pipecat.services.settings import TTSSettings
from pipecat.services.tts_service import TextAggregationMode, TTSService

from voicelight.speech.kyutai import SAMPLE_RATE, SILENCE_TIMEOUT_S, URL, Kyutai, Word


@dataclass(slots=True)
class _Text:
    """The text of one utterance, as it arrives."""

    pieces: asyncio.Queue[str | None] = field(default_factory=asyncio.Queue)
    ended: bool = False

    async def read(self) -> AsyncIterator[str]:
        while not self.ended:
            piece = await self.pieces.get()
            self.ended = piece is None
            if piece:
                yield piece


class KyutaiTTSService(TTSService):
    """Speaks the LLM's tokens as they come. Each LLM response is one utterance, closed by its end.

    Args:
        url: The address of the Kyutai server.
        **kwargs: As for `TTSService`.
    """

    streams_audio = True  # apart from the request, as a WebSocket service does

    def __init__(self, url: str = URL, **kwargs: Any) -> None:
        super().__init__(
            settings=TTSSettings(model=None, voice=None, language=None),
            sample_rate=SAMPLE_RATE,
            text_aggregation_mode=TextAggregationMode.TOKEN,
            push_text_frames=False,
            push_start_frame=True,
            push_stop_frames=True,
            stop_frame_timeout_s=SILENCE_TIMEOUT_S,
            **kwargs,
        )
        self._kyutai = Kyutai(url)
        self._utterances: dict[str, tuple[_Text, asyncio.Task[None]]] = {}

    def can_generate_metrics(self) -> bool:
        return True

    async def run_tts(self, text: str, context_id: str) -> AsyncGenerator[Frame | None, None]:
        if context_id not in self._utterances:
            new = _Text()
            self._utterances[context_id] = new, self.create_task(self._speak(new, context_id))
        self._utterances[context_id][0].pieces.put_nowait(text)
        yield None

    async def flush_audio(self, context_id: str | None = None) -> None:
        if utterance := self._utterances.get(context_id or self.get_active_audio_context_id() or ""):
            utterance[0].pieces.put_nowait(None)

    async def on_audio_context_interrupted(self, context_id: str) -> None:
        if utterance := self._utterances.pop(context_id, None):
            await self.cancel_task(utterance[1])

    async def on_audio_context_completed(self, context_id: str) -> None:
        await self.on_audio_context_interrupted(context_id)

    async def cleanup(self) -> None:
        await super().cleanup()  # type: ignore[no-untyped-call]
        for context_id in list(self._utterances):
            await self.on_audio_context_interrupted(context_id)

    async def _speak(self, text: _Text, context_id: str) -> None:
        try:
            async with aclosing(self._kyutai.speak(text.read())) as speech:
                async for item in speech:
                    if isinstance(item, Word):
                        await self.add_word_timestamps([(item.text, item.start_s)], context_id)
                    else:
                        frame = TTSAudioRawFrame(item, SAMPLE_RATE, 1, context_id=context_id)
                        await self.append_to_audio_context(context_id, frame)
        except ConnectionError as error:
            await self.push_error(str(error), exception=error)
            async for _ in text.read():  # or each further token would start an utterance, and fail anew
                pass
        await self.remove_audio_context(context_id)
