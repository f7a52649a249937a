"""A phone agent behind LiveKit SIP: a notice that plays whole, a dictated number, keys and hanging up.

Give your inbound trunk a dispatch rule for the agent "reception", and then:

pip install '.[livekit]' livekit-plugins-openai
export LIVEKIT_URL=... LIVEKIT_API_KEY=... LIVEKIT_API_SECRET=... OPENAI_API_KEY=...
python -m livekit.agents start examples/livekit_sip.py --dev
"""

from livekit import rtc
from livekit.agents import Agent, AgentServer, JobContext, RunContext, function_tool, room_io
from livekit.plugins import openai

from livekit_voicelight import VoiceLightSession, prewarm

server = AgentServer(setup_fnc=prewarm, host="127.0.0.1")


class Reception(Agent):
    def __init__(self) -> None:
        super().__init__(instructions="Take the caller's number, read it back, say goodbye and hang up.")

    async def on_enter(self) -> None:
        self.session.say("You are speaking to an automated assistant.", allow_interruptions=False)
        self.session.say("What number can we call you back on?")
        self.session.expect("digits")

    @function_tool
    async def hang_up(self, context: RunContext) -> None:
        """End the call."""
        await context.wait_for_playout()
        self.session.shutdown()


@server.rtc_session(agent_name="reception")
async def answer(job: JobContext) -> None:
    session = VoiceLightSession(stt=openai.STT(), llm=openai.LLM(), tts=openai.TTS())

    @job.room.on("sip_dtmf_received")
    def on_key(key: rtc.SipDTMF) -> None:
        if key.digit == "0":
            session.interrupt(force=True)
            session.generate_reply(user_input="I would like a person to call me back.")

    options = room_io.RoomOptions(
        participant_kinds=[rtc.ParticipantKind.PARTICIPANT_KIND_SIP],
        delete_room_on_close=True,  # which hangs up
    )
    await session.start(Reception(), room=job.room, room_options=options)
