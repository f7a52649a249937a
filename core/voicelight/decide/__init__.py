"""Typed questions about a caller's turn, answered in one forward pass with no text generated."""

from voicelight.decide.decider import Decider, Request
from voicelight.decide.questions import Answer, Choice, Question, Score, YesNo

__all__ = ["Answer", "Choice", "Decider", "Question", "Request", "Score", "YesNo"]
