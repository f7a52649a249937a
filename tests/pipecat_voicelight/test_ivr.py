"""Pipecat's `IVRNavigator`, calling a phone menu."""

import asyncio

from pipecat.audio.vad.vad_analyzer import VADParams
from pipecat.extensions.ivr.ivr_navigator import IVRNavigator
from pipecat.frames import frames

from benchmarks.rig import LLM, Call, Setup, speech
from benchmarks.rig.pipecat_agent import PipecatAgent
from tests.pipecat_voicelight.agents import collect
from tests.virtual import virtual
from voicelight.control import commands as cmd


class Navigating(PipecatAgent):
    def services(self):
        llm, tts = super().services()
        return IVRNavigator(llm=llm, ivr_prompt="Reach billing."), tts


@virtual
async def test_no_key_is_pressed_until_the_menu_has_ended():
    replies = {"billing, press": "<dtmf>2</dtmf>", "sales": "<dtmf>1</dtmf>", "welcome": "<mode>ivr</mode>"}
    llm = LLM(replies, default="<ivr>wait</ivr>")
    async with Call(Navigating, Setup(llm=llm)) as call:
        seen = collect(call.agent.speaker, "on_before_process_frame")
        await call.caller.play(speech(0.2, "Welcome to the shop."))
        await call.until(lambda: len(call.llm.requests) == 2)
        llm.replies.pop("welcome")
        await call.caller.play(speech(1.0, "For sales, press one.", 1.7, "For billing, press two."))
        await asyncio.sleep(4)
    keys = [frame.button.value for frame in seen if isinstance(frame, frames.OutputDTMFUrgentFrame)]
    assert keys == ["2"] and not call.errors


@virtual
async def test_the_wait_follows_the_latest_settings():
    async with Call(PipecatAgent) as call:
        for params in (VADParams(stop_secs=2.0), VADParams()):
            await call.agent.worker.queue_frame(frames.VADParamsUpdateFrame(params))
            await call.caller.play(speech(0.2, "Where is my parcel?"))
            await call.settle(3)
    slow, quick = (commit.silence_s for commit in call.seen(cmd.Commit))
    assert slow >= 2.0 and quick < 1.0
