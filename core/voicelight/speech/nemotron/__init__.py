"""Nemotron streaming ASR: one encoder pass gives both the words and the adapter's features."""

from voicelight.speech.nemotron.model import MODEL, Nemotron
from voicelight.speech.nemotron.segments import Transcript
from voicelight.speech.nemotron.transcriber import Transcriber

__all__ = ["MODEL", "Nemotron", "Transcriber", "Transcript"]
