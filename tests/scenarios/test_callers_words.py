"""A final transcript is the caller's turn, and nothing else is."""

import asyncio

import pytest

from benchmarks.rig import LLM, STT, TTS, Call, Reply, speech
from voicelight.control import commands as cmd
from voicelight.control import events as ev

ANSWER = LLM().default
STATEMENT = "Your parcel left our warehouse on Monday and should reach you this week."
BOOKS = LLM(replies={"wait": ANSWER, "yes": Reply(tool="book", then="Booked.")}, tools={"book": 0.1})


async def answered(call: Call, text: str = ANSWER) -> None:
    await call.until(lambda: call.agent.history()[-1:] == [("assistant", text)])


async def from_the_end(call: Call, offset_s: float) -> None:
    """Wait until this long after the greeting's last word. It must be one sentence."""
    await call.until(call.ear.moments)
    first = call.ear.moments()[0]
    await call.sleep_until(first.t - first.position + first.sentence.words[-1].end + offset_s)


@pytest.mark.parametrize("stt", [STT(), STT(streaming=False)], ids=["streaming", "not streaming"])
@pytest.mark.parametrize(("db", "words"), [(-15, "Can I change the address?"), (-25, "Stop!")])
async def test_a_caller_who_has_become_quieter_is_heard(dial, db, words, stt):
    async with dial(llm=LLM(replies={"parcel": STATEMENT}), stt=stt) as call:
        await call.caller.play(speech(0.2, "Hello, I have a question about my order."))
        await answered(call)
        await call.caller.play(speech(0.3, "Where is my parcel?"))
        await call.until_heard("warehouse")
        said = await call.caller.play(speech(words).gain(db))
        await answered(call)
    assert call.said("user")[-1] == words
    assert call.ear.silent_from(said.start) < said.start + 0.6


@pytest.mark.parametrize("streaming", [True, False])
async def test_a_long_quiet_turn_is_kept_whole(dial, streaming):
    sentences = ["I would like to know whether you deliver abroad on weekends.", 0.3] * 8
    async with dial(stt=STT(streaming=streaming)) as call:
        await call.caller.play(speech(0.2, "Hello, I have a question about my order."))
        await answered(call)
        said = await call.caller.play(speech(0.3, *sentences).gain(-20))
        await call.until_heard("that")
    assert call.said("user")[1:] == [said.text] and call.ear.first_sound(said.start) > said.end


@pytest.mark.parametrize(
    ("prompt", "offset_s", "answer"),
    [
        ("Would you like the morning or the afternoon?", -0.2, "The afternoon."),
        ("To confirm, say yes.", 0.14, "Yes."),
        ("Please confirm that you want to place the order.", -0.3, "Yes."),
        ("Please confirm that you want to place the order.", -0.9, "Okay."),
        ("Confirme que desea el pedido.", -0.3, "Sí."),
    ],
)
@pytest.mark.parametrize("word_times", [True, False])
async def test_an_answer_at_the_end_of_a_prompt_is_a_turn(dial, prompt, offset_s, answer, word_times):
    async with dial(greeting=prompt, tts=TTS(word_times=word_times)) as call:
        await from_the_end(call, offset_s)
        await call.caller.play(speech(answer))
        await answered(call)
    assert call.said("user") == [answer]


async def test_a_yes_that_the_prompt_has_just_asked_for_is_a_turn(dial):
    async with dial(
        greeting="Say yes to confirm, or stay on the line to hear all of the options again."
    ) as call:
        await call.until_heard("confirm")
        await call.caller.play(speech("Yes."))
        await answered(call)
    assert call.said("user") == ["Yes."]


async def test_a_yes_before_a_short_question_does_not_answer_it(dial):
    async with dial(greeting="That comes to forty dollars. Charge it?", llm=BOOKS) as call:
        await call.until_heard("forty")
        await call.caller.play(speech("Yes."))
        await call.settle(3)
    assert not call.said("user") and not call.llm.tools_started


@pytest.mark.parametrize("voiced", [True, False])
@pytest.mark.parametrize(("guess", "later"), [("I can't", "I can't come on Friday."), ("No.", "No.")])
async def test_an_interim_with_no_final_takes_nothing_from_a_later_turn(dial, guess, later, voiced):
    async with dial() as call:
        await call.caller.play(speech(0.2, guess).transcribed("").gain(0 if voiced else -200))
        call.stt.send(guess, at=call.now() + 0.2, final=False)
        await call.settle(4)
        await call.caller.play(speech(later))
        await call.until_heard("that")
    assert call.said("user") == [guess] * voiced + [later]


@pytest.mark.parametrize("final", ["Where is my order?", "Where is my old one?"])
async def test_a_final_that_comes_after_its_interim_was_committed_takes_its_place(dial, final):
    async with dial() as call:
        await call.caller.play(speech(0.2, "Where is my order?").transcribed(""))
        call.stt.send("Where is my order?", at=call.now() + 0.2, final=False)
        await call.until(lambda: call.seen(cmd.Commit))
        call.stt.send(final, at=call.now() + 0.1)
        await call.settle(2)
    assert call.history == [("user", final), ("assistant", ANSWER)]


async def test_words_with_no_final_are_kept_when_the_caller_goes_on(dial):
    async with dial() as call:
        first, _ = call.caller.start(
            speech(0.2, "It's for Monday", 0.5, "or maybe Tuesday.").transcribed("", "or maybe Tuesday.")
        )
        call.stt.send("it's for Monday", at=first.end + 0.2, final=False)
        await answered(call)
    assert call.said("user") == ["it's for Monday or maybe Tuesday."]


@pytest.mark.parametrize("dial", ["core"], indirect=True)
@pytest.mark.parametrize(("first", "like_speech"), [("Thursday", False), ("", True)])
async def test_words_over_a_weak_voice_are_kept_without_their_final(dial, first, like_speech):
    async with dial() as call:
        call.stt.send(first, at=0.5, final=False)
        call.stt.send("Thursday please", at=1.0, final=False)
        await call.sleep_until(1.1)
        call.agent.conversation.tell(ev.Murmur(call.now(), 0.9, like_speech))
        await answered(call)
    assert call.said("user") == ["Thursday please"]


@pytest.mark.parametrize("dial", ["core"], indirect=True)
@pytest.mark.parametrize("like_speech", [True, False])
async def test_over_a_reply_the_stt_is_given_what_the_frameworks_own_vad_would_hear(dial, like_speech):
    async with dial(greeting=STATEMENT, stt=STT(streaming=False)) as call:
        await call.until_heard("parcel")
        call.agent.conversation.tell(ev.Murmur(call.now(), 0.5, like_speech))
    assert len(call.seen(cmd.SpeechEdge)) == 2 * like_speech


async def test_an_acknowledgement_is_a_turn_once_its_misheard_interim_has_cut_the_reply(dial):
    async with dial(greeting=STATEMENT, stt=STT(interim_s=None)) as call:
        await call.until_heard("parcel")
        await call.caller.play(speech("Yes."))
        call.stt.send("no", final=False)
        await answered(call)
    assert call.said("user") == ["Yes."]


async def test_an_interim_over_silence_books_nothing(dial):
    async with dial(greeting="Shall I book it?", llm=BOOKS) as call:
        await from_the_end(call, 0.5)
        call.stt.send("yes", final=False)
        await call.settle(6)
    assert call.history == [("assistant", "Shall I book it?")] and not call.llm.tools_started


@pytest.mark.parametrize("guess", ["So", "no wait"])
async def test_an_interim_with_no_sound_leaves_the_reply_alone(dial, guess):
    async with dial(greeting=STATEMENT) as call:
        await call.until_heard("parcel")
        call.stt.send(guess, final=False)
        await call.settle(4)
    assert call.history == [("assistant", STATEMENT)] and not call.ear.holes()


async def test_a_reply_cut_by_words_that_the_stt_takes_back_is_given_again(dial):
    async with dial(greeting=STATEMENT) as call:
        await call.until_heard("parcel")
        await call.caller.play(speech("Hello.").transcribed(""))
        call.stt.send("hold on", final=False)
        call.stt.send("", at=call.now() + 0.3, final=False)
        await answered(call, STATEMENT)
    assert not call.said("user") and len(call.seen(cmd.Interrupt)) == 1


async def test_no_tool_runs_on_an_interim_that_cannot_hold_the_last_word(dial):
    llm = LLM(replies={"twenty": Reply(tool="pay", then="Paid.")}, tools={"pay": 0.1})
    async with dial(llm=llm) as call:
        [said] = call.caller.start(speech(0.2, "Please pay twenty five.").transcribed(""))
        call.stt.send("please pay twenty", at=said.end - 0.2, final=False)
        await answered(call, "Sorry, could you say that again?")
    assert not call.llm.tools_started and "refused a tool" in call.errors.pop()


async def test_the_agent_waits_while_the_caller_speaks_and_the_stt_is_silent(dial):
    digits = "four one five five five five zero one nine nine two oh six eight six seven five three oh nine"
    async with dial(stt=STT(interim_s=None)) as call:
        call.stt.send("it", at=0.5, final=False)
        said = await call.caller.play(speech(0.2, "It is", 0.1, digits))
        await answered(call)
    assert said.end - said.start > 5 and call.ear.first_sound() > said.end
    assert call.said("user") == [said.text]


@pytest.mark.parametrize("speculation", ["always", "auto"])
@pytest.mark.parametrize("apart_s", [0.0, 0.001, 0.03, 0.9])
async def test_finals_that_come_late_get_one_reply_and_one_tool(dial, speculation, apart_s):
    replies = {
        "five": Reply(tool="pay 25", then="Paid in full."),
        "twenty": Reply("Fine.", "pay 20", "Paid."),
    }
    llm = LLM(replies=replies, tools={"pay 25": 0.1, "pay 20": 0.1})
    async with dial(llm=llm, speculation=speculation) as call:
        await call.caller.play(speech(0.2, "Please pay twenty", 0.3, "five.").transcribed("", ""))
        call.stt.send("Please pay twenty", at=call.now() + 1.4 - apart_s - 1e-9)
        call.stt.send("five.", at=call.now() + 1.4)
        await call.settle(3)
    assert [name for _, name in call.llm.tools_started] == ["pay 25"]
    assert " ".join(call.said("user")) == "Please pay twenty five."
    assert call.ear.heard() == "Paid in full." or apart_s > 0.5  # time enough to begin a reply to the first


@pytest.mark.parametrize(("where", "final"), [("models", True), ("line", True), ("models", False)])
async def test_no_tool_runs_while_the_audio_lags_the_transcripts(dial, where, final, monkeypatch):
    loop, hear = asyncio.get_running_loop(), None
    inline = loop.run_in_executor

    async def slowly(*job):
        await asyncio.sleep(2)
        return await inline(*job)

    async def late(samples):
        loop.call_later(2, lambda: asyncio.ensure_future(hear(samples)))

    async with dial(greeting="Shall I book it?", llm=BOOKS, stt=STT(interim_s=None)) as call:
        await from_the_end(call, 0.3)
        if where == "models":
            monkeypatch.setattr(loop, "run_in_executor", lambda *job: loop.create_task(slowly(*job)))
        else:
            hear, call.caller.send = call.caller.send, late
        _, objection = call.caller.start(speech("Yes.", 0.7, "No, wait.").transcribed("Yes.", ""))
        call.stt.send("No, wait.", at=objection.end + 0.25, final=final)
        await call.sleep_until(objection.end)
        await call.settle(6)
    assert not call.llm.tools_started and " ".join(call.said("user")) == "Yes. No, wait."
    assert where == "line" or "overloaded" in call.errors.pop()


@pytest.mark.parametrize(
    ("notice", "replies"),
    [("Welcome to the clinic, how can I help you today?", False), ("All of our calls are recorded.", True)],
)
async def test_words_over_a_notice_wait_for_the_answer_to_its_question(dial, notice, replies):
    async with dial() as call:
        await call.agent.say(notice, interruptible=False)
        await call.until_sound()
        await call.caller.play(speech(0.2, "Hello?"))
        await call.settle(4)
        assert call.ear.heard() == f"{notice} {ANSWER * replies}".strip()
        await call.caller.play(speech("I want a refund."))
        await call.until_heard("that")
    assert call.said("user") == (["Hello?", "I want a refund."] if replies else ["Hello? I want a refund."])


async def test_words_over_a_notice_are_answered_if_the_caller_says_no_more(dial):
    async with dial() as call:
        await call.agent.say("Welcome to the clinic, how can I help you today?", interruptible=False)
        await call.until_sound()
        await call.caller.play(speech(0.2, "I want a refund."))
        await answered(call)
    assert call.said("user") == ["I want a refund."]


@pytest.mark.parametrize("dial", ["pipecat"], indirect=True)
async def test_typed_text_joins_a_spoken_turn_that_is_still_open(dial):
    async with dial(preset="patient") as call:
        await call.caller.play(speech(0.2, "My email address is"))
        await asyncio.sleep(0.4)
        await call.agent.type("me@example.com")
        await call.settle(4)
    assert call.history == [("user", "My email address is me@example.com"), ("assistant", ANSWER)]


@pytest.mark.parametrize("dial", ["pipecat", "livekit"], indirect=True)
async def test_the_frameworks_events_give_what_history_holds(dial):
    call, stored = dial(), []
    if dial.framework == "pipecat":
        user = call.agent.voice.user()
        user.add_event_handler("on_user_turn_stopped", lambda *args: stored.append(args[-1].content))
    else:
        call.agent.session.on("conversation_item_added", lambda event: stored.extend(_user_text(event.item)))
    async with call:
        await call.caller.play(speech(0.2, "Well now.").transcribed(""))
        await call.until(lambda: call.seen(cmd.Abandon))
        await call.caller.play(speech("I want to book a table."))
        await call.until(lambda: call.tts.requests)
        await call.caller.play(speech("And a taxi too."))
        await answered(call)
    assert call.seen(cmd.TakeBack)
    assert stored == call.said("user") == ["I want to book a table. And a taxi too."]


def _user_text(item) -> list[str]:
    return [item.text_content] if getattr(item, "role", None) == "user" else []
