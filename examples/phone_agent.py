"""An agent that answers a Twilio number. VoiceLight finds the Twilio serializer and follows its marks.

pip install '.[pipecat]' 'pipecat-ai[runner,websocket]'
OPENAI_API_KEY=... python examples/phone_agent.py -t twilio -x YOUR_PUBLIC_HOST

Point the number's voice webhook at https://YOUR_PUBLIC_HOST/.
"""

import os

from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.runner.types import WebSocketRunnerArguments
from pipecat.runner.utils import parse_telephony_websocket
from pipecat.serializers.twilio import TwilioFrameSerializer
from pipecat.services.openai.llm import OpenAILLMService
from pipecat.services.openai.stt import OpenAISTTService
from pipecat.services.openai.tts import OpenAITTSService
from pipecat.transports.websocket.fastapi import FastAPIWebsocketParams, FastAPIWebsocketTransport
from pipecat.workers.runner import WorkerRunner

from pipecat_voicelight import VoiceLight

GREETING = "Thank you for calling the parcel service. What can I do for you today?"


async def bot(arguments: WebSocketRunnerArguments) -> None:
    _, call = await parse_telephony_websocket(arguments.websocket)
    # The call ends when the socket closes, so hanging up needs no Twilio credentials.
    options = TwilioFrameSerializer.InputParams(auto_hang_up=False)
    serializer = TwilioFrameSerializer(call["stream_id"], params=options)
    params = FastAPIWebsocketParams(audio_in_enabled=True, audio_out_enabled=True, serializer=serializer)
    transport = FastAPIWebsocketTransport(arguments.websocket, params)
    key = os.environ["OPENAI_API_KEY"]
    stt, llm, tts = (
        OpenAISTTService(api_key=key),
        OpenAILLMService(api_key=key),
        OpenAITTSService(api_key=key),
    )
    context = LLMContext([{"role": "developer", "content": "You are on a phone call. Answer briefly."}])

    voice = VoiceLight(context)
    listen, speak = [transport.input(), stt, voice.user()], [llm, tts, voice.playout()]
    worker = PipelineWorker(Pipeline([*listen, *speak, transport.output(), voice.assistant()]))

    @transport.event_handler("on_client_connected")
    async def greet(*_: object) -> None:
        await voice.say(GREETING)

    @transport.event_handler("on_client_disconnected")
    async def hang_up(*_: object) -> None:
        await worker.cancel()

    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    await runner.run()


if __name__ == "__main__":
    from pipecat.runner.run import main

    main()
