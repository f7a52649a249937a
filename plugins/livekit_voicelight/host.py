"""Translates between a LiveKit session and the `Conversation`. No policy lives here."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from weakref import WeakSet

from livekit import agents
from livekit.agents import Agent, AgentSession, llm
from livekit.agents.metrics import EOUMetrics
from livekit.agents.utils import aio, is_given
from livekit.agents.voice.events import ToolExecutionUpdatedEvent

from livekit_voicelight import hooks, speculation
from livekit_voicelight.edges import SpeechEdges
from livekit_voicelight.events import VoiceLightError, VoiceLightEvent
from livekit_voicelight.hearing import Hearing
from livekit_voicelight.output import Stage
from livekit_voicelight.replies import Replies
from livekit_voicelight.turns import Turns
from voicelight.control import commands as cmd
from voicelight.control import events as ev
from voicelight.conversation import Action, Conversation
from voicelight.latency import Latency
from voicelight.observe.eventlog import Record, type_name
from voicelight.playout import Cut, Output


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
        self._turns = Turns(session, self._hearing, self._can_take_turn, self._changed)
        self._tasks: list[asyncio.Task[None]] = []
        self._agents: WeakSet[Agent] = WeakSet()
        self._adopted: Agent | None = None
        self._listening: Agent | None = None
        self._caller_has_floor = self._paused = False
        self._last_words = ""
        edges.on_stream = self._on_listening
        conversation.subscribe(self._on_record)

    async def aclose(self) -> None:
        for agent in self._agents:
            hooks.remove(agent)
        await aio.cancel_and_wait(*self._tasks)
        self._tasks.clear()
        await self._conversation.aclose()

    # The session to the conversation

    def see(self, event: object) -> None:
        match event:
            case agents.ConversationItemAddedEvent(item=llm.AgentHandoff()):
                self._adopt(self._session.current_agent)
            case agents.ConversationItemAddedEvent(item=llm.ChatMessage() as message):
                self._turns.added(message)
            case agents.SpeechCreatedEvent():
                self._stage.install()
                self._replies.add(event.speech_handle)
            case ToolExecutionUpdatedEvent():
                self._replies.see(event.update)
            case agents.MetricsCollectedEvent(metrics=EOUMetrics() as metrics):
                metrics.transcription_delay = self._turns.transcription_delay
            case agents.CloseEvent():
                self._store_last_words()

    def seen(self, event: object) -> None:
        """After the application's listeners, which may cancel a tool's reply."""
        if isinstance(event, agents.FunctionToolsExecutedEvent):
            self._replies.executed(event, caller_has_floor=self._caller_has_floor or self._turns.pending)

    def _adopt(self, agent: Agent) -> None:
        """LiveKit announces every agent, the first too, after its outputs are set and before `on_enter`."""
        session, mode = self._session, self._conversation.config.speculation
        if not self._tasks:
            prepares = speculation.prepares(mode, session, agent)
            self._conversation.start(self, self._stage.sized_playout(), prepares=prepares)
            self._tasks = [
                asyncio.create_task(job) for job in (self._turns.deliver(), self._stage.captions.run())
            ]
        self._stage.install()
        self._replies.hand_off()
        self._adopted, self._listening = agent, None
        session.options.preemptive_generation["preemptive_tts"] = speculation.allows_tts(mode, agent)
        if is_given(agent.vad) and agent.vad is not self._edges:
            agent.update_options(vad=self._edges)
        self._agents.add(agent)
        hooks.install(
            agent,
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

    def _can_take_turn(self) -> bool:
        session = self._session
        handing_off = session.current_agent is not self._listening
        return not (handing_off or self._replies.protected or session.user_state == "speaking")

    def _changed(self) -> None:
        # LiveKit announces a speech just before it schedules it.
        asyncio.get_running_loop().call_soon(self._report_reply)

    def _report_reply(self) -> None:
        if not self._tasks:
            return
        answering = self._turns.pending and not (self._caller_has_floor or self._replies.protected)
        if (answering or self._replies.generating) and not self._stage.subscription:
            self._conversation.reply_started()
        else:
            self._conversation.reply_generated()

    def _store_last_words(self) -> None:
        self._conversation.tell(ev.CallEnded(self._conversation.now))
        for text in filter(None, [*self._turns.unstored(), self._last_words]):
            message = self._session.history.add_message(role="user", content=text)
            self._emit(agents.ConversationItemAddedEvent(item=message))

    # The conversation to the session

    def _on_record(self, record: Record) -> None:
        match record:
            case cmd.Commit(reason="call_ended"):
                self._last_words = record.text
            case cmd.Resume() if self._paused:
                self._emit(agents.AgentFalseInterruptionEvent(resumed=True))
        if isinstance(record, cmd.Pause | cmd.Resume | cmd.Interrupt):
            self._paused = isinstance(record, cmd.Pause) and self._conversation.playout.playing
        if isinstance(record, cmd.Command | Cut | Latency) and not isinstance(record, cmd.Score):
            self._emit(VoiceLightEvent(kind=type_name(record), record=record))

    async def play(self, output: Output[None]) -> None:
        await self._stage.play(output)

    async def fail(self, message: str) -> None:
        self._emit(agents.ErrorEvent(error=VoiceLightError(message), source=self._session))

    async def act(self, action: Action) -> None:
        session, conversation = self._session, self._conversation
        match action:
            case ev.SpeechStarted():
                self._edges.report(speaking=True, ago_s=action.ago_s)
            case ev.SoundStopped():
                if session.user_state == "speaking":
                    self._hearing.paused()
                self._edges.report(speaking=False, ago_s=action.ago_s)
            case cmd.Resume() if not conversation.playout.playing:
                self._edges.report(speaking=False)  # LiveKit starts no speech over what it takes for one
            case cmd.StartTurn():
                self._caller_has_floor = True
            case cmd.Commit() if action.reason != "call_ended":
                self._yield_floor()
                self._turns.commit(action)
                conversation.reply_started()
                self._changed()
            case cmd.Abandon():
                if self._yield_floor():
                    with suppress(RuntimeError):  # LiveKit takes no speech while it hands off or closes
                        session.generate_reply()
            case cmd.Interrupt():
                await self._interrupt(action)
            case cmd.TakeBack():
                await self._turns.take_back()
                self._changed()
            case cmd.Speculate():
                mode = conversation.config.speculation
                if self._can_take_turn() and speculation.allows_llm(mode, session, session.current_agent):
                    self._turns.speculate(action.text)
                else:
                    conversation.tell(ev.CandidateLost(conversation.now, action.generation))
            case cmd.Withdraw():
                self._turns.withdraw()
            case cmd.Bridge() if session.output.audio and session.output.audio_enabled:
                with suppress(RuntimeError):
                    session.say(action.text, add_to_chat_ctx=False, allow_interruptions=True)

    def _yield_floor(self) -> bool:
        """Returns whether a tool's result still needs its reply."""
        unanswered, self._replies.unanswered = self._replies.unanswered, False
        self._caller_has_floor = False
        self._edges.report(speaking=False)
        return unanswered

    async def _interrupt(self, command: cmd.Interrupt) -> None:
        """Returns once the heard words are stored, so that they precede whatever the caller says."""
        if command.reason == "tool_limit":
            self._replies.cancel_tools()
        handles = self._replies.interrupt()
        self._stage.cut()
        await self._replies.stored(handles)
