"""What a checkpoint must offer, whichever library runs it."""

from collections.abc import Sequence
from typing import Any, Protocol

from torch import Tensor, nn


class Network(Protocol):
    """A cache-aware Conformer with an RNN-T head. It keeps nothing of any stream."""

    encoder: nn.Module
    pieces: Sequence[str]  # SentencePiece's, by token
    blank: int
    max_symbols: int  # per frame

    def mel(self, samples: Tensor) -> Tensor:
        """Centred log-mel frames, 10 ms apart, as [frames, bins]."""

    def encode(self, mel: Tensor, cache: Any) -> tuple[Sequence[Tensor], Tensor, Any]:
        """Each layer's output, the last one projected for `joint`, and the next cache. The first is None."""

    def predict(self, token: Tensor, state: Any) -> tuple[Tensor, Any]:
        """The prediction network's projected output after `token`, and its next state. The first is None."""

    def joint(self, frame: Tensor, prediction: Tensor) -> Tensor:
        """A score for each token."""
