"""A LiveKit agent with VoiceLight. The two marked lines are all that differs from a stock one.

pip install '.[livekit]' livekit-plugins-openai
export LIVEKIT_URL=... LIVEKIT_API_KEY=... LIVEKIT_API_SECRET=... OPENAI_API_KEY=...
python -m livekit.agents start examples/livekit_room.py --dev
"""

from livekit.agents import Agent, AgentServer, JobContext
from livekit.plugins import openai

from livekit_voicelight import VoiceLightSession, prewarm

server = AgentServer(setup_fnc=prewarm, host="127.0.0.1")  # 1: prewarm


class Assistant(Agent):
    def __init__(self) -> None:
        super().__init__(instructions="You are on a call. Answer briefly.")

    async def on_enter(self) -> None:
        self.session.say("Hello! What can I do for you?")


@server.rtc_session()
async def answer(job: JobContext) -> None:
    session = VoiceLightSession(stt=openai.STT(), llm=openai.LLM(), tts=openai.TTS())  # 2: for AgentSession
    await session.start(Assistant(), room=job.room)
