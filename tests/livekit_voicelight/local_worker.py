"""The local agent's worker, with real ears and voice and the LLM at LLM_URL, for LiveKit's command line."""

import os

from voicelight import Config
from voicelight.speech.whisper import Whisper
from voicelight_agents.agent import Agent
from voicelight_agents.models.endpoint import Endpoint
from voicelight_agents.models.piper import Piper
from voicelight_agents.tools import CALCULATOR
from voicelight_agents.worker import server_for

llm = Endpoint(os.environ["LLM_URL"], "scripted")
server = server_for(Agent(Whisper(), llm, Piper("en_US-ljspeech-medium"), (CALCULATOR,), Config()))
