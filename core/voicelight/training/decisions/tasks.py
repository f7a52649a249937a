"""What a connector is asked in training, with shuffled letters and reworded questions, and in testing."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from voicelight.decide.engine import Ask
from voicelight.training.decisions.clips import Clip


@dataclass(frozen=True, slots=True)
class Task:
    """The options are the values of `field` in a manifest. The first wording is kept for testing."""

    field: str
    options: tuple[str, ...]
    wordings: tuple[str, ...]

    def clips(self, clips: Sequence[Clip]) -> list[Clip]:
        return [clip for clip in clips if clip.labels.get(self.field) in self.options]


GENDER = Task(
    "gender",
    ("female", "male"),
    (
        "What is the perceived gender of the speaker?",
        "What is the speaker's gender?",
        "Is the voice male or female?",
        "Which gender does the caller sound like?",
        "What gender is the person speaking?",
    ),
)
EMOTION = Task(
    "emotion",
    ("neutral", "happy", "angry", "sad"),
    (
        "What is the speaker's emotional state?",
        "How does the caller feel?",
        "Which emotion is in the voice?",
        "What is the mood of the speaker?",
        "How does the speaker sound?",
    ),
)
CONTENT = Task(
    "text",
    ("yes", "no", "stop"),
    (
        "Which word did the caller say?",
        "What did the caller say?",
        "Which word was said?",
        "What word is used?",
    ),
)
TASKS = {"gender": GENDER, "emotion": EMOTION, "content": CONTENT}

Example = tuple[Clip, Ask, int]  # the last is the place of the right option


class Examples:
    def __init__(self, clips: Sequence[Clip], rng: random.Random) -> None:
        self._rng = rng
        self._labelled = {
            task: by_label
            for task in (GENDER, EMOTION)
            if all(by_label := [[c for c in clips if c.labels.get(task.field) == o] for o in task.options])
        }
        transcribed = [clip for clip in clips if clip.text]
        words, phrases = ([c for c in transcribed if (" " in c.text) == spaced] for spaced in (False, True))
        self._transcribed = [group for group in (words, words, phrases) if group]

    def about_voice(self) -> Example:
        """Every label is drawn equally often."""
        if not self._labelled:
            raise ValueError("answer supervision needs clips with each gender or each emotion")
        task = self._rng.choice(list(self._labelled))
        clip = self._rng.choice(self._rng.choice(self._labelled[task]))
        return self._example(clip, task, task.options, clip.labels[task.field])

    def about_words(self) -> Example:
        """A word of the clip among words of other clips. Single words teach fastest, so are drawn most."""
        if not self._transcribed:
            raise ValueError("distillation needs clips with a text")
        clip, *others = self._rng.choices(self._rng.choice(self._transcribed), k=12)
        said = clip.text.split()
        wrong = dict.fromkeys(self._rng.choice(other.text.split()) for other in others)
        truth = self._rng.choice(said)
        return self._example(clip, CONTENT, [truth, *(word for word in wrong if word not in said)][:3], truth)

    def _example(self, clip: Clip, task: Task, options: Sequence[str], truth: str) -> Example:
        shown = tuple(self._rng.sample(options, len(options)))
        return clip, Ask(self._rng.choice(task.wordings[1:]), shown), shown.index(truth)
