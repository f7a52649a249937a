"""Dialogues in which a strong teacher plays both parts. It needs nothing but the tools' schemas."""

from voicelight.training.tools.corpus import Draft
from voicelight.training.tools.dialogue import MAX_BRIDGE_WORDS, MAX_ROUNDS, Assistant, User, messages
from voicelight.training.tools.teachers import Unusable

CALLERS = ["hurried", "chatty", "polite", "terse", "unsure", "elderly", "young", "annoyed", "cheerful"]
TALK = "Say something that needs none of the assistant's tools: small talk, an opinion or common knowledge."
ASK = "Ask for something that needs this tool, and give every detail that it takes: {tool}"
ASK_TWICE = "Ask for two things at once, with every detail. One needs: {tool} The other needs: {other}"
CORRECT = "Correct one detail of what you asked for, in a few words."
# What the caller is to do in each turn, and how many calls that must lead to.
PLANS = {
    "plain": [(TALK, 0)],
    "call": [(ASK, 1)],
    "sequential": [(ASK_TWICE, 2)],
    "correction": [(ASK, 1), (CORRECT, 1)],
    "mixed": [(TALK, 0), (ASK, 1), (TALK, 0)],
}
SPOKEN = (
    " All that you write is spoken, so use no Markdown. Call one tool at a time, and only when you need it."
    f" Before each call say at most {MAX_BRIDGE_WORDS} words, without guessing its result."
)
BRIDGE = f"In at most {MAX_BRIDGE_WORDS} spoken words, tell the caller what you are about to do for them."


class Improvised:
    source = "written by the teacher"

    async def write(self, draft: Draft) -> None:
        caller = f"You are a {draft.rng.choice(CALLERS)} caller. Write only the next sentence that you say."
        tool, other = (f"{t.name}: {t.description}" for t in draft.rng.choices(draft.tools, k=2))
        for aim, least in PLANS[draft.kind]:
            said = await draft.ask(caller, _so_far(draft) + aim.format(tool=tool, other=other))
            if not said:
                raise Unusable("the caller says nothing")
            draft.hear(said)
            calls = await _answer(draft)
            if calls < least or (calls and not least):
                raise Unusable("the calls do not fit the caller's aim")


async def _answer(draft: Draft) -> int:
    """Adds the assistant's turn, and returns how many calls it made."""
    tools = [tool.model_dump() for tool in draft.tools]
    for calls in range(MAX_ROUNDS + 1):
        reply = await draft.teacher.reply(messages(draft.instructions + SPOKEN, draft.steps), tools)
        if not reply.call:
            draft.say(reply.speech)
            return calls
        # Many models will not speak and call in one message.
        bridge = reply.speech or await draft.ask(BRIDGE, f"{_so_far(draft)}You will use {reply.call.name}.")
        await draft.call(bridge, reply.call)
    raise Unusable(f"more than {MAX_ROUNDS} calls in a row")


def _so_far(draft: Draft) -> str:
    return "".join(
        f"Caller: {step.text}\n" if isinstance(step, User) else f"Assistant: {step.speech}\n"
        for step in draft.steps
        if isinstance(step, User | Assistant)
    )
