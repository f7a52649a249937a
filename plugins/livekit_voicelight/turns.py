"""Hands candidates and committed turns to LiveKit, and takes them back."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from livekit.agents import AgentSession, StopResponse, llm

from livekit_voicelight.hearing import Hearing, Kind
from voicelight.control import commands as cmd

RETRY_S = 0.005


@dataclass(slots=True, eq=False)
class _Turn:
    text: str
    ended_at: float
    transcription_delay: float
    sent: bool = False
    revoked: bool = False


class Turns:
    """`can_take` says whether LiveKit would answer a turn now; at other times it drops the words."""

    def __init__(
        self,
        session: AgentSession[Any],
        hearing: Hearing,
        can_take: Callable[[], bool],
        changed: Callable[[], None],
    ) -> None:
        self.transcription_delay = 0.0
        self._session, self._hearing, self._can_take, self._changed = session, hearing, can_take, changed
        self._waiting: list[_Turn] = []  # committed, and not yet through `on_user_turn_completed`
        self._last: _Turn | None = None
        self._committed = asyncio.Event()
        self._storing = False
        self._stored: llm.ChatMessage | None = None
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
        self._candidate, self._stored = False, None
        self._committed.set()

    async def take_back(self) -> None:
        message, self._stored = self._stored, None
        if self._last and self._last in self._waiting:
            self._last.revoked = True
            self._waiting = [turn for turn in self._waiting if turn.sent or not turn.revoked]
        elif message:
            self._session.history.remove(message)
            agent = self._session.current_agent
            kept = [item for item in agent.chat_ctx.items if item.id != message.id]
            await agent.update_chat_ctx(llm.ChatContext(kept), exclude_invalid_function_calls=False)

    async def deliver(self) -> None:
        while await self._committed.wait():
            self._committed.clear()
            while turn := next((turn for turn in self._waiting if not turn.sent), None):
                if self._can_take():
                    # A turn that was sent and is still here has been overtaken, or was dropped.
                    self._waiting = [other for other in self._waiting if other.revoked or not other.sent]
                    turn.sent = True
                    self._hearing.send(Kind.FINAL_TRANSCRIPT, turn.text)
                    self._hearing.send(Kind.END_OF_SPEECH, ended_at=turn.ended_at)
                await asyncio.sleep(RETRY_S)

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
            self._storing = True
        finally:
            self._waiting = [other for other in self._waiting if other is not turn]
            self._changed()

    def added(self, message: llm.ChatMessage) -> None:
        if message.role != "user":
            return
        if self._storing:
            self._storing, self._stored = False, message
        else:  # LiveKit stores a turn without answering it when it closes, or has met a voicemail
            self._waiting = [t for t in self._waiting if not (t.sent and t.text == message.raw_text_content)]
            self._changed()

    def unstored(self) -> list[str]:
        return [turn.text for turn in self._waiting if not turn.revoked]
