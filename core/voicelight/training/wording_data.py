"""Dialogue corpora as the wording model's examples.

Few corpora mark pauses. So every word is an example of going on, weighted by how likely a speaker
is to pause after it, which makes the model's output a probability *given a pause*.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from voicelight.control.words import ACKNOWLEDGEMENTS, Acknowledgements, has_stop_word
from voicelight.evidence.wording.reading import Asked, asked_for, tokens
from voicelight.training.jsonl import Row, read_rows


class Place(NamedTuple):
    """The point after a word."""

    pause: float  # The chance that a speaker pauses here,
    end: float = 0.0  # and that such a pause ends the turn.


WORD, COMMA, BREAK, END, CUT_OFF = Place(0.04), Place(0.15), Place(0.7), Place(1, 1), Place(0)
# A turn that went on after a whole sentence could well have ended there.
MARKS = {"": WORD, ",": COMMA, ".": Place(0.5, 0.25), "!": Place(0.5, 0.25), "?": Place(0.5, 0.6)}
# The share of each corpus that an epoch uses. Meetings are least like calls, and STAR repeats itself.
DIALOGUES = {
    "ami": 0.25,
    "maptask": 0.3,
    "primock57": 1,
    "ccpe": 1,
    "dstc10": 1,
    "star": 0.35,
    "taskmaster4": 1,
}
INTENTS = {"banking77": 1, "clinc150": 0.7}

CALLERS = ("user", "patient")

AMI_FEEDBACK = ("backchannel", "assess", "comment-about-understanding", "be-positive")
_LIST = Acknowledgements(ACKNOWLEDGEMENTS)


@dataclass
class Turn:
    conversation: str
    asked: Asked
    words: list[str]
    places: list[Place]
    by_caller: bool = True  # False for a colleague in a meeting, or a doctor.


@dataclass
class Overlap:
    """What someone said from the moment they began over another speaker, up to their first pause."""

    text: str
    other_text: str
    acts: list[str]


def read_dialogues(path: Path, split: str) -> list[Row]:
    rows = read_rows(path, split)
    for row in rows:
        utterances = row.get("utterances")
        whole = isinstance(utterances, list) and all({"speaker", "text"} <= set(u) for u in utterances)
        if "id" not in row or not whole:
            raise ValueError(f"each dialogue in {path} needs an id, and utterances with a speaker and text")
    return rows


def turn_of(conversation: str, prompt: str, utterances: list[str]) -> Turn:
    turn = Turn(conversation, asked_for(prompt), [], [])
    for utterance in utterances:
        for phrase, mark in re.findall(r"(.+?)([,.?!]+(?:\s+|$)|$)", re.sub(r"<[^>]*>", " ", utterance)):
            if read := tokens(phrase):
                turn.words += read
                turn.places += [WORD] * (len(read) - 1) + [COMMA if ".." in mark else MARKS[mark[:1]]]
        if turn.places and not turn.places[-1].end:
            turn.places[-1] = BREAK
    turn.places[-1:] = [END]
    return turn


def turns_in(dialogue: Row) -> Iterator[Turn]:
    """A listener's acknowledgement ends no turn. An assistant's turns are prompts, and not examples."""
    spoken: list[tuple[str, list[str]]] = []
    two_sided = any(u["speaker"] == "assistant" for u in dialogue["utterances"])
    for utterance in dialogue["utterances"]:
        speaker, text = utterance["speaker"], utterance["text"]
        if spoken and spoken[-1][0] == speaker:
            spoken[-1][1].append(text)
        elif two_sided or not spoken or spoken[-1][1][-1].endswith("?") or text not in _LIST:
            spoken.append((speaker, [text]))
    punctuated = any(texts[-1].endswith(".") for _, texts in spoken)
    prompt = ""
    for speaker, texts in spoken:
        if (
            speaker != "assistant"
            and (turn := turn_of(dialogue["id"], prompt if punctuated else "", texts)).words
        ):
            cut_off = not two_sided and punctuated and not texts[-1].endswith((".", "?", "!"))
            turn.places[-1] = CUT_OFF if cut_off else END
            turn.by_caller = speaker in CALLERS
            yield turn
        prompt = " ".join(texts)


def corpora(data: Path, split: str) -> dict[str, tuple[float, list[Turn]]]:
    """Each corpus's share and turns. `data` holds dialogue/, and may hold intents/ and audio/getgoing/."""
    found: dict[str, tuple[float, list[Turn]]] = {}
    paths = {path.name.split(".")[0]: path for path in sorted((data / "dialogue").glob("*.jsonl*"))}
    if not paths:
        raise ValueError(f"{data / 'dialogue'} holds no .jsonl or .jsonl.gz corpus")
    if (calls := data / "audio/getgoing/calls.jsonl").exists():
        paths["getgoing"] = calls
    for name, path in paths.items():
        found[name] = (
            DIALOGUES.get(name, 1),
            [turn for row in read_dialogues(path, split) for turn in turns_in(row)],
        )
    for path in sorted((data / "intents").glob("*.jsonl*")):
        name = path.name.split(".")[0]
        rows = enumerate(read_rows(path, split))
        turns = [turn_of(f"{name}{i}", "How can I help?", [row["text"]]) for i, row in rows]
        found[name] = INTENTS.get(name, 1), [turn for turn in turns if turn.words]
    return found


def overlaps_in(meeting: Row) -> Iterator[Overlap]:
    utterances = sorted(
        (u for u in meeting["utterances"] if u.get("act") and "start" in u), key=lambda u: u["start"]
    )
    for i, first in enumerate(utterances):
        start, speaker = first["start"], first["speaker"]
        earlier = utterances[max(i - 12, 0) : i]
        others = [u for u in earlier if u["speaker"] != speaker and u["end"] > start]
        if not others or any(u["speaker"] == speaker and u["end"] > start - 0.5 for u in earlier):
            continue
        spurt = [first]
        for later in utterances[i + 1 : i + 12]:
            if later["speaker"] == speaker and later["start"] < spurt[-1]["end"] + 0.3:
                spurt.append(later)
        other = max(others, key=lambda u: u["end"])
        heard = " ".join(word for _, end, word in other.get("words", []) if end <= start)
        text = " ".join(u["text"] for u in spurt)
        if tokens(text):
            yield Overlap(text, heard, [u["act"] for u in spurt])


def feedback_labels(overlaps: list[Overlap]) -> list[tuple[list[str], bool]]:
    """For training, brief agreement in a backchannel's words counts as a backchannel."""
    usual = {word for o in overlaps if set(o.acts) == {"backchannel"} for word in tokens(o.text)}
    vocabulary = (usual | set(tokens(" ".join(ACKNOWLEDGEMENTS)))) - {"not", "don't"}
    labels = []
    for overlap in overlaps:
        read = tokens(overlap.text)
        brief = len(read) <= 5 and vocabulary.issuperset(read) and not has_stop_word(overlap.text)
        if not brief or not {"fragment", "other"}.intersection(overlap.acts):
            labels.append((read, brief and set(overlap.acts) <= set(AMI_FEEDBACK)))
    return labels
