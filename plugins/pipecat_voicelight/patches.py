"""All that VoiceLight changes on Pipecat's objects, and all that it reads of their private state.

Each is checked as the call starts, so that a change in Pipecat gives an error and not a silent fault.
Each change is undone when the call ends.
"""

import inspect
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from functools import partial
from importlib.metadata import version
from typing import Any

from pipecat.processors.frame_processor import FrameProcessor
from pipecat.serializers.base_serializer import FrameSerializer
from pipecat.serializers.twilio import TwilioFrameSerializer
from pipecat.services.llm_service import LLMService
from pipecat.services.stt_service import STTService
from pipecat.services.tts_service import TTSService
from pipecat.transports.base_output import BaseOutputTransport

# The methods that are wrapped, since Pipecat has no hook for the job, and how many arguments each takes.
_WRAPPED = {
    "_call_event_handler": 2,  # the user aggregator's, to announce only turns that stand
    "push_frame": 2,  # the user aggregator's, to hide a candidate; the LLM's, to read one
    "process_frame": 2,  # the LLM's, to drop a context that its own cancellation has overtaken
    "run_function_calls": 1,  # the LLM's, to hold a tool call
    "_run_function_call": 1,  # and one that is queued behind another, and to see its handler return
    "run_tts": 2,  # the TTS's, to repeat a prepared sentence
    "add_word_timestamps": 2,  # and its times
}


class Patches(ExitStack):
    """`close` undoes them."""

    def wrap(self, owner: FrameProcessor, name: str, wrapper: Callable[..., Any]) -> Callable[..., Any]:
        """Have `wrapper` called in place of a method, with that method first. Returns the method."""
        method: Callable[..., Any] = _read(owner, name)
        try:
            inspect.signature(method).bind(*[None] * _WRAPPED[name])
        except TypeError as error:
            raise _changed(owner, name) from error
        own = vars(owner)
        self.callback(partial(own.__setitem__, name, method) if name in own else partial(own.pop, name))
        own[name] = partial(wrapper, method)
        return method

    def listen(self, owner: FrameProcessor, event: str, handler: Callable[..., Awaitable[None]]) -> None:
        owner.add_event_handler(event, handler)
        self.callback(owner.remove_event_handler, event, handler)

    def transform_text(self, tts: TTSService, transform: Callable[[str, Any], Awaitable[str]]) -> None:
        tts.add_text_transformer(transform)
        self.callback(tts.remove_text_transformer, transform)

    def swap_serializer(self, output: BaseOutputTransport, new: FrameSerializer) -> None:
        """Pipecat's runner replaces any serializer that the user names."""
        self.callback(setattr, _read(output, "_params"), "serializer", serializer(output))
        _read(output, "_params").serializer = new


def serializer(output: BaseOutputTransport) -> FrameSerializer | None:
    return getattr(_read(output, "_params"), "serializer", None)


def twilio_params(stock: TwilioFrameSerializer) -> TwilioFrameSerializer.InputParams:
    params: TwilioFrameSerializer.InputParams = _read(stock, "_params")
    return params


def tool_timeout_s(llm: LLMService[Any], name: str) -> float:
    """The limit that the application has given a tool, if any."""
    item = _read(llm, "_functions").get(name)
    return float((item and item.timeout_secs) or _read(llm, "_function_call_timeout_secs") or 0.0)


def passes_audio(stt: STTService) -> bool:
    return bool(_read(stt, "_audio_passthrough"))


def native_source(output: BaseOutputTransport | None) -> Any:
    """The `rtc.AudioSource` of Pipecat's LiveKit transport, whose queue plays on outside the event loop."""
    # By name, since that transport needs an extra.
    livekit = any(kind.__name__ == "LiveKitOutputTransport" for kind in type(output).__mro__)
    return _read(_read(output, "_client"), "_audio_source") if livekit else None


def _read(owner: object, name: str) -> Any:
    try:
        return getattr(owner, name)
    except AttributeError as error:
        raise _changed(owner, name) from error


def _changed(owner: object, name: str) -> RuntimeError:
    found = f"{type(owner).__name__}.{name} in Pipecat {version('pipecat-ai')}"
    return RuntimeError(f"{found} is not as VoiceLight knows it: upgrade VoiceLight, or use an older Pipecat")
