"""What a call leaves behind, as seen from outside the agent. Times are seconds into the call."""

from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal, NamedTuple

from pydantic import TypeAdapter

from benchmarks.rig.ear import HOP_S, Ear, Moment, heard_up_to
from benchmarks.rig.services import Message
from voicelight.training.turns.corpus import joined

MIN_MOMENTS = 3  # fewer, and the ear may have taken a fade for another sentence
RESTART_S = 0.15  # a step back this long is the same sentence begun again
GAP_S = 0.1


class Said(NamedTuple):
    """A phrase of a turn, or with `aside` what came before that turn."""

    turn: int
    start: float
    end: float
    text: str
    due: float  # when its final was due
    aside: bool = False


class Written(NamedTuple):
    """One run of the LLM, whether or not it was used, or a notice from the application."""

    t: float
    text: str
    tool: str | None = None
    protected: bool = False


class HeardWord(NamedTuple):
    text: str
    spare_s: float  # how far past its end the sentence was played: negative if it was not played whole
    audible_s: float  # the same, if the silence after the last sound is not taken as played


class Played(NamedTuple):
    """A sentence at the ear, with all its words from where it was joined."""

    sounds: list[tuple[float, float]]
    words: list[HeardWord]


@dataclass
class Observation:
    fingerprint: str = ""  # of the script
    said: list[Said] = field(default_factory=list)
    transcribed: list[tuple[float, str, bool]] = field(default_factory=list)
    written: list[Written] = field(default_factory=list)
    played: list[Played] = field(default_factory=list)
    history: list[Message] = field(default_factory=list)  # once the call has closed
    stored: list[Message] = field(default_factory=list)  # by an application, from the framework's events
    tools: list[tuple[float, str]] = field(default_factory=list)
    closed_t: float = 0.0
    errors: list[str] = field(default_factory=list)
    failure: Literal["", "crashed", "hung"] = ""
    cpu_s: float = 0.0
    story: str = ""  # for a person: it has VoiceLight's events, so the oracle may not read it


JSON = TypeAdapter(Observation)


def played(ear: Ear) -> list[Played]:
    runs: list[list[Moment]] = []
    for _, group in groupby(ear.moments(), lambda moment: moment.sentence):
        moments = list(group)
        for moment in moments if len(moments) >= MIN_MOMENTS else []:
            last = runs[-1][-1] if runs else None
            if (
                not last
                or last.sentence is not moment.sentence
                or moment.position < last.position - RESTART_S
            ):
                runs.append([])
            runs[-1].append(moment)
    return [_played(run) for run in runs if len(run) >= MIN_MOMENTS]


def _played(run: list[Moment]) -> Played:
    sentence = run[0].sentence
    reached = min(heard_up_to(sentence, run[-1].position), sentence.seconds + 1)
    sounds = joined([[round(m.t, 2), round(m.t + HOP_S, 2)] for m in run], GAP_S)
    # The ear's 10 ms can span a gap in the output, and then has the time from before the gap.
    sounds = [(start, end) for start, end in sounds if end - start > 2.5 * HOP_S] or [tuple(sounds[-1])]
    words = [
        HeardWord(w.text, round(reached - w.end, 2), round(run[-1].position - w.end, 2))
        for w in sentence.words
        if w.end > run[0].position
    ]
    return Played(sounds, words)
