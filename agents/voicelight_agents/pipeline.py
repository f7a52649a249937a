"""One call to the agent, through Pipecat."""

from collections.abc import Callable

from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMContextAggregatorPair,
    LLMUserAggregatorParams,
)
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.transports.base_transport import BaseTransport
from pipecat.utils.text.transforms.strip_markdown import strip_markdown
from pipecat.workers.runner import WorkerRunner

from pipecat_voicelight import VoiceLight
from voicelight.observe.eventlog import Record
from voicelight_agents.agent import INSTRUCTIONS, Agent
from voicelight_agents.services import PiperService, WhisperService, function_schema, llm_service
from voicelight_agents.stock import StockObserver


class Call:
    """`on_record` gets every event and decision. `stock` leaves turn-taking to Pipecat."""

    def __init__(
        self, agent: Agent, transport: BaseTransport, on_record: Callable[[Record], None], *, stock: bool
    ) -> None:
        self.context = LLMContext([{"role": "system", "content": INSTRUCTIONS}])
        if agent.tools:
            self.context.set_tools([function_schema(tool) for tool in agent.tools])
        stt = WhisperService(agent.stt)
        llm = llm_service(agent.llm)
        tts = PiperService(agent.voice)

        middle: list[FrameProcessor]
        if stock:
            tts.add_text_transformer(strip_markdown)
            params = LLMUserAggregatorParams(vad_analyzer=SileroVADAnalyzer())
            user, assistant = LLMContextAggregatorPair(self.context, user_params=params)
            middle = [user, llm, tts]
        else:
            voice = VoiceLight(self.context, config=agent.config)
            voice.subscribe(on_record)
            middle, assistant = [voice.user(), llm, tts, voice.playout()], voice.assistant()

        self.worker = PipelineWorker(
            Pipeline([transport.input(), stt, *middle, transport.output(), assistant]),
            observers=[StockObserver(on_record)] if stock else [],
        )

    async def run(self) -> None:
        """Returns when the call has ended."""
        runner = WorkerRunner(handle_sigint=False)
        await runner.add_workers(self.worker)
        await runner.run()
