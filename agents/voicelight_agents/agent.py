"""The agent, apart from any framework: its models, tools and instructions."""

import asyncio
import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from voicelight import Config
from voicelight.audio import SAMPLE_RATE
from voicelight.speech.markup import INSTRUCTIONS
from voicelight.speech.whisper import Whisper
from voicelight_agents.lora import FOLDER, MODEL
from voicelight_agents.models.endpoint import Endpoint
from voicelight_agents.models.llm import LocalLLM
from voicelight_agents.models.piper import Piper
from voicelight_agents.tools import CALCULATOR, CLOCK, Tool, web_search

__all__ = ["GREETING", "INSTRUCTIONS", "Agent"]

GREETING = "Hello! Ask me anything, and interrupt me whenever you like."
# Half the cores, so that the call's audio and the next sentence's speech are never kept waiting.
THREADS = min(4, max(1, (os.cpu_count() or 1) // 2))


@dataclass(frozen=True, slots=True)
class Agent:
    """Loaded once, and shared by every call."""

    stt: Whisper
    llm: LocalLLM | Endpoint
    voice: Piper
    tools: tuple[Tool, ...] = ()
    config: Config = field(default_factory=Config)

    @classmethod
    def load(
        cls,
        *,
        stt: str,
        llm: str,
        llm_url: str | None,
        voice: str,
        searxng: str | None,
        config: Config,
        lora: Path | None = None,
    ) -> "Agent":
        """Load the models by name and run each once, as their first run is slow. Blocks."""
        lora = lora or (FOLDER if llm == MODEL else None)
        chat = Endpoint(llm_url, llm) if llm_url else LocalLLM(llm, lora=lora, threads=THREADS)
        # A small model that is offered tools and was not taught them only talks about them.
        tools = [CALCULATOR, CLOCK] if llm_url or lora else []
        if searxng:
            # A model of its own, so that the conversation never queues behind a summary.
            tools.append(web_search(searxng, LocalLLM(MODEL, threads=THREADS).complete))
        # These services keep no state between replies, which VoiceLight cannot know.
        config = replace(config, speculation="always")
        agent = cls(Whisper(stt, threads=THREADS), chat, Piper(voice), tuple(tools), config)
        agent.stt.transcribe(agent.voice.say("Hello.", SAMPLE_RATE))
        if isinstance(chat, LocalLLM):
            messages = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": "Bye."}]
            asyncio.run(chat.complete(messages, [tool.schema for tool in tools]))
        return agent
