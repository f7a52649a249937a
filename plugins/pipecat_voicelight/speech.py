"""The text on its way into a TTS, and the text frames of one TTS context on their way out."""

from dataclasses import dataclass, field

from pipecat.frames.frames import AggregatedTextFrame, Frame, TTSTextFrame
from pipecat.services.tts_service import TTSService
from pipecat.utils.text.base_text_aggregator import TextType

from voicelight.conversation import Utterance, speakable


@dataclass
class UnspokenFrame(AggregatedTextFrame):
    """A sentence with nothing to speak, such as an emoji, which Pipecat would leave out of history."""


async def clean(tts: TTSService, text: str, text_type: str) -> str:
    """A text transformer for `tts` that takes out the formatting."""
    spoken = speakable(text)
    if text_type != TextType.TOKEN and not spoken.strip():
        frame = UnspokenFrame(text, text_type)
        frame.context_id = context_id = tts.create_context_id()
        if tts.audio_context_available(context_id):
            await tts.append_to_audio_context(context_id, frame)
        else:
            await tts.push_frame(frame)
    return spoken or " "  # Pipecat forgets a token that comes to nothing


def announces(frame: AggregatedTextFrame) -> bool:
    return isinstance(frame, UnspokenFrame) or (frame.will_be_spoken and not frame.append_to_context)


@dataclass(slots=True)
class Speech:
    """One TTS context, and what is needed to rebuild its frames."""

    utterance: Utterance[Frame]
    context_id: str | None
    destination: str | None
    channels: int = 1
    zero_pts: int | None = None  # the `pts` that the TTS gives to the start of this context
    sentences: set[int] = field(default_factory=set)  # the ids of their announcements

    def announce(self, frame: AggregatedTextFrame) -> None:
        self.sentences.add(frame.id)
        if frame.will_be_spoken:
            self.utterance.add_cue(frame, after_audio=False)
        self.utterance.add_text(frame.raw_text or frame.text)

    def say(self, frame: TTSTextFrame) -> None:
        """History is written from the words as they are heard; the frame itself is for clients."""
        utterance, text = self.utterance, frame.raw_text or frame.text
        announced = frame.segment_id in self.sentences if frame.segment_id else bool(self.sentences)
        if not announced and (frame.append_to_context or not utterance.remembered):
            (utterance.write if frame.includes_inter_frame_spaces else utterance.add_text)(text)
        # Pipecat sends the words that the TTS did not time in one frame, with a neighbour's time.
        if frame.pts and len(frame.text.split()) == 1:
            utterance.say(text, (frame.pts - (self.zero_pts or 0)) / 1e9)
        else:
            utterance.say(text)
        if frame.pts is None:
            utterance.end_text()
        frame.append_to_context = False
        utterance.add_cue(frame, after_audio=False)
