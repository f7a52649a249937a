"""VoiceLight for Pipecat."""

from pipecat_voicelight.frames import PlaybackAckFrame, PlaybackMarkFrame
from pipecat_voicelight.voice import VoiceLight
from voicelight.evidence.listener import load

__all__ = ["PlaybackAckFrame", "PlaybackMarkFrame", "VoiceLight", "load"]
