"""The queue that Pipecat's LiveKit transport keeps outside the event loop, where it rides out a stall."""

from typing import Any

from pipecat.transports.base_output import BaseOutputTransport

DEPTH_S = 0.21


def native_source(output: BaseOutputTransport | None) -> Any:
    """The transport's `rtc.AudioSource`, if it has one. Pipecat has no property for it."""
    return getattr(getattr(output, "_client", None), "_audio_source", None)


def recall(output: BaseOutputTransport | None) -> float:
    """Empty the queue. Returns how many seconds it held."""
    source = native_source(output)
    if source is None:  # the room has closed
        return 0.0
    unplayed_s = float(source.queued_duration)
    source.clear_queue()
    return unplayed_s
