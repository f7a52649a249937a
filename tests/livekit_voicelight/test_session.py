"""What a LiveKit application does to its session, beyond the scenarios that every plugin passes."""

import asyncio
import json
from unittest.mock import Mock

import pytest
from livekit.agents import Agent, AgentTask, RunContext, StopResponse, function_tool, llm, stt

from benchmarks.rig import LLM, STT, Reply, livekit_agent, speech
from livekit_voicelight import VoiceLightSession
from tests.livekit_voicelight.calls import ANSWER, STATEMENT, answered, dial
from tests.virtual import virtual
from voicelight.control import commands as cmd


class Greeter(Agent):
    def __init__(self, greeting: str, **options) -> None:
        super().__init__(instructions="", **options)
        self.greeting = greeting

    async def on_enter(self) -> None:
        self.session.say(self.greeting)


@virtual
async def test_a_greeting_from_on_enter_can_be_cut_and_its_captions_match_history():
    async with dial(Greeter(STATEMENT)) as call:
        await call.until_heard("warehouse")
        await call.caller.play(speech("Stop!"))
        await answered(call)
    heard, *rest = call.history
    assert "warehouse" in heard.text and "week" not in heard.text
    assert rest == [("user", "Stop!"), ("assistant", ANSWER)]
    assert "".join(call.client_messages) == heard.text + ANSWER


@pytest.mark.parametrize("own_stt", [False, True])
@virtual
async def test_words_spoken_during_a_handoff_reach_the_next_agent(own_stt):
    class Slow(Agent):
        async def on_exit(self) -> None:
            await asyncio.sleep(3)

    async with dial(Slow(instructions="")) as call:
        options = {"stt": livekit_agent.STT(call)} if own_stt else {}
        call.agent.session.update_agent(Agent(instructions="", **options))
        await call.caller.play(speech(0.2, "Where is my parcel?"))
        await answered(call)
        await call.caller.play(speech(0.3, "And when will it come?"))
        await call.until_heard("that")
    assert call.said("user") == ["Where is my parcel?", "And when will it come?"]
    assert len(call.llm.requests) == 2 and not call.errors


@virtual
async def test_a_tool_that_awaits_a_task_is_not_a_slow_tool():
    class AskName(AgentTask[str]):
        async def on_enter(self) -> None:
            self.session.say("What is your name?")

        async def on_user_turn_completed(self, turn_ctx, new_message) -> None:
            self.complete(new_message.text_content)
            raise StopResponse

    class Booker(Agent):
        @function_tool
        async def book(self) -> str:
            return await AskName(instructions="")

    replies = LLM(replies={"book": Reply(tool="book", then="You are booked.")})
    async with dial(Booker(instructions=""), llm=replies, config={"tool_timeout_s": 2}) as call:
        await call.caller.play(speech(0.2, "Please book a table."))
        await call.until_heard("name")
        await call.caller.play(speech(3.0, "Maria Gonzalez."))
        await answered(call, "You are booked.")
    assert call.said("tool") == ["Maria Gonzalez."]
    assert not call.seen(cmd.Bridge) and not call.errors


@virtual
async def test_a_turn_is_taken_back_from_a_slow_hook():
    class Searcher(Agent):
        async def on_user_turn_completed(self, turn_ctx, new_message) -> None:
            await asyncio.sleep(2)

    async with dial(Searcher(instructions="")) as call:
        await call.caller.play(speech(0.2, "I want to book a table."))
        await call.until(lambda: call.seen(cmd.Commit))
        await call.caller.play(speech("And a taxi too."))
        await answered(call)
    assert call.history == [("user", "I want to book a table. And a taxi too."), ("assistant", ANSWER)]
    assert call.ear.heard() == ANSWER


@virtual
async def test_a_turn_that_the_agent_ignores_is_not_a_stalled_reply():
    class Deaf(Agent):
        async def on_user_turn_completed(self, turn_ctx, new_message) -> None:
            raise StopResponse

    async with dial(Deaf(instructions=""), config={"reply_timeout_s": 1, "speculation": "never"}) as call:
        await call.caller.play(speech(0.2, "Where is my parcel?"))
        await call.settle(3)
    assert call.seen(cmd.Commit) and not call.seen(cmd.Interrupt) and not call.errors


@virtual
async def test_an_agent_that_allows_no_interruption_answers_afterwards():
    handling = {"interruption": {"enabled": False}}
    async with dial(Agent(instructions="", turn_handling=handling), greeting=STATEMENT) as call:
        await call.caller.play(speech("Hello, I want a refund."))
        await answered(call)
    assert call.history == [
        ("assistant", STATEMENT),
        ("user", "Hello, I want a refund."),
        ("assistant", ANSWER),
    ]


@pytest.mark.parametrize("protected", [False, True])
@virtual
async def test_the_application_can_interrupt(protected):
    async with dial() as call:
        await call.agent.say(STATEMENT, interruptible=not protected)
        await call.until_heard("warehouse")
        await asyncio.sleep(0.03)
        await call.agent.session.interrupt(force=True)
        call.agent.session.generate_reply(user_input="Typed.")
        await answered(call)
    assert call.history[:2] == [("assistant", "Your parcel left our warehouse"), ("user", "Typed.")]
    assert call.ear.heard() == f"Your parcel left our warehouse {ANSWER}"


@virtual
async def test_audio_with_no_times_at_all_is_estimated_from_the_text():
    class Plain(Agent):
        async def tts_node(self, text, model_settings):
            async for frame in Agent.default.tts_node(self, text, model_settings):
                frame.userdata.clear()
                yield frame

    async with dial(Plain(instructions=""), greeting=STATEMENT) as call:
        await call.until_heard("warehouse")
        said = await call.caller.play(speech("Stop!"))
        await answered(call)
    stored = call.history[0].text
    assert STATEMENT.startswith(stored)
    assert abs(len(stored.split()) - len(call.ear.words(end=said.end))) <= 1


@virtual
async def test_an_agents_own_stt_node_still_filters():
    class Censor(Agent):
        async def stt_node(self, audio, model_settings):
            async for event in Agent.default.stt_node(self, audio, model_settings):
                for data in event.alternatives:
                    data.text = data.text.replace("parcel", "order")
                yield event

    async with dial(Censor(instructions=""), stt=STT(streaming=False)) as call:
        await call.caller.play(speech(0.2, "Where is my parcel?"))
        await answered(call)
    assert call.said("user") == ["Where is my order?"]


@virtual
async def test_an_stt_that_needs_a_flush_gets_one_at_each_pause(monkeypatch):
    flush = Mock()
    monkeypatch.setattr(stt.RecognizeStream, "flush", flush)
    call = dial()
    call.agent.session.stt.capabilities.manual_flush = True
    async with call:
        await call.caller.play(speech(0.2, "Where is", 0.4, "my parcel?"))
        await answered(call)
    assert flush.call_count == 2


@virtual
async def test_a_background_tool_does_not_hold_up_the_next_turn():
    class Booker(Agent):
        @function_tool
        async def book(self, context: RunContext) -> str:
            await context.update("started")
            await asyncio.sleep(20)
            return "done"

    replies = LLM(replies={"book": Reply(tool="book", then="I am on it.")})
    async with dial(Booker(instructions=""), llm=replies, config={"tool_timeout_s": 2}) as call:
        await call.caller.play(speech(0.2, "Please book a table."))
        await call.until_heard("it")
        said = await call.caller.play(speech(0.4, "Where is my parcel?"))
        await answered(call)
    assert call.ear.first_sound(said.end) < said.end + 2 and not call.errors


@virtual
async def test_a_stall_of_the_loop_leaves_no_hole():
    async with dial(greeting=STATEMENT) as call:
        await call.until_heard("Your")
        for _ in range(8):
            asyncio.get_running_loop().stall(0.15)
            await asyncio.sleep(0.213)
        await answered(call, STATEMENT)
    assert call.ear.heard() == STATEMENT and not call.ear.holes(0.001)


@virtual
async def test_events_and_metrics_keep_their_meaning():
    call = dial(greeting=STATEMENT)
    session, events = call.agent.session, []
    for name in ("voicelight", "user_state_changed", "user_input_transcribed", "agent_false_interruption"):
        session.on(name, events.append)
    async with call:
        await call.until_heard("Your")
        await call.caller.play(speech("Yeah, yeah."))
        await answered(call, STATEMENT)
        said = await call.caller.play(speech(0.3, "Can I change the address?"))
        await answered(call)

    def of(name):
        return [event for event in events if event.type == name]

    assert [event.new_state for event in of("user_state_changed")] == ["speaking", "listening"] * 2
    finals = [event.transcript for event in of("user_input_transcribed") if event.is_final]
    assert finals == ["Yeah, yeah.", "Can I change the address?"]
    assert [event.resumed for event in of("agent_false_interruption")] == [True]
    dumped = {event.kind: json.loads(event.model_dump_json())["record"] for event in of("voicelight")}
    assert dumped["backchannel"]["text"] == "Yeah, yeah." and dumped["commit"]["reason"] == "silence"
    user, reply = (message.metrics for message in session.history.messages()[-2:])
    assert user["transcription_delay"] == pytest.approx(call.setup.stt.final_s, abs=0.06)
    assert user["end_of_turn_delay"] == pytest.approx(dumped["commit"]["silence_s"], abs=0.02)
    assert reply["e2e_latency"] == pytest.approx(call.ear.first_sound(said.end) - said.end, abs=0.08)


@virtual
async def test_the_last_words_of_a_call_are_stored_and_nothing_is_left_running():
    before = asyncio.all_tasks()
    async with dial() as call:
        await call.caller.play(speech(0.2, "I would like to, um,"))
        await asyncio.sleep(0.3)
        assert not call.seen(cmd.Commit)
    await asyncio.sleep(0.01)
    assert [message.text_content for message in call.agent.session.history.messages()] == [
        "I would like to, um,"
    ]
    assert asyncio.all_tasks() == before


class Guarded(Agent):
    async def on_user_turn_completed(self, turn_ctx, new_message) -> None:
        new_message.content = ["[redacted]"]


@pytest.mark.parametrize(
    ("module", "agent", "speculates"),
    [
        ("livekit.plugins.openai.llm", Agent, True),
        ("livekit.plugins.openai.llm", Guarded, False),
        ("mine", Agent, False),
    ],
)
@virtual
async def test_by_default_only_a_stateless_llm_sees_a_turn_early(module, agent, speculates, monkeypatch):
    monkeypatch.setattr(livekit_agent.LLM.chat, "__module__", module)
    async with dial(agent(instructions=""), config={"speculation": "auto", "preset": "patient"}) as call:
        await call.caller.play(speech(0.2, "I would like a pizza."))
        await answered(call)
    [(asked_t, _)] = call.llm.requests
    [committed_t] = [t for t, event in call.events if isinstance(event, cmd.Commit)]
    assert (asked_t < committed_t) == speculates


async def test_what_cannot_work_is_refused_at_the_start():
    with pytest.raises(ValueError, match="push-to-talk"):
        VoiceLightSession(turn_handling={"turn_detection": "manual"})
    with pytest.raises(ValueError, match="realtime"):
        await VoiceLightSession(llm=Mock(spec=llm.RealtimeModel)).start(Agent(instructions=""))
    with pytest.raises(ValueError, match="remove turn_detection"):
        await VoiceLightSession().start(Agent(instructions="", turn_handling={"turn_detection": "manual"}))


@virtual
async def test_a_text_only_run_works():
    session = VoiceLightSession(llm=livekit_agent.LLM(dial()))
    async with session:
        await session.start(Agent(instructions=""))
        result = await session.run(user_input="Hello")
    assert result.expect.next_event().is_message().event().item.text_content == ANSWER
