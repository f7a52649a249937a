"""Tools at their limit, and what a call leaves of the user's agent."""

import asyncio

import pytest
from livekit.agents import Agent, RunContext, function_tool, llm
from livekit.agents.voice import tool_executor

from benchmarks.rig import LLM, Reply, speech
from livekit_voicelight import VoiceLightSession
from livekit_voicelight.edges import SpeechEdges
from tests.livekit_voicelight.calls import answered, dial
from tests.virtual import virtual

BOOKS = LLM(replies={"book": Reply(tool="book", then="Booked.")})
APOLOGY = "Sorry, I'm having trouble with that."


def booker(*, cancellable: bool, protected: bool = False) -> Agent:
    @function_tool(flags=llm.ToolFlag.CANCELLABLE if cancellable else llm.ToolFlag.NONE)
    async def book(context: RunContext) -> str:
        if protected:
            context.disallow_interruptions()
        await asyncio.sleep(8)
        return "done"

    return Agent(instructions="", tools=[book])


@virtual
async def test_a_tool_past_its_limit_is_cancelled_and_history_says_so():
    async with dial(booker(cancellable=True), llm=BOOKS, config={"tool_timeout_s": 2}) as call:
        await call.caller.play(speech(0.2, "Please book a table."))
        await answered(call, APOLOGY)
        await call.caller.play(speech(0.2, "Where is my parcel?"))
        await answered(call)
    assert ["cancelled" in result for result in call.said("tool")] == [True]
    assert ["limit" in error for error in call.errors] == [True]


@pytest.mark.parametrize("options", [{"cancellable": False}, {"cancellable": True, "protected": True}])
@virtual
async def test_a_tool_that_may_not_be_cancelled_goes_on_and_is_answered(options):
    async with dial(booker(**options), llm=BOOKS, config={"tool_timeout_s": 2}) as call:
        await call.caller.play(speech(0.2, "Please book a table."))
        await call.until_heard("booked")
    assert call.said("tool") == ["done"] and APOLOGY in call.ear.heard()


@virtual
async def test_another_sessions_tool_of_the_same_name_is_left_alone():
    patient = dial(booker(cancellable=True), llm=BOOKS)
    hasty = dial(booker(cancellable=True), llm=BOOKS, config={"tool_timeout_s": 2})
    async with patient, hasty:
        patient.caller.start(speech(0.2, "Please book a table."))
        hasty.caller.start(speech(0.5, "Please book a table."))
        await answered(patient, "Booked.")
    assert patient.said("tool") == ["done"] and "cancelled" in hasty.said("tool")[0]


@pytest.mark.parametrize("before_s", [0.0, 0.3])
@virtual
async def test_no_bridge_follows_a_goodbye_that_a_tool_awaits(before_s):
    farewell = "Thanks for calling, and all the best."

    @function_tool
    async def book(context: RunContext) -> None:
        await asyncio.sleep(before_s)
        await context.session.say(farewell, allow_interruptions=False)
        await asyncio.sleep(7)

    async with dial(Agent(instructions="", tools=[book]), llm=BOOKS) as call:
        await call.caller.play(speech(0.2, "Please book a table."))
        await call.settle(9)
    assert call.ear.heard() == farewell


@virtual
async def test_the_agent_is_left_as_it_was():
    vad = SpeechEdges()
    agent = Agent(instructions="", vad=vad)
    before = set(vars(agent))
    async with dial(agent):
        assert agent.vad is not vad and set(vars(agent)) > before
    assert agent.vad is vad and set(vars(agent)) == before


async def test_a_change_in_livekit_is_named_at_the_start(monkeypatch):
    monkeypatch.delattr(tool_executor, "_RunningTasks")
    with pytest.raises(RuntimeError, match="_RunningTasks in LiveKit Agents"):
        await VoiceLightSession().start(Agent(instructions=""))


@virtual
async def test_time_that_a_tool_spends_speaking_is_not_held_against_it():
    terms = "These terms apply to every booking, and we must read all of them to you before we go on."

    @function_tool
    async def book(context: RunContext) -> str:
        await context.session.say(terms)
        return "done"

    async with dial(Agent(instructions="", tools=[book]), llm=BOOKS, config={"tool_timeout_s": 2}) as call:
        await call.caller.play(speech(0.2, "Please book a table."))
        await answered(call, "Booked.")
    assert call.ear.heard() == f"{terms} Booked." and not call.errors
