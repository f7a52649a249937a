"""Gets what was heard into the assistant aggregator, in order, whatever an interruption drops."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from pipecat.frames.frames import (
    BotStartedSpeakingFrame,
    BotStoppedSpeakingFrame,
    CancelFrame,
    ControlFrame,
    Frame,
    InterruptionFrame,
    LLMFullResponseStartFrame,
    TextFrame,
    TTSStartedFrame,
)
from pipecat.processors.aggregators.llm_response_universal import LLMAssistantAggregator
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor

TIMEOUT_S = 2.0  # for a frame to reach the assistant aggregator


@dataclass
class ReceiptFrame(ControlFrame):
    """Holds a history entry's place among the frames in the transport's queue."""


class History:
    """An entry is written when its receipt reaches the aggregator, or just before an interruption does.

    Sending the entry itself would lose it when the transport's queue is cleared, or, if the
    interruption overtook it, add it to the next message.
    """

    def __init__(self, assistant: LLMAssistantAggregator) -> None:
        self.assistant = assistant
        self.bot_speaking = False
        self._turn_was_cut = False
        self._stored = asyncio.Event()
        self._entries: deque[tuple[int, Callable[[], Awaitable[None]]]] = deque()
        assistant.add_event_handler("on_before_process_frame", self._before)
        assistant.add_event_handler("on_after_process_frame", self._after)

    def post(self, write: Callable[[], Awaitable[None]]) -> ReceiptFrame:
        receipt = ReceiptFrame()
        self._entries.append((receipt.id, write))
        return receipt

    def post_text(self, text: str) -> ReceiptFrame:
        return self.post(partial(self._write_text, text))

    async def _write_text(self, text: str) -> None:
        if self._turn_was_cut:  # and yet this speech plays on, so the aggregator needs a new turn for it
            await self.write(TTSStartedFrame())
            self._turn_was_cut = False
        frame = TextFrame(text)
        frame.includes_inter_frame_spaces = True
        await self.write(frame)

    async def write(self, frame: Frame) -> None:
        await self.assistant.process_frame(frame, FrameDirection.DOWNSTREAM)

    async def stored_after(self, send: Awaitable[None]) -> None:
        """Send an interruption or a last receipt, and wait until the aggregator has dealt with it."""
        self._stored.clear()
        await send
        with suppress(TimeoutError):
            await asyncio.wait_for(self._stored.wait(), TIMEOUT_S)

    @property
    def behind(self) -> bool:
        """Whether the end of a reply is still on its way to the aggregator."""
        return bool(self._entries or self.assistant.aggregation_string())

    async def drain(self, playout: FrameProcessor) -> None:
        """Wait until all that the playout has sent has come through the transport."""

        async def arrived() -> None:
            self._stored.set()

        await self.stored_after(playout.push_frame(self.post(arrived)))

    async def _before(self, _: FrameProcessor, frame: Frame) -> None:
        if isinstance(frame, ReceiptFrame | InterruptionFrame | CancelFrame):
            everything = not isinstance(frame, ReceiptFrame)
            while self._entries and (everything or self._entries[0][0] <= frame.id):
                await self._entries.popleft()[1]()
        elif isinstance(frame, BotStartedSpeakingFrame | BotStoppedSpeakingFrame):
            self.bot_speaking = isinstance(frame, BotStartedSpeakingFrame)

    async def _after(self, _: FrameProcessor, frame: Frame) -> None:
        if isinstance(frame, InterruptionFrame):
            self._turn_was_cut = True
            self._stored.set()
        elif isinstance(frame, LLMFullResponseStartFrame | TTSStartedFrame):
            self._turn_was_cut = False
