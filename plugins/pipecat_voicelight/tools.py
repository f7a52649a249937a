"""Tool calls: told to the controller at once, and stored without waiting behind held audio."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pipecat.frames.frames import (
    Frame,
    FunctionCallCancelFrame,
    FunctionCallFromLLM,
    FunctionCallInProgressFrame,
    FunctionCallResultFrame,
    FunctionCallsStartedFrame,
    InterruptionFrame,
    LLMFullResponseEndFrame,
)
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor
from pipecat.services.llm_service import LLMService

from pipecat_voicelight.history import History
from voicelight.control import events as ev
from voicelight.conversation import Conversation

ToolFrame = (
    FunctionCallsStartedFrame
    | FunctionCallInProgressFrame
    | FunctionCallResultFrame
    | FunctionCallCancelFrame
)


@dataclass(slots=True)
class _Call:
    frame: FunctionCallInProgressFrame
    stored: bool = False


class Tools:
    """The LLM sends each tool frame both ways; whichever copy is seen first counts."""

    def __init__(self, conversation: Conversation[Frame], history: History) -> None:
        self.caller_has_floor = False
        self._conversation = conversation
        self._history = history
        self._calls: dict[str, _Call] = {}
        self._copies: set[int] = set()
        self._ahead_of_speech: str | None = None
        history.assistant.add_event_handler("on_after_process_frame", self._restore_order)

    @property
    def running(self) -> bool:
        return bool(self._calls)

    def guard(self, llm: LLMService[Any], speculating: Callable[[], bool]) -> None:
        """Pipecat has no way to refuse a tool call, so the public method that runs them is wrapped."""
        run = llm.run_function_calls

        async def run_when_settled(function_calls: Sequence[FunctionCallFromLLM]) -> None:
            # The LLM itself answers a candidate's tool call by giving the candidate up.
            if not function_calls or speculating() or await self._conversation.may_run_tools():
                await run(function_calls)

        vars(llm)["run_function_calls"] = run_when_settled

    async def see(self, frame: ToolFrame) -> None:
        if frame.id in self._copies:
            self._copies.remove(frame.id)
            return
        if frame.broadcast_sibling_id is not None:
            self._copies.add(frame.broadcast_sibling_id)
        now = self._conversation.now
        if isinstance(frame, FunctionCallsStartedFrame):
            await self._history.write(frame)
            for call in frame.function_calls:
                # Stands in until the real frame comes, which a cancellation can overtake.
                name, call_id = call.function_name, call.tool_call_id
                self._calls[call_id] = _Call(FunctionCallInProgressFrame(name, call_id, call.arguments, True))
                self._conversation.tell(ev.ToolStarted(now, call_id, name))
        elif isinstance(frame, FunctionCallInProgressFrame):
            self._calls.setdefault(frame.tool_call_id, _Call(frame)).frame = frame
            if not frame.cancel_on_interruption:
                self._conversation.tell(ev.ToolStarted(now, frame.tool_call_id, frame.function_name, True))
        else:
            await self._settle(frame)

    async def store(self, call_id: str) -> None:
        """Put the call in history: after the speech that led up to it, or when its result comes."""
        call = self._calls.get(call_id)
        if call and not call.stored:
            call.stored = True
            await self._history.write(call.frame)

    async def _settle(self, frame: FunctionCallResultFrame | FunctionCallCancelFrame) -> None:
        conversation, call_id = self._conversation, frame.tool_call_id
        call = self._calls.get(call_id)
        if call and not call.stored and any(u.remembered for u in conversation.playout.utterances):
            self._ahead_of_speech = self._ahead_of_speech or call_id
        for running in list(self._calls):
            await self.store(running)
        await self._history.write(frame)
        properties = frame.properties if isinstance(frame, FunctionCallResultFrame) else None
        if properties and not properties.is_final:
            return
        self._calls.pop(call_id, None)
        conversation.tell(ev.ToolFinished(conversation.now, call_id))
        if not (call and call.frame.cancel_on_interruption and self._wants_reply(frame)):
            return
        conversation.playout.wrap_up()
        if self._history.bot_speaking and not self.caller_has_floor:
            # The aggregator would wait for the bridge to end before it asked the LLM.
            await self._history.assistant.push_context_frame(FrameDirection.UPSTREAM)

    def _wants_reply(self, frame: FunctionCallResultFrame | FunctionCallCancelFrame) -> bool:
        if not isinstance(frame, FunctionCallResultFrame) or not frame.result or self._calls:
            return False
        asked = frame.properties.run_llm if frame.properties else None
        return (frame.run_llm if asked is None else asked) is not False

    async def _restore_order(self, _: FrameProcessor, frame: Frame) -> None:
        """Move a preamble that was still playing when its tool finished to before the call."""
        if not (self._ahead_of_speech and isinstance(frame, LLMFullResponseEndFrame | InterruptionFrame)):
            return
        call_id, self._ahead_of_speech = self._ahead_of_speech, None
        context = self._history.assistant.context
        *earlier, last = context.messages or [None]
        if isinstance(last, dict) and last.get("role") == "assistant" and "tool_calls" not in last:
            for index, message in enumerate(earlier):
                if isinstance(message, dict) and message.get("tool_call_id") == call_id:
                    context.set_messages([*earlier[: index - 1], last, *earlier[index - 1 :]])
                    return
