"""VoiceLight for Pipecat."""

from pipecat_voicelight.analyzer import TurnAnalyzer
from pipecat_voicelight.decisions import DecisionFrame, VoiceLightClassifier
from pipecat_voicelight.frames import PlaybackAckFrame, PlaybackMarkFrame
from pipecat_voicelight.voice import VoiceLight
from voicelight.conversation import load

__all__ = [
    "DecisionFrame",
    "PlaybackAckFrame",
    "PlaybackMarkFrame",
    "TurnAnalyzer",
    "VoiceLight",
    "VoiceLightClassifier",
    "load",
]
