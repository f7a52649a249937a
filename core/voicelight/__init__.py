"""Human turn-taking for Pipecat and LiveKit voice agents."""

import os

# ONNX Runtime reports to Microsoft unless this is set before it is first imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

from voicelight.control.config import Config
from voicelight.control.words import ACKNOWLEDGEMENTS
from voicelight.decide import Answer, Choice, Decider, Score, YesNo

__all__ = ["ACKNOWLEDGEMENTS", "Answer", "Choice", "Config", "Decider", "Score", "YesNo"]
