"""What leaves the user aggregator: its frames, and its events."""

from collections.abc import Awaitable, Callable
from copy import copy
from functools import partial
from typing import Any

from pipecat.frames.frames import Frame, InputAudioRawFrame, LLMContextFrame
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor

from pipecat_voicelight.patches import Patches

BATCH = 10  # frames of the caller's audio
_TURN_EVENTS = ("on_user_turn_stopped", "on_user_turn_message_added")

Send = Callable[..., Awaitable[None]]


class Relay:
    """Hides a candidate's context from observers, and a turn from event handlers until it stands.

    If asked, it sends the caller's audio on in batches. Every frame costs each later processor about as
    much whatever its size, and that audio is most of a call's frames.
    """

    def __init__(self, user: FrameProcessor, patches: Patches, *, batch_audio: bool) -> None:
        self._user, self._batch_audio = user, batch_audio
        self._audio: list[InputAudioRawFrame] = []
        self._events: list[Send] | None = None
        patches.wrap(user, "push_frame", self._push_frame)
        patches.wrap(user, "_call_event_handler", self._announce)

    def hold_turn(self) -> None:
        self._events = []

    async def release_turn(self, *, stands: bool) -> None:
        events, self._events = self._events, None
        for announce in events if events and stands else ():
            await announce()

    def _announce(self, call: Send, name: str, *arguments: Any, **options: Any) -> Awaitable[None]:
        if name not in _TURN_EVENTS:
            return call(name, *arguments, **options)
        return self._announce_turn(partial(call, name, *arguments, **options), arguments[-1].content)

    async def _announce_turn(self, announce: Send, content: str) -> None:
        if not content:
            return
        if self._events is None:
            await announce()
        else:
            self._events.append(announce)

    async def _push_frame(
        self, push: Send, frame: Frame, direction: FrameDirection = FrameDirection.DOWNSTREAM
    ) -> None:
        if direction is FrameDirection.UPSTREAM:
            await push(frame, direction)
        elif self._batch_audio and isinstance(frame, InputAudioRawFrame):
            if self._audio and (len(self._audio) == BATCH or _form(frame) != _form(self._audio[0])):
                await self._flush(push)
            self._audio.append(frame)
        else:
            await self._flush(push)
            if isinstance(frame, LLMContextFrame) and frame.speculation and self._user.next:
                await self._user.next.queue_frame(frame)  # RTVI reports every context that is pushed
            else:
                await push(frame)

    async def _flush(self, push: Send) -> None:
        held, self._audio = self._audio, []
        if held:
            batch = copy(held[0])  # keeps the id, so observers do not take it for new audio
            batch.audio = b"".join(frame.audio for frame in held)
            batch.num_frames = sum(frame.num_frames for frame in held)
            await push(batch)


def _form(frame: InputAudioRawFrame) -> object:
    return frame.sample_rate, frame.num_channels, frame.transport_source, getattr(frame, "user_id", None)
