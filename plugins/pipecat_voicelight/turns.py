"""The two turn strategies through which the controller speaks to Pipecat's user aggregator."""

from collections.abc import Awaitable, Callable

from pipecat.frames.frames import Frame
from pipecat.turns.user_start import BaseUserTurnStartStrategy
from pipecat.turns.user_stop import BaseUserTurnStopStrategy


class VoiceLightTurnStart(BaseUserTurnStartStrategy):
    """Starts turns when told to, and passes on the frames that the mute strategies let through."""

    def __init__(self, on_frame: Callable[[Frame], Awaitable[None]]) -> None:
        super().__init__(enable_interruptions=False)
        self._on_frame = on_frame

    @property
    def resolves_proposed_turn_start_frames(self) -> bool:
        return True

    async def process_frame(self, frame: Frame) -> None:
        await self._on_frame(frame)


class VoiceLightTurnStop(BaseUserTurnStopStrategy):
    """Stops turns when told to."""

    @property
    def resolves_proposed_turn_stop_frames(self) -> bool:
        return True

    @property
    def decision_scheduled(self) -> bool:
        """Every state of the controller has a deadline, so Pipecat's watchdog is not needed."""
        return True
