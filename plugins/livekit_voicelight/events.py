"""What VoiceLight adds to a session's events."""

import time
from typing import Literal

from pydantic import BaseModel, Field, SerializeAsAny

from voicelight.conversation import Record


class VoiceLightEvent(BaseModel):
    """One of the controller's decisions, a cut reply or a turn's latency. `kind` names its class."""

    type: Literal["voicelight"] = "voicelight"
    kind: str
    record: SerializeAsAny[Record]
    created_at: float = Field(default_factory=time.time)


class VoiceLightError(Exception):
    """A problem that the call survives, as the `error` of a session's "error" event."""

    recoverable = True
