"""What a generated call is made of. A script holds no audio, and is the same for every system."""

import hashlib
from dataclasses import dataclass
from typing import Literal

from benchmarks.rig.services import STT, TTS

Flaw = Literal["", "late", "sparse", "bursty", "retracting", "lossy", "non-streaming"]
# The final never comes; it comes seconds late; no new word comes until the phrase is over.
Mishap = Literal["", "lost", "delayed", "stalled"]


@dataclass(frozen=True)
class Phrase:
    """Sound between two pauses, and its transcript."""

    text: str
    files: tuple[str, ...] = ()
    seconds: float | None = None  # for a scripted transcript: how much of the recordings to use
    ending: bool = True  # whether that is their end, which sounds finished, or their beginning
    pause_s: float = 0.0  # before it
    mishap: Mishap = ""


@dataclass(frozen=True)
class Cue:
    """A time against the prompt, as the caller hears it."""

    edge: Literal["start", "end"]
    offset_s: float


@dataclass(frozen=True)
class Aside:
    """Something during or after a prompt that is not a turn. A phantom is an interim with no sound."""

    kind: Literal["acknowledgement", "cough", "phantom", "hello"]
    cue: Cue
    phrase: Phrase


@dataclass(frozen=True)
class Tool:
    """The LLM calls it when the caller's unanswered words hold `trigger`, and no "wait" after it."""

    name: str
    trigger: str
    seconds: float
    preamble: str
    wanted: bool


@dataclass(frozen=True)
class Turn:
    """The agent's prompt, and the caller's turn after or over it."""

    kind: str
    prompt: str
    cue: Cue
    phrases: tuple[Phrase, ...]
    channel: Literal["voice", "keys", "typed"] = "voice"
    protected: bool = False  # the application says the prompt, as a notice that may not be interrupted
    expectation: str | None = None
    aside: Aside | None = None
    tools: tuple[Tool, ...] = ()  # the first that fits is called
    gain_db: float = 0.0
    overload_s: float = 0.0  # how far the audio falls behind the transcripts during this turn


@dataclass(frozen=True)
class Echo:
    room: str
    delay_s: float
    db: float
    transcribed: bool  # if so, the room's STT takes the place of the script's flaws, except for lateness


@dataclass(frozen=True)
class HangUp:
    during: Literal["turn", "reply"]  # the last one
    after_s: float


@dataclass(frozen=True)
class Script:
    seed: int
    turns: tuple[Turn, ...]
    thanks: str  # the reply that comes before a notice
    goodbye: str
    stt: STT
    flaw: Flaw
    tts: TTS
    first_token_s: float
    stateless: bool  # whether the services are of classes that VoiceLight speculates with by default
    rate: int
    level_db: float
    noise: tuple[str, float] | None = None  # a recording, and its level
    echo: Echo | None = None
    hang_up: HangUp | None = None

    @property
    def tools(self) -> list[Tool]:
        return [tool for turn in self.turns for tool in turn.tools]

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(repr(self).encode()).hexdigest()[:16]

    def reply_to(self, index: int) -> str:
        """What the LLM says after a turn, or after its tool. Turn -1 gives the greeting."""
        if index + 1 == len(self.turns):
            return self.goodbye
        following = self.turns[index + 1]
        return self.thanks if following.protected else following.prompt
