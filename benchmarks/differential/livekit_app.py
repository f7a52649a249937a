"""The application around the rig's LiveKit agents: it takes keys, and stores each item's event."""

from collections.abc import AsyncIterator
from types import SimpleNamespace

import httpx
from livekit.plugins import openai
from openai.types.chat import ChatCompletionChunk

from benchmarks.rig import Call, Message, livekit_agent
from benchmarks.rig.services import ToolCall


class _Completion:
    """The scripted LLM's output, as OpenAI's client streams it."""

    def __init__(self, output: AsyncIterator[str | ToolCall]) -> None:
        self._output = output

    async def __aenter__(self) -> None:
        pass

    async def __aexit__(self, *_) -> None:
        await self._output.aclose()

    async def __aiter__(self) -> AsyncIterator[ChatCompletionChunk]:
        async for item in self._output:
            if isinstance(item, ToolCall):
                function = {"name": item.name, "arguments": "{}"}
                delta = {
                    "tool_calls": [{"index": 0, "id": item.id, "type": "function", "function": function}]
                }
                choice = {"index": 0, "delta": delta, "finish_reason": "tool_calls"}
            else:
                choice = {"index": 0, "delta": {"content": item}}
            yield ChatCompletionChunk(
                id="reply", choices=[choice], created=0, model="scripted", object="chat.completion.chunk"
            )


class StatelessLLM(openai.LLM):
    """OpenAI's plugin with the scripted LLM in place of its client."""

    def __init__(self, call: Call) -> None:
        async def create(*, messages: list[dict], **_) -> _Completion:
            shown = [Message(m["role"], m["content"]) for m in messages if m.get("content")]
            return _Completion(call.llm.generate(shown))

        chat = SimpleNamespace(completions=SimpleNamespace(create=create))
        super().__init__(api_key="unused", client=SimpleNamespace(chat=chat, _base_url=httpx.URL("")))

    async def _prewarm_impl(self) -> None:
        pass


class _Application:
    def __init__(self, call: Call, *, stateless: bool) -> None:
        self.stored: list[Message] = []
        self._keys = ""
        super().__init__(call, **({"llm": StatelessLLM(call)} if stateless else {}))
        self.session.on("conversation_item_added", self._store)

    async def press(self, key: str) -> None:
        """LiveKit leaves keys to the application. This one does what Pipecat's aggregator does."""
        if not self._keys:
            self.session.interrupt(force=True)
        self._keys += key
        if key == "#":
            self.session.generate_reply(user_input=f"DTMF: {self._keys}")
            self._keys = ""

    def history(self) -> list[Message]:
        """From the agent, which outlives the session."""
        return livekit_agent._messages(self.agent.chat_ctx)

    def _store(self, event) -> None:
        if event.item.type == "message":
            self.stored.append(Message(event.item.role, event.item.text_content or ""))


class Stock(_Application, livekit_agent.StockLiveKitAgent):
    pass


class Ours(_Application, livekit_agent.LiveKitAgent):
    pass
