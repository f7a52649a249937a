"""Hands candidates and committed turns to LiveKit, and takes them back."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from livekit.agents import AgentSession, ConversationItemAddedEvent, StopResponse, llm

from livekit_voicelight.hearing import Hearing, Kind
from voicelight.control import commands as cmd


@dataclass(slots=True, eq=False)
class _Turn:
    text: str
    ended_at: float
    transcription_delay: float
    sent: bool = False
    revoked: bool = False
    confirmed: bool = False


class Turns:
    """`can_take` says whether LiveKit would answer a turn now; at other times it drops the words."""

    def __init__(
        self,
        session: AgentSession[Any],
        hearing: Hearing,
        can_take: Callable[[], bool],
        changed: Callable[[], None],
        emit: Callable[[Any], None],
    ) -> None:
        self.transcription_delay = 0.0
        self._session, self._hearing, self._can_take, self._changed = session, hearing, can_take, changed
        self._waiting: list[_Turn] = []  # committed, and not yet through `on_user_turn_completed`
        self._last: _Turn | None = None
        self._emit = emit
        self._storing: _Turn | None = None
        self._stored: ConversationItemAddedEvent | None = None  # withheld while it can be taken back
        self._candidate = False

    @property
    def pending(self) -> bool:
        return any(not turn.revoked for turn in self._waiting)

    def speculate(self, text: str) -> None:
        self._candidate = True
        self._hearing.send(Kind.PREFLIGHT_TRANSCRIPT, text)
        self._hearing.send(Kind.INTERIM_TRANSCRIPT, "")  # a closing session would store the guess

    def withdraw(self) -> None:
        """LiveKit drops its candidate when an interim result differs from it. The second clears the first."""
        if self._candidate:
            self._candidate = False
            self._hearing.send(Kind.INTERIM_TRANSCRIPT, " ")
            self._hearing.send(Kind.INTERIM_TRANSCRIPT, "")

    def commit(self, commit: cmd.Commit) -> None:
        ended_at = time.time() - commit.silence_s
        self._last = _Turn(commit.text, ended_at, max(0.0, self._hearing.final_t - ended_at))
        self._waiting.append(self._last)
        self._candidate = False

    def confirm(self) -> None:
        event, self._stored = self._stored, None
        if self._last:
            self._last.confirmed = True
        if event:
            self._emit(event)

    async def take_back(self) -> None:
        event, self._stored = self._stored, None
        if self._last and self._last in self._waiting:
            self._last.revoked = True
            self._waiting = [turn for turn in self._waiting if turn.sent or not turn.revoked]
        elif event and isinstance(message := event.item, llm.ChatMessage):
            self._session.history.remove(message)
            agent = self._session.current_agent
            kept = [item for item in agent.chat_ctx.items if item.id != message.id]
            await agent.update_chat_ctx(llm.ChatContext(kept), exclude_invalid_function_calls=False)

    def deliver(self) -> None:
        """Send the next turn, if LiveKit would answer it."""
        if (turn := next((turn for turn in self._waiting if not turn.sent), None)) and self._can_take():
            # A turn that was sent and is still here has been overtaken, or was dropped.
            self._waiting = [other for other in self._waiting if other.revoked or not other.sent]
            turn.sent = True
            self._hearing.send(Kind.FINAL_TRANSCRIPT, turn.text)
            self._hearing.send(Kind.END_OF_SPEECH, ended_at=turn.ended_at)

    async def completed(
        self, own: Callable[..., Awaitable[None]], turn_ctx: llm.ChatContext, new_message: llm.ChatMessage
    ) -> None:
        """Stands in for `on_user_turn_completed`, after which LiveKit starts its reply without a pause."""
        turn = next((t for t in self._waiting if t.sent and t.text == new_message.raw_text_content), None)
        try:
            if turn:
                new_message.metrics["transcription_delay"] = self.transcription_delay = (
                    turn.transcription_delay
                )
            if not (turn and turn.revoked):
                await own(turn_ctx, new_message=new_message)
            if turn and turn.revoked:
                raise StopResponse
            self._storing = turn
        finally:
            self._waiting = [other for other in self._waiting if other is not turn]
            self._changed()

    def added(self, event: ConversationItemAddedEvent, text: str | None) -> bool:
        """A user message has been stored. Returns whether the application may hear of it now."""
        turn, self._storing = self._storing, None
        if turn is None:  # LiveKit stores a turn without answering it when it closes, or has met a voicemail
            self._waiting = [turn for turn in self._waiting if not (turn.sent and turn.text == text)]
        elif turn is self._last and not turn.confirmed:
            self._stored = event
        return self._stored is not event

    def unstored(self) -> list[str]:
        return [turn.text for turn in self._waiting if not turn.revoked]
