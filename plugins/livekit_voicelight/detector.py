"""`TurnDetector`: VoiceLight's end-of-turn model alone, for a stock `AgentSession`."""

import asyncio
import time

from livekit import rtc
from livekit.agents import DEFAULT_API_CONNECT_OPTIONS, APIConnectOptions, LanguageCode
from livekit.agents.voice.turn import TurnDetectionEvent

from voicelight import Config
from voicelight.conversation import Endpointer

ASKED_AFTER_S = 0.2  # of silence, by LiveKit's VAD


class TurnDetector:
    """For `turn_detection`. LiveKit's `min_delay` is the shortest wait; its `max_delay` is not used."""

    model, provider = "turn", "voicelight"

    def __init__(self, config: Config | None = None) -> None:
        self._config = config or Config()

    def stream(self, *, conn_options: APIConnectOptions = DEFAULT_API_CONNECT_OPTIONS) -> "_Stream":
        return _Stream(Endpointer(self._config))


class _Stream:
    """LiveKit knows two delays. Any other wait is made by holding the prediction back until it is over."""

    model, provider = TurnDetector.model, TurnDetector.provider
    is_fallback = False
    prediction_timeout = 10.0

    def __init__(self, endpointer: Endpointer) -> None:
        self._endpointer = endpointer
        self._prediction: asyncio.Task[TurnDetectionEvent] | None = None

    async def unlikely_threshold(self, language: LanguageCode | None) -> float:
        return 0.0

    async def backchannel_threshold(self, language: LanguageCode | None) -> None:
        return None

    async def supports_language(self, language: LanguageCode | None) -> bool:
        return True

    def push_audio(self, frame: rtc.AudioFrame) -> None:
        self._endpointer.hear(frame.data.tobytes(), frame.sample_rate, frame.num_channels)

    def predict(self) -> asyncio.Future[TurnDetectionEvent]:
        self._cancel()
        self._prediction = asyncio.create_task(self._predict())
        return self._prediction

    async def _predict(self) -> TurnDetectionEvent:
        asked = time.time()
        verdict = await self._endpointer.paused(ASKED_AFTER_S)
        took_s = time.time() - asked
        await asyncio.sleep(verdict.wait_s - ASKED_AFTER_S - took_s)
        p_end = 0.5 if verdict.p_end is None else verdict.p_end
        return TurnDetectionEvent("eot_prediction", p_end, asked - ASKED_AFTER_S, inference_duration=took_s)

    def cancel_inference(self, *, timed_out: bool = False) -> None:
        """LiveKit calls this whenever speech starts."""
        self._cancel()
        if not timed_out:
            self._endpointer.speech_started()

    def flush(self, reason: str | None = None) -> None:
        self._cancel()
        self._endpointer.turn_ended()

    def end_input(self) -> None:
        self._cancel()

    async def aclose(self) -> None:
        self._cancel()

    def _cancel(self) -> None:
        if self._prediction:
            self._prediction.cancel()
