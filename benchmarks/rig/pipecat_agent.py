"""The rig's agent in a real Pipecat pipeline, stock or with VoiceLight."""

import asyncio
import sys
import time
from contextlib import aclosing
from dataclasses import fields

from loguru import logger
from pipecat.audio.dtmf.types import KeypadEntry
from pipecat.audio.turn.smart_turn.base_smart_turn import SmartTurnParams
from pipecat.audio.turn.smart_turn.local_smart_turn_v3 import LocalSmartTurnAnalyzerV3
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMContextAggregatorPair,
    LLMUserAggregatorParams,
)
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.processors.frameworks.rtvi import models as rtvi
from pipecat.services.llm_service import FunctionCallParams, LLMService
from pipecat.services.settings import LLMSettings, STTSettings, TTSSettings
from pipecat.services.stt_service import SegmentedSTTService, STTService
from pipecat.services.tts_service import TTSService
from pipecat.transcriptions.language import Language
from pipecat.transports.base_input import BaseInputTransport
from pipecat.transports.base_output import BaseOutputTransport
from pipecat.transports.base_transport import TransportParams
from pipecat.turns.user_stop import TurnAnalyzerUserTurnStopStrategy
from pipecat.turns.user_turn_strategies import UserTurnStrategies
from pipecat.workers.runner import WorkerRunner

from benchmarks.rig.call import Call
from benchmarks.rig.services import Message, ToolCall
from benchmarks.rig.voices import RATE
from voicelight.audio import Samples, from_pcm, resample, to_pcm

SOUND_CARD_S = 0.01

logger.remove()
logger.add(sys.stderr, level="WARNING")


def _blank(settings: type):
    return settings(**{field.name: None for field in fields(settings) if field.name != "extra"})


def _messages(context: LLMContext) -> list[Message]:
    messages = [m for m in context.get_messages() if isinstance(m, dict) and m.get("content")]
    return [Message(m["role"].replace("developer", "system"), m["content"]) for m in messages]


def _language(call: Call) -> Language | str | None:
    tag = call.setup.stt.language
    return Language(tag) if tag in list(Language) else tag


class Microphone(BaseInputTransport):
    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)


class Speaker(BaseOutputTransport):
    def __init__(self, call: Call, params: TransportParams) -> None:
        super().__init__(params)
        self.call = call

    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)

    async def write_audio_frame(self, frame) -> bool:
        self.call.ear.play(from_pcm(frame.audio))
        await self.call.sleep_until(self.call.ear.busy_until - SOUND_CARD_S)
        return True

    async def send_message(self, frame):
        self.call.client_messages.append(str(frame.message))


class StreamingSTT(STTService):
    def __init__(self, call: Call) -> None:
        super().__init__(settings=_blank(STTSettings), ttfs_p99_latency=call.setup.stt.final_s + 0.1)
        self.call = call
        self._reader = None

    async def start(self, frame):
        await super().start(frame)
        self._reader = self.create_task(self._read())

    async def cleanup(self):
        await super().cleanup()
        if self._reader:
            await self.cancel_task(self._reader)

    async def run_stt(self, audio):
        yield None

    async def _read(self) -> None:
        while True:
            text, final = await self.call.stt.results.get()
            result = text, "caller", "", _language(self.call)
            if final:
                await self.push_frame(frames.TranscriptionFrame(*result, finalized=True))
            else:
                await self.push_frame(frames.InterimTranscriptionFrame(*result))


class SegmentedSTT(SegmentedSTTService):
    def __init__(self, call: Call) -> None:
        super().__init__(settings=_blank(STTSettings), ttfs_p99_latency=call.setup.stt.final_s + 0.3)
        self.call = call

    @property
    def wants_wav_segments(self) -> bool:
        return False

    async def run_stt(self, audio):
        if text := await self.call.stt.segment(resample(from_pcm(audio), self.sample_rate)):
            yield frames.TranscriptionFrame(text, "caller", "", _language(self.call))


class LLM(LLMService):
    def __init__(self, call: Call) -> None:
        super().__init__(settings=_blank(LLMSettings))
        self.call = call
        for name in call.setup.llm.tools:
            self.register_function(name, self._run_tool)

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if not isinstance(frame, frames.LLMContextFrame):
            await self.push_frame(frame, direction)
            return
        try:
            await self.push_frame(frames.LLMFullResponseStartFrame())
            async with aclosing(self.call.llm.generate(_messages(frame.context))) as output:
                async for item in output:
                    if isinstance(item, ToolCall):
                        call = frames.FunctionCallFromLLM(item.name, item.id, {}, frame.context)
                        await self.run_function_calls([call])
                    else:
                        await self.push_frame(frames.LLMTextFrame(item))
        finally:
            await self.push_frame(frames.LLMFullResponseEndFrame())

    async def _run_tool(self, params: FunctionCallParams) -> None:
        await params.result_callback(await self.call.llm.run_tool(params.function_name))


class TTS(TTSService):
    def __init__(self, call: Call) -> None:
        super().__init__(
            settings=_blank(TTSSettings),
            push_text_frames=not call.setup.tts.word_times,
            push_start_frame=True,
            push_stop_frames=True,
        )
        self.call = call
        self._context, self._offset_s = None, 0.0

    async def run_tts(self, text, context_id):
        if context_id != self._context:
            self._context, self._offset_s = context_id, 0.0
        began = self._offset_s
        async for samples, words in self.call.tts.speak(text):
            await self.add_word_timestamps([(word.text, began + word.start) for word in words], context_id)
            self._offset_s += len(samples) / RATE
            yield frames.TTSAudioRawFrame(to_pcm(samples), RATE, 1, context_id=context_id)

    async def on_audio_context_interrupted(self, context_id):
        self.call.tts.interrupted()


class _PipelineAgent:
    """`before_user` takes extra processors, such as a DTMF aggregator."""

    def __init__(self, call: Call, before_user: tuple[FrameProcessor, ...] = ()) -> None:
        self.call = call
        self.context = LLMContext()
        params = TransportParams(audio_in_enabled=True, audio_out_enabled=True, audio_out_end_silence_secs=0)
        self.microphone, self.speaker = Microphone(params), Speaker(call, params)
        self.stt = StreamingSTT(call) if call.setup.stt.streaming else SegmentedSTT(call)
        self.llm, self.tts = self.services()
        user, playout, assistant = self.turn_taking()
        self.user, self.assistant = user, assistant
        line = [self.microphone, self.stt, *before_user, user, self.llm, self.tts, *playout, self.speaker]
        self.worker = PipelineWorker(
            Pipeline([*line, assistant]),
            params=PipelineParams(audio_in_sample_rate=call.setup.rate, audio_out_sample_rate=RATE),
            idle_timeout_secs=None,
        )

    def services(self) -> tuple[LLMService, TTSService]:
        return LLM(self.call), TTS(self.call)

    def turn_taking(self) -> tuple[FrameProcessor, list[FrameProcessor], FrameProcessor]:
        raise NotImplementedError

    async def start(self) -> None:
        started = asyncio.Event()
        self.worker.add_event_handler("on_pipeline_started", lambda *_: started.set())
        self.worker.add_event_handler("on_pipeline_error", lambda _, e: self.call.errors.append(e.error))
        runner = WorkerRunner(handle_sigint=False)
        await runner.add_workers(self.worker)
        self._running = asyncio.create_task(runner.run())
        await asyncio.wait_for(started.wait(), 60)

    async def stop(self) -> None:
        await self.worker.cancel()
        await self._running

    async def hear(self, samples: Samples) -> None:
        await self.microphone.push_audio_frame(
            frames.InputAudioRawFrame(to_pcm(samples), self.call.setup.rate, 1)
        )

    async def press(self, key: str) -> None:
        await self.microphone.push_frame(frames.InputDTMFFrame(KeypadEntry(key)))

    async def type(self, text: str) -> None:
        """As an RTVI client sends it."""
        await self.worker.rtvi.handle_message(rtvi.Message(type="send-text", id="1", data={"content": text}))

    async def greet(self) -> None:
        await self.worker.queue_frame(frames.LLMRunFrame())

    async def add_instruction(self, text: str) -> None:
        await self.worker.queue_frame(frames.LLMMessagesAppendFrame([{"role": "system", "content": text}]))

    def history(self) -> list[Message]:
        return _messages(self.context)


class PipecatAgent(_PipelineAgent):
    def turn_taking(self):
        from pipecat_voicelight import VoiceLight
        from voicelight import Config

        self.voice = VoiceLight(self.context, config=Config(**self.call.setup.config))
        self.voice.subscribe(self.call.record)
        return self.voice.user(), [self.voice.playout()], self.voice.assistant()

    async def say(self, text: str, *, interruptible: bool = True) -> None:
        await self.voice.say(text, interruptible=interruptible)

    def expect(self, expectation: str) -> None:
        self.voice.expect(expectation)


class StockPipecatAgent(_PipelineAgent):
    """Silero and Smart Turn as they come. `fallback_s` is the wait after an "incomplete" verdict."""

    def __init__(self, call: Call, fallback_s: float = SmartTurnParams().stop_secs, **options) -> None:
        self._fallback_s = fallback_s
        super().__init__(call, **options)

    def turn_taking(self):
        analyzer = LocalSmartTurnAnalyzerV3(params=SmartTurnParams(stop_secs=self._fallback_s))
        strategies = UserTurnStrategies(stop=[_StopStrategy(turn_analyzer=analyzer)])
        params = LLMUserAggregatorParams(vad_analyzer=SileroVADAnalyzer(), user_turn_strategies=strategies)
        user, assistant = LLMContextAggregatorPair(self.context, user_params=params)
        return user, [], assistant

    async def say(self, text: str, *, interruptible: bool = True) -> None:
        frame = frames.TTSSpeakFrame(text)
        frame.interruptible = interruptible
        await self.worker.queue_frame(frame)

    def expect(self, expectation: str) -> None:
        pass


class _StopStrategy(TurnAnalyzerUserTurnStopStrategy):
    async def process_frame(self, frame):
        # These frames bind the real clock on import, which virtual time cannot patch.
        if isinstance(frame, frames.VADUserStoppedSpeakingFrame) and abs(frame.timestamp - time.time()) > 60:
            frame.timestamp = time.time()
        return await super().process_frame(frame)
