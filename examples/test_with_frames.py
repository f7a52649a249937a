"""Unit-test an agent's turn-taking with mocked frames: no audio, network or key.

pytest examples/test_with_frames.py
"""

from pipecat.frames.frames import (
    LLMFullResponseEndFrame,
    LLMFullResponseStartFrame,
    TranscriptionFrame,
    TTSAudioRawFrame,
    TTSTextFrame,
)
from pipecat.pipeline.pipeline import Pipeline
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.tests.utils import SleepFrame, run_test

from pipecat_voicelight import VoiceLight, load

REPLY = "Your parcel left our depot this morning and should be with you by six."


async def history_after(caller_says: str) -> list:
    """The agent gives a four-second reply, and one second into it the caller speaks."""
    await load()
    context = LLMContext()
    voice = VoiceLight(context)
    frames = [
        LLMFullResponseStartFrame(),
        TTSAudioRawFrame(b"\x00\x10" * 4 * 24_000, 24_000, 1),
        TTSTextFrame(REPLY, "sentence"),
        LLMFullResponseEndFrame(),
        SleepFrame(1.0),
        TranscriptionFrame(caller_says, "caller", ""),
        SleepFrame(0.5),
    ]
    await run_test(
        Pipeline([voice.user(), voice.playout(), voice.assistant()]), frames_to_send=frames, start_timeout=30
    )
    return [message["content"] for message in context.messages]


async def test_an_acknowledgement_leaves_the_reply_whole():
    assert await history_after("Mm-hm.") == [REPLY]


async def test_an_interruption_keeps_only_what_was_heard():
    heard, interruption = await history_after("Stop.")
    assert REPLY.startswith(heard) and heard != REPLY
    assert interruption == "Stop."
