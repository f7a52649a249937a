"""The models that write a corpus's free text."""

import asyncio
import json
import re
from collections.abc import Sequence
from typing import Any, Protocol

from voicelight.speech.key import llm_api_key
from voicelight.speech.markup import Call, Message, Parser, Schema, as_text
from voicelight.training.tools.dialogue import Assistant

# A small model does as it is shown rather than told. It also drags what it was shown into other answers.
EXAMPLES = {
    "Tell me about Mars.": "Gladly. Mars is the fourth planet from the Sun. It is cold and dusty.",
    "Can I get a large green tea with honey?": "Of course. One large green tea with honey. Anything else?",
    "Hang on. Who wrote Hamlet?": "William Shakespeare. He wrote it around 1600.",
}
FROM_EXAMPLES = re.compile(r"Mars|green tea|Hamlet|Shakespeare")


class Unusable(Exception):
    """This attempt at a dialogue went wrong; another may not."""


class Teacher(Protocol):
    name: str
    concurrency: int

    async def reply(self, messages: Sequence[Message], tools: Sequence[Schema] = ()) -> Assistant: ...


class RemoteTeacher:
    """Any model behind an OpenAI-compatible API."""

    concurrency = 8

    def __init__(self, name: str, url: str) -> None:
        from openai import AsyncOpenAI

        self.name = name
        # Given no key, the client would send OPENAI_API_KEY.
        self._client = AsyncOpenAI(base_url=url, api_key=llm_api_key() or "none")

    async def reply(self, messages: Sequence[Message], tools: Sequence[Schema] = ()) -> Assistant:
        from openai import APIError

        request: dict[str, Any] = {"model": self.name, "messages": messages}
        if tools:
            request["tools"] = [{"type": "function", "function": tool} for tool in tools]
        try:
            response = await self._client.chat.completions.create(**request)
        except APIError as error:
            raise OSError(f"the teacher at {self._client.base_url} failed: {error}") from error
        if not getattr(response, "choices", None):
            raise OSError(f"{self._client.base_url} did not answer with a chat completion")
        message = response.choices[0].message
        call = None
        # Of parallel calls only the first is kept. The teacher makes the next once it has the result.
        if message.tool_calls:
            function = message.tool_calls[0].function
            try:
                call = Call(function.name, dict(json.loads(function.arguments or "{}")))
            except (ValueError, TypeError):
                raise Unusable("a call's arguments are not a JSON object") from None
        return Assistant(speech=" ".join((message.content or "").split()), call=call)


class LocalTeacher:
    """A small model on the CPU. When it is the student itself, plain talk stays as it was."""

    concurrency = 20

    def __init__(self, name: str) -> None:
        from voicelight.speech.chat import ChatModel

        self.name = name
        examples = [
            {"role": role, "content": text}
            for pair in EXAMPLES.items()
            for role, text in zip(("user", "assistant"), pair, strict=True)
        ]
        self._model = ChatModel(name, examples=examples, threads=0)
        self._waiting: list[tuple[list[dict[str, str]], asyncio.Future[str]]] = []

    async def reply(self, messages: Sequence[Message], tools: Sequence[Schema] = ()) -> Assistant:
        text: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._waiting.append((as_text(messages, tools), text))
        # Other dialogues join in meanwhile, and a batch costs far less than its replies one by one.
        await asyncio.sleep(0.1)
        if not text.done():
            batch, self._waiting = self._waiting, []
            for (_, future), reply in zip(batch, self._model.reply([chat for chat, _ in batch]), strict=True):
                future.set_result(reply)
        if FROM_EXAMPLES.search(text.result()):
            raise Unusable("the teacher repeats its examples")
        parser = Parser()
        speech = parser.feed(text.result())
        return Assistant(speech=" ".join(speech.split()), call=parser.call)
