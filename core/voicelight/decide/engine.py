"""What every engine does: read the next token's logits for the letters of some options."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voicelight.audio import Samples
from voicelight.decide.questions import Kind

LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

Floats = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Ask:
    """A question with its options in the order shown."""

    text: str
    options: tuple[str, ...]
    kind: Kind = "choice"


@dataclass(frozen=True, slots=True)
class Job:
    """All that is asked about one turn. It has `audio` only if the engine hears."""

    asks: Sequence[Ask]
    text: str | None = None
    audio: Samples | None = None
    context: str = ""


@dataclass(frozen=True, slots=True)
class Reading:
    """One logit per option, and the share of all probability that those options' letters took."""

    logits: Floats
    mass: float | None = None


class Engine(Protocol):
    """`read` blocks, and may be called from several threads."""

    @property
    def name(self) -> str: ...

    @property
    def hears(self) -> bool:
        """Whether it takes audio. If not, it is given a transcript."""

    @property
    def shares_prefix(self) -> bool:
        """Whether a context is read once, however many questions and turns follow it."""

    @property
    def width(self) -> int:
        """The most options that one `Ask` may have."""

    def read(self, jobs: Sequence[Job]) -> list[list[Reading]]: ...


def log_softmax(logits: ArrayLike) -> Floats:
    shifted = np.asarray(logits, np.float64)
    shifted = shifted - shifted.max(axis=-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))


def from_log_probs(log_probs: ArrayLike) -> Reading:
    """A reading from the letters' log-probabilities over the whole vocabulary."""
    logits = np.asarray(log_probs, np.float64)
    return Reading(logits, min(1.0, float(np.exp(logits).sum())))


def one_token(letter: str, tokens: Sequence[int]) -> int:
    if len(tokens) != 1:
        raise ValueError(f"the letter {letter!r} is {len(tokens)} tokens for this model, and must be one")
    return tokens[0]
