"""Variations on the rig's Pipecat agent."""

from pipecat.processors.aggregators.llm_response_universal import LLMUserAggregatorParams

from benchmarks.rig.pipecat_agent import PipecatAgent
from pipecat_voicelight import VoiceLight
from voicelight import Config

GREETING = "Welcome to the clinic. Our offices are closed on Sundays and on public holidays."


def with_params(**user_params):
    class Agent(PipecatAgent):
        def turn_taking(self):
            config, params = Config(**self.call.setup.config), LLMUserAggregatorParams(**user_params)
            self.voice = VoiceLight(self.context, config=config, user_params=params)
            self.voice.subscribe(self.call.record)
            user, assistant = self.voice
            return user, [self.voice.playout()], assistant

    return Agent


def collect(target, event):
    """The last argument of each call of a Pipecat event."""
    seen = []
    target.add_event_handler(event, lambda *args: seen.append(args[-1]))
    return seen
