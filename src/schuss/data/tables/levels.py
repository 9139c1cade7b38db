"""From the spellings that a column holds to its levels."""

import math
from collections import Counter
from collections.abc import Iterable

from schuss.data.tables.profiles import Tally
from schuss.data.tables.spelling import level_key, tidy


def count_levels(tally: Tally, loose: bool) -> tuple[dict[str, int], int]:
    """Each level's count in sorted order, and how many rows were spelled another way than their level.

    `loose` is for text that people typed: spellings of one level are joined under the commonest.
    """
    pairs = zip(tally.values.to_pylist(), tally.counts.tolist(), strict=True)
    counts: Counter[str] = Counter()
    for text, count in pairs:
        counts[tidy(text) if loose else text] += count
    respelled = 0
    if loose:
        spellings: dict[str, list[str]] = {}
        for text in counts:
            spellings.setdefault(level_key(text), []).append(text)
        clashes = [group for group in spellings.values() if len(group) > 1]
        for group in [] if _case_matters(clashes) else clashes:
            level, *others = sorted(group, key=lambda text: (-counts[text], text))
            moved = sum(counts.pop(text) for text in others)
            counts[level] += moved
            respelled += moved
    return {level: counts[level] for level in in_order(counts)}, respelled


def _case_matters(clashes: list[list[str]]) -> bool:
    """Many short codes such as "a" and "A", or "xB" and "Xb", are a system and no slip."""
    return len(clashes) > 3 and all(len(group[0]) <= 2 for group in clashes)


def in_order(levels: Iterable[str]) -> list[str]:
    """Sorted by value if all are numbers, and otherwise as text."""
    levels = sorted(levels)
    return sorted(levels, key=float) if all(map(is_number, levels)) else levels


def is_number(text: str) -> bool:
    """Whether this is a finite number, written plainly."""
    try:
        return math.isfinite(float(text)) and "_" not in text
    except ValueError:
        return False


class LevelFinder:
    """Finds what a text stands for: by its exact spelling, or else by the one level spelled alike."""

    def __init__(self, meanings: dict[str, int]) -> None:
        self._exact = meanings
        self._alike: dict[str, int | None] | None = None

    def find(self, texts: list[str], missing: int, unknown: int) -> list[int]:
        """The meaning of each text."""
        found = list(map(self._exact.get, texts))
        return [
            self._find_alike(text, missing, unknown) if meaning is None else meaning
            for text, meaning in zip(texts, found, strict=True)
        ]

    def _find_alike(self, text: str, missing: int, unknown: int) -> int:
        if (meaning := self._exact.get(tidy(text))) is not None:
            return meaning
        if self._alike is None:
            alike: dict[str, int | None] = {}
            for level, meaning in self._exact.items():
                key = level_key(level)
                alike[key] = meaning if alike.get(key, meaning) == meaning else None
            self._alike = alike
        key = level_key(text)
        meaning = self._alike.get(key)
        return meaning if meaning is not None else unknown if key else missing
