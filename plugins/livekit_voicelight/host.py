"""Translates between a LiveKit session and the `Conversation`. No policy lives here."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from livekit import agents
from livekit.agents import Agent, AgentSession, llm
from livekit.agents.metrics import EOUMetrics
from livekit.agents.utils import is_given
from livekit.agents.voice.events import ToolExecutionUpdatedEvent

from livekit_voicelight import speculation
from livekit_voicelight.edges import SpeechEdges
from livekit_voicelight.events import VoiceLightError, VoiceLightEvent
from livekit_voicelight.hearing import Hearing
from livekit_voicelight.output import Stage
from livekit_voicelight.patches import Patches
from livekit_voicelight.replies import Replies
from livekit_voicelight.turns import Turns
from voicelight.control import commands as cmd
from voicelight.control import events as ev
from voicelight.conversation import Conversation, Output, Record, type_name


def check_agent(session: AgentSession[Any], agent: Agent) -> None:
    if isinstance(agent.llm if is_given(agent.llm) else session.llm, llm.RealtimeModel):
        raise ValueError("VoiceLight does not work with realtime models. Give it an STT, an LLM and a TTS")
    if is_given(agent.turn_detection) or is_given(agent.min_endpointing_delay):
        raise ValueError(
            f"VoiceLight decides when turns end, so remove turn_detection and endpointing from {agent.label}"
        )


class LiveKitHost:
    """`emit` sends an event to the session's listeners; `see` is shown each of LiveKit's own first."""

    def __init__(
        self,
        session: AgentSession[Any],
        conversation: Conversation[None],
        edges: SpeechEdges,
        emit: Callable[[Any], None],
    ) -> None:
        self._session, self._conversation, self._edges, self._emit = session, conversation, edges, emit
        self._stage = Stage(session, conversation)
        self._hearing = Hearing(session, conversation, emit)
        self._replies = Replies(session, conversation, self._changed)
        self._turns = Turns(session, self._hearing, self._can_take_turn, self._changed, emit)
        self._patches = Patches()
        self._adopted: Agent | None = None
        self._listening: Agent | None = None
        self._paused = False
        self._last_words: list[llm.ChatMessage] = []
        edges.on_stream = self._on_listening
        conversation.subscribe(self._on_record)

    async def aclose(self) -> None:
        agent, self._adopted = self._adopted, None
        self._patches.close()
        if agent and self._last_words:
            context = llm.ChatContext([*agent.chat_ctx.items, *self._last_words])
            await agent.update_chat_ctx(context, exclude_invalid_function_calls=False)
        await self._conversation.aclose()

    # The session to the conversation

    def see(self, event: object) -> bool:
        """Returns whether the application may see the event now."""
        self._changed()
        match event:
            case agents.ConversationItemAddedEvent(item=llm.AgentHandoff()):
                self._adopt(self._session.current_agent)
            case agents.ConversationItemAddedEvent(item=llm.ChatMessage(role="user") as message):
                return self._turns.added(event, message.raw_text_content)
            case agents.SpeechCreatedEvent():
                self._stage.install()
                self._replies.add(event.speech_handle)
            case ToolExecutionUpdatedEvent():
                self._replies.see(event.update)
            case agents.MetricsCollectedEvent(metrics=EOUMetrics() as metrics):
                metrics.transcription_delay = self._turns.transcription_delay
            case agents.CloseEvent():
                self._store_last_words()
        return True

    def seen(self, event: object) -> None:
        """After the application's listeners, which may cancel a tool's reply."""
        if isinstance(event, agents.FunctionToolsExecutedEvent):
            self._replies.executed(event)

    def _adopt(self, agent: Agent) -> None:
        """LiveKit announces every agent, the first too, after its outputs are set and before `on_enter`."""
        session, mode = self._session, self._conversation.config.speculation
        if self._adopted is None:
            prepares = speculation.prepares(mode, session, agent)
            self._conversation.start(self, self._stage.line(), prepares=prepares)
            self._conversation.supervise(self._stage.captions.run)
        self._stage.install()
        self._replies.hand_off()
        self._adopted, self._listening = agent, None
        session.options.preemptive_generation["preemptive_tts"] = speculation.allows_tts(mode, agent)
        self._patches.adopt(
            agent,
            self._edges,
            stt_node=self._hearing.node,
            llm_node=self._replies.llm_node,
            on_user_turn_completed=self._turns.completed,
        )
        try:
            check_agent(session, agent)  # an `AgentTask` comes here without `update_agent`
        except ValueError as error:
            self._emit(agents.ErrorEvent(error=VoiceLightError(str(error)), source=session))

    def _on_listening(self) -> None:
        self._listening = self._adopted
        self._changed()

    def _can_take_turn(self) -> bool:
        session = self._session
        handing_off = session.current_agent is not self._listening
        return not (handing_off or self._replies.protected or session.user_state == "speaking")

    def _changed(self) -> None:
        if self._adopted:  # LiveKit announces a speech just before it schedules it
            asyncio.get_running_loop().call_soon(self._catch_up)

    def _catch_up(self) -> None:
        self._turns.deliver()
        answering = self._turns.pending and not (
            self._conversation.caller_has_floor or self._replies.protected
        )
        self._conversation.writing((answering or self._replies.generating) and not self._stage.subscription)

    def _store_last_words(self) -> None:
        last = self._conversation.hang_up() if self._adopted else []
        self._turns.confirm()
        for text in [*self._turns.unstored(), *(c.text for c in last if isinstance(c, cmd.Commit))]:
            message = self._session.history.add_message(role="user", content=text)
            self._last_words.append(message)
            self._emit(agents.ConversationItemAddedEvent(item=message))

    # The conversation to the session

    def _on_record(self, record: Record) -> None:
        if isinstance(record, cmd.Resume) and self._paused:
            self._emit(agents.AgentFalseInterruptionEvent(resumed=True))
        if isinstance(record, cmd.Pause | cmd.Resume | cmd.Interrupt):
            self._paused = isinstance(record, cmd.Pause) and self._conversation.playing
        if not isinstance(record, ev.Event | cmd.Score | cmd.SpeechEdge):
            self._emit(VoiceLightEvent(kind=type_name(record), record=record))

    async def play(self, output: Output[None]) -> None:
        await self._stage.play(output)

    async def fail(self, message: str) -> None:
        self._emit(agents.ErrorEvent(error=VoiceLightError(message), source=self._session))

    async def act(self, action: cmd.Command) -> None:
        session, conversation = self._session, self._conversation
        match action:
            case cmd.SpeechEdge():
                if not action.speaking:
                    self._hearing.paused()
                self._edges.report(speaking=action.speaking, ago_s=action.ago_s)
            case cmd.Commit() if action.reason != "call_ended":
                self._turns.commit(action)
                conversation.writing(True)
            case cmd.Confirm():
                self._turns.confirm()
            case cmd.TakeBack():
                await self._turns.take_back()
            case cmd.Interrupt():
                await self._interrupt(action)
            case cmd.Respond():
                self._replies.respond()
            case cmd.Speculate():
                mode = conversation.config.speculation
                if self._can_take_turn() and speculation.allows_llm(mode, session, session.current_agent):
                    self._turns.speculate(action.text)
                else:
                    conversation.lose_candidate(action.generation)
            case cmd.Withdraw():
                self._turns.withdraw()
            case cmd.Bridge() if (
                session.output.audio and session.output.audio_enabled and self._replies.goes_on
            ):
                with suppress(RuntimeError):  # LiveKit takes no speech while it hands off or closes
                    self._stage.bridge = session.say(
                        action.text, add_to_chat_ctx=False, allow_interruptions=True
                    )
            case cmd.Apology():
                with suppress(RuntimeError):
                    session.say(action.text, allow_interruptions=True)
        if isinstance(action, cmd.Commit | cmd.TakeBack | cmd.Respond | cmd.Abandon):
            self._changed()

    async def _interrupt(self, command: cmd.Interrupt) -> None:
        """Returns once the heard words are stored, so that they precede whatever the caller says."""
        if command.reason == "tool_limit":
            self._replies.cancel_tools()
        handles = self._replies.interrupt()
        self._stage.cut()
        await self._replies.stored(handles)
