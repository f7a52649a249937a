"""The one set of options that both plugins take."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from voicelight.control.events import Preset
from voicelight.control.words import ACKNOWLEDGEMENTS

Speculation = Literal["auto", "always", "never"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Config:
    """Options for a call. The defaults work offline on a CPU.

    Attributes:
        preset: How long to wait in a pause before answering.
        language: The caller's language, until the STT reports one.
        acknowledgements: Words and phrases that do not interrupt the agent.
        speculation: "auto" prepares replies early with services known to keep no state.
        bridges: Phrases to say while a slow tool runs. By default our own, in the call's language.
        reply_timeout_s: A reply that makes no progress for this long is given up.
        tool_timeout_s: A tool still running after this long is given up, and cancelled if it may be.
        max_tool_rounds: Tool rounds allowed in answer to one turn.
        answers_wait_s: How long a reply may wait for the answers to the call's `questions`.
        adapter: A file from `voicelight train adapter`, to use in place of the shipped one.
        smart_turn: A Smart Turn ONNX file to use in place of Pipecat's or the model hub's.
        server: The address of a `voicelight serve`. Its token is read from VOICELIGHT_TOKEN.
        event_log: A new file to write the call's events to, or a folder for one file per call.
        log_words: Whether the event log holds what was said.
        log_audio: Whether the caller's audio is saved beside the event log, as a WAV file.
    """

    preset: Preset = "balanced"
    language: str = "en"
    acknowledgements: Collection[str] = ACKNOWLEDGEMENTS
    speculation: Speculation = "auto"
    bridges: Sequence[str] | None = None
    reply_timeout_s: float = 20.0
    tool_timeout_s: float = 30.0
    max_tool_rounds: int = 8
    answers_wait_s: float = 0.0
    adapter: Path | None = None
    smart_turn: Path | None = None
    server: str | None = None
    event_log: Path | str | None = None
    log_words: bool = True
    log_audio: bool = False

    def __post_init__(self) -> None:
        check_choice("preset", self.preset, Preset)
        check_choice("speculation", self.speculation, Speculation)
        for name in ("acknowledgements", "bridges"):
            if isinstance(getattr(self, name), str):
                raise ValueError(f"{name} takes a list of phrases, not one string")
        for name in ("reply_timeout_s", "tool_timeout_s", "max_tool_rounds"):
            if not getattr(self, name) > 0:
                raise ValueError(f"{name} must be positive, not {getattr(self, name)!r}")
        if not 0 <= self.answers_wait_s < self.reply_timeout_s:
            raise ValueError(f"answers_wait_s must be from 0 to reply_timeout_s, not {self.answers_wait_s!r}")
        if self.server is not None and not re.fullmatch(r"https?://[^\s/@?#]+(/[^\s@?#]*)?", self.server):
            raise ValueError(
                "server takes an address like http://host:8790; a token goes in VOICELIGHT_TOKEN"
            )
        if self.log_audio and not self.event_log:
            raise ValueError("log_audio needs event_log, beside which the audio is saved")


def check_choice(name: str, value: str, literal: object) -> None:
    if value not in get_args(literal):
        raise ValueError(f"{name} must be one of {', '.join(get_args(literal))}, not {value!r}")
