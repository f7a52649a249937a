"""Follows LiveKit's speeches and their tools, and tells the conversation what the agent is doing."""

import asyncio
import inspect
from collections.abc import AsyncIterable, AsyncIterator, Callable
from dataclasses import dataclass
from typing import Any

from livekit.agents import AgentSession, FlushSentinel, FunctionToolsExecutedEvent, ModelSettings, llm
from livekit.agents.voice import SpeechHandle
from livekit.agents.voice.events import ToolCallEnded, ToolCallStarted, ToolCallUpdated
from livekit.agents.voice.io import LLMNode

from voicelight.control import events as ev
from voicelight.conversation import Conversation

STORE_PATIENCE_S = 2.0
CANCELLED = "The tool was cancelled at its limit. It may or may not have had its effect."


@dataclass(slots=True)
class _Call:
    name: str
    handle: SpeechHandle | None  # the speech that waits for it; none once it runs in the background
    tasks: list[asyncio.Task[Any]]
    cancelled: bool = False


class Replies:
    def __init__(
        self, session: AgentSession[Any], conversation: Conversation[None], changed: Callable[[], None]
    ) -> None:
        self.unanswered = False
        """Tool results came while the caller had the floor, and have had no reply."""
        self._session, self._conversation, self._changed = session, conversation, changed
        self._handles: list[SpeechHandle] = []
        self._calls: dict[str, _Call] = {}
        self._handed_off: set[str] = set()  # calls that wait for another agent, perhaps for minutes

    def add(self, handle: SpeechHandle) -> None:
        self._handles.append(handle)
        handle.add_done_callback(self._done)
        self._changed()

    def _done(self, handle: SpeechHandle) -> None:
        self._handles.remove(handle)
        self._finish([call_id for call_id, call in self._calls.items() if call.handle is handle])

    @property
    def _active(self) -> list[SpeechHandle]:
        """Speeches that are neither private candidates, over, nor waiting for a tool."""
        waiting = [call.handle for call in self._calls.values()]
        return [h for h in self._handles if h.scheduled and not (h.done() or h.interrupted or h in waiting)]

    @property
    def generating(self) -> bool:
        return any(handle.allow_interruptions for handle in self._active)

    @property
    def protected(self) -> bool:
        current = self._session.current_speech
        return any(not h.allow_interruptions for h in [*self._active, *filter(None, [current])])

    def interrupt(self) -> list[SpeechHandle]:
        """A speech that only waits for its tools is left alone, so that their results and handoffs count."""
        current = self._session.current_speech
        return [h.interrupt() for h in {*self._active, *filter(None, [current])} if h.allow_interruptions]

    async def stored(self, handles: list[SpeechHandle]) -> None:
        """Wait until what was heard of interrupted speeches is in history."""
        limit_t = self._conversation.now + STORE_PATIENCE_S
        while self._conversation.now < limit_t and self._unstored(handles):  # noqa: ASYNC110
            await asyncio.sleep(0.001)

    def _unstored(self, handles: list[SpeechHandle]) -> bool:
        # One with a running tool is not done before it, but gives up its place once it is stored.
        waiting = [call.handle for call in self._calls.values()]
        return any(h is self._session.current_speech if h in waiting else not h.done() for h in handles)

    # Tools

    async def llm_node(
        self, own: LLMNode, chat_ctx: llm.ChatContext, tools: list[llm.Tool], model_settings: ModelSettings
    ) -> Any:
        """Stands in for `llm_node`, to hold a tool call back while its turn could be taken back."""
        output: Any = own(chat_ctx, tools, model_settings)
        if inspect.isawaitable(output):
            output = await output
        return self._holding_tools(output) if isinstance(output, AsyncIterable) else output

    async def _holding_tools(self, output: AsyncIterable[Any]) -> AsyncIterator[Any]:
        try:
            async for chunk in output:
                if isinstance(chunk, llm.ChatChunk) and chunk.delta and chunk.delta.tool_calls:
                    yield FlushSentinel()  # so that a preamble is spoken meanwhile
                    # A reply that is dropped is cancelled here; a protected one waits on.
                    while not await self._conversation.may_run_tools():
                        pass
                yield chunk
        finally:
            if inspect.isasyncgen(output):
                await output.aclose()

    def see(self, update: object) -> None:
        conversation = self._conversation
        match update:
            case ToolCallStarted(function_call=call):
                owner = next((h for h in self._handles if any(i.id == call.id for i in h.chat_items)), None)
                tasks = [task for task in asyncio.all_tasks() if task.get_name() == f"tool_exec_{call.name}"]
                known = [task for other in self._calls.values() for task in other.tasks]
                self._calls[call.call_id] = _Call(call.name, owner, [t for t in tasks if t not in known])
                conversation.tell(ev.ToolStarted(conversation.now, call.call_id, call.name))
            case ToolCallUpdated(call_id=call_id) if (
                known_call := self._calls.get(call_id)
            ) and known_call.handle:
                known_call.handle = None
                conversation.tell(ev.ToolStarted(conversation.now, call_id, known_call.name, background=True))
            case ToolCallEnded(call_id=call_id) if call_id in self._calls and not self._calls[call_id].handle:
                self._finish([call_id])
        self._changed()

    def executed(self, event: FunctionToolsExecutedEvent, *, caller_has_floor: bool) -> None:
        """A round of tools is over. LiveKit stores it, and starts the reply, as soon as this returns."""
        finished = []
        for output in event.function_call_outputs:
            if (call := self._calls.get(output.call_id)) and call.handle:
                finished.append(output.call_id)
                if call.cancelled:
                    output.output, output.is_error = CANCELLED, True
        if caller_has_floor and event.has_tool_reply:
            event.cancel_tool_reply()
            self.unanswered = True
        elif event.has_tool_reply:
            self._conversation.playout.wrap_up()
        asyncio.get_running_loop().call_soon(self._finish, finished)

    def cancel_tools(self) -> None:
        for call_id, call in self._calls.items():
            if call.handle and call_id not in self._handed_off:
                call.cancelled = any([task.cancel() for task in call.tasks])  # noqa: C419

    def hand_off(self) -> None:
        """A tool that is still running when another agent takes over is waiting for that agent."""
        for call_id, call in self._calls.items():
            if call.handle and call_id not in self._handed_off:
                self._handed_off.add(call_id)
                self._conversation.tell(ev.ToolFinished(self._conversation.now, call_id))

    def _finish(self, call_ids: list[str]) -> None:
        for call_id in call_ids:
            self._handed_off.discard(call_id)
            if self._calls.pop(call_id, None):
                self._conversation.tell(ev.ToolFinished(self._conversation.now, call_id))
        self._changed()
