"""Short labelled clips, as a frozen encoder hears them."""

import hashlib
import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from huggingface_hub import cached_assets_path
from rich.console import Console
from rich.progress import track
from safetensors.torch import load_file
from torch import Tensor

from voicelight import audio
from voicelight.decide.encoder import Encoder
from voicelight.training.jsonl import MANIFEST, read_rows
from voicelight.training.loop import save_whole

LONGEST_S = 4.5
STACK = 16


@dataclass(frozen=True, slots=True)
class Clip:
    """`labels` is the clip's line in its manifest, and `states` is [3, frames, width]."""

    corpus: str
    labels: dict[str, str]
    states: Tensor

    @property
    def text(self) -> str:
        return self.labels.get("text", "")


def encode(corpora: Sequence[Path], split: str, encoder: Encoder, name: str, *, most: int) -> list[Clip]:
    """Up to `most` clips of each clips.jsonl. States are cached by the encoder's `name` and the audio."""
    clips = []
    for folder in corpora:
        lines = [row for row in read_rows(folder / MANIFEST, split) if row["seconds"] <= LONGEST_S]
        lines = random.Random(0).sample(lines, min(most, len(lines)))
        digest = hashlib.sha256(f"{STACK}".encode())
        for line in lines:
            digest.update((folder / line["file"]).read_bytes())
        cache = cached_assets_path("voicelight", "encoder-states", name) / f"{digest.hexdigest()}.safetensors"
        if not cache.exists():
            progress = track(lines, f"Encoding {folder.name}", console=Console(stderr=True), transient=True)
            heard = (encoder(audio.read(folder / line["file"]), STACK)[0] for line in progress)
            save_whole({str(i): states.to(torch.bfloat16) for i, states in enumerate(heard)}, cache)
        states = load_file(cache)
        clips += [Clip(folder.name, line, states[str(i)]) for i, line in enumerate(lines)]
    if not clips:
        raise ValueError(f"the corpora have no clips of up to {LONGEST_S} s in the split {split!r}")
    return clips
