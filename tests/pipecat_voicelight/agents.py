"""Variations on the rig's Pipecat agent."""

import asyncio
from functools import wraps

from pipecat.processors.aggregators.llm_response_universal import LLMUserAggregatorParams

from benchmarks.rig import run
from benchmarks.rig.pipecat_agent import PipecatAgent
from pipecat_voicelight import VoiceLight
from voicelight import Config

GREETING = "Welcome to the clinic. Our offices are closed on Sundays and on public holidays."


def virtual(test):
    """Run an async test in virtual time."""

    @wraps(test)
    def sync(*args, **kwargs):
        run(test(*args, **kwargs))

    assert not asyncio.iscoroutinefunction(sync)
    return sync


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
