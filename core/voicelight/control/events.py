"""Everything the controller can be told. `t` is seconds since the call began."""

from dataclasses import dataclass, field
from typing import Literal

Preset = Literal["eager", "balanced", "patient"]
Expectation = Literal["speech", "digits", "yes_no"]


@dataclass(frozen=True, slots=True)
class SoundStarted:
    """The fast onset: something that may be the caller began `ago_s` ago."""

    t: float
    ago_s: float = 0.0


@dataclass(frozen=True, slots=True)
class SpeechStarted:
    """The sound in progress is speech, which began `ago_s` ago."""

    t: float
    ago_s: float = 0.0


@dataclass(frozen=True, slots=True)
class SoundStopped:
    """The sound, speech or not, ended `ago_s` ago."""

    t: float
    ago_s: float = 0.0


@dataclass(frozen=True, slots=True)
class BackgroundSpeech:
    """Someone much quieter than the caller is talking. Repeats while they go on."""

    t: float


@dataclass(frozen=True, slots=True)
class EchoHeard:
    """The agent's own voice is coming back, and is being kept from the detector. Repeats while it does."""

    t: float


@dataclass(frozen=True, slots=True)
class Transcript:
    """An STT result. An interim one replaces the last interim; final ones add up."""

    t: float
    text: str
    final: bool = True
    p_backchannel: float | None = None


@dataclass(frozen=True, slots=True)
class Evidence:
    """The answer to a `Score` command, whose `pause_t` and `text` it repeats."""

    t: float
    pause_t: float
    text: str
    p_end: float
    sources: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class BargeIn:
    """A decider's probability that the speech now going on over the agent claims the floor."""

    t: float
    p: float


@dataclass(frozen=True, slots=True)
class ReplyStarted:
    """The agent is working on something to say. Repeats as a sign of life."""

    t: float


@dataclass(frozen=True, slots=True)
class PlaybackStarted:
    """The first audio of an utterance has left for the caller."""

    t: float
    interruptible: bool = True


@dataclass(frozen=True, slots=True)
class WordHeard:
    """A word of the reply has played whole."""

    t: float
    word: str


@dataclass(frozen=True, slots=True)
class QuestionEnding:
    """Playback has reached the last second of a question."""

    t: float


@dataclass(frozen=True, slots=True)
class ReplyEnded:
    """The agent has nothing more to play: it finished, failed, or was cut by the application."""

    t: float


@dataclass(frozen=True, slots=True)
class ToolStarted:
    """A tool is running. The conversation does not wait for a `background` one."""

    t: float
    call_id: str
    name: str = ""
    background: bool = False


@dataclass(frozen=True, slots=True)
class ToolFinished:
    t: float
    call_id: str


@dataclass(frozen=True, slots=True)
class CandidateLost:
    """A speculative candidate can no longer be used: it called a tool, or the context changed."""

    t: float
    generation: int


@dataclass(frozen=True, slots=True)
class PresetChanged:
    t: float
    preset: Preset


@dataclass(frozen=True, slots=True)
class Expect:
    """The application's hint about the caller's next turn."""

    t: float
    expectation: Expectation


@dataclass(frozen=True, slots=True)
class Tick:
    """Time has reached the controller's deadline."""

    t: float


@dataclass(frozen=True, slots=True)
class CallEnded:
    t: float


VoiceEvent = SoundStarted | SpeechStarted | SoundStopped | BackgroundSpeech | EchoHeard
AgentEvent = (
    ReplyStarted | PlaybackStarted | WordHeard | QuestionEnding | ReplyEnded | ToolStarted | ToolFinished
)
Event = (
    VoiceEvent
    | AgentEvent
    | Transcript
    | Evidence
    | BargeIn
    | CandidateLost
    | PresetChanged
    | Expect
    | Tick
    | CallEnded
)
