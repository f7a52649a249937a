"""`VoiceLight`, which takes the place of `LLMContextAggregatorPair`."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any

from pipecat.frames.frames import Frame, TTSSpeakFrame
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMAssistantAggregatorParams,
    LLMContextAggregatorPair,
    LLMUserAggregatorParams,
)
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.services.llm_service import LLMService
from pipecat.services.tts_service import TTSService
from pipecat.turns.user_turn_strategies import UserTurnStrategies, UserTurnStrategiesParams

from pipecat_voicelight.decisions import DecisionFrame
from pipecat_voicelight.history import History
from pipecat_voicelight.host import PipecatHost
from pipecat_voicelight.layout import RIGHT_LINE
from voicelight import Config
from voicelight.control.events import Expectation, Preset
from voicelight.conversation import Conversation, Record
from voicelight.decide import Decider, Question
from voicelight.decide.live import Decision, LiveDecider

DecisionHandler = Callable[[DecisionFrame], Awaitable[object]]


class VoiceLight(LLMContextAggregatorPair):
    """Turn-taking for one call: Pipecat's two aggregators, and a `playout()` to put after the TTS.

    Args:
        context: The call's history.
        config: VoiceLight's options.
        questions: Asked about every turn. The answers come as a `DecisionFrame`.
        decider: What answers them. By default the embedded model, or `config.server`.
        llm: The LLM to speculate with, where the pipeline has several.
        tts: The TTS to speculate with, where the pipeline has several.
        user_params: As for the pair. VoiceLight brings its own VAD in place of `vad_analyzer`.
        assistant_params: As for the pair.
        add_tool_change_messages: As for the pair.
        realtime_service_mode: Must not be true: VoiceLight needs an STT, an LLM and a TTS.
    """

    def __init__(
        self,
        context: LLMContext,
        *,
        config: Config | None = None,
        questions: Mapping[str, Question] | None = None,
        decider: Decider | None = None,
        llm: LLMService[Any] | None = None,
        tts: TTSService | None = None,
        user_params: LLMUserAggregatorParams | None = None,
        assistant_params: LLMAssistantAggregatorParams | None = None,
        add_tool_change_messages: bool | None = None,
        realtime_service_mode: bool | None = None,
    ) -> None:
        user_params = user_params or LLMUserAggregatorParams()
        if user_params.user_turn_strategies or user_params.filter_incomplete_user_turns:
            raise ValueError(
                "VoiceLight decides when turns start and stop, so remove user_turn_strategies and "
                f"filter_incomplete_user_turns from user_params. Use: {RIGHT_LINE}"
            )
        if realtime_service_mode:
            raise ValueError(f"VoiceLight does not work with speech-to-speech services. Use: {RIGHT_LINE}")
        self._conversation: Conversation[Frame] = Conversation(config)
        self._host = host = PipecatHost(self._conversation, llm, tts)
        super().__init__(
            context,
            user_params=replace(
                user_params,
                vad_analyzer=None,
                user_turn_strategies=UserTurnStrategies([host.start_strategy], [host.stop_strategy]),
                user_turn_strategies_params=UserTurnStrategiesParams(),
            ),
            assistant_params=assistant_params,
            add_tool_change_messages=add_tool_change_messages,
            realtime_service_mode=False,
        )
        host.attach(self.user(), History(self.assistant()))
        self._decision_handlers: list[DecisionHandler] = []
        if questions:
            LiveDecider(self._conversation, questions, decider, self._deliver)

    def playout(self) -> FrameProcessor:
        """The processor that goes between the TTS and `transport.output()`."""
        return self._host.playout

    def subscribe(self, callback: Callable[[Record], object]) -> None:
        """Call `callback` with every event and decision of the call."""
        self._conversation.subscribe(callback)

    def on_decision(self, handler: DecisionHandler) -> DecisionHandler:
        """Decorates a coroutine that gets each turn's answers. `Config.answers_wait_s` waits for it too."""
        self._decision_handlers.append(handler)
        return handler

    async def _deliver(self, decision: Decision) -> None:
        frame = DecisionFrame(decision.text, decision.answers)
        await self.user().push_frame(frame)
        for handler in self._decision_handlers:
            await handler(frame)

    def set_preset(self, preset: Preset) -> None:
        self._conversation.set_preset(preset)

    def expect(self, expectation: Expectation) -> None:
        """Say what the caller's next turn should be: "digits", "yes_no" or free "speech"."""
        self._conversation.expect(expectation)

    async def say(self, text: str, *, interruptible: bool = True) -> None:
        """Speak `text`. What the caller says over an uninterruptible notice becomes the next turn."""
        frame = TTSSpeakFrame(text)
        frame.interruptible = interruptible
        await self.user().queue_frame(frame)
