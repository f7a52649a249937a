"""The shared weights, and the two things that a stream does with them: encode, and decode greedily."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from voicelight.audio import Samples
from voicelight.evidence.adapter import Adapter
from voicelight.evidence.encoder import FRAME
from voicelight.speech.nemotron.network import Network

MODEL = "nvidia/nemotron-speech-streaming-en-0.6b"
TAPS = 4  # evenly spaced: layers 6, 12, 18 and 24 of 24
HOP, HALF_WINDOW = 160, 200
# Two mel frames are computed ahead of each step and dropped, so that those kept see no padding.
MARGIN = 2 * HOP
LONGEST_PASS = 256  # chunks; attention within a pass is quadratic


@dataclass(slots=True)
class State:
    """What the encoder remembers of one stream."""

    audio: Samples  # from MARGIN before the centre of the next mel frame
    cache: Any = None


@dataclass(slots=True)
class Hypothesis:
    """What the decoder remembers of one stream."""

    prediction: Tensor | None = None
    state: Any = None


class Nemotron:
    """Load once, and share between calls. It is also a `StreamingEncoder`, to train an adapter on.

    Args:
        model: A hub name or folder in Transformers' format, or a `.nemo` file.
        adapter: The file of an adapter that was trained on this model at this look-ahead.
        lookahead: In 80 ms frames. Audio is encoded in chunks of one frame more.
        device: For PyTorch. By default the GPU, if there is one.
    """

    def __init__(
        self,
        model: str | Path = MODEL,
        *,
        adapter: str | Path | None = None,
        lookahead: int = 1,
        device: str | None = None,
    ) -> None:
        self.name = str(model)
        self.chunk = FRAME * (lookahead + 1)
        self._device = device or ("cuda" if torch.cuda.is_available() else "cpu")
        self._network = network = _load(self.name, lookahead, self._device)
        self._texts = [re.sub(r"^<.+>$", "", piece or "").replace("▁", " ") for piece in network.pieces]
        sample = torch.cat([weights.detach().flatten()[:256] for weights in network.encoder.parameters()])
        digest = hashlib.sha256(sample.cpu().numpy().tobytes()).hexdigest()[:16]
        self.identity = f"nemotron {digest}, {TAPS} taps, look-ahead {lookahead}"
        self.adapter = Adapter(Path(adapter), self) if adapter else None
        self.encode(np.zeros(self.chunk, np.float32), self.start())  # the first pass is slow

    def start(self) -> State:
        # The model's first chunk is shorter than the rest. Filling it with silence makes every later one
        # end at the newest sample, where it would otherwise leave 67 ms waiting.
        return State(np.zeros(MARGIN + self.chunk - FRAME + HALF_WINDOW, np.float32))

    def step(self, audio: Samples, states: Sequence[State]) -> tuple[Samples, list[State]]:
        return np.stack([self.encode(*stream)[0] for stream in zip(audio, states, strict=True)]), list(states)

    @torch.inference_mode()
    def encode(self, samples: Samples, state: State) -> tuple[Samples, Tensor]:
        """Whole chunks to the adapter's features [frames, taps, width] and the decoder's frames. Blocks."""
        if not len(samples) or len(samples) % self.chunk:
            raise ValueError(f"{len(samples)} samples are not whole chunks of {self.chunk}")
        size = LONGEST_PASS * self.chunk
        passes = [self._pass(samples[at : at + size], state) for at in range(0, len(samples), size)]
        taps, frames = (torch.cat(parts) for parts in zip(*passes, strict=True))
        return taps.cpu().numpy(), frames

    def _pass(self, samples: Samples, state: State) -> tuple[Tensor, Tensor]:
        audio = np.concatenate([state.audio, samples])
        count = (len(audio) - MARGIN - HALF_WINDOW) // HOP + 1
        mel = self._network.mel(torch.from_numpy(audio))[MARGIN // HOP :][:count]
        layers, frames, state.cache = self._network.encode(mel, state.cache)
        state.audio = audio[count * HOP :].copy()
        taps = torch.stack([layers[len(layers) * tap // TAPS - 1] for tap in range(1, TAPS + 1)], dim=1)
        return taps[-len(samples) // FRAME :], frames[-len(samples) // FRAME :]

    @torch.inference_mode()
    def decode(self, frames: Tensor, hypothesis: Hypothesis) -> str:
        """The text that these frames add. A word begins with a space, and may go on in later frames."""
        network, text = self._network, ""
        if hypothesis.prediction is None:
            blank = torch.tensor(network.blank, device=self._device)
            hypothesis.prediction, hypothesis.state = network.predict(blank, None)
        for frame in frames:
            for _ in range(network.max_symbols):
                token = network.joint(frame, hypothesis.prediction).argmax()
                if (index := int(token)) == network.blank:
                    break
                text += self._texts[index]
                hypothesis.prediction, hypothesis.state = network.predict(token, hypothesis.state)
        return text


def _load(model: str, lookahead: int, device: str) -> Network:
    if model.endswith(".nemo"):
        from voicelight.speech.nemotron.archive import ArchiveNetwork

        return ArchiveNetwork(Path(model), lookahead, device)
    from voicelight.speech.nemotron.hub import HubNetwork

    return HubNetwork(model, lookahead, device)
