"""Whisper on the CPU, for one English utterance at a time."""

import math
from dataclasses import dataclass
from typing import Any

import ctranslate2
import numpy as np
from faster_whisper.feature_extractor import FeatureExtractor
from tokenizers import Tokenizer

from voicelight.audio import SAMPLE_RATE, Samples
from voicelight.speech.converted import converted

FULL_WINDOW_S = 30
# Half the window takes about a third of the time. Whisper needs silence after the speech to know
# that it has ended: with a shorter window or less silence it says the sentence over and over.
SHORT_WINDOW_S = 15
TRAILING_SILENCE_S = 7
MAX_TOKENS_PER_S = 8
MAX_NO_SPEECH = 0.6
MIN_LOG_PROB = -1.0


@dataclass(frozen=True, slots=True)
class _Guess:
    text: str
    log_prob: float
    p_no_speech: float
    ended: bool

    @property
    def confident(self) -> bool:
        return self.ended and self.log_prob >= MIN_LOG_PROB


class Whisper:
    """`model` is the hub name or folder of a Whisper checkpoint in Transformers' format."""

    def __init__(self, model: str = "openai/whisper-tiny", *, threads: int = 1) -> None:
        folder = converted(model)
        self._model = ctranslate2.models.Whisper(str(folder), intra_threads=threads)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._features = FeatureExtractor(feature_size=self._model.n_mels)
        task = ["<|en|>", "<|transcribe|>"] if self._model.is_multilingual else []
        self._prompt = ["<|startoftranscript|>", *task, "<|notimestamps|>"]

    def transcribe(self, samples: Samples) -> str:
        """The words in 16 kHz audio, or "" for silence, coughs and noise. Blocks; thread-safe."""
        parts = []
        while len(samples):
            end = _window_end(samples)
            parts.append(self._transcribe_window(samples[:end]))
            samples = samples[end:]
        return " ".join(filter(None, parts))

    def _transcribe_window(self, samples: Samples) -> str:
        seconds = math.ceil(len(samples) / SAMPLE_RATE)
        window_s = min(max(SHORT_WINDOW_S, seconds + TRAILING_SILENCE_S), FULL_WINDOW_S)
        guess = self._guess(samples, window_s)
        if not guess.confident and guess.p_no_speech <= MAX_NO_SPEECH and window_s < FULL_WINDOW_S:
            guess = self._guess(samples, FULL_WINDOW_S)
        is_speech = guess.confident and guess.p_no_speech <= MAX_NO_SPEECH
        return guess.text if is_speech and any(map(str.isalnum, guess.text)) else ""

    def _generate(self, samples: Samples, window_s: int, **options: object) -> Any:
        padded = np.pad(samples, (0, window_s * SAMPLE_RATE - len(samples)))
        features = np.ascontiguousarray(self._features(padded, padding=0)[None], np.float32)
        view = ctranslate2.StorageView.from_array(features)
        return self._model.generate(view, [self._prompt], beam_size=1, **options)[0]

    def _guess(self, samples: Samples, window_s: int) -> _Guess:
        limit = min(16 + MAX_TOKENS_PER_S * len(samples) // SAMPLE_RATE, 220)
        result = self._generate(
            samples,
            window_s,
            max_length=2 * limit,  # CTranslate2 keeps half of this for a prompt.
            length_penalty=0,
            return_scores=True,
            return_no_speech_prob=True,
        )
        [tokens] = result.sequences_ids
        return _Guess(
            text=self._tokenizer.decode(tokens).strip(),
            log_prob=result.scores[0] / (len(tokens) + 1),
            p_no_speech=result.no_speech_prob,
            ended=len(tokens) < limit,
        )


def _window_end(samples: Samples) -> int:
    """Where to cut audio that is too long for one window: at the quietest moment of its last third."""
    full = FULL_WINDOW_S * SAMPLE_RATE
    if len(samples) <= full:
        return len(samples)
    start, step = full * 2 // 3, SAMPLE_RATE // 5
    energy = np.square(samples[start:full]).reshape(-1, step).sum(axis=1)
    return start + int(energy.argmin()) * step + step // 2
