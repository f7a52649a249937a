"""Human turn-taking for Pipecat and LiveKit voice agents."""

from voicelight.control.config import Config
from voicelight.control.words import ACKNOWLEDGEMENTS
from voicelight.decide import Answer, Choice, Decider, Score, YesNo

__all__ = ["ACKNOWLEDGEMENTS", "Answer", "Choice", "Config", "Decider", "Score", "YesNo"]
