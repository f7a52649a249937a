"""How close two texts are in meaning, by a small sentence encoder."""

from collections.abc import Sequence
from functools import lru_cache

import ctranslate2
import numpy as np
from tokenizers import Tokenizer

from voicelight.decide.engine import Floats
from voicelight.speech.converted import converted

MODEL = "sentence-transformers/all-MiniLM-L12-v2"
LONGEST = 256  # tokens


class Meaning:
    def __init__(self) -> None:
        folder = converted(MODEL)
        self._model = ctranslate2.Encoder(str(folder), intra_threads=1)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(LONGEST)
        self._tokenizer.encode_special_tokens = True
        # Options come back turn after turn, and a turn only for its own questions.
        self._option, self._turn = lru_cache(8_192)(self._embed), lru_cache(4)(self._embed)

    def closeness(self, text: str, options: Sequence[str]) -> Floats:
        """The cosine between the text and each option."""
        vectors = np.stack([self._option(option.replace("_", " ")) for option in options])
        return np.asarray(vectors @ self._turn(text), np.float64)

    def _embed(self, text: str) -> np.typing.NDArray[np.float32]:
        states = self._model.forward_batch([self._tokenizer.encode(text).ids]).last_hidden_state
        mean = np.array(states)[0].mean(axis=0)
        return np.asarray(mean / np.linalg.norm(mean), np.float32)
