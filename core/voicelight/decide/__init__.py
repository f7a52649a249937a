"""Typed questions about a caller's turn, answered in one forward pass with no text generated."""

from voicelight.decide.decider import Decider, Request
from voicelight.decide.models import CONNECTOR
from voicelight.decide.questions import Answer, Choice, Question, Score, YesNo

__all__ = ["CONNECTOR", "Answer", "Choice", "Decider", "Question", "Request", "Score", "YesNo"]
