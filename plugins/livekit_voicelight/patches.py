"""All that VoiceLight changes on a user's agents, and all that it reads of LiveKit's private state.

Each is checked as the call starts, so that a change in LiveKit gives an error and not a silent fault.
Each change is undone when the call ends.
"""

import inspect
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from importlib.metadata import version
from typing import Any

from livekit.agents import Agent, AgentSession, vad
from livekit.agents.utils import is_given
from livekit.agents.voice import SpeechHandle, tool_executor

# The hooks that are wrapped, since LiveKit has none for a whole session, and how many arguments each takes.
_WRAPPED = {"stt_node": 2, "llm_node": 3, "on_user_turn_completed": 2}
_TASK_FIELDS = {"ctx", "exe_task", "allow_cancellation"}


def check() -> None:
    task = getattr(tool_executor, "_RunningTask", None)
    found = {
        "_RunningTasks": hasattr(tool_executor, "_RunningTasks"),
        "_RunningTask": _TASK_FIELDS.issubset(getattr(task, "__dataclass_fields__", ())),
        "SpeechHandle._wait_for_generation": hasattr(SpeechHandle, "_wait_for_generation"),
    }
    for name, count in _WRAPPED.items():
        hook = getattr(Agent, name, None)
        found[f"Agent.{name}"] = callable(hook) and len(inspect.signature(hook).parameters) == count + 1
    if changed := [name for name, known in found.items() if not known]:
        raise RuntimeError(
            f"{' and '.join(changed)} in LiveKit Agents {version('livekit-agents')} is not as VoiceLight "
            "knows it: upgrade VoiceLight, or use an older LiveKit Agents"
        )


class _Hook(partial[Any]):
    """Calls its function with the agent's own hook first."""


class Patches(ExitStack):
    """`close` undoes them."""

    def adopt(self, agent: Agent, edges: vad.VAD, **hooks: Callable[..., Any]) -> None:
        if is_given(agent.vad) and agent.vad is not edges:
            self.callback(agent.update_options, vad=agent.vad)
            agent.update_options(vad=edges)
        own = vars(agent)
        for name, hook in hooks.items():
            if not isinstance(method := getattr(agent, name), _Hook):
                self.callback(
                    partial(own.__setitem__, name, method) if name in own else partial(own.pop, name)
                )
                own[name] = _Hook(hook, method)


def overrides(agent: Agent, name: str) -> bool:
    hook = getattr(agent, name)
    own = hook.args[0] if isinstance(hook, _Hook) else hook
    return getattr(own, "__func__", None) is not getattr(Agent, name)


def cancel_tool(session: AgentSession[Any], call_id: str) -> bool:
    """Cancel one of this session's tool calls, on the terms on which LiveKit itself would."""
    task = tool_executor._RunningTasks.get(session, {}).get(call_id)
    allowed = task and task.allow_cancellation and task.ctx.speech_handle.allow_interruptions
    return bool(task and allowed and task.exe_task.cancel())


async def generation(handle: SpeechHandle) -> None:
    """Wait until a speech has stored what it said, but not for its tools."""
    with suppress(RuntimeError):  # it never began
        await handle._wait_for_generation()
