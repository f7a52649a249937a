"""Teach the causal student what Whisper's encoder hears in both directions.

The teacher hears clean audio, once. The student hears it through a new room and line each time, so it
learns to ignore them. No labels are needed.
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from voicelight.audio import SAMPLE_RATE, Samples
from voicelight.evidence.encoder import CONTEXT, spectra
from voicelight.evidence.ending.smart_turn import MEL
from voicelight.training.augment import Channel, at_level
from voicelight.training.turns.corpus import Clip, progress
from voicelight.training.turns.resumable import optimise
from voicelight.training.turns.student import Student

WINDOW, TOKENS, BATCH = 8 * SAMPLE_RATE, 200, 4
TAUGHT_LAYERS = (1, -1)


def windows_of(clips: list[Clip]) -> Iterator[tuple[str, Samples]]:
    """Each corpus's clips end to end, without their long silences, cut into windows."""
    tapes: dict[str, Samples] = {}
    for clip in progress(clips, "Reading"):
        audio = clip.audio()
        if clip.speech:
            first, last = max(clip.speech[0][0] - 0.3, 0), clip.speech[-1][1] + 0.5
            audio = audio[int(first * SAMPLE_RATE) : int(last * SAMPLE_RATE)]
        tape = np.concatenate([tapes.get(clip.corpus, audio[:0]), at_level(audio, -20).clip(-1, 1)])
        while len(tape) >= WINDOW:
            yield clip.corpus, tape[:WINDOW]
            tape = tape[WINDOW:]
        tapes[clip.corpus] = tape


def power_of(audio: Samples) -> Tensor:
    return torch.from_numpy(spectra(np.pad(audio, ((0, 0), (CONTEXT, 0)))))


@torch.no_grad()
def teacher_states(whisper: Any, audio: Samples) -> Tensor:
    """Whisper's normalised states for the student's own spectra, as [tokens, layers, width]."""
    logs = torch.log10((power_of(audio[None]) @ torch.from_numpy(MEL)).clamp(min=1e-10)).mT
    x = torch.maximum(logs, logs.max() - 8) / 4 + 1
    states = []
    with torch.autocast("cpu", torch.bfloat16):
        # Its own forward insists on 30 s. Its padded convolutions add a frame in front, which is dropped.
        x = functional.gelu(whisper.conv2(functional.gelu(whisper.conv1(x)))).mT[:, 1 : 2 * TOKENS + 1]
        x = x + whisper.embed_positions.weight[: 2 * TOKENS]
        for layer in whisper.layers:
            x = layer(x, None)
            states.append(x[0])
    taught = torch.stack([states[i] for i in TAUGHT_LAYERS], dim=1).float()
    normal = functional.layer_norm(taught, taught.shape[-1:])
    return (normal[::2] + normal[1::2]) / 2


def lessons(whisper: Any, clips: list[Clip], work: Path) -> tuple[list[str], NDArray[Any], NDArray[Any]]:
    """The corpus, audio and teacher's states of each window, kept on disk."""
    index, sounds, states = work / "windows.txt", work / "audio.f16", work / "teacher.f16"
    if not index.exists():
        names = []
        with sounds.open("wb") as sound_file, states.open("wb") as state_file:
            for name, audio in windows_of(clips):
                names.append(name)
                audio.astype(np.float16).tofile(sound_file)
                teacher_states(whisper, audio).half().numpy().tofile(state_file)
        if not names:
            raise ValueError("the train split holds less than 8 s of audio")
        index.write_text("\n".join(names), "utf-8")
    names = index.read_text("utf-8").split("\n")
    shape = len(names), TOKENS, len(TAUGHT_LAYERS), whisper.config.d_model
    audio_map = np.memmap(sounds, np.float16, "r", shape=(len(names), WINDOW))
    return names, audio_map, np.memmap(states, np.float16, "r", shape=shape)


def distil(whisper: Any, clips: list[Clip], channel: Channel, work: Path, steps: int) -> Student:
    names, audio, states = lessons(whisper, clips, work)
    # A small corpus is heard more often than its size alone would have it.
    sizes = Counter(names)
    shares = np.array([sizes[name] ** -0.4 for name in names])
    # Taking out each position's mean removes the absolute position, which the student cannot know.
    sample = torch.tensor(states[:: len(states) // 400 + 1]).float()
    mean = sample.mean(dim=0)
    spread = (sample - mean).flatten(0, 1).std(dim=0) + 0.01
    del sample

    student = Student.like(whisper, 2 * TOKENS)
    readers = nn.ModuleList(nn.Linear(student.width, student.width) for _ in TAUGHT_LAYERS)
    for i, reader in enumerate(readers):
        reader.load_state_dict({"weight": torch.eye(student.width), "bias": -mean[:, i].mean(dim=0)})

    def loss_of(rng: np.random.Generator) -> Tensor:
        chosen = rng.choice(len(names), BATCH, p=shares / shares.sum())
        heard = [
            channel(clean, rng) if rng.random() < 0.6 else clean * 10 ** rng.uniform(-1.2, 0.4)
            for clean in audio[chosen].astype(np.float32)
        ]
        with torch.autocast("cpu", torch.bfloat16):
            outputs, _ = student.tokens(power_of(np.stack(heard)), student.start(BATCH, torch.bfloat16))
            guesses = [
                reader(functional.layer_norm(outputs[layer], (student.width,)))
                for reader, layer in zip(readers, TAUGHT_LAYERS, strict=True)
            ]
        error = (torch.stack(guesses, dim=2) - (torch.from_numpy(states[chosen]) - mean)) / spread
        return error.square().mean(dim=(0, 1, 3)) @ torch.tensor([0.3, 0.7])

    model = nn.ModuleList([student, readers])
    biases = [p for name, p in model.named_parameters() if name.endswith("by_distance")]
    rest = [p for name, p in model.named_parameters() if not name.endswith("by_distance")]
    groups = [{"params": rest, "lr": 4e-4}, {"params": biases, "lr": 2e-2, "weight_decay": 0}]
    optimise(model, groups, loss_of, steps, work / "encoder.safetensors")
    return student
