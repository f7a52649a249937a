"""Everything the controller can be told. `t` is seconds since the call began."""

from dataclasses import dataclass, field
from typing import Literal

Preset = Literal["eager", "balanced", "patient"]
Expectation = Literal["speech", "digits", "yes_no"]
Prepared = Literal["nothing", "text", "speech"]
"""How much of a reply the call's services can make in private."""


@dataclass(frozen=True, slots=True)
class SoundStarted:
    """The fast onset: something that may be the caller began `ago_s` ago."""

    t: float
    ago_s: float = 0.0


@dataclass(frozen=True, slots=True)
class SpeechStarted:
    """The sound in progress is speech, which began `ago_s` ago.

    `faint` speech is much quieter than the caller has been. If it grows loud, this is said again.
    """

    t: float
    ago_s: float = 0.0
    faint: bool = False


@dataclass(frozen=True, slots=True)
class SoundStopped:
    """The sound, speech or not, ended `ago_s` ago."""

    t: float
    ago_s: float = 0.0


@dataclass(frozen=True, slots=True)
class Murmur:
    """A sound that began `ago_s` ago has ended. It was too weak to count as speech, but may have been."""

    t: float
    ago_s: float
    like_speech: bool = False  # to Silero, which the frameworks themselves use


@dataclass(frozen=True, slots=True)
class BackgroundSpeech:
    """Faint talk that the detector takes for someone else's. Repeats while it goes on."""

    t: float


@dataclass(frozen=True, slots=True)
class EchoHeard:
    """Sound that fits the agent's own voice, `delay_s` late, is being kept from the detector. Repeats.

    `explains_sound` says that the sound in progress fits it too, as when a loudspeaker is turned on.
    """

    t: float
    delay_s: float = 0.0
    explains_sound: bool = False


@dataclass(frozen=True, slots=True)
class AudioLagging:
    """The caller's audio has been judged only up to `heard_t`. None says that it has caught up."""

    t: float
    heard_t: float | None


@dataclass(frozen=True, slots=True)
class Transcript:
    """An STT result. An interim one replaces the last interim; final ones add up."""

    t: float
    text: str
    final: bool = True
    p_backchannel: float | None = None


@dataclass(frozen=True, slots=True)
class Typed:
    """Words from keys or from the application, which are never judged as speech."""

    t: float
    text: str


@dataclass(frozen=True, slots=True)
class LanguageChanged:
    t: float
    language: str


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
class ReplyEnded:
    """The agent has nothing more to play: it finished, failed, or was cut by the application."""

    t: float


@dataclass(frozen=True, slots=True)
class ToolsRequested:
    """The LLM wants to run tools, and they will start unless the answer is an `Interrupt`."""

    t: float


@dataclass(frozen=True, slots=True)
class ToolStarted:
    """A tool is running. The conversation does not wait for a `background` one."""

    t: float
    call_id: str
    name: str = ""
    background: bool = False
    timeout_s: float = 0.0  # its own limit, which ours does not undercut


@dataclass(frozen=True, slots=True)
class ToolFinished:
    t: float
    call_id: str
    wants_reply: bool = False


@dataclass(frozen=True, slots=True)
class CandidateLost:
    """A speculative candidate can no longer be used: it called a tool, or the context changed."""

    t: float
    generation: int


@dataclass(frozen=True, slots=True)
class WaitLimited:
    """The application's own bounds on the silence that ends a turn."""

    t: float
    least_s: float = 0.0
    most_s: float | None = None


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


VoiceEvent = SoundStarted | SpeechStarted | SoundStopped | Murmur | BackgroundSpeech | EchoHeard
AgentEvent = (
    ReplyStarted | PlaybackStarted | WordHeard | ReplyEnded | ToolsRequested | ToolStarted | ToolFinished
)
Event = (
    VoiceEvent
    | AgentEvent
    | AudioLagging
    | Transcript
    | Typed
    | LanguageChanged
    | Evidence
    | BargeIn
    | CandidateLost
    | WaitLimited
    | PresetChanged
    | Expect
    | Tick
    | CallEnded
)
