"""Tool calls: told to the conversation at once, and stored behind the speech that led up to them."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace

from pipecat.frames import frames as f
from pipecat.processors.frame_processor import FrameProcessor

from pipecat_voicelight.history import History
from voicelight.conversation import Conversation

_Outcome = f.FunctionCallResultFrame | f.FunctionCallCancelFrame
ToolFrame = f.FunctionCallsStartedFrame | f.FunctionCallInProgressFrame | _Outcome


@dataclass(slots=True)
class _Call:
    frame: f.FunctionCallInProgressFrame
    stored: bool = False
    early: list[_Outcome] = field(default_factory=list)  # came while that speech was still playing


class Tools:
    """The LLM sends each tool frame both ways; whichever copy is seen first counts."""

    def __init__(self, conversation: Conversation[f.Frame], history: History) -> None:
        self._conversation, self._history = conversation, history
        self._calls: dict[str, _Call] = {}
        self._copies: set[int] = set()
        history.assistant.add_event_handler("on_before_process_frame", self._on_end)

    @property
    def running(self) -> bool:
        return bool(self._calls)

    async def see(self, frame: ToolFrame) -> None:
        if frame.id in self._copies:
            self._copies.remove(frame.id)
            return
        if frame.broadcast_sibling_id is not None:
            self._copies.add(frame.broadcast_sibling_id)
        if isinstance(frame, f.FunctionCallsStartedFrame):
            await self._history.write(frame)
            self._start(frame.function_calls)
        elif isinstance(frame, f.FunctionCallInProgressFrame):
            self._calls.setdefault(frame.tool_call_id, _Call(frame)).frame = frame
            if not frame.cancel_on_interruption:
                self._conversation.tool_started(frame.tool_call_id, frame.function_name, background=True)
        elif (call := self._calls.get(frame.tool_call_id)) and not call.stored:
            call.early.append(frame)
            if isinstance(frame, f.FunctionCallCancelFrame):  # its own frame may never have been sent
                await self.store(frame.tool_call_id)
        else:
            await self._settle(frame)

    def _start(self, calls: Sequence[f.FunctionCallFromLLM]) -> None:
        for call in calls:
            # Stands in until the real frame comes, which a cancellation can overtake.
            name, call_id = call.function_name, call.tool_call_id
            self._calls[call_id] = _Call(f.FunctionCallInProgressFrame(name, call_id, call.arguments, True))
            self._conversation.tool_started(call_id, name)

    async def store(self, call_id: str) -> None:
        if (call := self._calls.get(call_id)) and not call.stored:
            call.stored = True
            await self._history.write(call.frame)
            for outcome in call.early:
                await self._settle(outcome)

    async def _settle(self, frame: _Outcome) -> None:
        """The aggregator is kept from running the LLM on a final result, since `Respond` says when to."""
        frame, wants_reply = copy(frame), frame.run_llm
        if isinstance(frame, f.FunctionCallResultFrame):
            properties = frame.properties or f.FunctionCallResultProperties()
            if not properties.is_final:
                await self._history.write(frame)
                return
            asked = frame.run_llm if properties.run_llm is None else properties.run_llm
            wants_reply = bool(frame.result) and asked is not False
            frame.properties = replace(properties, run_llm=False)
        frame.run_llm = False
        await self._history.write(frame)
        self._calls.pop(frame.tool_call_id, None)
        self._conversation.tool_finished(frame.tool_call_id, wants_reply=bool(wants_reply))

    async def _on_end(self, _: FrameProcessor, frame: f.Frame) -> None:
        """Nothing is left in progress in history."""
        if isinstance(frame, f.EndFrame | f.CancelFrame):
            for call_id, call in list(self._calls.items()):
                await self.store(call_id)
                if call_id in self._calls:
                    await self._settle(f.FunctionCallCancelFrame(call.frame.function_name, call_id))
