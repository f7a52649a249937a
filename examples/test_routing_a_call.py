"""Route a call by what the caller wants, before the LLM answers.

pip install '.[decide,pipecat]'
pytest examples/test_routing_a_call.py

In an agent, `routed(context)` takes the place of `VoiceLight(context)`.
"""

from pipecat.frames.frames import TranscriptionFrame
from pipecat.pipeline.pipeline import Pipeline
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.tests.utils import SleepFrame, run_test

from pipecat_voicelight import DecisionFrame, VoiceLight, load
from voicelight import Choice, Config, Decider
from voicelight.decide import ready

DESKS = {
    "refund": "You are the refunds desk. Ask for the order number, then explain the returns policy.",
    "delivery status": "You are the deliveries desk. Ask for the tracking number.",
}
HAND_OVER = "Say that you are putting the caller through to a colleague."
QUESTIONS = {
    "desk": Choice("What does the caller want?", [*DESKS, "something else"], abstain_below=0.7),
    "person": ready.WANTS_PERSON,
}


def routed(context: LLMContext) -> VoiceLight:
    # The answers are usually there by the end of the turn. If not, the reply waits for them.
    voice = VoiceLight(context, questions=QUESTIONS, config=Config(answers_wait_s=2.0))

    @voice.on_decision
    async def route(turn: DecisionFrame) -> None:
        instruction = HAND_OVER if turn.answers["person"] else DESKS.get(str(turn.answers["desk"].value))
        if instruction:
            context.add_message({"role": "developer", "content": instruction})

    return voice


async def test_the_caller_reaches_the_right_desk():
    await load()
    Decider().load()
    context = LLMContext()
    voice = routed(context)
    frames = [TranscriptionFrame("Where is my parcel?", "caller", ""), SleepFrame(6.0)]
    await run_test(
        Pipeline([voice.user(), voice.playout(), voice.assistant()]), frames_to_send=frames, start_timeout=30
    )
    assert {message["content"] for message in context.messages} == {
        DESKS["delivery status"],
        "Where is my parcel?",
    }
