"""Private replies: Pipecat's own speculative LLM run, extended to the first sentence's audio."""

from copy import deepcopy
from typing import Any

from pipecat.adapters.llm.schemas.tools_schema import ToolsSchema
from pipecat.frames.frames import (
    Frame,
    FunctionCallsStartedFrame,
    InterruptionFrame,
    LLMUpdateSettingsFrame,
    TTSUpdateSettingsFrame,
    UserTurnResponseCancelFrame,
)
from pipecat.processors.aggregators.llm_response_universal import LLMUserAggregator
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.services.llm_service import LLMService
from pipecat.services.tts_service import TTSService
from pipecat.services.websocket_service import WebsocketService
from pipecat.turns.types import UserTurnSpeculation

from pipecat_voicelight.patches import Patches
from pipecat_voicelight.prefetch import Prefetch
from pipecat_voicelight.turns import VoiceLightTurnStop
from voicelight.control import commands as cmd
from voicelight.control import events as ev
from voicelight.conversation import Conversation

# One request, one response, and nothing kept in between. By name, since each needs its own extra.
_STATELESS_LLMS = {"BaseOpenAILLMService", "AnthropicLLMService", "GoogleLLMService", "AWSBedrockLLMService"}
_STATELESS_TTSS = {"OpenAITTSService", "PiperTTSService", "PiperHttpTTSService", "DeepgramHttpTTSService"}

_OUTDATES = LLMUpdateSettingsFrame | TTSUpdateSettingsFrame | InterruptionFrame | UserTurnResponseCancelFrame


class Speculator:
    def __init__(
        self, conversation: Conversation[Frame], user: LLMUserAggregator, stop: VoiceLightTurnStop
    ) -> None:
        self._conversation = conversation
        self._user = user
        self._stop = stop
        self._prefetch: Prefetch | None = None
        self._generation: int | None = None
        self._basis: object = None
        self._promoted = False

    @property
    def is_open(self) -> bool:
        return self._basis is not None

    def attach(self, llm: LLMService[Any] | None, tts: TTSService | None, patches: Patches) -> ev.Prepared:
        """Decide, from the configuration and the services, how much this call speculates."""
        mode = self._conversation.config.speculation
        always = mode == "always"
        # A processor ahead of the LLM, such as a memory service, would see withdrawn turns.
        if (
            mode == "never"
            or not llm
            or not (always or (_is_one_of(llm, _STATELESS_LLMS) and self._user.next is llm))
        ):
            return "nothing"
        patches.listen(llm, "on_before_push_frame", self._use_live_context)
        # These deliver their audio apart from the request, where it cannot be held back.
        streams = isinstance(tts, WebsocketService) or getattr(tts, "streams_audio", False)
        if tts and not streams and (always or _is_one_of(tts, _STATELESS_TTSS)):
            self._prefetch = Prefetch(llm, tts, patches)
        return "speech" if self._prefetch else "text"

    async def open(self, command: cmd.Speculate) -> None:
        tools = self._user.context.tools
        provider_tools = isinstance(tools, ToolsSchema) and bool(tools.custom_tools)
        if provider_tools and self._conversation.config.speculation != "always":
            self._conversation.lose_candidate(command.generation)
            return
        self._generation, self._basis, self._promoted = command.generation, self._snapshot(), False
        if self._prefetch:
            self._prefetch.open()
        await self._stop.start_user_turn_speculation(UserTurnSpeculation(command.text))

    async def withdraw(self) -> None:
        opened, self._generation, self._promoted = self.is_open, None, False
        self._basis = None
        if self._prefetch:
            self._prefetch.discard()
        if opened:
            await self._stop.cancel_user_turn_speculation()

    async def promote(self, generation: int | None) -> bool:
        """Whether the candidate may answer the turn. If not, it is withdrawn."""
        if generation is None or generation != self._generation or self._basis != self._snapshot():
            self._lose()
            await self.withdraw()
            return False
        self._generation, self._basis, self._promoted = None, None, True
        return True

    async def see(self, frame: Frame) -> None:
        """Watch the frames that reach the user aggregator for anything that spoils the candidate."""
        if self._promoted and isinstance(frame, UserTurnResponseCancelFrame):
            # The LLM gave the candidate up for a tool call just as the turn was committed.
            self._promoted = False
            await self._user.push_context_frame()
        elif self._generation is not None and isinstance(frame, _OUTDATES):
            self._lose()

    def _lose(self) -> None:
        generation, self._generation = self._generation, None
        if generation is not None:
            self._conversation.lose_candidate(generation)

    def _snapshot(self) -> object:
        context = self._user.context
        return deepcopy(context.messages), id(context.tools), context.tool_choice

    async def _use_live_context(self, _: FrameProcessor, frame: Frame) -> None:
        """A tool called after promotion would otherwise be given the candidate's copy of the context."""
        if self._promoted and isinstance(frame, FunctionCallsStartedFrame):
            for call in frame.function_calls:
                call.context = self._user.context


def _is_one_of(service: object, names: set[str]) -> bool:
    return any(c.__name__ in names and c.__module__.startswith("pipecat.") for c in type(service).__mro__)
