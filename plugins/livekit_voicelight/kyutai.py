"""Kyutai TTS for LiveKit Agents."""

from collections.abc import AsyncIterator
from contextlib import aclosing

from livekit.agents import APIConnectionError, tts, utils
from livekit.agents.types import DEFAULT_API_CONNECT_OPTIONS, APIConnectOptions, TimedString

from voicelight.speech.kyutai import SAMPLE_RATE, URL, Kyutai, Word


class KyutaiTTS(tts.TTS[str]):
    """Speaks the LLM's tokens as they come. `url` is the address of the Kyutai server."""

    def __init__(self, url: str = URL) -> None:
        capabilities = tts.TTSCapabilities(streaming=True, aligned_transcript=True)
        super().__init__(capabilities=capabilities, sample_rate=SAMPLE_RATE, num_channels=1)
        self._kyutai = Kyutai(url)

    @property
    def provider(self) -> str:
        return "Kyutai"

    def synthesize(
        self, text: str, *, conn_options: APIConnectOptions = DEFAULT_API_CONNECT_OPTIONS
    ) -> tts.ChunkedStream:
        return self._synthesize_with_stream(text, conn_options=conn_options)

    def stream(
        self, *, conn_options: APIConnectOptions = DEFAULT_API_CONNECT_OPTIONS
    ) -> tts.SynthesizeStream:
        return _Utterance(self, self._kyutai, conn_options)


class _Utterance(tts.SynthesizeStream):
    def __init__(self, owner: KyutaiTTS, kyutai: Kyutai, options: APIConnectOptions) -> None:
        super().__init__(tts=owner, conn_options=options)
        self._kyutai = kyutai

    async def _run(self, output_emitter: tts.AudioEmitter) -> None:
        name = utils.shortuuid()
        output_emitter.initialize(
            request_id=name,
            sample_rate=SAMPLE_RATE,
            num_channels=1,
            mime_type="audio/pcm",
            frame_size_ms=80,
            stream=True,
        )
        # A reply that is only a tool call has no text, and should not take one of the server's slots.
        if not isinstance(first := await anext(self._input_ch, None), str):
            return
        self._mark_started()
        output_emitter.start_segment(segment_id=name)
        try:
            async with aclosing(self._kyutai.speak(self._text(first))) as speech:
                async for item in speech:
                    if isinstance(item, Word):
                        word = TimedString(f"{item.text} ", start_time=item.start_s)
                        output_emitter.push_timed_transcript(word)
                    else:
                        output_emitter.push(item)
        except ConnectionError as error:
            raise APIConnectionError(str(error)) from error

    async def _text(self, piece: object) -> AsyncIterator[str]:
        while isinstance(piece, str):
            yield piece
            piece = await anext(self._input_ch, None)
