"""Human turn-taking for Pipecat and LiveKit voice agents."""

from voicelight.control.config import Config
from voicelight.control.words import ACKNOWLEDGEMENTS

__all__ = ["ACKNOWLEDGEMENTS", "Config"]
