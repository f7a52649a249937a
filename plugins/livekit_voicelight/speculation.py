"""Decides whether an agent's replies may be prepared before the turn is committed."""

from typing import Any

from livekit.agents import Agent, AgentSession, llm
from livekit.agents.utils import is_given

from livekit_voicelight.patches import overrides
from voicelight.control.events import Prepared

# One request, one response, and nothing kept in between. By name, since each is a package of its own.
_STATELESS_LLMS = {
    "livekit.agents.inference.llm",
    "livekit.plugins.anthropic.llm",
    "livekit.plugins.aws.llm",
    "livekit.plugins.google.llm",
    "livekit.plugins.openai.llm",
}


def prepares(mode: str, session: AgentSession[Any], agent: Agent) -> Prepared:
    if not allows_llm(mode, session, agent):
        return "nothing"
    return "speech" if allows_tts(mode, agent) else "text"


def allows_llm(mode: str, session: AgentSession[Any], agent: Agent) -> bool:
    if mode != "auto":
        return mode == "always"
    service = agent.llm if is_given(agent.llm) else session.llm
    if not isinstance(service, llm.LLM) or type(service).chat.__module__ not in _STATELESS_LLMS:
        return False
    # These may keep what they see, or be there to keep it from the LLM.
    hooked = overrides(agent, "llm_node") or overrides(agent, "on_user_turn_completed")
    return not (hooked or llm.ToolContext([*session.tools, *agent.tools]).provider_tools)


def allows_tts(mode: str, agent: Agent) -> bool:
    """LiveKit gives each reply a TTS stream of its own, so only the agent's own node could tell."""
    return mode != "auto" or not overrides(agent, "tts_node")
