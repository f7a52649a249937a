"""The invariants, through LiveKit, while the caller and the application act at random."""

import asyncio
import os
import random
from contextlib import suppress

import pytest
from livekit.agents import Agent

from benchmarks.rig import LLM, TTS, Reply, speech
from benchmarks.rig.services import bare
from tests.livekit_voicelight.calls import STATEMENT, answered, dial
from tests.virtual import virtual
from voicelight.control import commands as cmd

REQUESTS = ["Stop!", "Please book a table.", "I'd like to, um,", "Tuesday.", "Can I change the address?"]
LAST = "That is all from me."


@pytest.mark.parametrize("seed", range(int(os.environ.get("VOICELIGHT_RANDOM_CALLS", 3))))
@virtual
async def test_every_word_is_stored_once_and_the_agent_is_never_stuck(seed, caplog):
    rng = random.Random(seed)
    replies = {"enough": LAST, "book": Reply(rng.choice(["", "Let me see."]), tool="book", then="Booked.")}
    llm = LLM(replies, STATEMENT, tools={"book": rng.choice([0.1, 1.5, 3])})
    tts = TTS(word_times=rng.random() < 0.5)
    async with dial(llm=llm, tts=tts, config={"preset": rng.choice(["eager", "balanced"])}) as call:
        session, said = call.agent.session, []
        for _ in range(7):
            await asyncio.sleep(rng.choice([0.3, 0.6, 0.9, 1.2, 2.5]) + rng.uniform(0, 0.3))
            if rng.random() < 0.7:
                said.append(rng.choice(REQUESTS))
                await call.caller.play(speech(said[-1]))
            elif (choice := rng.randrange(4)) == 0:
                session.interrupt(force=True)
            elif choice == 1:
                agent = session.current_agent
                session.update_agent(Agent(instructions="", chat_ctx=agent.chat_ctx))
            else:
                with suppress(RuntimeError):  # LiveKit takes no speech during a handoff
                    session.say("Calls are recorded.", allow_interruptions=choice == 2)
        await call.settle(6)
        said.append("Good enough.")
        await call.caller.play(speech(said[-1]))
        await answered(call, LAST)
    stored = [message.text_content for message in session.history.messages() if message.role == "user"]
    assert bare(" ".join(stored)) == bare(" ".join(said)), call.story()
    results = [item for item in session.history.items if item.type == "function_call_output"]
    assert len(results) == len(call.llm.tools_started)
    assert len(call.seen(cmd.StartTurn)) == len(call.seen(cmd.Commit | cmd.Abandon))
    assert not call.errors and not [record for record in caplog.records if record.levelname == "ERROR"]
