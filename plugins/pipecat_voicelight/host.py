"""Translates between Pipecat's frames and the `Conversation`. No policy lives here."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from pipecat.audio.vad.vad_analyzer import VADParams
from pipecat.frames import frames as f
from pipecat.metrics.metrics import ProcessingMetricsData, TurnMetricsData
from pipecat.processors.aggregators.llm_response_universal import LLMUserAggregator
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor
from pipecat.processors.frameworks.rtvi.frames import RTVIClientMessageFrame
from pipecat.services.llm_service import LLMService
from pipecat.services.tts_service import TTSService
from pipecat.utils.time import time_now_iso8601

from pipecat_voicelight import layout, twilio
from pipecat_voicelight.frames import ACK_MESSAGE, PlaybackAckFrame, PlaybackMarkFrame
from pipecat_voicelight.history import History
from pipecat_voicelight.patches import Patches
from pipecat_voicelight.playout import ClockMarkFrame, PlayoutProcessor
from pipecat_voicelight.relay import Relay, Send
from pipecat_voicelight.speculation import Speculator
from pipecat_voicelight.speech import clean
from pipecat_voicelight.tools import ToolFrame, Tools
from pipecat_voicelight.turns import VoiceLightTurnStart, VoiceLightTurnStop
from voicelight.control import commands as cmd
from voicelight.conversation import Conversation, Output, Record, load
from voicelight.latency import Latency

SPEAKING_EVERY_S = 0.2  # as often as Pipecat's own VAD says so
_TYPED = "voicelight_typed"


class PipecatHost:
    def __init__(
        self, conversation: Conversation[f.Frame], llm: LLMService[Any] | None, tts: TTSService | None
    ) -> None:
        self.start_strategy = VoiceLightTurnStart(self._on_unmuted)
        self.stop_strategy = VoiceLightTurnStop()
        self._conversation = conversation
        self._llm, self._tts = llm, tts
        self._patches = Patches()
        self._speaking = self._llm_idle = self._muted = False
        self._activity_t = 0.0
        self._cancelled = {False: -1, True: -1}  # the frame that last cancelled a reply, and a candidate
        self._heard = f.TranscriptionFrame("", "", "")  # the STT's latest final, for its metadata
        self._committing: f.TranscriptionFrame | None = None
        self._committed: object = None  # the last commit's message

    def attach(self, user: LLMUserAggregator, history: History) -> None:
        self._user, self._history = user, history
        self._tools = Tools(self._conversation, history)
        self._speculator = Speculator(self._conversation, user, self.stop_strategy)
        self.playout = PlayoutProcessor(self._conversation, history, self._tools, self._patches)
        user.add_event_handler("on_before_process_frame", self._on_user_frame)
        history.assistant.add_event_handler("on_after_process_frame", self._on_assistant_frame)

    async def _start(self) -> None:
        user, conversation, patches = self._user, self._conversation, self._patches
        found = layout.inspect(user.pipeline_worker.pipeline, user, self.playout, self._history.assistant)
        await load(conversation.config)
        self._layout, self._relay = found, Relay(user, patches, batch_audio=found.plain)
        for tts in found.ttss:
            patches.transform_text(tts, partial(clean, tts))
        for service in found.llms:
            patches.wrap(service, "run_function_calls", self._run_tools)
            patches.wrap(service, "_run_function_call", partial(self._tools.run, service))
            patches.wrap(service, "process_frame", self._run_llm)
        # A transcript was not spoken if it is there before the STT, or is made by a keypad's aggregator.
        for stt in found.stts[:1]:
            patches.listen(stt, "on_before_process_frame", _mark_typed)
        for keypad in found.keypads:
            patches.listen(keypad, "on_before_process_frame", _mark_spoken)
            patches.listen(keypad, "on_before_push_frame", _mark_typed)
        self._tts = self._tts or (found.ttss[0] if len(found.ttss) == 1 else None)
        llm = self._llm or (found.llms[0] if len(found.llms) == 1 else None)
        prepares = self._speculator.attach(llm, self._tts, patches)
        conversation.start(self, self.playout.line(found), prepares=prepares)
        if await twilio.attach(found.output, patches):
            conversation.acknowledge(0)
        if len(found.stts) == 1 and (source := getattr(found.stts[0], "acoustic_source", None)):
            conversation.use(source)
        self.playout.active = True
        if user.metrics_enabled:
            conversation.subscribe(self._report_latency)

    async def _run_tools(self, run: Send, function_calls: Sequence[f.FunctionCallFromLLM]) -> None:
        # The LLM itself answers a candidate's tool call by giving the candidate up.
        if not function_calls or self._speculator.is_open or await self._conversation.may_run_tools():
            await run(function_calls)

    async def _run_llm(self, process: Send, frame: f.Frame, direction: FrameDirection) -> None:
        """A cancellation overtakes a context that is still queued, which Pipecat would then answer."""
        if isinstance(frame, f.InterruptionFrame | f.UserTurnResponseCancelFrame):
            self._cancelled[True] = frame.id
            self._cancelled[isinstance(frame, f.UserTurnResponseCancelFrame)] = frame.id
        is_context = isinstance(frame, f.LLMContextFrame) and frame.interruptible
        if not (is_context and frame.id < self._cancelled[getattr(frame, "speculation", False)]):
            await process(frame, direction)

    # Frames to the conversation

    async def _on_user_frame(self, _: FrameProcessor, frame: f.Frame) -> None:
        if isinstance(frame, f.InputAudioRawFrame):
            return
        if isinstance(frame, f.StartFrame):
            try:
                await self._start()
            except Exception as error:
                await self._user.push_error(
                    f"VoiceLight cannot start: {error}", force_treat_as_permanent=True
                )
                await self._user.push_frame(f.CancelWorkerFrame(reason=str(error)), FrameDirection.UPSTREAM)
        elif not self.playout.active:
            return
        elif isinstance(frame, f.EndFrame | f.StopFrame | f.CancelFrame):
            await self._conversation.stop_listening()
        elif isinstance(frame, ToolFrame):
            self._llm_idle |= isinstance(frame, f.FunctionCallsStartedFrame)
            await self._tools.see(frame)
        elif (
            isinstance(frame, f.LLMMessagesAppendFrame)
            and frame.run_llm
            and self._conversation.caller_has_floor
        ):
            match frame.messages:
                case [{"role": "user", "content": str(text)}]:  # it comes after what has been said so far
                    frame.messages, frame.run_llm = [], False
                    self._conversation.typed(text)
        elif isinstance(frame, f.VADParamsUpdateFrame):
            self._conversation.limit_wait(frame.params.stop_secs)
        elif isinstance(frame, PlaybackAckFrame):
            self._conversation.acknowledge(frame.mark)
        elif isinstance(frame, RTVIClientMessageFrame) and frame.type == ACK_MESSAGE:
            if isinstance(frame.data, dict) and type(mark := frame.data.get("mark")) is int:
                self._conversation.acknowledge(mark)
        else:
            await self._speculator.see(frame)

    async def _on_unmuted(self, frame: f.Frame) -> None:
        conversation = self._conversation
        if not self.playout.active or frame is self._committing:
            return
        if isinstance(frame, f.InputAudioRawFrame):
            conversation.hear(frame.audio, frame.sample_rate, frame.num_channels)
            if self._speaking and conversation.now > self._activity_t + SPEAKING_EVERY_S:
                self._activity_t = conversation.now
                await self._user.broadcast_frame(f.UserSpeakingFrame)
        elif isinstance(frame, f.TranscriptionFrame):
            self._heard = frame
            await self.start_strategy.trigger_reset_aggregation()  # the controller holds the words
            if frame.metadata.get(_TYPED):
                conversation.typed(frame.text)
            else:
                conversation.transcript(frame.text, final=True, language=frame.language)
        elif isinstance(frame, f.InterimTranscriptionFrame | f.EagerTranscriptionFrame):
            conversation.transcript(frame.text, final=False, language=frame.language)
        elif isinstance(frame, f.ProposedUserStoppedSpeakingFrame):
            conversation.stt_ended_turn()
        elif isinstance(frame, f.StartFrame):
            await self._user.broadcast_frame(f.SpeechControlParamsFrame, vad_params=VADParams())

    async def _on_assistant_frame(self, _: FrameProcessor, frame: f.Frame) -> None:
        if isinstance(frame, f.UserMuteStartedFrame | f.UserMuteStoppedFrame):
            self._muted = isinstance(frame, f.UserMuteStartedFrame)
        elif isinstance(frame, ClockMarkFrame | PlaybackMarkFrame):
            self._conversation.written(frame.mark)

    # The conversation to frames

    async def play(self, output: Output[f.Frame]) -> None:
        await self.playout.play(output)

    def _report_latency(self, item: Record) -> None:
        if isinstance(item, Latency):
            stages = item.stages.items()
            data = [ProcessingMetricsData(processor="VoiceLight", model=k, value=s) for k, s in stages]
            self.playout.create_task(self.playout.push_frame(f.MetricsFrame([*data])))

    async def fail(self, message: str) -> None:
        await self._user.push_error(f"VoiceLight: {message}")

    async def act(self, action: cmd.Command) -> None:
        user = self._user
        match action:
            case cmd.SpeechEdge(speaking=True):
                self._speaking = True
                await user.broadcast_frame(f.VADUserStartedSpeakingFrame, start_secs=action.ago_s)
            case cmd.SpeechEdge():
                self._speaking = False
                await user.broadcast_frame(f.VADUserStoppedSpeakingFrame, stop_secs=action.ago_s)
            case cmd.StartTurn():
                await self.start_strategy.report_user_turn_started()
            case cmd.Commit():
                await self._commit(action)
            case cmd.Confirm():
                await self._relay.release_turn(stands=True)
            case cmd.TakeBack():
                await self._relay.release_turn(stands=False)
                user.set_messages([m for m in user.context.messages if m is not self._committed])
            case cmd.Abandon():
                await self.stop_strategy.report_user_turn_stopped()
            case cmd.Interrupt():
                await self._interrupt(action)
            case cmd.Respond():
                await self._before_llm()
                await self._history.assistant.push_context_frame(FrameDirection.UPSTREAM)
            case cmd.Backchannel():
                await user.queue_frame(
                    f.UserBackchannelFrame(action.text, self._heard.user_id, time_now_iso8601())
                )
            case cmd.Speculate():
                await self._speculator.open(action)
            case cmd.Withdraw():
                await self._speculator.withdraw()
            case cmd.Bridge() if self.playout.text_only or (self._muted and not self._heard.text):
                pass  # a mute that lasts until the greeting would end with the bridge
            case cmd.Bridge() | cmd.Apology():
                stored = isinstance(action, cmd.Apology)
                await user.push_frame(f.TTSSpeakFrame(action.text, append_to_context=stored))

    async def _before_llm(self) -> None:
        self._llm_idle = False
        if self._history.behind:
            await self._history.drain(self.playout)

    async def _commit(self, commit: cmd.Commit) -> None:
        user, heard = self._user, self._heard
        if commit.reason != "call_ended":
            await self._before_llm()
            self._relay.hold_turn()
        promoted = await self._speculator.promote(commit.promotes)
        self._committing = f.TranscriptionFrame(
            commit.text, heard.user_id, time_now_iso8601(), heard.language, perception=heard.perception
        )
        await user.process_frame(self._committing, FrameDirection.DOWNSTREAM)
        muted, count = not user.aggregation_string(), len(user.context.messages)
        if muted:  # since the words were spoken
            user.add_messages([{"role": "user", "content": commit.text}])
        if commit.reason == "call_ended":
            return  # the aggregator stores what it holds when the pipeline ends
        await self.stop_strategy.report_user_turn_stopped(confirms_speculation=promoted)
        if muted and not promoted:
            await user.push_context_frame()
        elif promoted:  # observers such as RTVI's have not been shown the candidate's context
            await self.playout.push_frame(f.LLMContextFrame(user.context))
        added = user.context.messages[count:]
        self._committed = next((m for m in added if isinstance(m, dict) and m.get("role") == "user"), None)
        if user.metrics_enabled and commit.p_end is not None:
            metrics = TurnMetricsData(
                processor="VoiceLight",
                is_complete=True,
                probability=commit.p_end,
                e2e_processing_time_ms=commit.silence_s * 1000,
            )
            await user.push_frame(f.MetricsFrame([metrics]))

    async def _interrupt(self, command: cmd.Interrupt) -> None:
        """Returns once the heard words are stored, so that they precede whatever the caller says."""
        await self._speculator.withdraw()
        self._tools.drop_queued()
        if command.reason == "tool_limit":
            for llm in self._layout.llms:
                await llm.cancel_function_calls(reason="over VoiceLight's limit")
        if self._tools.running and self._llm_idle and self._tts:
            send = self._tts.queue_frame(f.InterruptionFrame())  # past the LLM, which would cancel its tools
        else:
            send = self._user.broadcast_frame(f.InterruptionFrame)
        await self._history.stored_after(send)


async def _mark_typed(_: FrameProcessor, frame: f.Frame) -> None:
    if isinstance(frame, f.TranscriptionFrame):
        frame.metadata.setdefault(_TYPED, True)


async def _mark_spoken(_: FrameProcessor, frame: f.Frame) -> None:
    if isinstance(frame, f.TranscriptionFrame):
        frame.metadata.setdefault(_TYPED, False)
