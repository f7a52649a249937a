"""Soft labels for pauses in real speech, from two models that hear only what came before each."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from voicelight.audio import SAMPLE_RATE, Samples
from voicelight.evidence.ending import smart_turn
from voicelight.evidence.runtime import logistic, logit
from voicelight.speech.whisper import Whisper
from voicelight.training.turns.corpus import MIN_PAUSE_S, Clip, progress
from voicelight.training.turns.pauses import heard_before

HEARD_S, WINDOW_S = 4, 10
CLOSING = (".", "?", "!")


class Punctuator(Whisper):
    def p_closing(self, samples: Samples) -> float | None:
        """Whisper's probability of a full stop, question or exclamation mark after the last word."""
        heard = samples[-HEARD_S * SAMPLE_RATE :]
        result = self._generate(heard, WINDOW_S, max_length=64, return_logits_vocab=True)
        [tokens], [steps] = result.sequences_ids, result.logits
        words = [
            i for i, token in enumerate(tokens) if any(map(str.isalnum, self._tokenizer.decode([token])))
        ]
        # With no step after the last word, it ran out of room while repeating itself.
        if not words or words[-1] + 1 >= len(steps) or len(tokens) >= 28:
            return None
        logits = np.asarray(steps[words[-1] + 1], np.float64).ravel()
        odds = np.exp(logits - logits.max())
        return float(odds[[self._tokenizer.token_to_id(mark) for mark in CLOSING]].sum() / odds.sum())


def teach(clips: list[Clip], model: Path, most: int) -> Iterator[Clip]:
    """Every clip, with `taught` filled in for up to `most` pauses of the train split, drawn at random."""
    whisper = Punctuator()
    pauses = [
        (number, i)
        for number, clip in enumerate(clips)
        for i, (start, end) in enumerate(clip.pauses())
        if clip.split == "train" and end - start >= MIN_PAUSE_S
    ]
    chosen = {pauses[i] for i in np.random.default_rng(0).permutation(len(pauses))[:most]}
    for number, clip in enumerate(progress(clips, "Asking the teachers")):
        if asked := [i for i in range(len(clip.speech)) if (number, i) in chosen]:
            audio = clip.audio()
            for i in asked:
                heard = heard_before(audio, clip.speech[i][1], last_pause_s=clip.speech[-1][1])
                answers = [smart_turn.predict(heard, model), whisper.p_closing(heard)]
                # Both are too sure of themselves, and Smart Turn the more so.
                odds = [w * logit(p, 0.01) for w, p in zip((0.3, 0.5), answers, strict=True) if p is not None]
                clip.taught[i] = round(logistic(sum(odds)), 3)
        yield clip.model_copy(update={"file": clip.file.resolve()})
