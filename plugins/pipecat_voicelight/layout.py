"""Checks the pipeline around VoiceLight, and finds the services in it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pipecat.pipeline.pipeline import PipelineSink
from pipecat.processors.aggregators.dtmf_aggregator import DTMFAggregator
from pipecat.processors.audio.vad_processor import VADProcessor
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.services.llm_service import LLMService
from pipecat.services.stt_service import STTService
from pipecat.services.tts_service import TTSService
from pipecat.transports.base_output import BaseOutputTransport
from pipecat.turns.user_turn_processor import UserTurnProcessor

from pipecat_voicelight.patches import passes_audio

RIGHT_LINE = (
    "Pipeline([transport.input(), stt, voice.user(), llm, tts, voice.playout(), "
    "transport.output(), voice.assistant()])"
)

_PLAIN = LLMService | TTSService | BaseOutputTransport | PipelineSink


@dataclass(frozen=True, slots=True)
class Layout:
    keypads: list[DTMFAggregator]
    stts: list[STTService]
    llms: list[LLMService[Any]]
    ttss: list[TTSService]
    output: BaseOutputTransport | None
    plain: bool
    """Whether only services follow the user aggregator, and so no recorder or other listener."""


def inspect(
    pipeline: FrameProcessor, user: FrameProcessor, playout: FrameProcessor, assistant: FrameProcessor
) -> Layout:
    """Raises ValueError, with the line to write, for a pipeline in which a call would go wrong."""
    order = list(_flatten(pipeline))
    for name, processor in (("playout", playout), ("assistant", assistant)):
        if processor not in order:
            raise _wrong(f"voice.{name}() is missing")
    at = order.index(playout)
    before, after = order[:at], order[at + 1 :]
    if user not in before or assistant not in after:
        raise _wrong("voice.playout() must come after voice.user() and before voice.assistant()")
    between = before[before.index(user) :]
    if any(isinstance(p, TTSService) for p in after) or any(
        isinstance(p, BaseOutputTransport) for p in between
    ):
        raise _wrong("voice.playout() must come after the TTS and before transport.output()")
    for processor in order:
        if isinstance(processor, VADProcessor | UserTurnProcessor):
            raise _wrong(f"{processor} would compete with VoiceLight for turns, so remove it")
        if isinstance(processor, STTService) and not passes_audio(processor):
            raise _wrong(f"{processor} keeps the caller's audio from VoiceLight: pass audio_passthrough=True")
        if isinstance(processor, LLMService) and processor.service_metadata_frame().is_realtime_service:
            raise _wrong(
                f"{processor} is a speech-to-speech service, and VoiceLight needs an STT, LLM and TTS"
            )
    return Layout(
        [p for p in before if isinstance(p, DTMFAggregator)],
        [p for p in before if isinstance(p, STTService)],
        [p for p in between if isinstance(p, LLMService)],
        [p for p in between if isinstance(p, TTSService)],
        next((p for p in after if isinstance(p, BaseOutputTransport)), None),
        all(p is assistant or isinstance(p, _PLAIN) for p in (*between[1:], *after)),
    )


def _flatten(processor: FrameProcessor) -> Iterator[FrameProcessor]:
    yield processor
    for inner in processor.processors:
        yield from _flatten(inner)


def _wrong(problem: str) -> ValueError:
    return ValueError(f"{problem}. Use: {RIGHT_LINE}")
