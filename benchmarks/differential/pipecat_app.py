"""The application around the rig's Pipecat agents: it takes keys, and stores each turn's event."""

from contextlib import aclosing

from pipecat.frames import frames
from pipecat.processors.aggregators.dtmf_aggregator import DTMFAggregator
from pipecat.services.openai.llm import OpenAILLMService
from pipecat.services.openai.tts import OpenAITTSService

from benchmarks.rig import Call, Message, pipecat_agent
from benchmarks.rig.services import ToolCall


class StatelessLLM(OpenAILLMService):
    """OpenAI's service with the scripted LLM in place of its client."""

    def __init__(self, call: Call) -> None:
        super().__init__()
        self.call = call
        for name in call.setup.llm.tools:
            self.register_function(name, self._run_tool)

    _run_tool = pipecat_agent.LLM._run_tool

    def create_client(self, **_) -> None:
        return None

    async def _process_context(self, context) -> None:
        async with aclosing(self.call.llm.generate(pipecat_agent._messages(context))) as output:
            async for item in output:
                if isinstance(item, ToolCall):
                    await self.run_function_calls(
                        [frames.FunctionCallFromLLM(item.name, item.id, {}, context)]
                    )
                else:
                    await self.push_frame(frames.LLMTextFrame(item))


class StatelessTTS(OpenAITTSService, pipecat_agent.TTS):
    """OpenAI's class, made and run as the scripted TTS, so that it has no client."""

    __init__ = pipecat_agent.TTS.__init__
    run_tts = pipecat_agent.TTS.run_tts


class _Application:
    def __init__(self, call: Call, *, stateless: bool) -> None:
        self._stateless = stateless
        self.stored: list[Message] = []
        super().__init__(call, before_user=(DTMFAggregator(),))
        self.user.add_event_handler("on_user_turn_stopped", self._store_user)
        self.assistant.add_event_handler("on_assistant_turn_stopped", self._store_assistant)

    def services(self):
        return (StatelessLLM(self.call), StatelessTTS(self.call)) if self._stateless else super().services()

    async def _store_user(self, _aggregator, _strategy, message) -> None:
        self.stored.append(Message("user", message.content or ""))

    async def _store_assistant(self, _aggregator, message) -> None:
        self.stored.append(Message("assistant", message.content or ""))


class Stock(_Application, pipecat_agent.StockPipecatAgent):
    pass


class Ours(_Application, pipecat_agent.PipecatAgent):
    pass
