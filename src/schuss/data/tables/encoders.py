"""How one column of a table becomes terms."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from schuss.aliases import Array
from schuss.data.notes import quoted
from schuss.data.tables.chunks import Chunk, Text, as_levels
from schuss.data.tables.dates import read_dates
from schuss.data.tables.levels import LevelFinder, is_number
from schuss.data.tables.spelling import MISSING_NUMBER

MISSING, OTHER = "(missing)", "(other)"
NEUTRAL, _UNSEEN = -1, -2
_AVERAGED = 32  # the neutral value averages this many levels, so that a sparse row stays sparse
_TRUTHS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}

# How many rows met each surprise: (column, a phrase about them) -> count.
Surprises = Counter[tuple[str, str]]


@dataclass(frozen=True)
class NumberEncoder:
    """A number, date or boolean: its value or else `fill`, and perhaps a term that marks the fills."""

    name: str
    kind: str
    fill: float
    indicator: bool = False
    day_first: bool | None = None  # how the training file wrote dates such as 01/02/2024

    @property
    def width(self) -> int:
        return 1 + self.indicator

    @property
    def terms(self) -> list[str]:
        value = f"{self.name}=True" if self.kind == "boolean" else self.name
        return [value, f"{self.name}={MISSING}"] if self.indicator else [value]

    def values(self, chunk: Chunk, surprises: Surprises) -> list[Array]:
        """The values of the terms."""
        values = self._numbers(chunk)
        present = np.isfinite(values)
        if present.all():
            return [values, ~present] if self.indicator else [values]
        chunk.refuse(np.isinf(values), self.name, "contains infinity")
        values = np.where(present, values, self.fill)
        if self.indicator:
            return [values, ~present]
        surprises[self.name, "no value; the training mean was used"] += int((~present).sum())
        return [values]

    def _numbers(self, chunk: Chunk) -> Array:
        column = chunk.columns[self.name]
        expected = "a date" if self.kind == "date" else "a number"
        if not isinstance(column, Text):
            if (column.kind == "date") != (self.kind == "date"):
                chunk.refuse(
                    ~column.missing(), self.name, f"has a {column.kind} where the model expects {expected},"
                )
            return column.values
        texts = [text.strip() for text in column.levels.to_pylist()]
        numbers = (
            self._days(texts) if self.kind == "date" else np.array(list(map(self._number, texts)), float)
        )
        words = np.isnan(numbers) & ~np.array([text.lower() in MISSING_NUMBER for text in texts], dtype=bool)
        if (bad := column.spread(words, False)).any():
            word = texts[column.codes[bad.argmax()]]
            chunk.refuse(bad, self.name, f"has {quoted(word)} where the model expects {expected},")
        return column.spread(numbers, np.nan)

    def _days(self, texts: list[str]) -> Array:
        day_first, month_first = read_dates(pa.array(texts, pa.string()))
        if self.day_first is not None:
            return day_first if self.day_first else month_first
        return np.where(day_first == month_first, day_first, np.nan)

    def _number(self, text: str) -> float:
        if is_number(text):
            return float(text)
        return _TRUTHS.get(text.lower(), np.nan) if self.kind == "boolean" else np.nan


@dataclass(frozen=True)
class LevelEncoder:
    """A text column: a slot for each level, then perhaps one for missing values and one for a pool.

    Every slot but the first has a term, and the first too if the model has no intercept to stand for it.
    A value with no slot is neutral: it gets the average of the commonest slots, weighted by `counts`.
    """

    name: str
    levels: list[str]
    rare: list[str]  # seen in training, but too seldom for a slot each
    missing: str  # "level", "rare" or "unseen"
    pool: bool  # the rare levels share a slot; otherwise they are neutral
    counts: list[int]  # training rows in each slot
    baseline: bool = True

    @property
    def slots(self) -> list[str]:
        return self.levels + [MISSING] * (self.missing == "level") + [OTHER] * self.pool

    @property
    def width(self) -> int:
        return len(self.counts) - self.baseline

    @property
    def terms(self) -> list[str]:
        return [f"{self.name}={slot}" for slot in self.slots[self.baseline :]]

    @cached_property
    def neutral(self) -> tuple[Array, Array]:
        """The slots that make up the neutral value, and their shares."""
        counts = np.array(self.counts, dtype=float)
        slots = np.sort(np.argsort(-counts, kind="stable")[:_AVERAGED])
        return slots, counts[slots] / counts[slots].sum()

    @property
    def _rare_slot(self) -> int:
        return len(self.counts) - 1 if self.pool else NEUTRAL

    @cached_property
    def _finder(self) -> LevelFinder:
        slots = {level: slot for slot, level in enumerate(self.levels)}
        return LevelFinder(slots | dict.fromkeys(self.rare, self._rare_slot))

    def places(self, chunk: Chunk, surprises: Surprises) -> Array:
        """Each row's slot, or NEUTRAL."""
        column = chunk.columns[self.name]
        if not isinstance(column, Text):
            column = as_levels(column)
        missing = {"level": len(self.levels), "rare": self._rare_slot, "unseen": _UNSEEN}[self.missing]
        if len(column.levels) > chunk.rows:  # a few rows of a column with many categories
            used, codes = np.unique(np.append(column.codes, -1), return_inverse=True)
            column = Text(codes[:-1] - 1, column.levels.take(used[1:]))
        found = self._finder.find(column.levels.to_pylist(), missing, _UNSEEN)
        slots = np.array([*found, missing], dtype=np.int32).take(column.codes)
        if (missing == _UNSEEN or _UNSEEN in found) and (unseen := slots == _UNSEEN).any():
            phrase = "a level that training did not see; the average level was used"
            surprises[self.name, phrase] += int(unseen.sum())
            slots[unseen] = NEUTRAL
        return slots

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_finder"}
