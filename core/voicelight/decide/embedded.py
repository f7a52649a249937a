"""The default engine: Flan-T5 in int8, on the CPU."""

from collections.abc import Sequence

import ctranslate2
import numpy as np
from tokenizers import Tokenizer

from voicelight.decide.engine import LETTERS, Job, Reading, from_log_probs, log_softmax
from voicelight.speech.converted import converted


class Embedded:
    hears = False
    width = 10

    def __init__(self, model: str, *, threads: int = 2) -> None:
        folder = converted(model)
        self.name = model
        self._model = ctranslate2.Translator(str(folder), intra_threads=threads)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))

    def read(self, jobs: Sequence[Job]) -> list[list[Reading]]:
        return [self._read(job) for job in jobs]

    def _read(self, job: Job) -> list[Reading]:
        prompts = [
            f'{job.context} The caller said: "{job.text}" {ask.text} '
            + " ".join(f"{letter}. {option}" for letter, option in zip(LETTERS, ask.options, strict=False))
            for ask in job.asks
        ]
        rows = [encoding.tokens for encoding in self._tokenizer.encode_batch(prompts)]
        results = self._model.translate_batch(
            rows, beam_size=1, max_decoding_length=1, return_logits_vocab=True
        )
        letters = [self._tokenizer.token_to_id("▁" + letter) for letter in LETTERS[: self.width]]
        return [
            from_log_probs(log_softmax(np.array(result.logits[0][0]))[letters[: len(ask.options)]])
            for ask, result in zip(job.asks, results, strict=True)
        ]
