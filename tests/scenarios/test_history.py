"""History holds the words that the caller heard, and no others."""

import asyncio

import pytest

from benchmarks.rig import TTS, Call, speech

COUNT = (
    "One, two, three, four, five, six, seven, eight, nine, ten, eleven, twelve, thirteen, fourteen, "
    "fifteen, sixteen, seventeen, eighteen, nineteen, twenty."
)
# The true word times are themselves no better than this.
MARGIN_S = 0.05


async def stop(call: Call) -> None:
    await call.caller.play(speech("Stop!"))
    await call.until(lambda: ("user", "Stop!") in call.agent.history())


@pytest.mark.parametrize(("word_times", "slack"), [(True, 0), (False, 1)])
async def test_history_ends_where_the_count_was_cut(dial, word_times, slack):
    async with dial(greeting=COUNT, tts=TTS(word_times=word_times)) as call:
        await call.until_heard("four")
        five = call.tts.sentences[0].words[4]
        await call.sleep_until(call.ear.moments()[0].t + five.end - 0.2)
        await stop(call)
    assert call.ear.heard(end=call.caller.parts[0].end) == "One, two, three, four, five,"
    stored = call.history[0].text
    assert COUNT.startswith(stored) and abs(len(stored.split()) - 5) <= slack


@pytest.mark.parametrize("word_times", [True, False])
async def test_nothing_of_a_stalled_sentence_is_stored(dial, word_times):
    tts = TTS(word_times=word_times, stalls={"arrive": 2.5})
    async with dial(greeting="Your order has shipped. It will arrive on Friday.", tts=tts) as call:
        await call.until_heard("shipped")
        await asyncio.sleep(0.6)
        await stop(call)
        await call.until_heard("that")
    assert call.history[:2] == [("assistant", "Your order has shipped."), ("user", "Stop!")]
    assert "It" not in call.ear.heard().split()


@pytest.mark.parametrize("word_times", [True, False])
async def test_a_reply_cut_at_its_first_frame_leaves_no_message(dial, word_times):
    async with dial(greeting="Welcome to the clinic.", tts=TTS(word_times=word_times)) as call:
        call.stt.send("Stop!", at=await call.until_sound() + 0.02)
        await call.until_heard("that")
    assert call.history[0] == ("user", "Stop!")


@pytest.mark.parametrize(("word_times", "slack"), [(True, 0), (False, 1)])
async def test_markup_is_not_spoken_but_stays_in_history(dial, word_times, slack):
    written = "Your **new** total 😀 is $1,250.50 and the `order` will leave our warehouse on Monday morning."
    async with dial(greeting=written, tts=TTS(word_times=word_times)) as call:
        await call.until_heard("order")
        await stop(call)
    spoken = "Your new total is $1,250.50 and the order will leave our warehouse on Monday morning."
    assert call.tts.requests[0][1].split() == spoken.split()
    stored, cut_t = call.history[0].text, call.caller.parts[0].end
    assert written.startswith(stored) and "$1,250.50" in stored
    least, most = (len(call.ear.words(end=cut_t, margin_s=margin)) for margin in (-MARGIN_S, MARGIN_S))
    assert least - slack <= len(stored.replace("😀", "").split()) <= most + slack
