"""The reference stack in LiveKit Agents. Start vLLM and the Kyutai server first: docs/reference-stack.md.

python -m livekit.agents start examples/reference/livekit_agent.py
"""

import json

import stack
from livekit.agents import Agent, AgentServer, JobContext, JobExecutorType, function_tool, llm
from livekit.plugins import openai

from livekit_voicelight import VoiceLightSession
from livekit_voicelight.kyutai import KyutaiTTS
from livekit_voicelight.nemotron import NemotronSTT
from voicelight_agents.tools import Tool

# Calls run in threads and share the weights. In processes, LiveKit's default, each would load its own.
models = stack.load()
server = AgentServer(host="127.0.0.1", job_executor_type=JobExecutorType.THREAD)


def offer(tool: Tool) -> llm.Tool:
    async def run(raw_arguments: dict[str, object]) -> str:
        return json.dumps(await tool.call(raw_arguments))

    return function_tool(run, raw_schema=tool.schema)


def create_call() -> tuple[VoiceLightSession[None], Agent]:
    session: VoiceLightSession[None] = VoiceLightSession(
        stt=NemotronSTT(models.nemotron),
        llm=openai.LLM(model=models.llm.model, base_url=models.llm.url, api_key=models.llm.api_key),
        tts=KyutaiTTS(models.kyutai_url),
        questions=stack.QUESTIONS,
        decider=models.decider,
    )
    session.on("decision", lambda event: stack.act_on(event.answers))
    return session, Agent(instructions=stack.INSTRUCTIONS, tools=[*map(offer, stack.TOOLS)])


@server.rtc_session()
async def answer(job: JobContext) -> None:
    session, agent = create_call()
    await session.start(agent, room=job.room, record=False)
    session.say(stack.GREETING)
