"""Groups the sentences that reached the ear into replies, each with the text that it was written as."""

from dataclasses import dataclass, field
from difflib import SequenceMatcher

from benchmarks.differential.observation import Observation, Played, Written
from benchmarks.differential.text import words

SAME_SENTENCE = 0.7  # the share of a sentence's words that its source must hold


@dataclass
class HeardReply:
    written: Written | None  # None for words of the system's own, such as a bridge
    sentences: list[Played] = field(default_factory=list)
    place: int = 0  # where in the written words the last sentence began

    @property
    def start(self) -> float:
        return self.sentences[0].sounds[0][0]

    @property
    def end(self) -> float:
        return self.sentences[-1].sounds[-1][1]

    @property
    def words(self) -> list[str]:
        """Those that were played whole."""
        return words(
            " ".join(w.text for sentence in self.sentences for w in sentence.words if w.spare_s >= 0)
        )

    def sounds_within(self, start: float, end: float) -> bool:
        return any(max(a, start) < min(b, end) for sentence in self.sentences for a, b in sentence.sounds)


def heard_replies(seen: Observation) -> list[HeardReply]:
    replies: list[HeardReply] = []
    for sentence in seen.played:
        written, place = _source(sentence, seen.written)
        last = replies[-1] if replies else None
        if not (
            written and last and last.written and last.written.text == written.text and place > last.place
        ):
            replies.append(HeardReply(written))
        replies[-1].sentences.append(sentence)
        replies[-1].place = place
    return replies


def _source(sentence: Played, writings: list[Written]) -> tuple[Written | None, int]:
    spoken = words(" ".join(word.text for word in sentence.words))
    for written in reversed(writings):
        if spoken and written.t <= sentence.sounds[0][0]:
            blocks = SequenceMatcher(None, words(written.text), spoken, False).get_matching_blocks()
            if sum(block.size for block in blocks) >= SAME_SENTENCE * len(spoken):
                return written, blocks[0].a
    return None, 0
