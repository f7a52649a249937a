"""Nemotron streaming ASR for LiveKit Agents."""

import asyncio

from livekit import rtc
from livekit.agents import LanguageCode, stt, utils
from livekit.agents.types import DEFAULT_API_CONNECT_OPTIONS, NOT_GIVEN, APIConnectOptions, NotGivenOr

from voicelight.audio import from_pcm
from voicelight.speech.nemotron import Nemotron, Transcriber, Transcript


class NemotronSTT(stt.STT[str]):
    """If `model` has an adapter, `VoiceLightSession` takes its evidence from this recogniser."""

    def __init__(self, model: Nemotron) -> None:
        super().__init__(
            capabilities=stt.STTCapabilities(streaming=True, interim_results=True, manual_flush=True)
        )
        self._model = model

    @property
    def model(self) -> str:
        return self._model.name

    @property
    def provider(self) -> str:
        return "NVIDIA"

    def stream(
        self,
        *,
        language: NotGivenOr[str] = NOT_GIVEN,
        conn_options: APIConnectOptions = DEFAULT_API_CONNECT_OPTIONS,
    ) -> stt.RecognizeStream:
        return _Stream(self, Transcriber(self._model), conn_options)

    async def _recognize_impl(
        self,
        buffer: utils.AudioBuffer,
        *,
        language: NotGivenOr[str] = NOT_GIVEN,
        conn_options: APIConnectOptions,
    ) -> stt.SpeechEvent:
        transcriber = Transcriber(self._model)
        _hear(transcriber, rtc.combine_audio_frames(buffer))
        transcriber.end()
        finals = [heard.text async for heard in transcriber.transcripts() if heard.final]
        return _event(Transcript(" ".join(finals), True))


class _Stream(stt.RecognizeStream):
    def __init__(self, owner: NemotronSTT, transcriber: Transcriber, options: APIConnectOptions) -> None:
        super().__init__(stt=owner, conn_options=options)
        self._transcriber = transcriber
        self.acoustic_source = transcriber.acoustic_source

    async def _run(self) -> None:
        tasks = [asyncio.create_task(self._feed()), asyncio.create_task(self._read())]
        try:
            await asyncio.gather(*tasks)
        finally:
            await utils.aio.cancel_and_wait(*tasks)

    async def _feed(self) -> None:
        async for item in self._input_ch:
            if isinstance(item, rtc.AudioFrame):
                _hear(self._transcriber, item)
            else:
                self._transcriber.flush()
        self._transcriber.end()

    async def _read(self) -> None:
        async for heard in self._transcriber.transcripts():
            self._event_ch.send_nowait(_event(heard))


def _hear(transcriber: Transcriber, frame: rtc.AudioFrame) -> None:
    transcriber.hear(from_pcm(frame.data.tobytes(), frame.num_channels), frame.sample_rate)


def _event(heard: Transcript) -> stt.SpeechEvent:
    kind = stt.SpeechEventType.FINAL_TRANSCRIPT if heard.final else stt.SpeechEventType.INTERIM_TRANSCRIPT
    return stt.SpeechEvent(kind, alternatives=[stt.SpeechData(LanguageCode("en"), heard.text)])
