"""The agents' tools. Nothing here imports a framework."""

from voicelight_agents.tools.calculator import CALCULATOR
from voicelight_agents.tools.clock import CLOCK
from voicelight_agents.tools.search import web_search
from voicelight_agents.tools.tool import Tool

__all__ = ["CALCULATOR", "CLOCK", "Tool", "web_search"]
