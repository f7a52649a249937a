"""What a Pipecat application already relies on keeps working."""

import asyncio

from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.flows import FlowManager, FlowsFunctionSchema
from pipecat.frames import frames
from pipecat.metrics.metrics import ProcessingMetricsData, TurnMetricsData
from pipecat.processors.frameworks.rtvi.frames import RTVIClientMessageFrame
from pipecat.turns.user_mute import AlwaysUserMuteStrategy

from benchmarks.rig import LLM, TTS, Call, Message, Reply, Setup, pipecat_agent, speech
from benchmarks.rig.pipecat_agent import PipecatAgent
from tests.pipecat_voicelight.agents import GREETING, collect, with_params
from tests.virtual import virtual
from voicelight.control import commands as cmd
from voicelight.observe import eventlog


@virtual
async def test_the_aggregators_events_and_frames(monkeypatch):
    params = pipecat_agent.PipelineParams
    monkeypatch.setattr(pipecat_agent, "PipelineParams", lambda **k: params(enable_metrics=True, **k))
    call = Call(with_params(vad_analyzer=SileroVADAnalyzer()), Setup(greeting=GREETING))
    user, assistant = call.agent.voice
    turns, backchannels = collect(user, "on_user_turn_stopped"), collect(user, "on_user_backchannel")
    replies, upstream = (
        collect(assistant, "on_assistant_turn_stopped"),
        collect(call.agent.stt, "on_after_process_frame"),
    )
    passed = collect(assistant, "on_after_process_frame")
    async with call:
        await call.until_heard("to")
        await call.caller.play(speech("Okay."))
        await call.until_heard("closed")
        await call.caller.play(speech("Wait, what about Monday?"))
        await call.settle()
    assert [m.content for m in backchannels] == ["Okay."]
    assert [m.content for m in turns] == ["Wait, what about Monday?"]
    assert [(m.content, m.interrupted) for m in replies] == list(
        zip(call.said("assistant"), [True, False], strict=True)
    )
    vad = [type(f) for f in upstream if type(f).__name__.startswith("VADUser")]
    assert (
        vad
        == [frames.VADUserStartedSpeakingFrame, frames.VADUserStoppedSpeakingFrame] * (len(vad) // 2)
        != []
    )
    metrics = [d for f in passed if isinstance(f, frames.MetricsFrame) for d in f.data]
    assert [d.is_complete for d in metrics if isinstance(d, TurnMetricsData)] == [True]
    stages = [d.model for d in metrics if isinstance(d, ProcessingMetricsData) and d.value > 0.1]
    assert {"stt", "llm", "tts"} <= set(stages)
    kinds = " ".join(call.client_messages)
    assert kinds.count("bot-interrupted") == 1
    assert kinds.count("bot-started-speaking") == kinds.count("bot-stopped-speaking") == 2


@virtual
async def test_a_muted_caller_is_not_heard():
    async with Call(
        with_params(user_mute_strategies=[AlwaysUserMuteStrategy()]), Setup(greeting=GREETING)
    ) as call:
        await call.until_heard("clinic")
        await call.caller.play(speech("Stop!"))
        await call.settle()
        await call.caller.play(speech("Thank you."))
        await call.settle()
    assert call.history[:2] == [Message("assistant", GREETING), Message("user", "Thank you.")]
    assert not call.seen(cmd.Duck)


@virtual
async def test_idle_detection_fires_after_a_reply_and_after_wordless_speech():
    call = Call(with_params(user_idle_timeout=2.0), Setup(greeting="Hello."))
    idle = collect(call.agent.voice.user(), "on_user_turn_idle")
    async with call:
        await call.until(lambda: idle)
        call.stt.send = lambda *args, **kwargs: None
        await call.caller.play(speech("Well now."))
        await call.until(lambda: len(idle) == 2)
    assert call.seen(cmd.Abandon)
    assert len(call.llm.requests) == 1


@virtual
async def test_a_flow_moves_between_nodes_and_ends_the_call():
    def node(task, **more):
        return {"name": task, "task_messages": [{"role": "developer", "content": task}], **more}

    async def book(args, flow_manager):
        return {"ok": True}, node("say goodbye", post_actions=[{"type": "end_conversation"}])

    replies = {"book": Reply("Let me see.", tool="book"), "goodbye": "It is booked. Goodbye."}
    async with Call(PipecatAgent, Setup(greeting="Hello.", llm=LLM(replies=replies))) as call:
        agent = call.agent
        flow = FlowManager(llm=agent.llm, context_aggregator=agent.voice, worker=agent.worker)
        await flow.initialize(
            node("greet", functions=[FlowsFunctionSchema("book", "Book", {}, [], handler=book)])
        )
        await call.until_heard("Hello")
        await call.caller.play(speech("Please book it."))
        await call.until(agent.worker.has_finished)
    assert flow.current_node == "say goodbye"
    assert call.said("assistant") == ["Hello.", "Let me see.", "It is booked. Goodbye."]
    assert call.ear.heard().endswith("It is booked. Goodbye.")


@virtual
async def test_a_preamble_stays_ahead_of_a_tool_that_finishes_first():
    llm = LLM(
        replies={"book": Reply("Let me look at the diary.", tool="book", then="Done.")}, tools={"book": 0.1}
    )
    async with Call(PipecatAgent, Setup(llm=llm)) as call:
        await call.caller.play(speech("Please book it."))
        await call.settle()
    assert [m.text for m in call.history[1:]] == ["Let me look at the diary.", '"book done"', "Done."]


@virtual
async def test_an_interruption_by_the_application_stores_what_was_heard():
    async with Call(PipecatAgent, Setup(greeting=GREETING)) as call:
        await call.until_heard("offices")
        await asyncio.sleep(0.05)
        await call.agent.voice.user().broadcast_interruption()
        await call.settle()
    assert call.said("assistant") == ["Welcome to the clinic. Our offices"]


@virtual
async def test_history_follows_a_client_that_plays_late():
    async with Call(PipecatAgent, Setup(greeting=GREETING)) as call:

        async def acknowledge(mark, delay_s):
            await asyncio.sleep(delay_s)
            await call.agent.microphone.push_frame(
                RTVIClientMessageFrame("", "voicelight-played", {"mark": mark})
            )

        async def send_message(frame):
            if (frame.message.get("data") or {}).get("type") == "voicelight-mark":
                call.agent.speaker.create_task(acknowledge(frame.message["data"]["mark"], 0.9))

        call.agent.speaker.send_message = send_message
        await acknowledge(0, 0)
        await call.until_heard("Sundays")
        played = call.ear.heard(0, call.now() - 0.9).split()
        await call.agent.voice.user().broadcast_interruption()
        await call.settle()
    assert call.said("assistant")[0].split() in (played, played[:-1])


@virtual
async def test_a_tts_that_sends_its_text_ahead_of_its_audio(monkeypatch):
    class StreamingTTS(pipecat_agent.TTS):
        """As WebSocket services without word times do, it answers from a task of its own."""

        async def run_tts(self, text, context_id):
            self.__dict__.setdefault("texts", []).append(text)
            yield None

        async def flush_audio(self, context_id=None):
            self.create_task(self.answer(context_id))

        async def answer(self, context_id):
            for text in self.__dict__.pop("texts", []):
                async for frame in super().run_tts(text, context_id):
                    await self.append_to_audio_context(context_id, frame)
            await self.remove_audio_context(context_id)

    monkeypatch.setattr(pipecat_agent, "TTS", StreamingTTS)
    async with Call(PipecatAgent, Setup(greeting=GREETING, tts=TTS(word_times=False))) as call:
        await call.until_heard("offices")
        said = await call.caller.play(speech("Stop!"))
        await call.settle()
    stored, heard = call.said("assistant")[0], call.ear.heard(0, said.end + 0.3)
    assert GREETING.startswith(stored)
    assert abs(len(stored.split()) - len(heard.split())) <= 1


@virtual
async def test_words_of_an_unfinished_turn_are_kept_when_the_call_ends():
    async with Call(PipecatAgent, Setup(config={"preset": "patient"})) as call:
        await call.caller.play(speech("I would like to, um,"))
        await asyncio.sleep(0.3)
        assert not call.seen(cmd.Commit)
    assert call.agent.history() == [Message("user", "I would like to, um,")]


@virtual
async def test_a_live_calls_log_replays_to_its_commands(tmp_path):
    async with Call(PipecatAgent, Setup(greeting=GREETING, config={"event_log": tmp_path})) as call:
        await call.until_heard("offices")
        await call.caller.play(speech("Wait, what about Monday?"))
        await call.settle()
    (path,) = tmp_path.iterdir()
    assert list(eventlog.read(path).replay()) == call.seen(cmd.Command)
    assert call.seen(cmd.Interrupt)


@virtual
async def test_the_callers_audio_reaches_later_processors_whole():
    async with Call(PipecatAgent) as call:
        before = collect(call.agent.voice.user(), "on_after_process_frame")
        after = collect(call.agent.llm, "on_before_process_frame")
        await call.caller.play(speech("Where is my parcel?"))
        await call.until_sound()
        await call.agent.voice.user().queue_frame(frames.TextFrame("."))
        await asyncio.sleep(0.001)
    sent, received = (
        [f.audio for f in seen if isinstance(f, frames.InputAudioRawFrame)] for seen in (before, after)
    )
    assert b"".join(sent) == b"".join(received) and len(sent) > 3 * len(received)


@virtual
async def test_a_notice_outlives_the_applications_interruption_in_history_too():
    async with Call(PipecatAgent) as call:
        await call.agent.say(GREETING, interruptible=False)
        await call.until_heard("clinic")
        await call.agent.voice.user().broadcast_interruption()
        await call.settle(1)
    assert call.ear.heard() == " ".join(call.said("assistant")) == GREETING
