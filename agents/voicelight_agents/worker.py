"""The agent as a LiveKit worker: its models and tools as LiveKit's services, and one session per call."""

import asyncio
import json
import os
import sys
import uuid
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

from livekit import agents, rtc
from livekit.agents import DEFAULT_API_CONNECT_OPTIONS, APIConnectOptions, llm, stt, tts
from livekit.plugins import openai

from livekit_voicelight import VoiceLightSession, prewarm
from voicelight.audio import from_pcm, resample, to_pcm
from voicelight.speech.markup import Call
from voicelight.speech.whisper import Whisper
from voicelight_agents.agent import GREETING, INSTRUCTIONS, Agent
from voicelight_agents.models.llm import LocalLLM
from voicelight_agents.models.piper import Piper
from voicelight_agents.tools import Tool

RATE = 24_000  # of a room's output


class WhisperSTT(stt.STT[str]):
    def __init__(self, whisper: Whisper) -> None:
        super().__init__(capabilities=stt.STTCapabilities(streaming=False, interim_results=False))
        self._whisper = whisper

    async def _recognize_impl(self, buffer: agents.utils.AudioBuffer, **_: Any) -> stt.SpeechEvent:
        frame = rtc.combine_audio_frames(buffer)
        samples = from_pcm(frame.data.tobytes(), frame.num_channels)
        text = await asyncio.to_thread(lambda: self._whisper.transcribe(resample(samples, frame.sample_rate)))
        heard = stt.SpeechData(agents.LanguageCode("en"), text)
        return stt.SpeechEvent(stt.SpeechEventType.FINAL_TRANSCRIPT, alternatives=[heard])


class LocalChat(llm.LLM[str]):
    def __init__(self, local: LocalLLM) -> None:
        super().__init__()
        self._local = local

    def chat(
        self,
        *,
        chat_ctx: llm.ChatContext,
        tools: list[llm.Tool] | None = None,
        conn_options: APIConnectOptions = DEFAULT_API_CONNECT_OPTIONS,
        **options: Any,
    ) -> llm.LLMStream:
        offered = [] if options.get("tool_choice") == "none" else tools or []
        reply = _Reply(self, chat_ctx=chat_ctx, tools=offered, conn_options=conn_options)
        reply.local = self._local
        return reply


class _Reply(llm.LLMStream):
    local: LocalLLM

    async def _run(self) -> None:
        messages, _ = self.chat_ctx.to_provider_format("openai")
        schemas = [tool.info.raw_schema for tool in self.tools if isinstance(tool, llm.RawFunctionTool)]
        async with aclosing(self.local.stream(messages, schemas)) as pieces:
            async for piece in pieces:
                if isinstance(piece, Call):
                    arguments = json.dumps(piece.arguments)
                    call = llm.FunctionToolCall(
                        name=piece.name, arguments=arguments, call_id=uuid.uuid4().hex
                    )
                    delta = llm.ChoiceDelta(role="assistant", tool_calls=[call])
                else:
                    delta = llm.ChoiceDelta(role="assistant", content=piece)
                self._event_ch.send_nowait(llm.ChatChunk(id="local", delta=delta))


class PiperTTS(tts.TTS[str]):
    def __init__(self, piper: Piper) -> None:
        super().__init__(capabilities=tts.TTSCapabilities(streaming=False), sample_rate=RATE, num_channels=1)
        self._piper = piper

    def synthesize(
        self, text: str, *, conn_options: APIConnectOptions = DEFAULT_API_CONNECT_OPTIONS
    ) -> tts.ChunkedStream:
        sentence = _Sentence(tts=self, input_text=text, conn_options=conn_options)
        sentence.piper = self._piper
        return sentence


class _Sentence(tts.ChunkedStream):
    piper: Piper

    async def _run(self, output_emitter: tts.AudioEmitter) -> None:
        samples = await asyncio.to_thread(self.piper.say, self.input_text, RATE)
        output_emitter.initialize(
            request_id=uuid.uuid4().hex, sample_rate=RATE, num_channels=1, mime_type="audio/pcm"
        )
        output_emitter.push(to_pcm(samples))


def function_tool(tool: Tool) -> llm.Tool:
    async def call(raw_arguments: dict[str, Any]) -> str:
        return json.dumps(await tool.call(raw_arguments))

    return llm.function_tool(call, raw_schema=tool.schema)


class Assistant(agents.Agent):
    def __init__(self, agent: Agent) -> None:
        super().__init__(instructions=INSTRUCTIONS, tools=[function_tool(tool) for tool in agent.tools])
        self._local = isinstance(agent.llm, LocalLLM)

    async def on_enter(self) -> None:
        self.session.say(GREETING)

    async def llm_node(
        self, chat_ctx: llm.ChatContext, tools: list[llm.Tool], model_settings: agents.ModelSettings
    ) -> AsyncIterator[llm.ChatChunk | str | agents.FlushSentinel]:
        """The local model's empty piece ends its speech, which can play while it writes its call."""
        async with aclosing(agents.Agent.default.llm_node(self, chat_ctx, tools, model_settings)) as chunks:
            async for chunk in chunks:
                empty = isinstance(chunk, llm.ChatChunk) and chunk.delta and chunk.delta.content == ""
                yield agents.FlushSentinel() if self._local and empty else chunk


def session_for(agent: Agent) -> VoiceLightSession[None]:
    chat: llm.LLM[Any]
    if isinstance(agent.llm, LocalLLM):
        chat = LocalChat(agent.llm)
    else:
        chat = openai.LLM(base_url=agent.llm.url, model=agent.llm.model, api_key=agent.llm.api_key)
    return VoiceLightSession(
        stt=WhisperSTT(agent.stt), llm=chat, tts=PiperTTS(agent.voice), config=agent.config
    )


def server_for(agent: Agent) -> agents.AgentServer:
    """Calls run in threads, so that they share one copy of the models."""
    # Otherwise LiveKit loads its own turn model, which nothing here uses.
    os.environ.setdefault("LIVEKIT_AGENTS_PRELOAD_LOCAL_INFERENCE", "0")
    server = agents.AgentServer(
        job_executor_type=agents.JobExecutorType.THREAD, setup_fnc=prewarm, host="127.0.0.1", log_level="INFO"
    )

    @server.rtc_session()
    async def answer(job: agents.JobContext) -> None:
        await session_for(agent).start(Assistant(agent), room=job.room, record=False)

    return server


def run(agent: Agent, arguments: list[str]) -> None:
    """Hand over to LiveKit's command line: `console`, `dev` or `start`, and its options."""
    sys.argv[1:] = arguments
    agents.cli.run_app(server_for(agent))
