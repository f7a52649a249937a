"""Synthesises a candidate's first sentence outside the pipeline, where no observer can see it.

Pipecat holds a speculative reply inside the LLM service, so its words reach the TTS only at the
commit. Three public methods are wrapped on the two service objects: the LLM's `push_frame` to read
the held words, and the TTS's `run_tts` and `add_word_timestamps` to record an answer and, when the
pipeline asks for that very sentence, to repeat it.
"""

import asyncio
import uuid
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from typing import Any

from pipecat.frames.frames import (
    ErrorFrame,
    Frame,
    LLMFullResponseEndFrame,
    LLMFullResponseStartFrame,
    LLMTextFrame,
)
from pipecat.processors.frame_processor import FrameDirection
from pipecat.services.llm_service import LLMService
from pipecat.services.tts_service import TTSService
from pipecat.utils.text.simple_text_aggregator import SimpleTextAggregator

from pipecat_voicelight.patches import Patches
from pipecat_voicelight.relay import Send
from voicelight.conversation import speakable

_CONTEXT_PREFIX = "voicelight-candidate-"

_WordTimes = tuple[list[tuple[str, float]], dict[str, Any]]


@dataclass(slots=True)
class _Take:
    text: str
    context_id: str = field(default_factory=lambda: f"{_CONTEXT_PREFIX}{uuid.uuid4()}")
    items: asyncio.Queue[Frame | _WordTimes | None] = field(default_factory=asyncio.Queue)
    task: asyncio.Task[None] | None = None
    failed: bool = False


class Prefetch:
    def __init__(self, llm: LLMService[Any], tts: TTSService, patches: Patches) -> None:
        self._tts = tts
        self._wanted = False
        self._sentences: SimpleTextAggregator | None = None
        self._take: _Take | None = None
        self._recording: _Take | None = None
        patches.wrap(llm, "push_frame", self._read)
        self._run_tts = patches.wrap(tts, "run_tts", self._speak)
        self._add_words = patches.wrap(tts, "add_word_timestamps", self._time_words)

    def open(self) -> None:
        self.discard()
        self._wanted = True

    def discard(self) -> None:
        if self._take and self._take.task:
            self._take.task.cancel()
        self._wanted, self._sentences, self._take = False, None, None

    async def _read(
        self, push: Send, frame: Frame, direction: FrameDirection = FrameDirection.DOWNSTREAM
    ) -> None:
        if self._wanted and isinstance(frame, LLMFullResponseStartFrame):
            self._wanted, self._sentences = False, SimpleTextAggregator()
        elif self._sentences and isinstance(frame, LLMTextFrame):
            if sentences := [sentence async for sentence in self._sentences.aggregate(frame.text)]:
                self._begin(sentences[0].text)
        elif self._sentences and isinstance(frame, LLMFullResponseEndFrame):
            rest = await self._sentences.flush()
            self._begin(rest.text if rest else "")
        await push(frame, direction)

    def _begin(self, sentence: str) -> None:
        self._sentences = None
        if text := speakable(sentence).strip():
            self._take = self._recording = take = _Take(text)
            take.task = self._tts.create_task(self._record(take))

    async def _record(self, take: _Take) -> None:
        try:
            async for frame in self._run_tts(take.text, take.context_id):
                take.failed |= isinstance(frame, ErrorFrame)
                if frame:
                    take.items.put_nowait(frame)
        except Exception as error:
            take.failed = True
            take.items.put_nowait(ErrorFrame(f"{self._tts} failed: {error}", exception=error))
        finally:
            take.items.put_nowait(None)

    async def _time_words(
        self, _: Send, word_times: list[tuple[str, float]], context_id: str | None = None, **options: Any
    ) -> None:
        if not (context_id or "").startswith(_CONTEXT_PREFIX):
            await self._add_words(word_times, context_id, **options)
        elif self._recording and self._recording.context_id == context_id:
            self._recording.items.put_nowait((word_times, options))

    async def _speak(self, _: object, text: str, context_id: str) -> AsyncGenerator[Frame | None, None]:
        take = self._take
        if take is None or take.failed or take.text != text.strip():
            self.discard()
            async for frame in self._run_tts(text, context_id):
                yield frame
            return
        try:
            while (item := await take.items.get()) is not None:
                if isinstance(item, Frame):
                    if hasattr(item, "context_id"):
                        item.context_id = context_id
                    yield item
                else:
                    await self._add_words(item[0], context_id, **item[1])
        finally:
            if self._take is take:
                self.discard()
