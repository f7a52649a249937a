"""The default engine: Flan-T5 and a sentence encoder, both in int8 on the CPU, and neither tuned.

Flan-T5 reads the question and gives each letter a logit. The sentence encoder says how close the turn is
to each option. They err in different places, so their weighted sum is right more often than either.
"""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain

import ctranslate2
import numpy as np
from tokenizers import Tokenizer

from voicelight.decide.engine import Ask, Floats, Job, Reading, log_softmax
from voicelight.decide.flan import FlanPrompt
from voicelight.decide.meaning import Meaning
from voicelight.decide.questions import MOST_OPTIONS
from voicelight.speech.converted import converted

SHORTLIST = 6  # Flan-T5 sees only this many options: the closest, and any catch-all
TOKENS_PER_PASS = 1_024

# Of Flan-T5's log-probability, the closeness, a constant for "yes" or for a catch-all option, and the
# question's leaning. `python -m benchmarks.decisions weights` fits them.
WEIGHTS = {"choice": (0.7, 14.0, 4.3, 0.0), "yes_no": (1.2, 5.7, -1.3, -0.6), "score": (1.0, 0.0, 0.0, 0.0)}

# Flan-T5 says yes to some questions whatever the turn. Such a leaning shows on these, and is taken off.
PLAIN_TURNS = (
    "What time do you open?",
    "I need some help with my printer.",
    "Can you tell me how tall it is?",
    "I'd like two blue ones.",
)
CLEAR_NO = -1.5  # log odds

# No turn is close in meaning to such an option, however well it fits.
_CATCH_ALL = re.compile(
    r"\b(?:(?:some|any|every)thing (?:else|different)|none of|not listed|no match|out of scope|unrelated)\b"
    r"|^\W*(?:(?:an|any |some )?others?(?: \w+)?|none|neither|unknown|unclear|misc\w*|n/a)\W*(?::|$)",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Features:
    """One row per option, in the order of `WEIGHTS`."""

    values: Floats
    mass: float


class Embedded:
    hears = shares_prefix = False
    width = MOST_OPTIONS

    def __init__(self, model: str) -> None:
        folder = converted(model)
        self.name = model
        # Whole passes side by side, which never wait for one another as the threads of one pass do.
        self._workers = min(os.cpu_count() or 1, 4)
        self._model = ctranslate2.Translator(str(folder), inter_threads=self._workers, intra_threads=1)
        self._prompt = FlanPrompt(Tokenizer.from_file(str(folder / "tokenizer.json")))
        self._meaning = Meaning()
        self._leaning = lru_cache(4_096)(self._measure_leaning)

    def read(self, jobs: Sequence[Job]) -> list[list[Reading]]:
        features = iter(self.features(jobs))
        return [
            [Reading((f := next(features)).values @ np.array(WEIGHTS[ask.kind]), f.mass) for ask in job.asks]
            for job in jobs
        ]

    def features(self, jobs: Sequence[Job]) -> list[Features]:
        """For every ask of every job."""
        rows, plans = [], []
        for job in jobs:
            before, after = self._prompt.prefix(job)
            for ask in job.asks:
                values = self._priors(job.text or "", ask)
                shown = _shortlist(values) if ask.kind == "choice" else np.arange(len(values))
                short = replace(ask, options=tuple(ask.options[i] for i in shown))
                rows.append(before + after + self._prompt.suffix(short))
                plans.append((values, shown, self._prompt.labels(short)))
        features = []
        for (values, shown, labels), log_probs in zip(plans, self._next_token(rows), strict=True):
            values[:, 0] = log_probs[labels].min()
            values[shown, 0] = log_probs[labels]
            features.append(Features(values, min(1.0, float(np.exp(log_probs[labels]).sum()))))
        return features

    def _priors(self, text: str, ask: Ask) -> Floats:
        """The features that need no reading of this turn by Flan-T5."""
        values = np.zeros((len(ask.options), 4))
        if ask.kind == "yes_no":
            [closeness] = self._meaning.closeness(text, [ask.text])
            values[ask.options.index("yes"), 1:] = closeness, 1, self._leaning(ask.text)
        elif ask.kind == "choice":
            values[:, 2] = [bool(_CATCH_ALL.search(option)) for option in ask.options]
            values[:, 1] = self._meaning.closeness(text, ask.options) * (1 - values[:, 2])
        return values

    def _measure_leaning(self, question: str) -> float:
        ask, prompt = Ask(question, ("yes", "no"), "yes_no"), self._prompt
        rows = [[*chain(*prompt.prefix(Job((), turn)), prompt.suffix(ask))] for turn in PLAIN_TURNS]
        yes, no = np.array(self._next_token(rows))[:, prompt.labels(ask)].mean(axis=0)
        return max(0.0, float(yes - no) - CLEAR_NO)

    def _next_token(self, rows: list[list[int]]) -> list[Floats]:
        share = math.ceil(len(rows) / self._workers)
        results = self._model.translate_batch(
            [list(map(self._prompt.tokenizer.id_to_token, row)) for row in rows],
            max_batch_size=max(1, min(share, TOKENS_PER_PASS // max(map(len, rows)))),
            max_input_length=0,
            beam_size=1,
            max_decoding_length=1,
            return_logits_vocab=True,
        )
        return [log_softmax(np.array(result.logits[0][0])) for result in results]


def _shortlist(values: Floats) -> np.typing.NDArray[np.intp]:
    return np.sort(np.argsort(-values[:, 1:].sum(axis=1), kind="stable")[:SHORTLIST])
