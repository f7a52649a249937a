"""Piper's voices. Piper is GPL-3.0: only the demo extra installs it, and only this file imports it."""

import json
import re
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from piper import PiperConfig, PiperVoice

from voicelight.audio import Samples, resample


class Piper:
    """`voice` is a name in rhasspy/piper-voices, or an .onnx file with its .onnx.json beside it."""

    def __init__(self, voice: str) -> None:
        self.name = voice
        model, config = (_file(voice, suffix) for suffix in ("", ".json"))
        # `PiperVoice.load` would take every core, and the call's audio needs one.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._voice = PiperVoice(
            session=onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"]),
            config=PiperConfig.from_dict(json.loads(config.read_text("utf-8"))),
        )

    def say(self, text: str, rate: int) -> Samples:
        """`text` as audio at `rate`. Blocks; thread-safe."""
        # Piper reads what is between double brackets as phonemes.
        chunks = [chunk.audio_float_array for chunk in self._voice.synthesize(text.replace("[", " "))]
        samples = np.concatenate([np.zeros(0), *chunks], dtype=np.float32)
        # Piper normalises to full scale, and resampling overshoots.
        return resample(samples * np.float32(0.8), self._voice.config.sample_rate, rate)


def _file(voice: str, suffix: str) -> Path:
    if voice.endswith(".onnx"):
        return Path(voice + suffix).resolve(strict=True)
    if not (name := re.fullmatch(r"(([a-z]+)_[A-Z]+)-(\w+)-(\w+)", voice)):
        raise ValueError(f"{voice!r} is neither a Piper voice, such as en_US-john-medium, nor an .onnx file")
    locale, language, speaker, quality = name.groups()
    path = f"{language}/{locale}/{speaker}/{quality}/{voice}.onnx{suffix}"
    return Path(hf_hub_download("rhasspy/piper-voices", path))
