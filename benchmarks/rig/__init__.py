"""A scripted phone call: a caller, scripted services and an ear, around an agent in any framework.

    async def script():
        async with Call(PipecatAgent, Setup(greeting="Welcome. Our offices are closed on Sundays.")) as call:
            await call.until_heard("offices")
            await call.caller.play(speech("Stop!"))
            await call.settle()
        print(call.history, call.ear.heard())

    run(script())

Only the `*_agent` modules import a framework.
"""

from benchmarks.rig.call import Agent, Call, Message, Setup
from benchmarks.rig.caller import Clip, Part, speech
from benchmarks.rig.clock import run
from benchmarks.rig.services import LLM, STT, TTS, Reply

__all__ = ["LLM", "STT", "TTS", "Agent", "Call", "Clip", "Message", "Part", "Reply", "Setup", "run", "speech"]
