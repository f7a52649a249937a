"""Installed as `livekit.plugins.voicelight`, the only place where LiveKit's `download-files` looks."""

from livekit_voicelight import TurnDetector, VoiceLightError, VoiceLightEvent, VoiceLightSession, prewarm

__all__ = ["TurnDetector", "VoiceLightError", "VoiceLightEvent", "VoiceLightSession", "prewarm"]
