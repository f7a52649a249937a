"""The reference stack in Pipecat. Start vLLM and the Kyutai server first: docs/reference-stack.md.

python examples/reference/pipecat_agent.py -t webrtc
"""

import os
import sys

import stack
from loguru import logger
from pipecat.adapters.llm.schemas.function_schema import FunctionSchema
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.runner.types import RunnerArguments
from pipecat.runner.utils import create_transport
from pipecat.services.llm_service import FunctionCallParams
from pipecat.services.openai.llm import OpenAILLMService
from pipecat.transports.base_transport import BaseTransport, TransportParams
from pipecat.workers.runner import WorkerRunner

from pipecat_voicelight import DecisionFrame, VoiceLight
from pipecat_voicelight.kyutai import KyutaiTTSService
from pipecat_voicelight.nemotron import NemotronSTTService
from voicelight_agents.tools import Tool


def offer(tool: Tool) -> FunctionSchema:
    async def run(params: FunctionCallParams) -> None:
        await params.result_callback(await tool.call(params.arguments))

    schema = tool.parameters
    return FunctionSchema(tool.name, tool.description, schema["properties"], schema["required"], run)


def create_call(transport: BaseTransport) -> tuple[PipelineWorker, VoiceLight]:
    models = stack.load()
    stt, tts = NemotronSTTService(models.nemotron), KyutaiTTSService(models.kyutai_url)
    settings = OpenAILLMService.Settings(model=models.llm.model)
    llm = OpenAILLMService(base_url=models.llm.url, api_key=models.llm.api_key, settings=settings)
    llm.supports_developer_role = False  # Qwen3's template does not know it
    context = LLMContext([{"role": "system", "content": stack.INSTRUCTIONS}], [*map(offer, stack.TOOLS)])
    voice = VoiceLight(context, questions=stack.QUESTIONS, decider=models.decider)

    @voice.on_decision
    async def decided(frame: DecisionFrame) -> None:
        stack.act_on(frame.answers)

    listen, speak = [transport.input(), stt, voice.user()], [llm, tts, voice.playout()]
    return PipelineWorker(Pipeline([*listen, *speak, transport.output(), voice.assistant()])), voice


async def bot(arguments: RunnerArguments) -> None:
    # The runner turns on debug logs, which hold what the caller says.
    logger.remove()
    logger.add(sys.stderr, level=os.environ.get("LOGURU_LEVEL", "INFO"))
    params = TransportParams(audio_in_enabled=True, audio_out_enabled=True, audio_out_10ms_chunks=2)
    transport = await create_transport(arguments, {"webrtc": lambda: params})
    worker, voice = create_call(transport)

    @transport.event_handler("on_client_connected")
    async def greet(*_: object) -> None:
        await voice.say(stack.GREETING)

    @transport.event_handler("on_client_disconnected")
    async def hang_up(*_: object) -> None:
        await worker.cancel()

    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    await runner.run()


if __name__ == "__main__":
    from pipecat.runner.run import main

    stack.load()
    main()
