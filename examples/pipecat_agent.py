"""A Pipecat agent with VoiceLight. The two marked lines are all that differs from a stock one.

pip install '.[pipecat]' 'pipecat-ai[runner,webrtc]'
OPENAI_API_KEY=... python examples/pipecat_agent.py

The page of Pipecat's development runner asks Google's STUN server, unless --ice-servers names yours.
"""

import os

from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.runner.types import RunnerArguments
from pipecat.runner.utils import create_transport
from pipecat.services.openai.llm import OpenAILLMService
from pipecat.services.openai.stt import OpenAISTTService
from pipecat.services.openai.tts import OpenAITTSService
from pipecat.transports.base_transport import TransportParams
from pipecat.workers.runner import WorkerRunner

from pipecat_voicelight import VoiceLight


async def bot(arguments: RunnerArguments) -> None:
    params = TransportParams(audio_in_enabled=True, audio_out_enabled=True)
    transport = await create_transport(arguments, {"webrtc": lambda: params})
    key = os.environ["OPENAI_API_KEY"]
    stt = OpenAISTTService(api_key=key)
    llm = OpenAILLMService(api_key=key)
    tts = OpenAITTSService(api_key=key)
    context = LLMContext([{"role": "developer", "content": "You are on a call. Answer briefly."}])

    voice = VoiceLight(context)  # 1: in place of LLMContextAggregatorPair(context)
    listen, speak = [transport.input(), stt, voice.user()], [llm, tts, voice.playout()]  # 2: playout()
    worker = PipelineWorker(Pipeline([*listen, *speak, transport.output(), voice.assistant()]))

    @transport.event_handler("on_client_connected")
    async def greet(*_: object) -> None:
        await voice.say("Hello! What can I do for you?")

    @transport.event_handler("on_client_disconnected")
    async def hang_up(*_: object) -> None:
        await worker.cancel()

    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    await runner.run()


if __name__ == "__main__":
    from pipecat.runner.run import main

    main()
