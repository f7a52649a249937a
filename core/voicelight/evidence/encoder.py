"""Speech encoders that run on a stream, for the adapter to listen through."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from voicelight.audio import Samples

FRAME = 1280  # 80 ms
State = TypeVar("State")


class StreamingEncoder(Protocol[State]):
    """Frozen weights, shared by every stream. All that a stream remembers is in its state."""

    @property
    def identity(self) -> str:
        """Changes with anything that changes the features. An adapter accepts only the one it learnt on."""

    @property
    def chunk(self) -> int:
        """The fewest samples that can be encoded: a whole number of frames."""

    def start(self) -> State:
        """The state of a stream that has heard nothing."""

    def step(self, audio: Samples, states: Sequence[State]) -> tuple[Samples, list[State]]:
        """Encode each stream's next 16 kHz audio, given as [streams, a whole number of chunks].

        Returns features as [streams, frames, taps, width], and the next states; those given are spent.
        Features depend on no later chunk, on no other stream, and not on how the audio was divided.
        """
