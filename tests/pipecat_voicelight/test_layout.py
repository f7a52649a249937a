"""A pipeline in which a call would go wrong is refused at the start, with the line to write."""

import asyncio

import pytest
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import LLMUserAggregatorParams
from pipecat.services.openai.realtime.llm import OpenAIRealtimeLLMService
from pipecat.services.openai.stt import OpenAISTTService
from pipecat.services.openai.tts import OpenAITTSService
from pipecat.transports.base_output import BaseOutputTransport
from pipecat.transports.base_transport import TransportParams
from pipecat.turns.user_turn_strategies import ExternalUserTurnStrategies
from pipecat.workers.runner import WorkerRunner

from pipecat_voicelight import VoiceLight
from pipecat_voicelight.layout import RIGHT_LINE
from tests.pipecat_voicelight.agents import collect


class Realtime(OpenAIRealtimeLLMService):
    async def _connect(self):
        pass


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("user tts output assistant", "voice.playout() is missing"),
        ("user playout tts output assistant", "after the TTS"),
        ("user tts output playout assistant", "before transport.output()"),
        ("user tts assistant playout output", "before voice.assistant()"),
        ("deaf_stt user tts playout output assistant", "audio_passthrough=True"),
        ("user realtime playout output assistant", "speech-to-speech"),
    ],
)
async def test_a_wrong_pipeline_ends_with_the_right_line(line, problem):
    voice = VoiceLight(LLMContext())
    parts = {
        "user": voice.user,
        "playout": voice.playout,
        "assistant": voice.assistant,
        "tts": lambda: OpenAITTSService(api_key="unused"),
        "deaf_stt": lambda: OpenAISTTService(api_key="unused", audio_passthrough=False),
        "realtime": lambda: Realtime(api_key="unused"),
        "output": lambda: BaseOutputTransport(TransportParams()),
    }
    worker = PipelineWorker(Pipeline([parts[name]() for name in line.split()]))
    errors = collect(worker, "on_pipeline_error")
    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    await asyncio.wait_for(runner.run(), 60)
    assert problem in errors[0].error
    assert RIGHT_LINE in errors[0].error


def test_competing_turn_strategies_are_refused():
    params = LLMUserAggregatorParams(user_turn_strategies=ExternalUserTurnStrategies())
    with pytest.raises(ValueError, match="remove user_turn_strategies"):
        VoiceLight(LLMContext(), user_params=params)
