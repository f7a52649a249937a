"""What the two reference agents share: the models, where the servers are, and what the agent is told.

docs/reference-stack.md lists the environment variables.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from voicelight import Answer, Choice, Decider, YesNo
from voicelight.speech import kyutai
from voicelight.speech.nemotron import MODEL, Nemotron
from voicelight_agents.models.endpoint import Endpoint
from voicelight_agents.tools import CALCULATOR, CLOCK

LLM, LLM_URL = "Qwen/Qwen3-4B-Instruct-2507", "http://127.0.0.1:8000/v1"
DECIDER = "adventists-ai-research/DuplexJev-B-Qwen3-ASR-0.6B-Qwen3-0.6B"

INSTRUCTIONS = (
    "You are on a voice call. Answer in short, plain sentences with no formatting. "
    "Before you call a tool, say what you are about to do, in twelve words at most."
)
GREETING = "Hello! What can I do for you?"
TOOLS = (CALCULATOR, CLOCK)
QUESTIONS = {
    "intent": Choice(
        "What is the caller doing?", ["asking a question", "making a request", "saying goodbye"]
    ),
    "human": YesNo("Is the caller asking for a person?"),
}


@dataclass(frozen=True)
class Stack:
    nemotron: Nemotron
    llm: Endpoint
    kyutai_url: str
    decider: Decider


@cache
def load() -> Stack:
    """Once per process, before it takes calls."""
    setting = os.environ.get
    decider = Decider(setting("VOICELIGHT_DECIDER") or DECIDER)
    decider.load()
    return Stack(
        Nemotron(setting("VOICELIGHT_STT") or MODEL, adapter=setting("VOICELIGHT_ADAPTER")),
        Endpoint(setting("VOICELIGHT_LLM_URL") or LLM_URL, setting("VOICELIGHT_LLM") or LLM),
        setting("VOICELIGHT_KYUTAI_URL") or kyutai.URL,
        decider,
    )


def act_on(answers: Mapping[str, Answer]) -> None:
    """Called for each of the caller's turns. This is where to route the call, or hand it to a person."""
    print(
        *(f"{name}: {answer.value} ({answer.confidence:.2f})" for name, answer in answers.items()), sep=", "
    )
