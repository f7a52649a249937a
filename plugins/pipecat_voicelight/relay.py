"""Two changes to how the user aggregator passes frames on, made by wrapping its public `push_frame`."""

from copy import copy

from pipecat.frames.frames import Frame, InputAudioRawFrame, LLMContextFrame
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor

BATCH = 10  # frames of the caller's audio


class Relay:
    """Hides a candidate's context from observers and, if asked, sends the caller's audio on in batches.

    Every frame costs each later processor about as much whatever its size, and the caller's audio
    is most of a call's frames.
    """

    def __init__(self, user: FrameProcessor, *, batch_audio: bool) -> None:
        self._user, self._push, self._batch_audio = user, user.push_frame, batch_audio
        self._held: list[InputAudioRawFrame] = []
        vars(user)["push_frame"] = self._push_frame

    async def _push_frame(self, frame: Frame, direction: FrameDirection = FrameDirection.DOWNSTREAM) -> None:
        if direction is FrameDirection.UPSTREAM:
            await self._push(frame, direction)
        elif self._batch_audio and isinstance(frame, InputAudioRawFrame):
            if self._held and (len(self._held) == BATCH or _form(frame) != _form(self._held[0])):
                await self._flush()
            self._held.append(frame)
        else:
            await self._flush()
            if isinstance(frame, LLMContextFrame) and frame.speculation and self._user.next:
                await self._user.next.queue_frame(frame)  # RTVI reports every context that is pushed
            else:
                await self._push(frame)

    async def _flush(self) -> None:
        held, self._held = self._held, []
        if held:
            batch = copy(held[0])  # keeps the id, so observers do not take it for new audio
            batch.audio = b"".join(frame.audio for frame in held)
            batch.num_frames = sum(frame.num_frames for frame in held)
            await self._push(batch)


def _form(frame: InputAudioRawFrame) -> object:
    return frame.sample_rate, frame.num_channels, frame.transport_source, getattr(frame, "user_id", None)
