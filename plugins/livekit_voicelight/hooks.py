"""Stands in front of an agent's public hooks for the length of a call, whatever its class."""

from collections.abc import Callable
from functools import partial
from typing import Any

from livekit.agents import Agent


class _Hook(partial[Any]):
    """Calls its function with the agent's own hook first."""


def install(agent: Agent, **hooks: Callable[..., Any]) -> None:
    for name, hook in hooks.items():
        vars(agent)[name] = _Hook(hook, _own(agent, name))


def remove(agent: Agent) -> None:
    for name, hook in list(vars(agent).items()):
        if isinstance(hook, _Hook):
            vars(agent)[name] = _own(agent, name)


def overrides(agent: Agent, name: str) -> bool:
    return getattr(_own(agent, name), "__func__", None) is not getattr(Agent, name)


def _own(agent: Agent, name: str) -> Any:
    hook = getattr(agent, name)
    return hook.args[0] if isinstance(hook, _Hook) else hook
