"""VoiceLight for LiveKit Agents."""

from livekit_voicelight.events import VoiceLightError, VoiceLightEvent
from livekit_voicelight.session import VoiceLightSession

__all__ = ["VoiceLightError", "VoiceLightEvent", "VoiceLightSession"]
