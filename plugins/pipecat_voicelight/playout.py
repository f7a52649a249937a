"""The processor between the TTS and the transport: frames in, `Playout` in the middle, frames out."""

import asyncio
from dataclasses import dataclass
from functools import partial

import numpy as np
from pipecat.frames import frames as f
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor
from pipecat.transports.base_output import BaseOutputTransport

from pipecat_voicelight.frames import PlaybackMarkFrame
from pipecat_voicelight.history import History
from pipecat_voicelight.layout import Layout
from pipecat_voicelight.patches import Patches, native_source
from pipecat_voicelight.speech import Speech, announces
from pipecat_voicelight.tools import ToolFrame, Tools
from voicelight import audio
from voicelight.conversation import (
    Chunk,
    Conversation,
    Due,
    Finished,
    Heard,
    Line,
    Output,
    Recall,
    Sent,
    Utterance,
)

UNCLOSED_S = 3.0  # Pipecat's own limit for speech that ends without a TTSStoppedFrame
MOST_ANNOUNCED = 200  # sentences whose speech has not begun, as behind a gate or from a broken TTS

_STORED = f.FunctionCallInProgressFrame | f.FunctionCallResultFrame
_ENDS_SPEECH = f.LLMFullResponseEndFrame | f.LLMAssistantPushAggregationFrame | f.EndFrame | f.StopFrame


@dataclass
class ClockMarkFrame(f.ControlFrame):
    """Shows how far the transport has got, by coming out of it."""

    mark: int


class PlayoutProcessor(FrameProcessor):
    """Runs inline with the TTS, so that the time at which a frame arrives is the time it was sent."""

    def __init__(
        self, conversation: Conversation[f.Frame], history: History, tools: Tools, patches: Patches
    ) -> None:
        super().__init__(enable_direct_mode=True)
        self.active = False
        self.text_only = False  # whether the latest reply was
        self._conversation, self._history, self._tools, self._patches = conversation, history, tools, patches
        self._open: Speech | None = None
        self._speeches: dict[Utterance[f.Frame], Speech] = {}
        self._announced: list[f.AggregatedTextFrame] = []
        self._responding = False  # whether an LLM response has begun whose end is still to come
        self._last_pts = 0
        self._output: BaseOutputTransport | None = None
        self._unclosed: asyncio.TimerHandle | None = None

    def line(self, layout: Layout) -> Line:
        """Chunks of the transport's own rate and size pass through it without being held back."""
        self._output = output = layout.output
        if output is None or not output.audio_chunk_size:
            return Line(self.pipeline_worker.params.audio_out_sample_rate)
        # A recorder would get recalled audio twice.
        recalls = layout.plain and native_source(output) is not None
        return Line(output.sample_rate, output.audio_chunk_size / 2 / output.sample_rate, recalls=recalls)

    async def cleanup(self) -> None:
        await super().cleanup()  # type: ignore[no-untyped-call]
        self._close()
        await self._conversation.aclose()
        self._patches.close()

    async def process_frame(self, frame: f.Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if self.active and isinstance(frame, f.InterruptionFrame | f.CancelFrame):
            await self._cut(frame, direction)
        elif not self.active or direction is FrameDirection.UPSTREAM:
            await self.push_frame(frame, direction)
        elif isinstance(frame, ToolFrame):
            await self._tools.see(frame)
            if isinstance(frame, f.FunctionCallResultFrame) and self._only_bridges_precede(frame):
                await self._tools.store(frame)
            elif isinstance(frame, _STORED):
                self._hold(frame)
        elif isinstance(frame, f.SystemFrame):
            await self.push_frame(frame, direction)
        else:
            try:
                self._hold(frame)
            except ValueError as error:
                await self.push_error(f"VoiceLight: skipped a malformed {type(frame).__name__}: {error}")

    def _only_bridges_precede(self, result: f.FunctionCallResultFrame) -> bool:
        return self._tools.is_stored(result.tool_call_id) and not any(u.remembered for u in self._speeches)

    def _hold(self, frame: f.Frame) -> None:
        conversation = self._conversation
        if isinstance(frame, f.TTSStartedFrame):
            self._close()
            conversation.add_cue(frame)
            self._speech(frame)
        elif isinstance(frame, f.TTSAudioRawFrame):
            samples = audio.from_pcm(frame.audio, frame.num_channels)
            speech = self._anchored(frame)
            speech.channels = frame.num_channels
            speech.utterance.add_audio(samples, frame.sample_rate)
        elif isinstance(frame, f.TTSStoppedFrame):
            self._stop()  # sent anew, right behind the last audio
        elif isinstance(frame, f.TTSTextFrame):
            (self._anchored(frame) if frame.pts else self._speech(frame)).say(frame)
            self._last_pts = frame.pts or self._last_pts
        elif isinstance(frame, f.AggregatedTextFrame) and announces(frame):
            if self._open and self._open.context_id == frame.context_id:
                self._open.announce(frame)
            else:
                self._announced = [*self._announced[-MOST_ANNOUNCED:], frame]
        else:
            if isinstance(frame, _ENDS_SPEECH):
                self._close()
            if self._open:
                self._open.utterance.add_cue(
                    frame, after_audio=not isinstance(frame, f.AggregatedTextProgressFrame)
                )
            else:
                conversation.add_cue(frame)
            if isinstance(frame, f.LLMFullResponseStartFrame | f.LLMFullResponseEndFrame):
                self._responding = isinstance(frame, f.LLMFullResponseStartFrame)
                self.text_only = bool(frame.skip_tts)
                conversation.writing(self._responding)
        conversation.speech_added()

    def _speech(self, frame: f.TTSStartedFrame | f.TTSAudioRawFrame | f.TTSTextFrame) -> Speech:
        if self._open is None:
            remembered = isinstance(frame, f.TTSAudioRawFrame) or frame.append_to_context
            utterance = self._conversation.add_utterance(
                interruptible=frame.interruptible, remembered=remembered
            )
            self._open = Speech(utterance, frame.context_id, frame.transport_destination)
            self._speeches[utterance] = self._open
            self._announce(self._open)
        if self._unclosed:
            self._unclosed.cancel()
        self._unclosed = self.get_event_loop().call_later(self._unplayed_s + UNCLOSED_S, self._give_up)
        return self._open

    @property
    def _unplayed_s(self) -> float:
        return sum(u.length / u.rate for u in self._speeches)

    def _stop(self) -> None:
        speech = self._open
        self._close()
        # A gate that holds back speech lets the end of its response go ahead, and that stores nothing.
        if speech and speech.utterance.remembered and not self._responding:
            self._conversation.add_cue(f.LLMAssistantPushAggregationFrame())

    def _give_up(self) -> None:
        self._stop()
        self._conversation.speech_added()

    def _close(self) -> None:
        if self._open:
            self._open.utterance.close()
            self._open = None
        if self._unclosed:
            self._unclosed.cancel()

    def _anchored(self, frame: f.TTSAudioRawFrame | f.TTSTextFrame) -> Speech:
        """The TTS counts word times from its first audio, or from its last word if that is later."""
        speech = self._speech(frame)
        if speech.zero_pts is None:
            speech.zero_pts = max(self._last_pts, self.get_clock().get_time())
        return speech

    def _announce(self, speech: Speech) -> None:
        """Contexts are spoken in order, so what was announced for an earlier one never will be."""
        ids = [frame.context_id for frame in self._announced]
        context_id = speech.context_id or next(reversed(ids), None)
        own = self._announced[ids.index(context_id) :] if context_id in ids else []
        self._announced = [frame for frame in own if frame.context_id != context_id]
        for frame in own:
            if frame.context_id == context_id:
                speech.announce(frame)

    async def play(self, output: Output[f.Frame]) -> None:
        match output:
            case Chunk(samples, mark, utterance, asked):
                speech = self._speeches.setdefault(
                    utterance, Speech(utterance, None, None)
                )  # an opener is new
                pcm = audio.to_pcm(np.repeat(samples, speech.channels))
                frame = f.TTSAudioRawFrame(pcm, utterance.rate, speech.channels, speech.context_id)
                await self._push_for(speech, frame)
                if mark is not None:
                    await self._push_for(
                        speech, PlaybackMarkFrame.of(mark) if asked else ClockMarkFrame(mark)
                    )
            case Recall():
                await self._history.drain(self)
                if source := native_source(self._output):  # unless the room has closed
                    self._conversation.rewind(source.queued_duration)
                    source.clear_queue()
            case Sent(utterance):
                speech = self._speeches[utterance]
                await self._push_for(speech, f.TTSStoppedFrame(speech.context_id))
            case Finished(utterance):
                del self._speeches[utterance]
                for cue in utterance.cues:
                    if not isinstance(cue, f.TextFrame | f.AggregatedTextProgressFrame):
                        await self._release(cue)
            case Heard(text, remembered=True):
                await self.push_frame(self._history.post_text(text))
            case Due(cue):
                await self._release(cue)

    async def _push_for(self, speech: Speech, frame: f.Frame) -> None:
        frame.transport_destination = speech.destination
        frame.interruptible = speech.utterance.interruptible
        await self.push_frame(frame)

    async def _release(self, frame: f.Frame) -> None:
        if isinstance(frame, _STORED):
            frame = self._history.post(partial(self._tools.store, frame))
        frame.pts = None  # it is due now, whatever the TTS expected
        await self.push_frame(frame)

    async def _cut(self, frame: f.Frame, direction: FrameDirection) -> None:
        heard, cues = self._conversation.cut()
        if self._open and self._open.utterance.over:
            self._close()
        self._speeches = {
            utterance: speech for utterance, speech in self._speeches.items() if not utterance.over
        }
        self._responding = False
        if not self._speeches:
            self._last_pts = 0
        for word in heard:
            if word.remembered:
                self._history.post_text(word.text)
        await self.push_frame(frame, direction)
        for cue in cues:
            if not cue.interruptible:
                await self._release(cue)
