"""Runs one scripted call in a job process of a real `AgentServer`, and writes down what happened."""

import asyncio
import json
import os
import sys
from pathlib import Path

from livekit.agents import AgentServer, JobContext, Plugin

from benchmarks.rig import Call, Setup, speech
from benchmarks.rig.livekit_agent import LiveKitAgent
from livekit_voicelight import prewarm

server = AgentServer(
    setup_fnc=prewarm, host="127.0.0.1", num_idle_processes=0, initialize_process_timeout=300
)


@server.rtc_session()
async def answer(job: JobContext) -> None:
    async with Call(LiveKitAgent, Setup()) as call:
        await call.caller.play(speech(0.3, "Where is my parcel?"))
        await call.until(lambda: len(call.agent.history()) == 2, 60)
    outcome = {
        "pid": os.getpid(),
        "history": call.history,
        "errors": call.errors,
        "plugins": [plugin.package for plugin in Plugin.registered_plugins],
        "imported": sorted({"pipecat", "torch"} & sys.modules.keys()),
    }
    Path(os.environ["OUTCOME"]).write_text(json.dumps(outcome))  # noqa: ASYNC240


async def main() -> None:
    started = asyncio.Event()
    server.once("worker_started", lambda: started.set())
    running = asyncio.create_task(server.run(devmode=True, unregistered=True))
    await started.wait()
    await server.simulate_job("test", fake_job=True)
    while not os.path.exists(os.environ["OUTCOME"]):  # noqa: ASYNC110, ASYNC240, PTH110
        await asyncio.sleep(0.1)
    await server.aclose()
    await running
    print(os.getpid())


if __name__ == "__main__":
    asyncio.run(main())
