"""Stock Pipecat's turn-taking, told in VoiceLight's events, so that one page can draw both."""

from collections.abc import Callable, Iterator

from pipecat.frames import frames
from pipecat.metrics.metrics import TurnMetricsData
from pipecat.observers.base_observer import BaseObserver, FramePushed
from pipecat.processors.frame_processor import FrameDirection
from pipecat.transports.base_output import BaseOutputTransport

from voicelight.control import commands, events
from voicelight.observe.eventlog import Record
from voicelight.observe.stopwatch import Stopwatch
from voicelight.playout import Cut


class StockObserver(BaseObserver):
    """A word counts as heard when Pipecat puts it in history, which is when its sentence has played."""

    def __init__(self, report: Callable[[Record], None]) -> None:
        super().__init__()
        self._report = report
        self._stopwatch = Stopwatch()
        self._turn: list[str] = []
        self._pause_t = 0.0
        self._p_end: float | None = None
        self._replying = False
        self._written: list[str] = []
        self._heard: list[str] = []

    async def on_push_frame(self, data: FramePushed) -> None:
        if data.direction is not FrameDirection.DOWNSTREAM:
            return
        t = data.timestamp / 1e9
        items = list(self._made(data.frame, t)) if data.first_push else []
        if isinstance(data.source, BaseOutputTransport):
            items += self._played(data.frame, t)
        for item in items:
            self._report(item)
            if latency := self._stopwatch.see(item):
                self._report(latency)

    def _made(self, frame: frames.Frame, t: float) -> Iterator[Record]:
        match frame:
            case frames.VADUserStartedSpeakingFrame():
                yield events.SpeechStarted(t, frame.start_secs)
            case frames.VADUserStoppedSpeakingFrame():
                self._pause_t = t - frame.stop_secs
                yield events.SoundStopped(t, frame.stop_secs)
            case frames.TranscriptionFrame():
                self._turn.append(frame.text)
                yield events.Transcript(t, frame.text)
            case frames.MetricsFrame(data=[TurnMetricsData(probability=p_end)]):
                self._p_end = p_end
                yield events.Evidence(t, self._pause_t, "", p_end)
            case frames.UserStoppedSpeakingFrame() if self._turn:
                yield commands.Commit(t, " ".join(self._turn), t - self._pause_t, self._p_end, "silence")
                self._turn = []
            case frames.UserStoppedSpeakingFrame():
                yield commands.Abandon(t)
            case frames.LLMFullResponseStartFrame() | frames.TTSSpeakFrame():
                self._replying = True
                yield events.ReplyStarted(t)
            case frames.TTSStartedFrame() | frames.TTSAudioRawFrame():
                self._stopwatch.reply_grew(t, has_audio=isinstance(frame, frames.TTSAudioRawFrame))
            case frames.TTSTextFrame():
                self._written += frame.text.split()
            case frames.FunctionCallInProgressFrame():
                yield events.ToolStarted(t, frame.tool_call_id, frame.function_name)
            case frames.FunctionCallResultFrame() | frames.FunctionCallCancelFrame():
                yield events.ToolFinished(t, frame.tool_call_id)
            case frames.InterruptionFrame() if self._replying:
                yield commands.Interrupt(t, "words")
                yield Cut(t, " ".join(self._heard), " ".join(self._written[len(self._heard) :]))
                self._replying, self._written, self._heard = False, [], []

    def _played(self, frame: frames.Frame, t: float) -> Iterator[Record]:
        match frame:
            case frames.BotStartedSpeakingFrame():
                yield events.PlaybackStarted(t)
            case frames.TTSTextFrame():
                self._heard += frame.text.split()
                yield from (events.WordHeard(t, word) for word in frame.text.split())
            case frames.TTSStoppedFrame():
                self._replying, self._written, self._heard = False, self._written[len(self._heard) :], []
                yield events.ReplyEnded(t)
