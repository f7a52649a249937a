"""The rig's agent in a real LiveKit session, stock or with VoiceLight.

The output is a room's: its synchronizer and its audio sink. Only the native queue under them is a
model, so that it can run in virtual time.
"""

import asyncio
import time
from contextlib import aclosing

import numpy as np
from livekit import rtc
from livekit.agents import DEFAULT_API_CONNECT_OPTIONS, Agent, AgentSession, llm, stt, tokenize, tts
from livekit.agents.types import TimedString
from livekit.agents.utils import aio
from livekit.agents.voice import TranscriptSynchronizer, io
from livekit.agents.voice.room_io._output import _ParticipantAudioOutput
from livekit.agents.voice.room_io.types import TextInputEvent, _default_text_input_cb

from benchmarks.rig.call import Call
from benchmarks.rig.services import Message, ToolCall
from benchmarks.rig.voices import RATE
from voicelight.audio import Samples, from_pcm, resample, to_pcm

# History is sorted by these times, and the classes bind the real clock on import.
for _item in (llm.ChatMessage, llm.FunctionCall, llm.FunctionCallOutput, llm.AgentHandoff):
    _item.model_fields["created_at"].default_factory = lambda: time.time()
    _item.model_rebuild(force=True)


def _messages(context: llm.ChatContext) -> list[Message]:
    messages = []
    for item in context.items:
        if item.type == "message" and item.text_content:
            messages.append(Message(item.role.replace("developer", "system"), item.text_content))
        elif item.type == "function_call_output":
            messages.append(Message("tool", item.output))
    return messages


class Microphone(io.AudioInput):
    def __init__(self) -> None:
        super().__init__(label="Microphone")
        self.frames = aio.Chan[rtc.AudioFrame]()

    async def __anext__(self) -> rtc.AudioFrame:
        return await self.frames.__anext__()


class NativeQueue:
    """Stands for `rtc.AudioSource`: it plays in steps of 10 ms, also while the loop is stalled."""

    STEP = RATE // 100

    def __init__(self, call: Call) -> None:
        self.call = call
        self._queue = np.zeros(0, np.float32)
        self._next_t = 0.0
        self._timer = None

    @property
    def queued_duration(self) -> float:
        self._play()
        return max(0.0, self._next_t + len(self._queue) / RATE - self.call.now())

    async def capture_frame(self, frame: rtc.AudioFrame) -> None:
        self._play()
        self._next_t = max(self._next_t, self.call.now())
        self._queue = np.concatenate([self._queue, from_pcm(frame.data.tobytes())])
        while self.queued_duration > 0.21:  # noqa: ASYNC110
            await asyncio.sleep(self._next_t - self.call.now() + 1e-5)

    def clear_queue(self) -> None:
        self._play()
        self._queue = self._queue[:0]

    async def wait_for_playout(self) -> None:
        await asyncio.sleep(self.queued_duration)

    async def aclose(self) -> None:
        self.clear_queue()

    def _play(self) -> None:
        while len(self._queue) and self._next_t <= self.call.now() + 1e-6:
            step, self._queue = np.split(self._queue, [self.STEP])
            self.call.ear.play(step, at=self._next_t)
            self._next_t += len(step) / RATE
        if self._timer:
            self._timer.cancel()
        if len(self._queue):
            self._timer = asyncio.get_running_loop().call_later(self._next_t - self.call.now(), self._play)


class Screen(io.TextOutput):
    def __init__(self, call: Call) -> None:
        super().__init__(label="Screen", next_in_chain=None)
        self.call = call

    async def capture_text(self, text: str) -> None:
        self.call.client_messages.append(str(text))

    def flush(self) -> None:
        pass


class STT(stt.STT):
    def __init__(self, call: Call) -> None:
        profile = call.setup.stt
        interims = profile.streaming and profile.interim_s is not None
        super().__init__(
            capabilities=stt.STTCapabilities(streaming=profile.streaming, interim_results=interims)
        )
        self.call = call

    async def _recognize_impl(self, buffer, *, language, conn_options):
        frame = rtc.combine_audio_frames(buffer)
        samples = resample(from_pcm(frame.data.tobytes()), frame.sample_rate)
        return _result(self.call, await self.call.stt.segment(samples), final=True)

    def stream(self, *, language=None, conn_options=DEFAULT_API_CONNECT_OPTIONS):
        return _Results(stt=self, conn_options=conn_options)


def _result(call: Call, text: str, *, final: bool) -> stt.SpeechEvent:
    kind = stt.SpeechEventType.FINAL_TRANSCRIPT if final else stt.SpeechEventType.INTERIM_TRANSCRIPT
    return stt.SpeechEvent(kind, alternatives=[stt.SpeechData(call.setup.stt.language or "", text)])


class _Results(stt.RecognizeStream):
    async def _run(self) -> None:
        while True:
            text, final = await self._stt.call.stt.results.get()
            self._event_ch.send_nowait(_result(self._stt.call, text, final=final))


class LLM(llm.LLM):
    def __init__(self, call: Call) -> None:
        super().__init__()
        self.call = call

    def chat(self, *, chat_ctx, tools=None, conn_options=DEFAULT_API_CONNECT_OPTIONS, **_):
        return _Tokens(self, chat_ctx=chat_ctx, tools=tools or [], conn_options=conn_options)


class _Tokens(llm.LLMStream):
    async def _run(self) -> None:
        async with aclosing(self._llm.call.llm.generate(_messages(self.chat_ctx))) as output:
            async for item in output:
                if isinstance(item, ToolCall):
                    call = llm.FunctionToolCall(name=item.name, arguments="{}", call_id=item.id)
                    delta = llm.ChoiceDelta(role="assistant", tool_calls=[call])
                else:
                    delta = llm.ChoiceDelta(role="assistant", content=item)
                self._event_ch.send_nowait(llm.ChatChunk(id="reply", delta=delta))


class TTS(tts.TTS):
    """Streams if it has word times, as such services do."""

    def __init__(self, call: Call) -> None:
        timed = call.setup.tts.word_times
        capabilities = tts.TTSCapabilities(streaming=timed, aligned_transcript=timed)
        super().__init__(capabilities=capabilities, sample_rate=RATE, num_channels=1)
        self.call = call

    def synthesize(self, text, *, conn_options=DEFAULT_API_CONNECT_OPTIONS):
        return _Sentence(tts=self, input_text=text, conn_options=conn_options)

    def stream(self, *, conn_options=DEFAULT_API_CONNECT_OPTIONS):
        return _Sentences(tts=self, conn_options=conn_options)

    async def speak(self, text: str, emitter: tts.AudioEmitter, began_s: float = 0.0) -> float:
        """Returns where the sentence ends."""
        end_s = began_s
        try:
            async for samples, words in self.call.tts.speak(text):
                timed = [TimedString(f"{w.text} ", began_s + w.start, began_s + w.end) for w in words]
                emitter.push_timed_transcript(timed)
                emitter.push(to_pcm(samples))
                end_s += len(samples) / RATE
        except asyncio.CancelledError:
            self.call.tts.interrupted()
            raise
        emitter.flush()
        return end_s


_PCM = {"request_id": "speech", "sample_rate": RATE, "num_channels": 1, "mime_type": "audio/pcm"}


class _Sentence(tts.ChunkedStream):
    async def _run(self, output_emitter) -> None:
        output_emitter.initialize(**_PCM)
        await self._tts.speak(self.input_text, output_emitter)


class _Sentences(tts.SynthesizeStream):
    async def _run(self, output_emitter) -> None:
        output_emitter.initialize(**_PCM, stream=True)
        output_emitter.start_segment(segment_id="speech")
        sentences = tokenize.blingfire.SentenceTokenizer(min_sentence_len=1).stream()

        async def split() -> None:
            async for text in self._input_ch:
                if isinstance(text, str):
                    sentences.push_text(text)
            sentences.end_input()

        splitting, at_s = asyncio.create_task(split()), 0.0
        try:
            async for sentence in sentences:
                self._mark_started()
                at_s = await self._tts.speak(sentence.token, output_emitter, at_s)
        finally:
            await aio.cancel_and_wait(splitting)


class _SessionAgent:
    """`agent` takes the place of the plain `Agent`, and `options` go to the session."""

    def __init__(self, call: Call, agent: Agent | None = None, **options) -> None:
        self.call = call
        self.agent = agent or Agent(instructions="")
        tools = [self._tool(name) for name in call.setup.llm.tools]
        services = {"stt": STT(call), "llm": LLM(call), "tts": TTS(call), "tools": tools}
        self.session = self.make_session(**services | {"session_close_transcript_timeout": 0} | options)
        self.session.on("error", lambda event: call.errors.append(str(event.error)))
        self.microphone = Microphone()

    def make_session(self, **options) -> AgentSession:
        raise NotImplementedError

    def _tool(self, name: str) -> llm.Tool:
        async def run() -> str:
            return await self.call.llm.run_tool(name)

        return llm.function_tool(run, name=name, description=name)

    async def open_speaker(self) -> _ParticipantAudioOutput:
        speaker = _ParticipantAudioOutput(None, sample_rate=RATE, num_channels=1, track_publish_options=None)
        await speaker._audio_source.aclose()
        speaker._audio_source = NativeQueue(self.call)
        speaker._forwarding_task = asyncio.create_task(speaker._forward_audio())
        speaker.subscribed.set_result(None)
        return speaker

    async def start(self) -> None:
        self.speaker = await self.open_speaker()
        self.outputs = TranscriptSynchronizer(
            next_in_chain_audio=self.speaker, next_in_chain_text=Screen(self.call)
        )
        self.session.input.audio = self.microphone
        self.session.output.audio = self.outputs.audio_output
        self.session.output.transcription = self.outputs.text_output
        await self.session.start(self.agent, record=False)

    async def stop(self) -> None:
        await self.session.aclose()
        await self.outputs.aclose()
        await self.speaker.aclose()

    async def hear(self, samples: Samples) -> None:
        self.microphone.frames.send_nowait(
            rtc.AudioFrame(to_pcm(samples), self.call.setup.rate, 1, len(samples))
        )

    async def type(self, text: str) -> None:
        """As a room's chat delivers it."""
        await _default_text_input_cb(self.session, TextInputEvent(text, None, None))

    async def greet(self) -> None:
        self.session.generate_reply()

    async def say(self, text: str, *, interruptible: bool = True) -> None:
        self.session.say(text, allow_interruptions=interruptible)

    async def add_instruction(self, text: str) -> None:
        context = self.session.current_agent.chat_ctx.copy()
        context.add_message(role="system", content=text)
        await self.session.current_agent.update_chat_ctx(context, exclude_invalid_function_calls=False)

    def history(self) -> list[Message]:
        return _messages(self.session.current_agent.chat_ctx)


class LiveKitAgent(_SessionAgent):
    def make_session(self, **options):
        from livekit_voicelight import VoiceLightSession
        from voicelight import Config

        session = VoiceLightSession(config=Config(**self.call.setup.config), **options)
        session.subscribe(self.call.record)
        return session

    def expect(self, expectation: str) -> None:
        self.session.expect(expectation)


class StockLiveKitAgent(_SessionAgent):
    """The Silero plugin and a timer, since the licence of LiveKit's turn model rules out comparing with it.

    `fallback_s` is that timer. The warm-up, in which LiveKit is deaf for 3 s, is off.
    """

    def __init__(self, call: Call, fallback_s: float | None = None, **options) -> None:
        self._endpointing = {"min_delay": fallback_s} if fallback_s else {}
        super().__init__(call, **options)

    def make_session(self, **options):
        from livekit.plugins import silero

        handling = {
            "turn_detection": "vad",
            "endpointing": self._endpointing,
            "interruption": {"mode": "vad"},
        }
        return AgentSession(
            vad=silero.VAD.load(), turn_handling=handling, aec_warmup_duration=None, **options
        )

    def expect(self, expectation: str) -> None:
        pass
