"""The end-of-turn model alone, in each framework's stock turn-taking."""

import pytest
from livekit.agents import AgentSession
from livekit.plugins import silero
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.processors.aggregators.llm_response_universal import (
    LLMContextAggregatorPair,
    LLMUserAggregatorParams,
)
from pipecat.turns.user_turn_strategies import UserTurnStrategies

from benchmarks.rig import STT, Call, Setup, speech
from benchmarks.rig.livekit_agent import StockLiveKitAgent
from benchmarks.rig.pipecat_agent import StockPipecatAgent, _StopStrategy
from livekit_voicelight import TurnDetector
from pipecat_voicelight.analyzer import TurnAnalyzer
from tests.livekit_voicelight.calls import answered
from tests.virtual import virtual
from voicelight.control.wait import WaitPolicy


class WithDetector(StockLiveKitAgent):
    def make_session(self, **options):
        handling = {"turn_detection": TurnDetector(), "preemptive_generation": {"enabled": False}}
        return AgentSession(vad=silero.VAD.load(min_silence_duration=0.25), turn_handling=handling, **options)


class WithAnalyzer(StockPipecatAgent):
    def turn_taking(self):
        strategies = UserTurnStrategies(stop=[_StopStrategy(turn_analyzer=TurnAnalyzer())])
        params = LLMUserAggregatorParams(vad_analyzer=SileroVADAnalyzer(), user_turn_strategies=strategies)
        user, assistant = LLMContextAggregatorPair(self.context, user_params=params)
        return user, [], assistant


@pytest.mark.parametrize("agent", [WithDetector, WithAnalyzer])
@virtual
async def test_each_pause_gets_the_wait_that_its_score_sets(agent, monkeypatch):
    scores, waits = [], [2.0, 0.9, 0.5]

    def wait_s(_, p_end):
        scores.append(p_end)
        return waits[len(scores) - 1]

    monkeypatch.setattr(WaitPolicy, "wait_s", wait_s)
    async with Call(agent, Setup(stt=STT(interim_s=None))) as call:
        first = await call.caller.play(speech(0.3, "Where is", 1.3, "my money?"))
        await answered(call)
        second = await call.caller.play(speech(0.3, "Can you call me?"))
        await call.until(lambda: len(call.llm.requests) == 2)
    assert call.said("user")[0] == "Where is my money?"
    asked = [t - said.end for (t, _), said in zip(call.llm.requests, (first, second), strict=True)]
    assert asked == pytest.approx(waits[1:], abs=0.15)
    assert len(set(scores)) == 3 and all(0 < score < 1 for score in scores)
