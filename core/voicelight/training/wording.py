"""Trains the net in `evidence/wording/`."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from rich.console import Console
from rich.progress import track
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.optim.lr_scheduler import LambdaLR

from voicelight.control.words import ACKNOWLEDGEMENTS, Acknowledgements
from voicelight.evidence.wording import ASKED, CLASSES, LAST_WORDS, word_class
from voicelight.evidence.wording.reading import FILLER
from voicelight.training.jsonl import read_rows
from voicelight.training.loop import descend
from voicelight.training.wording_data import (
    BREAK,
    COMMA,
    END,
    WORD,
    Turn,
    corpora,
    feedback_labels,
    overlaps_in,
)

# A rarer word could be someone's name.
FEWEST_CONVERSATIONS = 10
# Its word vectors tell the net about words that the corpora rarely use, or never.
PRETRAINED, PRETRAINED_WORDS = "sentence-transformers/all-MiniLM-L6-v2", 12_000
EPOCHS, BATCH = 8, 128
NEXT_WORDS = 200
# A context of their own lets meetings teach grammar, and not their habits of turn-taking.
NOT_A_CALLER = len(ASKED)
OPENERS = "yes, yeah, hi, hello, okay, so, well, no, sure, actually, yeah hi, hi there"
# Between people these are mostly backchannels, but said to an agent they are turns.
WHOLE_TURNS = (
    "yes, yeah, yep, no, nope, okay, okay, okay, sure, alright, hello, hi, right, mhm, i see, got it, "
    "i don't know, i'm not sure, sorry, what, hi there"
)
_LIST = Acknowledgements(ACKNOWLEDGEMENTS)


class Example(NamedTuple):
    """Labels and their weights are by word, for the end of the turn and for a backchannel."""

    context: int
    words: list[str]
    labels: list[tuple[float, float]]
    weights: list[tuple[float, float]]


class Net(nn.Module):
    """A word is a projection of its pretrained vector, plus a vector of its own if it is an everyday one."""

    def __init__(self, pretrained: Tensor, everyday: int) -> None:
        super().__init__()
        self.pretrained, self.everyday = pretrained, everyday
        self.project, self.own = nn.Linear(pretrained.shape[1], 48), nn.Embedding(everyday + 1, 48, everyday)
        self.asked = nn.Embedding(len(ASKED) + 1, 8)
        nn.init.zeros_(self.own.weight)
        nn.init.zeros_(self.asked.weight)
        self.gru, self.out = nn.GRU(56, 112, batch_first=True), nn.Linear(112, 2)
        self.next_word = nn.Linear(112, NEXT_WORDS + 1)

    def embed(self, words: Tensor) -> Tensor:
        vectors: Tensor = self.project(self.pretrained[words]) + self.own(words.clamp(max=self.everyday))
        return vectors

    def forward(self, words: Tensor, asked: Tensor) -> tuple[Tensor, Tensor]:
        x = nn.functional.dropout(self.embed(words), 0.2, self.training)
        states = self.gru(torch.cat([x, self.asked(asked)[:, None].expand(-1, words.shape[1], -1)], dim=-1))[
            0
        ]
        return self.out(states), self.next_word(states)

    def arrays(self) -> dict[str, Any]:
        tensors = {k: v for k, v in self.state_dict().items() if k.startswith(("asked", "gru", "out"))}
        tensors["words.weight"] = self.embed(torch.arange(len(self.pretrained))).detach()
        return {name: tensor.half().numpy() for name, tensor in tensors.items()}


def everyday_words(turns: list[Turn]) -> list[str]:
    """The most widely used first."""
    used: dict[str, set[str]] = defaultdict(set)
    for turn in turns:
        used[turn.conversation].update(turn.words)
    counts = Counter(word for words in used.values() for word in sorted(words))
    common = [word for word, count in counts.most_common() if count >= FEWEST_CONVERSATIONS]
    return [*CLASSES, *(w for w in common if w in ("a", "i") or (len(w) > 1 and w.isascii()))]


def with_vectors(everyday: list[str]) -> tuple[list[str], Tensor]:
    """Add the pretrained model's commonest words, and give each word the mean vector of its pieces."""
    tokenizer = Tokenizer.from_file(hf_hub_download(PRETRAINED, "tokenizer.json"))
    tokenizer.no_padding()
    table = load_file(hf_hub_download(PRETRAINED, "model.safetensors"))["embeddings.word_embeddings.weight"]
    pieces = [tokenizer.id_to_token(i) or "" for i in range(PRETRAINED_WORDS)]
    vocabulary = list(dict.fromkeys([*everyday, *(p for p in pieces if re.fullmatch("[a-z]{2,}", p))]))
    encoded = tokenizer.encode_batch(vocabulary, add_special_tokens=False)
    vectors = torch.stack([table[word.ids].mean(0) for word in encoded])
    vectors -= vectors.mean(0)
    return vocabulary, 4 * nn.functional.normalize(vectors)


def as_spoken(turn: Turn, rng: random.Random) -> Iterator[Example]:
    """Add the hesitations that typed text lacks, or drop them as many an STT does."""
    pairs = list(zip(turn.words, turn.places, strict=True))
    if rng.random() < 0.12:
        *first, last = rng.choice(OPENERS.split(", ")).split()
        pairs = [*((word, WORD) for word in first), (last, COMMA), *pairs]
    if turn.by_caller and rng.random() < 0.06:
        *first, last = rng.choice(WHOLE_TURNS.split(", ")).split()
        pairs = [*((word, WORD) for word in first), (last, END)]
    elif rng.random() < 0.2:
        pairs.insert(rng.randrange(len(pairs)), (FILLER, BREAK))
    elif rng.random() < 0.5:
        pairs = [pair for pair in pairs[:-1] if pair[0] != FILLER] + pairs[-1:]
    asked = turn.asked if rng.random() < 0.65 else "unknown"
    context = ASKED.index(asked) if turn.by_caller else NOT_A_CALLER
    # Whoever talks to an agent and says more than an acknowledgement wants the floor.
    claims = turn.asked not in ("unknown", "nothing") and " ".join(turn.words[:6]) not in _LIST
    for end in range(len(pairs), 0, -LAST_WORDS):
        piece = pairs[max(end - LAST_WORDS, 0) : end]
        labels = [(place.end * (word != FILLER), 0.0) for word, place in piece]
        weights = [(place.pause, 0.1 * (claims and place is END and len(pairs) > 2)) for _, place in piece]
        yield Example(context, [word for word, _ in piece], labels, weights)


def as_overlap(words: list[str], backchannel: bool, rng: random.Random) -> Example:
    words = words[: rng.randint(6, LAST_WORDS)]
    # An interim transcript shows the start of a longer remark, which may be an acknowledgement so far.
    weights = [
        (0.0, 0.1 * (not backchannel and i > 0 and " ".join(words[: i + 1]) not in _LIST))
        for i in range(len(words) - 1)
    ]
    labels = [(0.0, 0.0)] * len(weights)
    return Example(rng.randrange(len(ASKED)), words, [*labels, (0, backchannel)], [*weights, (0, 1)])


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
    everyday = everyday_words([turn for _, turns in sources for turn in turns])
    vocabulary, pretrained = with_vectors(everyday)
    ids = {word: i for i, word in enumerate(vocabulary)}

    def encode(words: list[str]) -> Tensor:
        # Forgetting a few long words teaches the net to read round names and an STT's mistakes.
        known = [word in ids and (len(word) < 5 or rng.random() > 0.06) for word in words]
        return torch.tensor([ids[w if k else word_class(w)] for w, k in zip(words, known, strict=True)])

    def loss_of(batch: list[Example]) -> Tensor:
        words = pad_sequence([encode(e.words) for e in batch], batch_first=True)
        labels = pad_sequence([torch.tensor(e.labels, dtype=torch.float) for e in batch], batch_first=True)
        weights = pad_sequence([torch.tensor(e.weights, dtype=torch.float) for e in batch], batch_first=True)
        logits, guesses = net(words, torch.tensor([e.context for e in batch]))
        loss = nn.functional.binary_cross_entropy_with_logits(logits, labels, weights, reduction="sum")
        # Guessing the next word teaches far more grammar than the one label of each turn does.
        spoken = weights[:, 1:, 0] > 0
        following = words[:, 1:][spoken].clamp(max=NEXT_WORDS)
        loss += 0.03 * nn.functional.cross_entropy(guesses[:, :-1][spoken], following, reduction="sum")
        return loss / BATCH

    net = Net(pretrained, len(everyday))
    optimiser = torch.optim.AdamW(net.parameters(), 6e-3, weight_decay=0.05, fused=True)
    for epoch in track(range(EPOCHS), "Training", console=Console(stderr=True)):
        turns = [turn for share, turns in sources for turn in turns if rng.random() < share]
        examples = [example for turn in turns for example in as_spoken(turn, rng)]
        examples += [as_overlap(words, backchannel, rng) for words, backchannel in feedback]
        examples.sort(key=lambda example: len(example.words) + 4 * rng.random())
        batches = [examples[i : i + BATCH] for i in range(0, len(examples), BATCH)]
        rng.shuffle(batches)
        # The rate falls in one line to 0, but an epoch's length is known only once it is drawn.
        shares = 1 - (epoch + np.arange(len(batches) + 1) / len(batches)) / EPOCHS
        descend(net, LambdaLR(optimiser, shares.item), map(loss_of, batches), max_norm=None)
    with output.open("wb") as file:
        np.savez_compressed(file, version=2, vocabulary=vocabulary, **net.arrays())
