"""What a call and `voicelight serve` say to each other over the evidence WebSocket.

A binary message is one byte, 1 while the agent speaks and else 0, then 16 kHz mono 16-bit PCM.
Every other message is one of the JSON objects below.
"""

import os
import re
from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter

from voicelight.audio import SAMPLE_RATE, Samples, from_pcm, to_pcm

PATH = "/v1/evidence"
TOKEN_VARIABLE = "VOICELIGHT_TOKEN"
LONGEST_AUDIO = SAMPLE_RATE  # samples in one message
LARGEST_MESSAGE = 1 + 2 * LONGEST_AUDIO

Probability = Annotated[float, Field(ge=0, le=1)]


class StartTurn(BaseModel):
    type: Literal["start_turn"] = "start_turn"


class Ask(BaseModel):
    """Asks Smart Turn, which is too costly to run on every step, about the audio sent so far."""

    type: Literal["ask"] = "ask"
    id: int


class Ready(BaseModel):
    """The server's first message. Evidence follows for each `step` samples."""

    type: Literal["ready"] = "ready"
    step: int = Field(gt=0)


class Evidence(BaseModel):
    """What the adapter makes of the first `samples` of the stream."""

    type: Literal["evidence"] = "evidence"
    samples: int
    p_end: Probability
    p_backchannel: Probability
    p_floor_take: Probability


class Answer(BaseModel):
    """The reply to an `Ask`. It has no `p_end` if the server is too busy to answer in time."""

    type: Literal["answer"] = "answer"
    id: int
    p_end: Probability | None


FROM_CALL: TypeAdapter[StartTurn | Ask] = TypeAdapter(Annotated[StartTurn | Ask, Field(discriminator="type")])
FROM_SERVER: TypeAdapter[Ready | Evidence | Answer] = TypeAdapter(
    Annotated[Ready | Evidence | Answer, Field(discriminator="type")]
)


def pack(samples: Samples, *, agent_speaking: bool) -> bytes:
    return bytes([agent_speaking]) + to_pcm(samples)


def unpack(message: bytes) -> tuple[Samples, bool]:
    if message[:1] not in (b"\0", b"\1") or len(message) % 2 == 0:
        raise ValueError("audio is one byte, 0 or 1, then whole 16-bit samples")
    return from_pcm(message[1:]), message[0] == 1


def token() -> str | None:
    """The shared secret. It comes from the environment, so that no object which gets printed holds it."""
    secret = os.environ.get(TOKEN_VARIABLE, "").strip()
    if secret and not re.fullmatch(r"[!-~]+", secret):
        raise ValueError(f"{TOKEN_VARIABLE} must be printable ASCII with no spaces")
    return secret or None


def credentials() -> dict[str, str]:
    return {"Authorization": f"Bearer {secret}"} if (secret := token()) else {}
