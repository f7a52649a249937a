"""Ready-made questions. Each is asked only if it is among a call's `questions`, under any name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from voicelight import audio
from voicelight.decide.questions import Choice, YesNo

WANTS_PERSON = YesNo("Does the caller want to talk to a human agent?")
NEEDS_TOOL = YesNo("Does the caller want something looked up, calculated, booked or changed?")

# These two are asked on a tick, and their answers go to the controller and not to the application.
TURN_STATE = Choice(
    "Has the user finished speaking?",
    {
        "finished": "finished, the assistant can reply",
        "unfinished": "not finished, still talking",
        "backchannel": "just a backchannel, not taking the turn",
        "wait": "hesitating or asking to wait",
    },
)
BARGE_IN = YesNo("Is the user trying to interrupt or take over the conversation?")

OPENER_QUESTION = "What is the caller doing?"
OPENER_RATE = 48_000
LONGEST_OPENER_S = 3.0
NO_OPENER = "none"


@dataclass(frozen=True)
class Openers(Choice):
    """The question that `openers` makes."""

    sounds: Mapping[str, audio.Samples] = field(default_factory=dict, repr=False, compare=False)


def openers(recordings: Mapping[str, str] | Mapping[Path, str], *, abstain_below: float = 0.6) -> Openers:
    """Choose a short recording, such as "Let me check", to play while a slow reply is prepared.

    `recordings` maps each audio file to what the caller is doing when it fits, such as "complaining".
    """
    sounds = {str(path): audio.read(path, OPENER_RATE) for path in recordings}
    for path, samples in sounds.items():
        if (seconds := len(samples) / OPENER_RATE) > LONGEST_OPENER_S:
            raise ValueError(f"{path} lasts {seconds:.1f} s; an opener may last {LONGEST_OPENER_S:g} s")
    options = {str(path): when for path, when in recordings.items()} | {NO_OPENER: "something else"}
    return Openers(OPENER_QUESTION, options, sounds, abstain_below=abstain_below)
