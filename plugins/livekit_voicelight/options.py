"""What becomes of `AgentSession`'s own options for turn handling."""

import logging
import math
import sys
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from livekit.agents import TurnHandlingOptions, room_io
from livekit.agents.utils import is_given

from voicelight import Config

logger = logging.getLogger(__name__)

MICROPHONE_FRAME_MS = 20  # LiveKit's 50 would delay every duck

# Each older keyword, and its place in `turn_handling`.
_KEYWORDS = {
    "turn_detection": "turn_detection",
    "preemptive_generation": "preemptive_generation",
    "min_endpointing_delay": "endpointing.min_delay",
    "max_endpointing_delay": "endpointing.max_delay",
    "allow_interruptions": "interruption.enabled",
    "discard_audio_if_uninterruptible": "interruption.discard_audio_if_uninterruptible",
    "min_interruption_duration": "interruption.min_duration",
    "min_interruption_words": "interruption.min_words",
    "resume_false_interruption": "interruption.resume_false_interruption",
    "false_interruption_timeout": "interruption.false_interruption_timeout",
    "agent_false_interruption_timeout": "interruption.false_interruption_timeout",
}


@dataclass(frozen=True, slots=True)
class TurnOptions:
    """Those that have a meaning under VoiceLight."""

    least_s: float
    most_s: float | None
    interruptible: bool
    speculates: bool

    @classmethod
    def take(cls, options: dict[str, Any]) -> "TurnOptions":
        """Removes them all from `options`. As in LiveKit, `turn_handling` outranks the older keywords."""
        older = {path: options.pop(name) for name, path in _KEYWORDS.items() if name in options}
        newer = options.pop("turn_handling", None)
        given = _flat(older if newer is None or not is_given(newer) else newer)
        if given.get("turn_detection") == "manual":
            raise ValueError('VoiceLight has no turn_detection="manual". For push-to-talk, use AgentSession')
        if any(path.startswith("user_turn_limit.") and limit is not None for path, limit in given.items()):
            raise ValueError("VoiceLight does not enforce user_turn_limit, so remove it")
        taken = cls(
            least_s=given.pop("endpointing.min_delay", 0.0),
            most_s=given.pop("endpointing.max_delay", None),
            interruptible=given.pop("interruption.enabled", True),
            speculates=given.pop("preemptive_generation.enabled", given.pop("preemptive_generation", True)),
        )
        if given:
            _say_replaced(", ".join(sorted(given)))
        return taken

    def amend(self, config: Config) -> Config:
        declined = not self.speculates and config.speculation == "auto"
        return replace(config, speculation="never") if declined else config

    @property
    def for_livekit(self) -> TurnHandlingOptions:
        """These make it follow VoiceLight's decisions at once."""
        return TurnHandlingOptions(
            turn_detection="stt",
            endpointing={"min_delay": 0.0},
            interruption={
                "enabled": self.interruptible,
                "mode": "vad",
                "resume_false_interruption": False,
                "discard_audio_if_uninterruptible": False,
            },
            preemptive_generation={"max_speech_duration": math.inf, "max_retries": sys.maxsize},
        )


def with_short_frames(options: room_io.RoomOptions) -> room_io.RoomOptions:
    audio = options.get_audio_input_options()
    if audio is None or audio.frame_size_ms != room_io.AudioInputOptions().frame_size_ms:
        return options
    return replace(options, audio_input=replace(audio, frame_size_ms=MICROPHONE_FRAME_MS))


def _flat(options: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in options.items():
        if isinstance(value, dict):
            flat |= {f"{name}.{key}": inner for key, inner in value.items()}
        elif is_given(value):
            flat[name] = value
    return flat


@cache
def _say_replaced(names: str) -> None:
    logger.warning("VoiceLight decides these itself, so they have no effect: %s", names)
