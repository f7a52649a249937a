"""The session's audio and text outputs: a speech goes in whole, and comes out as the `Playout` allows."""

import asyncio
import time
from dataclasses import dataclass, field
from typing import Any

from livekit import rtc
from livekit.agents import AgentSession
from livekit.agents.types import USERDATA_TIMED_TRANSCRIPT
from livekit.agents.utils import is_given
from livekit.agents.voice import SpeechHandle, io

from livekit_voicelight.speaker import Captions, Speaker, attach, chain, synchronizer
from voicelight import audio
from voicelight.conversation import (
    Chunk,
    Conversation,
    Finished,
    Heard,
    Line,
    Output,
    Recall,
    Sent,
    Utterance,
)

LEAD_S = 0.04  # a room's output collects what it is given until 20 ms before it would run dry


@dataclass(slots=True)
class Segment:
    """One stretch of a speech, as LiveKit delivers it: audio with the TTS's times, and apart, text."""

    utterance: Utterance[None]
    handle: SpeechHandle | None
    has_text: bool  # LiveKit sends none while transcription is off
    open: set[str] = field(default_factory=set)  # which of "audio" and "text" it is still sending

    def add_frame(self, frame: rtc.AudioFrame) -> None:
        for text in frame.userdata.get(USERDATA_TIMED_TRANSCRIPT, []):
            if not self.has_text:
                self.utterance.add_text(text.strip())
            self.utterance.say(text, *(t if is_given(t) else None for t in (text.start_time, text.end_time)))
        self.utterance.add_audio(audio.from_pcm(frame.data.tobytes(), frame.num_channels), frame.sample_rate)


class Stage(io.AudioOutput):
    """LiveKit sends one segment at a time, and stores what `on_playback_finished` says was heard."""

    def __init__(self, session: AgentSession[Any], conversation: Conversation[None]) -> None:
        super().__init__(label="VoiceLight", capabilities=io.AudioOutputCapabilities(pause=False))
        self.captions = Captions()
        self.bridge: SpeechHandle | None = None
        self._session, self._conversation = session, conversation
        self._text = _Text(self)
        self._speaker: Speaker | None = None
        self._segment: Segment | None = None
        self._paced = False  # whether captions follow the voice
        self._started = False
        self._played_s, self._finished = 0.0, 0

    def line(self) -> Line:
        sink, tts = self._session.output.audio, self._session.tts
        rate = (sink and sink.sample_rate) or (tts and tts.sample_rate) or 24_000
        # An output that cannot pause, such as an avatar's, is too far away to hand audio back.
        return Line(rate, lead_s=LEAD_S, recalls=bool(sink and sink.can_pause))

    def install(self) -> None:
        """Stand in front of the session's outputs, unless already there."""
        output = self._session.output
        if output.audio is None:
            return
        if self not in chain(output.audio):
            self._speaker = Speaker(output.audio, self._conversation.delay)
            output.audio = self
        if self._text not in chain(output.transcription):
            self.captions.sink = output.transcription
            self._paced = synchronizer(output.transcription) is not None
            output.transcription = self._text

    @property
    def subscription(self) -> asyncio.Future[None] | None:
        """What a room's output waits for before it plays anything, if it is still waiting."""
        try:
            subscribed = self._session.room_io.subscribed_fut
        except RuntimeError:
            return None
        return None if subscribed is None or subscribed.done() else subscribed

    # From LiveKit

    @property
    def next_in_chain(self) -> io.AudioOutput | None:
        return self._speaker.sink if self._speaker else None

    def on_attached(self) -> None:
        attach(self.next_in_chain)

    def pause(self) -> None:
        """The controller decides when to pause."""

    def resume(self) -> None:
        """And when to resume."""

    async def capture_frame(self, frame: rtc.AudioFrame) -> None:
        segment = await self._opened("audio")
        await super().capture_frame(frame)
        if not segment.utterance.over:
            segment.add_frame(frame)
            self._conversation.speech_added()

    def flush(self) -> None:
        super().flush()
        self._closed("audio")

    def clear_buffer(self) -> None:
        if segment := self._segment:
            if not segment.utterance.over:
                segment.utterance.interruptible = True  # it was forced
                self.cut()
            self._finish(segment, interrupted=True)

    async def capture_text(self, text: str) -> None:
        output = self._session.output
        voiced = output.audio_enabled and output.audio is not None
        if voiced:
            segment = await self._opened("text")
            segment.utterance.write(text)
        if not (voiced and self._paced):
            self.captions.write(text)

    def flush_text(self) -> None:
        if not (self._segment and self._paced):
            self.captions.flush()
        self._closed("text")

    async def _opened(self, part: str) -> Segment:
        if subscription := self.subscription:
            await asyncio.shield(subscription)
        if (segment := self._segment) is None:
            handle = self._session.current_speech
            interruptible = handle is None or handle.allow_interruptions
            remembered = handle is None or handle is not self.bridge
            utterance = self._conversation.add_utterance(interruptible=interruptible, remembered=remembered)
            segment = self._segment = Segment(utterance, handle, self._session.output.transcription_enabled)
            self._started, self._played_s = False, 0.0
            segment.open = {"audio", part}
            self._conversation.speech_added()
            await asyncio.sleep(0)  # the other part begins in the same pass of the loop
        segment.open.add(part)
        return segment

    def _closed(self, part: str) -> None:
        if segment := self._segment:
            segment.open.discard(part)
            # Audio that stops because of an interruption is not all there was to the text.
            if not (segment.open or (segment.handle and segment.handle.interrupted)):
                segment.utterance.close()
                self._conversation.speech_added()

    # From the conversation

    def cut(self) -> None:
        """Drop the speech, and keep what was heard of it until LiveKit asks."""
        conversation = self._conversation
        was_playing, played_s = conversation.playing, conversation.played_s
        heard, _ = conversation.cut()
        if was_playing and not conversation.playing and self._speaker:
            self._played_s = played_s if self._started else 0.0  # it may have been an opener
            for word in heard:
                self._caption(word.text)
            self._speaker.clear()

    async def play(self, output: Output[None]) -> None:
        segment, speaker = self._segment, self._speaker
        if speaker is None:
            return
        match output:
            case Chunk(samples, utterance=utterance):
                if segment and segment.utterance is utterance:
                    self._follow(segment)
                await speaker.write(samples, utterance.rate)
            case Recall():
                self._conversation.rewind(await speaker.recall())
            case Sent():
                speaker.flush()
            case Heard(text):
                self._caption(text)
            case Finished(utterance) if segment and segment.utterance is utterance:
                self._played_s = utterance.end / utterance.rate
                await speaker.sink.wait_for_playout()
                if self._started and utterance.end == utterance.length and utterance.unheard:
                    self._caption(f" {utterance.unheard}")  # recorded audio need not say its text
                self._finish(segment, interrupted=False)

    def _follow(self, segment: Segment) -> None:
        if not self._started:
            self._started = True
            self.on_playback_started(created_at=time.time())
        if segment.handle:  # a tool may protect the speech that announced it
            segment.utterance.interruptible = segment.handle.allow_interruptions

    def _caption(self, text: str) -> None:
        if self._paced and self._segment and self._segment.has_text:
            self.captions.write(text)

    def _finish(self, segment: Segment, *, interrupted: bool) -> None:
        if segment is not self._segment:
            return
        self._segment = None
        if self._paced:
            self.captions.flush()
        if self.captured_playout_segments > self._finished:
            self._finished += 1
            self.on_playback_finished(
                playback_position=self._played_s,
                interrupted=interrupted,
                synchronized_transcript=segment.utterance.heard,
            )


class _Text(io.TextOutput):
    def __init__(self, stage: Stage) -> None:
        super().__init__(label="VoiceLight", next_in_chain=None)
        self._stage = stage

    @property
    def next_in_chain(self) -> io.TextOutput | None:
        return self._stage.captions.sink

    def on_attached(self) -> None:
        attach(self.next_in_chain)

    async def capture_text(self, text: str) -> None:
        await self._stage.capture_text(text)

    def flush(self) -> None:
        self._stage.flush_text()
