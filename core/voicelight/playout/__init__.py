"""Held audio, gain, position, and the record of what was heard."""

from voicelight.playout.markup import speakable, speakable_stream
from voicelight.playout.player import Chunk, Cut, Finished, Line, Output, Playout, Recall, Sent
from voicelight.playout.utterance import Due, Heard, Utterance

__all__ = [
    "Chunk",
    "Cut",
    "Due",
    "Finished",
    "Heard",
    "Line",
    "Output",
    "Playout",
    "Recall",
    "Sent",
    "Utterance",
    "speakable",
    "speakable_stream",
]
