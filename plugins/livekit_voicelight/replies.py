"""Follows LiveKit's speeches and their tools, and tells the conversation what the agent is doing."""

import asyncio
import inspect
from collections.abc import AsyncIterable, AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from livekit.agents import AgentSession, FlushSentinel, FunctionToolsExecutedEvent, ModelSettings, llm
from livekit.agents.voice import SpeechHandle
from livekit.agents.voice.events import ToolCallEnded, ToolCallStarted, ToolCallUpdated
from livekit.agents.voice.io import LLMNode

from livekit_voicelight import patches
from voicelight.conversation import Conversation

STORE_PATIENCE_S = 2.0
CANCELLED = "The tool was cancelled at its limit. It may or may not have had its effect."


@dataclass(slots=True)
class _Call:
    name: str
    handle: SpeechHandle | None  # the speech that waits for it; none once it runs in the background
    cancelled: bool = False
    handed_off: bool = False  # it waits for another agent, perhaps for minutes


class Replies:
    def __init__(
        self, session: AgentSession[Any], conversation: Conversation[None], changed: Callable[[], None]
    ) -> None:
        self._session, self._conversation, self._changed = session, conversation, changed
        self._continuing = False  # LiveKit is already doing what the next `Respond` says
        self._handles: list[SpeechHandle] = []
        self._calls: dict[str, _Call] = {}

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
        return any(not (h.allow_interruptions or h.done()) for h in [*self._active, *filter(None, [current])])

    @property
    def goes_on(self) -> bool:
        """Whether the running tools may lead to a reply. None does once the application has interrupted."""
        return not all(call.handle and call.handle.interrupted for call in self._calls.values())

    def interrupt(self) -> list[SpeechHandle]:
        """A speech that only waits for its tools is left alone, so that their results and handoffs count."""
        current = self._session.current_speech
        return [h.interrupt() for h in {*self._active, *filter(None, [current])} if h.allow_interruptions]

    async def stored(self, handles: list[SpeechHandle]) -> None:
        """Wait until what was heard of interrupted speeches is in history."""
        # One with a running tool is not done before it, but is stored once its generation is.
        waiting = [call.handle for call in self._calls.values()]
        ends = [patches.generation(h) if h in waiting else h.wait_for_playout() for h in handles]
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*ends), STORE_PATIENCE_S)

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
                    if not await self._conversation.may_run_tools():
                        return
                yield chunk
        finally:
            if inspect.isasyncgen(output):
                await output.aclose()

    def see(self, update: object) -> None:
        match update:
            case ToolCallStarted(function_call=call):
                owner = next((h for h in self._handles if any(i.id == call.id for i in h.chat_items)), None)
                self._calls[call.call_id] = _Call(call.name, owner)
                self._conversation.tool_started(call.call_id, call.name)
            case ToolCallUpdated(call_id=call_id) if (known := self._calls.get(call_id)) and known.handle:
                known.handle = None
                self._conversation.tool_started(call_id, known.name, background=True)
            case ToolCallEnded(call_id=call_id) if call_id in self._calls and not self._calls[call_id].handle:
                self._finish([call_id])

    def executed(self, event: FunctionToolsExecutedEvent) -> None:
        """A round of tools is over. LiveKit stores it, and starts the reply, as soon as this returns."""
        conversation, at_once, wanted = self._conversation, False, False
        for output in event.function_call_outputs:
            if (call := self._calls.get(output.call_id)) and call.handle:
                del self._calls[output.call_id]
                if call.cancelled:
                    output.output, output.is_error = CANCELLED, True
                if call.handed_off:
                    conversation.tool_started(output.call_id, call.name)
                wanted = event.has_tool_reply and not (call.handle.interrupted or call.cancelled)
                at_once |= conversation.tool_finished(output.call_id, wants_reply=wanted)
        self._continuing |= at_once and wanted
        if wanted and not at_once:
            event.cancel_tool_reply()

    def respond(self) -> None:
        if not self._continuing:
            with suppress(RuntimeError):  # LiveKit takes no speech while it hands off or closes
                self._session.generate_reply()
        self._continuing = False

    def cancel_tools(self) -> None:
        for call_id, call in self._calls.items():
            if call.handle and not call.handed_off:
                call.cancelled = patches.cancel_tool(self._session, call_id)

    def hand_off(self) -> None:
        """A tool that is still running when another agent takes over is waiting for that agent."""
        for call_id, call in self._calls.items():
            if call.handle and not call.handed_off:
                call.handed_off = True
                self._conversation.tool_finished(call_id)

    def _finish(self, call_ids: list[str]) -> None:
        for call_id in call_ids:
            del self._calls[call_id]
            self._conversation.tool_finished(call_id)
        self._changed()
