"""Words, and how two sequences of them differ."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple


def words(text: str) -> list[str]:
    """Without case or punctuation. A star before a digit is a word, whether written or spelled out."""
    return re.findall(r"[\w#'-]+", re.sub(r"\*(?=\d)", " star ", text.lower()))


class Edit(NamedTuple):
    """Indices into the two sequences. Only `expected`: a loss. Only `found`: an invention."""

    expected: int | None
    found: int | None


def edits(expected: Sequence[str], found: Sequence[str], optional: Collection[int] = ()) -> list[Edit]:
    """The fewest edits between two sequences, where leaving out an `optional` index is no edit."""
    # A change costs more than a loss or an invention, so that a word which survived is always matched.
    change = 1.9
    row: list[tuple[float, tuple[Edit, ...]]] = [
        (j, tuple(Edit(None, k) for k in range(j))) for j in range(len(found) + 1)
    ]

    def plus(cell, cost: float, edit: Edit):
        return cell[0] + cost, (*cell[1], edit)

    for i, word in enumerate(expected):
        above, row = row, []
        for j, cell in enumerate(above):
            ways = [cell if i in optional else plus(cell, 1, Edit(i, None))]
            if j:
                same = word == found[j - 1]
                ways.append(above[j - 1] if same else plus(above[j - 1], change, Edit(i, j - 1)))
                ways.append(plus(row[-1], 1, Edit(None, j - 1)))
            row.append(min(ways, key=lambda way: way[0]))
    return list(row[-1][1])
