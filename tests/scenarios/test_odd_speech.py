"""History, in both frameworks, when the TTS does not speak the text as written or times it oddly."""

import asyncio
from dataclasses import replace
from functools import partial

import pytest
from pipecat.extensions.voicemail.voicemail_detector import TTSGate
from pipecat.utils.sync.event_notifier import EventNotifier
from pipecat.utils.text.base_text_aggregator import TextType

from benchmarks.rig import LLM, TTS, Call, speech
from benchmarks.rig.pipecat_agent import PipecatAgent
from pipecat_voicelight.speech import clean
from voicelight.playout import speakable_stream

FIRST = "Your parcel left our warehouse on Monday."
SECOND = "Dr. Lee paid $25 for it, and the driver should reach your house before the weekend."
REPLY = f"{FIRST} {SECOND}"
MARGIN_S = 0.05  # the true word times are themselves no better than this

frameworks = pytest.mark.parametrize("dial", ["pipecat", "livekit"], indirect=True)
pipecat = pytest.mark.parametrize("dial", ["pipecat"], indirect=True)


def expanded(speak, text, _):
    return speak(text.replace("Dr.", "Doctor").replace("$25", "twenty five dollars"))


def skipping(speak, text, _):
    return speak(text.replace(" our warehouse on", "").replace(" for it", ""))


def retimed(change):
    async def quirk(speak, text, before_s):
        async for samples, words in speak(text):
            yield samples, [new for word in words for new in change(word, before_s)]

    return quirk


def characters(word, _):
    step = (word.end - word.start) / len(word.text)
    starts = [word.start + i * step for i in range(len(word.text))]
    return [replace(word, text=c, start=t, end=t + step) for c, t in zip(word.text, starts, strict=True)]


async def late(speak, text, _):
    timed = []
    async for samples, words in speak(text):
        timed += words
        yield samples, []
    yield samples[:240] * 0, timed


# Each with the number of words by which a cut may be misplaced.
QUIRKS = {
    "expanded": (expanded, 1),
    "skipping": (skipping, 1),
    "characters": (retimed(characters), 0),
    "restarting": (retimed(lambda w, s: [replace(w, start=w.start - s, end=w.end - s)]), 0),
    "shifted": (retimed(lambda w, _: [replace(w, start=w.start + 4, end=w.end + 4)]), 0),
    "some_missing": (retimed(lambda w, _: [w] * (w.text not in ("the", "driver", "weekend."))), 1),
    "all_missing": (retimed(lambda *_: []), 1),
    "late": (late, 0),
}


def with_quirk(call: Call, quirk) -> Call:
    speak = call.tts.speak
    call.tts.speak = lambda text: quirk(speak, text, sum(s.seconds for s in call.tts.sentences))
    return call


async def stop(call: Call) -> None:
    await call.caller.play(speech("Stop!"))
    await call.until(lambda: ("user", "Stop!") in call.agent.history())


def assert_stored_as_heard(call: Call, stored: str, slack: int) -> None:
    """The last words of the reply are spoken as written, so those that were not heard can be counted."""
    cut_t, spoken = call.caller.parts[-1].end, [w for s in call.tts.sentences for w in s.words]
    total = [word.text for word in spoken].index("weekend.") + 1
    most, least = (total - len(call.ear.words(end=cut_t, margin_s=m)) for m in (-MARGIN_S, MARGIN_S))
    assert REPLY.startswith(stored) and least > 1
    assert least - slack <= len(REPLY.removeprefix(stored).split()) <= most + slack


@frameworks
@pytest.mark.parametrize("quirk", QUIRKS)
async def test_an_uninterrupted_reply_is_stored_whole_as_written(dial, quirk):
    async with with_quirk(dial(greeting=REPLY), QUIRKS[quirk][0]) as call:
        await call.until(call.agent.history)
    assert call.history == [("assistant", REPLY)]


@frameworks
@pytest.mark.parametrize("quirk", QUIRKS)
async def test_a_cut_reply_is_stored_as_heard(dial, quirk):
    change, slack = QUIRKS[quirk]
    async with with_quirk(dial(greeting=REPLY), change) as call:
        await call.until_heard("driver")
        await stop(call)
    assert_stored_as_heard(call, call.history[0].text, slack)


@frameworks
async def test_a_cut_after_a_prepared_first_sentence_is_stored_as_heard(dial):
    async with dial(llm=LLM(default=REPLY, first_token_s=0.05)) as call:
        await call.caller.play(speech("Where is my parcel?"))
        await call.until_heard("driver")
        await stop(call)
    assert_stored_as_heard(call, call.said("assistant")[0], 0)


@frameworks
@pytest.mark.parametrize("word_times", [True, False])
async def test_chinese_and_japanese_are_stored_with_no_spaces_added(dial, word_times):
    written = "你好，世界。ありがとう。"
    call = dial(greeting=written, tts=TTS(word_times=word_times))
    async with with_quirk(call, retimed(characters)):
        await call.until(call.agent.history, 60)
    assert call.history == [("assistant", written)]


@frameworks
@pytest.mark.parametrize("word_times", [True, False])
async def test_symbols_that_carry_meaning_reach_the_tts_and_history(dial, word_times):
    written = "Dial *67 for our **4★** hotel."
    options = {"tts_text_transforms": [speakable_stream]} if dial.framework == "livekit" else {}
    tts = TTS(word_times=word_times)
    async with dial(agent=lambda call: dial.agent(call, **options), greeting=written, tts=tts) as call:
        await call.until(call.agent.history)
    assert [text for _, text in call.tts.requests] == ["Dial *67 for our 4★ hotel."]
    assert call.history == [("assistant", written)]


@pipecat
@pytest.mark.parametrize("word_times", [True, False])
async def test_a_text_transform_changes_the_speech_and_not_the_history(dial, word_times):
    async def spell_out(text, _):
        return text.replace("Dr.", "Doctor").replace("$25", "twenty five dollars")

    call = dial(greeting=REPLY, tts=TTS(word_times=word_times))
    call.agent.tts.add_text_transformer(spell_out)
    async with call:
        await call.until_heard("driver")
        await stop(call)
    assert_stored_as_heard(call, call.history[0].text, 0 if word_times else 1)


@pipecat
@pytest.mark.parametrize("word_times", [True, False])
@pytest.mark.parametrize("written", ["Thank you! 😀", "😀! Thank you. **Call us. We help.** Goodbye."])
async def test_a_sentence_with_nothing_to_speak_is_stored_too(dial, word_times, written):
    call = dial(greeting=written, tts=TTS(word_times=word_times))
    call.agent.tts.add_text_transformer(partial(clean, call.agent.tts))
    async with call:
        await call.until(call.agent.history)
    assert call.history == [("assistant", written)]


@pipecat
async def test_a_token_that_is_all_formatting_still_passes_through_the_tts(dial):
    tts = dial().agent.tts
    tokens = [
        await clean(tts, token, TextType.TOKEN) for token in ("Dial", " **", "*", "67", "**", " -", "5")
    ]
    assert tokens == ["Dial", " ", "*", "67", " ", " -", "5"]


@pytest.mark.parametrize("dial", ["livekit"], indirect=True)
async def test_a_cut_reply_is_stored_as_heard_while_transcription_is_off(dial):
    call = dial(greeting=REPLY)
    call.agent.session.output.set_transcription_enabled(False)
    async with call:
        await call.until_heard("driver")
        await stop(call)
    assert_stored_as_heard(call, call.history[0].text, 0)


class Gated(PipecatAgent):
    """With the gate of Pipecat's `VoicemailDetector` before the playout."""

    def turn_taking(self):
        self.is_person = EventNotifier()
        user, playout, assistant = super().turn_taking()
        return user, [TTSGate(self.is_person, EventNotifier()), *playout], assistant


@pipecat
@pytest.mark.parametrize("word_times", [True, False])
@pytest.mark.parametrize("cut", [False, True])
async def test_a_reply_held_by_a_voicemail_gate_is_stored_in_order(dial, word_times, cut):
    llm, tts = LLM({"hello": REPLY}), TTS(word_times=word_times)
    async with dial(agent=Gated, llm=llm, tts=tts, speculation="never") as call:
        await call.caller.play(speech("Hello?"))
        await asyncio.sleep(3.5)
        await call.agent.is_person.notify()
        await call.until_heard("driver" if cut else "weekend")
        await asyncio.sleep(0 if cut else 1)
        assert cut or call.agent.history()[1:] == [("assistant", REPLY)]
        await stop(call)
    assert [message.role for message in call.history[:3]] == ["user", "assistant", "user"]
    if cut:
        assert_stored_as_heard(call, call.history[1].text, 0 if word_times else 1)
