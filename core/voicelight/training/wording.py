"""Trains the net in `evidence/wording.py`."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from rich.console import Console
from rich.progress import track
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from voicelight.control.words import ACKNOWLEDGEMENTS, Acknowledgements
from voicelight.evidence.reading import FILLER, Asked
from voicelight.evidence.wording import ASKED, CLASSES, LAST_WORDS, word_class
from voicelight.training.wording_data import (
    BREAK,
    COMMA,
    END,
    WORD,
    Turn,
    corpora,
    feedback_labels,
    overlaps_in,
    read_rows,
)

# A rarer word could be someone's name.
FEWEST_CONVERSATIONS = 10
EPOCHS, BATCH = 8, 128
OPENERS = [
    "yes",
    "yeah",
    "hi",
    "hello",
    "okay",
    "so",
    "well",
    "no",
    "sure",
    "actually",
    "yeah hi",
    "hi there",
]
# Between people these are mostly backchannels, but said to an agent they are turns.
WHOLE_TURNS = ["yes", "yeah", "yep", "no", "nope", "okay", "okay", "sure", "alright", "hello", "right", "mhm"]
_LIST = Acknowledgements(ACKNOWLEDGEMENTS)


class Example(NamedTuple):
    """Labels and their weights are by word, for the end of the turn and for a backchannel."""

    asked: Asked
    words: list[str]
    labels: list[tuple[float, float]]
    weights: list[tuple[float, float]]


class Net(nn.Module):
    def __init__(self, vocabulary: int) -> None:
        super().__init__()
        self.words, self.asked = nn.Embedding(vocabulary, 40), nn.Embedding(len(ASKED), 8)
        nn.init.normal_(self.words.weight, std=0.1)
        nn.init.zeros_(self.asked.weight)
        self.gru, self.out = nn.GRU(48, 80, batch_first=True), nn.Linear(80, 2)

    def forward(self, words: Tensor, asked: Tensor) -> Tensor:
        x = nn.functional.dropout(self.words(words), 0.2, self.training)
        x = torch.cat([x, self.asked(asked)[:, None].expand(-1, words.shape[1], -1)], dim=-1)
        logits: Tensor = self.out(self.gru(x)[0])
        return logits


def vocabulary_of(turns: list[Turn]) -> list[str]:
    used: dict[str, set[str]] = defaultdict(set)
    for turn in turns:
        used[turn.conversation].update(turn.words)
    counts = Counter(word for words in used.values() for word in words)
    common = [word for word, count in counts.items() if count >= FEWEST_CONVERSATIONS]
    return [*CLASSES, *sorted(w for w in common if w in ("a", "i") or (len(w) > 1 and w.isascii()))]


def as_spoken(turn: Turn, rng: random.Random) -> Iterator[Example]:
    """Add the hesitations that typed text lacks, or drop them as many an STT does."""
    pairs = list(zip(turn.words, turn.places, strict=True))
    if rng.random() < 0.12:
        *first, last = rng.choice(OPENERS).split()
        pairs = [*((word, WORD) for word in first), (last, COMMA), *pairs]
    if rng.random() < 0.03:
        *first, last = rng.choice(WHOLE_TURNS).split()
        pairs = [*((word, WORD) for word in first), (last, END)]
    elif rng.random() < 0.2:
        pairs.insert(rng.randrange(len(pairs)), (FILLER, BREAK))
    elif rng.random() < 0.5:
        pairs = [pair for pair in pairs[:-1] if pair[0] != FILLER] + pairs[-1:]
    asked = turn.asked if rng.random() < 0.65 else "unknown"
    # Whoever talks to an agent and says more than an acknowledgement wants the floor.
    claims = turn.asked not in ("unknown", "nothing") and " ".join(turn.words[:6]) not in _LIST
    for end in range(len(pairs), 0, -LAST_WORDS):
        piece = pairs[max(end - LAST_WORDS, 0) : end]
        labels = [(place.end * (word != FILLER), 0.0) for word, place in piece]
        weights = [(place.pause, 0.1 * (claims and place is END and len(pairs) > 2)) for _, place in piece]
        yield Example(asked, [word for word, _ in piece], labels, weights)


def as_overlap(words: list[str], backchannel: bool, rng: random.Random) -> Example:
    words = words[: rng.randint(6, LAST_WORDS)]
    # An interim transcript shows the start of a longer remark, which may be an acknowledgement so far.
    weights = [
        (0.0, 0.1 * (not backchannel and i > 0 and " ".join(words[: i + 1]) not in _LIST))
        for i in range(len(words) - 1)
    ]
    labels = [(0.0, 0.0)] * len(weights)
    return Example(rng.choice(ASKED), words, [*labels, (0, backchannel)], [*weights, (0, 1)])


def train(data: Path, output: Path) -> None:
    rng = random.Random(0)
    torch.manual_seed(0)
    sources = corpora(data, "train").values()
    meetings = [row for path in (data / "dialogue").glob("*.jsonl*") for row in read_rows(path, "train")]
    feedback = feedback_labels([overlap for meeting in meetings for overlap in overlaps_in(meeting)])
    if not feedback:
        raise ValueError(
            f"no corpus in {data / 'dialogue'} has timed dialogue acts to learn backchannels from"
        )
    vocabulary = vocabulary_of([turn for _, turns in sources for turn in turns])
    ids = {word: i for i, word in enumerate(vocabulary)}

    def encode(words: list[str]) -> Tensor:
        # Forgetting a few long words teaches the net to read round names and an STT's mistakes.
        known = [word in ids and (len(word) < 5 or rng.random() > 0.06) for word in words]
        return torch.tensor([ids[w if k else word_class(w)] for w, k in zip(words, known, strict=True)])

    net = Net(len(vocabulary))
    optimiser = torch.optim.AdamW(net.parameters(), weight_decay=0.05, fused=True)
    for epoch in track(range(EPOCHS), "Training", console=Console(stderr=True)):
        turns = [turn for share, turns in sources for turn in turns if rng.random() < share]
        examples = [example for turn in turns for example in as_spoken(turn, rng)]
        examples += [as_overlap(words, backchannel, rng) for words, backchannel in feedback]
        examples.sort(key=lambda example: len(example.words) + 4 * rng.random())
        batches = [examples[i : i + BATCH] for i in range(0, len(examples), BATCH)]
        rng.shuffle(batches)
        for step, batch in enumerate(batches):
            optimiser.param_groups[0]["lr"] = 6e-3 * (1 - (epoch + step / len(batches)) / EPOCHS)
            words = pad_sequence([encode(e.words) for e in batch], batch_first=True)
            labels = pad_sequence(
                [torch.tensor(e.labels, dtype=torch.float) for e in batch], batch_first=True
            )
            weights = pad_sequence(
                [torch.tensor(e.weights, dtype=torch.float) for e in batch], batch_first=True
            )
            logits = net(words, torch.tensor([ASKED.index(e.asked) for e in batch]))
            loss = nn.functional.binary_cross_entropy_with_logits(logits, labels, weights, reduction="sum")
            optimiser.zero_grad()
            (loss / BATCH).backward()
            optimiser.step()
    arrays = {name: value.half().numpy() for name, value in net.state_dict().items()}
    with output.open("wb") as file:
        np.savez_compressed(file, version=1, vocabulary=vocabulary, **arrays)
