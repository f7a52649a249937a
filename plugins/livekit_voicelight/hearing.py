"""Stands in for an agent's `stt_node`: the conversation gets the real results, and LiveKit gets ours."""

import asyncio
import inspect
import time
from collections.abc import AsyncIterable, AsyncIterator, Callable
from contextlib import AsyncExitStack
from typing import Any

from livekit import rtc
from livekit.agents import AgentSession, LanguageCode, ModelSettings, UserInputTranscribedEvent, stt
from livekit.agents.utils import aio, is_given
from livekit.agents.voice.io import STTNode

from livekit_voicelight.patches import overrides
from voicelight.conversation import Conversation

Kind = stt.SpeechEventType

_RESULTS = (Kind.INTERIM_TRANSCRIPT, Kind.PREFLIGHT_TRANSCRIPT, Kind.FINAL_TRANSCRIPT)


class Hearing:
    def __init__(
        self,
        session: AgentSession[Any],
        conversation: Conversation[None],
        show: Callable[[UserInputTranscribedEvent], None],
    ) -> None:
        self.final_t = 0.0
        self._session, self._conversation, self._show = session, conversation, show
        self._ours: asyncio.Queue[stt.SpeechEvent] = asyncio.Queue()
        self._latest = stt.SpeechData(LanguageCode(conversation.config.language), "")
        self._flush: Callable[[], None] | None = None

    def send(self, kind: Kind, text: str = "", *, ended_at: float | None = None) -> None:
        """Have LiveKit act as if the STT had said this."""
        latest = self._latest
        data = stt.SpeechData(
            latest.language, text, confidence=latest.confidence, speaker_id=latest.speaker_id
        )
        self._ours.put_nowait(stt.SpeechEvent(kind, alternatives=[data], speech_end_time=ended_at))

    def paused(self) -> None:
        if self._flush:
            self._flush()

    async def node(
        self, own: STTNode, audio: AsyncIterable[rtc.AudioFrame], model_settings: ModelSettings
    ) -> AsyncIterator[stt.SpeechEvent]:
        frames = aio.Chan[rtc.AudioFrame]()
        tap = asyncio.create_task(self._tap(audio, frames))
        reading = asyncio.create_task(self._read(own, frames, model_settings))
        ours = asyncio.ensure_future(self._ours.get())
        try:
            while True:
                # An STT that has ended may still have a turn waiting for its commit.
                await asyncio.wait(
                    {ours} if reading.done() else {ours, reading}, return_when="FIRST_COMPLETED"
                )
                if ours.done():
                    yield ours.result()
                    ours = asyncio.ensure_future(self._ours.get())
                if reading.done():
                    frames.close()
                    reading.result()  # LiveKit reconnects after an API error
        finally:
            await aio.cancel_and_wait(tap, reading, ours)

    async def _tap(self, audio: AsyncIterable[rtc.AudioFrame], frames: aio.Chan[rtc.AudioFrame]) -> None:
        async for frame in audio:
            self._conversation.hear(frame.data.tobytes(), frame.sample_rate, frame.num_channels)
            if not frames.closed:
                frames.send_nowait(frame)

    async def _read(self, own: STTNode, frames: aio.Chan[rtc.AudioFrame], settings: ModelSettings) -> None:
        agent = self._session.current_agent
        service = agent.stt if is_given(agent.stt) else self._session.stt
        if service and service.capabilities.streaming and not overrides(agent, "stt_node"):
            await self._read_stream(service, frames)
            return
        events: Any = own(frames, settings)
        if inspect.isawaitable(events):
            events = await events
        if events is not None:
            async for event in events:
                self._see(event)

    async def _read_stream(self, service: stt.STT[Any], frames: aio.Chan[rtc.AudioFrame]) -> None:
        """LiveKit's own node keeps its stream to itself, and a stream may need a flush or offer evidence."""
        async with AsyncExitStack() as stack:
            options = self._session.conn_options.stt_conn_options
            stream = await stack.enter_async_context(service.stream(conn_options=options))

            async def forward() -> None:
                async for frame in frames:
                    stream.push_frame(frame)

            stack.push_async_callback(aio.cancel_and_wait, asyncio.create_task(forward()))
            stack.callback(setattr, self, "_flush", None)
            self._flush = stream.flush if service.capabilities.manual_flush else None
            if source := getattr(stream, "acoustic_source", None):
                self._conversation.use(source)
            async for event in stream:
                self._see(event)

    def _see(self, event: stt.SpeechEvent) -> None:
        if event.type not in _RESULTS or not event.alternatives:
            return
        data, final = event.alternatives[0], event.type is Kind.FINAL_TRANSCRIPT
        self._conversation.transcript(data.text, final=final, language=data.language or None)
        if final and data.text:
            self._latest, self.final_t = data, time.time()
        if data.text:
            self._show(
                UserInputTranscribedEvent(
                    transcript=data.text, is_final=final, language=data.language, speaker_id=data.speaker_id
                )
            )
