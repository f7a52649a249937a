"""A synthesised caller, for visitors with no microphone."""

import base64
from typing import Any

from voicelight.audio import SAMPLE_RATE, to_pcm
from voicelight_agents.models.piper import Piper

VOICE = "en_US-john-medium"
# Each line waits for a record of the given type (None: for the line before), then for so many seconds.
SCRIPT = [
    ("reply_ended", 0.6, "Could you tell me about"),
    (None, 0.5, "the history of the telephone?"),
    ("playback_started", 1.2, "Okay."),
    (None, 2.5, "Wait a second. What is seventeen times twenty-three?"),
]


def script() -> list[dict[str, Any]]:
    """The lines, as base64 of 16-bit PCM."""
    piper = Piper(VOICE)
    return [
        {
            "after": after,
            "wait_s": wait_s,
            "rate": SAMPLE_RATE,
            "pcm": base64.b64encode(to_pcm(piper.say(text, SAMPLE_RATE))).decode(),
        }
        for after, wait_s, text in SCRIPT
    ]
