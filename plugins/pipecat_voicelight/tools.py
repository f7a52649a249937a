"""Tool calls: told to the conversation at once, and stored behind the speech that led up to them."""

from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

from pipecat.frames import frames as f
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.services.llm_service import FunctionCallRunnerItem, LLMService

from pipecat_voicelight.history import History
from pipecat_voicelight.patches import tool_timeout_s
from pipecat_voicelight.relay import Send
from voicelight.conversation import Conversation

_Outcome = f.FunctionCallResultFrame | f.FunctionCallCancelFrame
ToolFrame = f.FunctionCallsStartedFrame | f.FunctionCallInProgressFrame | _Outcome


@dataclass(slots=True)
class _Call:
    frame: f.FunctionCallInProgressFrame
    begun: bool = False
    queued: bool = False  # it has waited for another
    dropped: bool = False  # its reply was, before it began
    stored: bool = False
    outcomes: list[_Outcome] = field(default_factory=list)  # that wait for the speech before them


class Tools:
    """The LLM sends each tool frame both ways. The first copy tells what happened, and the one that comes
    through the playout tells when to store it.
    """

    def __init__(self, conversation: Conversation[f.Frame], history: History) -> None:
        self._conversation, self._history = conversation, history
        self._calls: dict[str, _Call] = {}
        self._copies: set[int] = set()
        history.assistant.add_event_handler("on_before_process_frame", self._on_end)

    @property
    def running(self) -> bool:
        return bool(self._calls)

    def _call(self, of: f.FunctionCallFromLLM | FunctionCallRunnerItem) -> _Call:
        # Stands in until the real frame comes, which a cancellation can overtake.
        name, call_id = of.function_name, of.tool_call_id
        if call_id not in self._calls:
            self._calls[call_id] = _Call(f.FunctionCallInProgressFrame(name, call_id, of.arguments, True))
            self._conversation.tool_started(call_id, name)
        return self._calls[call_id]

    async def run(self, llm: LLMService[Any], run: Send, item: FunctionCallRunnerItem) -> None:
        """Stands in for the LLM's running of one call, which may have been queued behind another."""
        conversation, name, call_id = self._conversation, item.function_name, item.tool_call_id
        call = self._call(item)
        if call.dropped or (call.queued and not await conversation.may_run_tools()):
            await self.see(f.FunctionCallCancelFrame(name, call_id))
            return
        call.begun = True
        if timeout_s := tool_timeout_s(llm, name):
            conversation.tool_started(call_id, name, timeout_s=timeout_s)
        await run(item)
        for other in self._calls.values():
            other.queued = True
        if not item.settled:  # its handler has returned, and may never give a result
            conversation.tool_started(call_id, name, background=True)

    def drop_queued(self) -> None:
        for call in self._calls.values():
            call.dropped = not call.begun

    async def see(self, frame: ToolFrame) -> None:
        if frame.id in self._copies:
            self._copies.remove(frame.id)
            return
        if frame.broadcast_sibling_id is not None:
            self._copies.add(frame.broadcast_sibling_id)
        if isinstance(frame, f.FunctionCallsStartedFrame):
            await self._history.write(frame)
            for call in frame.function_calls:
                self._call(call)
        elif known := self._calls.get(frame.tool_call_id):
            if isinstance(frame, f.FunctionCallInProgressFrame):
                known.frame = frame
                if not frame.cancel_on_interruption:
                    self._conversation.tool_started(frame.tool_call_id, frame.function_name, background=True)
            else:
                known.outcomes.append(frame)
            if isinstance(frame, f.FunctionCallCancelFrame):
                await self.store(frame)

    def is_stored(self, call_id: str) -> bool:
        return call_id in self._calls and self._calls[call_id].stored

    async def store(self, due: f.FunctionCallInProgressFrame | _Outcome) -> None:
        if (call := self._calls.get(due.tool_call_id)) is None:
            return
        if not call.stored:
            call.stored = True
            await self._history.write(call.frame)
        while call.outcomes and not isinstance(due, f.FunctionCallInProgressFrame):
            await self._settle(call.outcomes.pop(0), call.frame.group_id)

    async def _settle(self, frame: _Outcome, group_id: str | None) -> None:
        """The aggregator is kept from running the LLM at the end of a round, since `Respond` says when to."""
        properties = getattr(frame, "properties", None) or f.FunctionCallResultProperties()
        if not properties.is_final:
            await self._history.write(frame)
            return
        self._calls.pop(frame.tool_call_id, None)
        frame, wants_reply = copy(frame), False
        asked = frame.run_llm if properties.run_llm is None else properties.run_llm
        if not (group_id and any(call.frame.group_id == group_id for call in self._calls.values())):
            wants_reply, frame.run_llm = bool(frame.run_llm), False
            if isinstance(frame, f.FunctionCallResultFrame):
                wants_reply = bool(frame.result) and asked is not False
                frame.properties = replace(properties, run_llm=False)
        await self._history.write(frame)
        self._conversation.tool_finished(frame.tool_call_id, wants_reply=wants_reply)

    async def _on_end(self, _: FrameProcessor, frame: f.Frame) -> None:
        """Nothing is left in progress in history."""
        if isinstance(frame, f.EndFrame | f.CancelFrame):
            for call_id, call in list(self._calls.items()):
                cancel = f.FunctionCallCancelFrame(call.frame.function_name, call_id)
                await self.store(cancel)
                await self.see(cancel)  # unless that has stored its result
