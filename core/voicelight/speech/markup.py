"""How a small model writes a tool call, and how its speech is told from its call as it streams.

    Let me work that out. <calculate>{"expression": "17 * 23"}

A message is speech, then at most one call. The markup is short because a CPU pays for every token.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

# An OpenAI-style chat message, and a function's name, description and parameters.
Message = Mapping[str, Any]
Schema = Mapping[str, Any]

# The local agent and the tool corpus share this, so that a LoRA meets the prompt that it learned.
INSTRUCTIONS = "You are a helpful assistant. You answer questions and take orders, in short, plain sentences."
# Wider than a well-formed call, so that a garbled one is not spoken either. "3 < 5" is speech.
MARKUP = re.compile(r"<[^\s\d=]|\{")
CALL = re.compile(r"<([\w.-]+)>\s*")


@dataclass(frozen=True, slots=True)
class Call:
    name: str
    arguments: dict[str, Any]


class Parser:
    """Splits one streamed message. Nothing from the first sign of markup onwards is ever speech."""

    def __init__(self) -> None:
        self._held = ""

    def feed(self, piece: str) -> str:
        """The part of the text so far that is now safe to speak."""
        text = self._held + piece
        start = MARKUP.search(text)
        speech = (text[: start.start()] if start else text).rstrip("<")
        self._held = text[len(speech) :]
        return speech

    @property
    def has_markup(self) -> bool:
        return bool(self._held)

    @property
    def call(self) -> Call | None:
        """The call, once it is whole and well formed."""
        if not (tag := CALL.match(self._held)):
            return None
        try:
            arguments, _ = json.JSONDecoder().raw_decode(self._held, tag.end())
        except (ValueError, RecursionError):
            return None
        return Call(tag[1], arguments) if isinstance(arguments, dict) else None


def written(call: Call) -> str:
    return f"<{call.name}>{json.dumps(call.arguments, ensure_ascii=False)}"


def as_text(messages: Sequence[Message], tools: Sequence[Schema] = ()) -> list[dict[str, str]]:
    """`messages` as roles and text alone, which any chat template takes. `tools` join the system message."""
    chat: list[dict[str, str]] = []
    for message in messages:
        content = message.get("content") or ""
        parts = [content] if isinstance(content, str) else [part.get("text", "") for part in content]
        for call in message.get("tool_calls") or ():
            parts.append(written(Call(call["function"]["name"], json.loads(call["function"]["arguments"]))))
        role = "user" if message["role"] == "developer" else message["role"]
        if not (text := " ".join(filter(None, map(str.strip, parts)))):
            continue
        # Frameworks store a bridge and its call as two messages; the model wrote them as one.
        if chat and role == chat[-1]["role"] == "assistant":
            chat[-1]["content"] += f" {text}"
        else:
            chat.append({"role": role, "content": text})
    if tools:
        system = [chat.pop(0)["content"]] if chat and chat[0]["role"] == "system" else []
        lines = [*system, "To use a tool, say a few words, then call it:", *map(_offer, tools)]
        chat.insert(0, {"role": "system", "content": "\n".join(lines)})
    return chat


def _offer(tool: Schema) -> str:
    blanks = dict.fromkeys(tool["parameters"].get("properties", ()), "...")
    return f"{written(Call(tool['name'], blanks))} {tool['description']}"
