"""`TurnAnalyzer`: VoiceLight's end-of-turn model alone, in place of Smart Turn's analyzer."""

import time

from pipecat.audio.turn.base_turn_analyzer import BaseTurnAnalyzer, BaseTurnParams, EndOfTurnState
from pipecat.audio.vad.vad_analyzer import VAD_STOP_SECS
from pipecat.metrics.metrics import MetricsData, TurnMetricsData

from voicelight import Config
from voicelight.conversation import Endpointer, Verdict


class TurnAnalyzer(BaseTurnAnalyzer):
    """For `TurnAnalyzerUserTurnStopStrategy`, with a VAD at Pipecat's default `stop_secs`."""

    def __init__(self, config: Config | None = None) -> None:
        super().__init__()
        self._endpointer = Endpointer(config or Config())
        self._verdict: Verdict | None = None
        self._triggered = self._speaking = False

    @property
    def speech_triggered(self) -> bool:
        return self._triggered

    @property
    def params(self) -> BaseTurnParams:
        return BaseTurnParams()

    def append_audio(self, buffer: bytes, is_speech: bool) -> EndOfTurnState:
        self._endpointer.hear(buffer, self.sample_rate)
        if is_speech and not self._speaking:
            self._endpointer.speech_started()
            self._triggered, self._verdict = True, None
        self._speaking = is_speech
        return self._state()

    async def analyze_end_of_turn(self) -> tuple[EndOfTurnState, MetricsData | None]:
        if not self._triggered:  # Pipecat asks again when `append_audio` has ended the turn
            return EndOfTurnState.COMPLETE, None
        began = time.perf_counter()
        self._verdict = verdict = await self._endpointer.paused(VAD_STOP_SECS)
        state = self._state()
        if verdict.p_end is None:
            return state, None
        return state, TurnMetricsData(
            processor="VoiceLight",
            is_complete=state is EndOfTurnState.COMPLETE,
            probability=verdict.p_end,
            e2e_processing_time_ms=(time.perf_counter() - began) * 1000,
        )

    def clear(self) -> None:
        self._endpointer.turn_ended()
        self._triggered, self._speaking, self._verdict = False, False, None

    def _state(self) -> EndOfTurnState:
        if self._verdict is None or self._endpointer.silence_s < self._verdict.wait_s - 1e-6:
            return EndOfTurnState.INCOMPLETE
        self._triggered, self._verdict = False, None
        return EndOfTurnState.COMPLETE
