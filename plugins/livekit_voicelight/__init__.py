"""VoiceLight for LiveKit Agents."""

from livekit_voicelight.decisions import DecisionEvent, DecisionModel
from livekit_voicelight.detector import TurnDetector
from livekit_voicelight.events import VoiceLightError, VoiceLightEvent
from livekit_voicelight.plugin import prewarm, register
from livekit_voicelight.session import VoiceLightSession

__all__ = [
    "DecisionEvent",
    "DecisionModel",
    "TurnDetector",
    "VoiceLightError",
    "VoiceLightEvent",
    "VoiceLightSession",
    "prewarm",
]

register()
