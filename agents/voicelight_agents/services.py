"""The models and tools as Pipecat services.

Pipecat's own Whisper and Piper services load their weights again for every call, on the event loop.
"""

import asyncio
import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from pipecat.adapters.llm.schemas.function_schema import FunctionSchema
from pipecat.adapters.llm.schemas.tools_schema import ToolsSchema
from pipecat.frames.frames import (
    Frame,
    FunctionCallFromLLM,
    LLMContextFrame,
    LLMFullResponseEndFrame,
    LLMFullResponseStartFrame,
    LLMTextFrame,
    TranscriptionFrame,
    TTSAudioRawFrame,
)
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.frame_processor import FrameDirection
from pipecat.services.llm_service import FunctionCallParams, LLMService
from pipecat.services.openai.llm import OpenAILLMService
from pipecat.services.settings import LLMSettings, STTSettings, TTSSettings
from pipecat.services.stt_service import SegmentedSTTService
from pipecat.services.tts_service import TTSService
from pipecat.transcriptions.language import Language
from pipecat.utils.time import time_now_iso8601

from voicelight.audio import from_pcm, resample, to_pcm
from voicelight.speech.markup import Call
from voicelight.speech.whisper import Whisper
from voicelight_agents.models.endpoint import Endpoint
from voicelight_agents.models.llm import LocalLLM
from voicelight_agents.models.piper import Piper
from voicelight_agents.tools import Tool

# Pipecat holds a sentence back until a character follows it. With this invisible one, which is neither
# spoken nor stored, a bridge plays while the model is still writing its call.
LOOKAHEAD = "\N{INVISIBLE SEPARATOR}"


class WhisperService(SegmentedSTTService):
    def __init__(self, whisper: Whisper) -> None:
        settings = STTSettings(model=None, language=Language.EN)
        super().__init__(settings=settings, trailing_silence_secs=0, ttfs_p99_latency=1.5)
        self._whisper = whisper

    @property
    def wants_wav_segments(self) -> bool:
        return False

    async def run_stt(self, audio: bytes) -> AsyncGenerator[Frame | None, None]:
        samples = resample(from_pcm(audio), self.sample_rate)
        if text := await asyncio.to_thread(self._whisper.transcribe, samples):
            yield TranscriptionFrame(text, self._user_id, time_now_iso8601(), Language.EN)


class LocalLLMService(LLMService[Any]):
    def __init__(self, llm: LocalLLM) -> None:
        settings = LLMSettings(model=llm.name)
        for name in settings.__dataclass_fields__.keys() - {"model", "extra"}:
            setattr(settings, name, None)  # Pipecat's way to say that a service has no such setting.
        super().__init__(settings=settings)
        self._llm = llm

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, LLMContextFrame):
            await self._reply(frame.context)
        else:
            await self.push_frame(frame, direction)

    async def _reply(self, context: LLMContext) -> None:
        messages = [message for message in context.get_messages() if isinstance(message, dict)]
        offered = context.tools.standard_tools if isinstance(context.tools, ToolsSchema) else []
        tools = [tool.to_default_dict() for tool in offered]
        await self.push_frame(LLMFullResponseStartFrame())
        try:
            async with aclosing(self._llm.stream(messages, tools)) as pieces:
                async for piece in pieces:
                    if isinstance(piece, Call):
                        call = FunctionCallFromLLM(piece.name, uuid.uuid4().hex, piece.arguments, context)
                        await self.run_function_calls([call])
                    else:
                        await self.push_frame(LLMTextFrame(piece or LOOKAHEAD))
        except Exception as error:
            await self.push_error(f"{self._llm.name} failed: {error}", exception=error)
        finally:
            await self.push_frame(LLMFullResponseEndFrame())


class PiperService(TTSService):
    def __init__(self, piper: Piper) -> None:
        super().__init__(
            settings=TTSSettings(model=None, voice=piper.name, language=None),
            push_start_frame=True,
            push_stop_frames=True,
            # On a busy CPU the next sentence can take longer than the default, which would end the reply.
            stop_frame_timeout_s=15,
            text_transforms=[("*", _drop_lookahead)],
        )
        self._piper = piper

    async def run_tts(self, text: str, context_id: str) -> AsyncGenerator[Frame | None, None]:
        samples = await asyncio.to_thread(self._piper.say, text, self.sample_rate)
        yield TTSAudioRawFrame(to_pcm(samples), self.sample_rate, 1, context_id=context_id)


async def _drop_lookahead(text: str, _: object) -> str:
    return text.replace(LOOKAHEAD, "").strip()


def llm_service(llm: LocalLLM | Endpoint) -> LLMService[Any]:
    if isinstance(llm, LocalLLM):
        return LocalLLMService(llm)
    settings = OpenAILLMService.Settings(model=llm.model)
    service = OpenAILLMService(base_url=llm.url, api_key=llm.api_key, settings=settings)
    service.supports_developer_role = False  # Few compatible servers know it.
    return service


def function_schema(tool: Tool) -> FunctionSchema:
    async def handler(params: FunctionCallParams) -> None:
        await params.result_callback(await tool.call(params.arguments))

    schema = tool.parameters
    return FunctionSchema(tool.name, tool.description, schema["properties"], schema["required"], handler)
