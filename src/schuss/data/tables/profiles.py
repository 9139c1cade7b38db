"""What all the rows of a table say about its columns. Profiles of chunks add up to the table's."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from schuss.aliases import Array
from schuss.data.notes import quoted
from schuss.data.tables.chunks import Chunk, Column, Text
from schuss.limits import MAX_LEVEL_BYTES, MAX_LEVELS

FEW_ROWS = 10  # a term that rests on fewer rows is apt to separate the classes by chance
MANY_LEVELS = 20


class Tally:
    """Distinct values and their counts. Past the limits on levels, it keeps only the first few."""

    def __init__(self, values: Any, counts: Array, overflowed: bool = False) -> None:
        self.overflowed = overflowed or len(values) > MAX_LEVELS or values.nbytes > MAX_LEVEL_BYTES
        if self.overflowed:
            values, counts = values.take(np.arange(min(len(values), 1000))), counts[:1000].copy()
        self._parts = [(values, counts)]

    @classmethod
    def of(cls, column: Column) -> "Tally":
        """The values that a column holds."""
        if isinstance(column, Text):
            counts = column.counts()
            used = counts > 0
            return cls(column.levels, counts) if used.all() else cls(column.levels.filter(used), counts[used])
        values, counts = np.unique(column.values[~column.missing()], return_counts=True)
        return cls(pa.array(values, pa.float64()), counts)

    def __add__(self, other: "Tally") -> "Tally":
        if self.overflowed or other.overflowed:
            return self if self.overflowed else other
        joined = Tally(*self._parts[0])
        joined._parts = self._parts + other._parts
        # Merging only when the rest outgrows the first part keeps the total work linear.
        sizes = [values.nbytes for values, _ in joined._parts]
        return joined.merged() if sum(sizes[1:]) > sizes[0] else joined

    def merged(self) -> "Tally":
        """The same tally with each value once."""
        values, counts = zip(*self._parts, strict=True)
        if len(values) == 1:
            return self
        encoded = pa.concat_arrays(values).dictionary_encode()
        totals = np.bincount(encoded.indices.to_numpy(), np.concatenate(counts), len(encoded.dictionary))
        return Tally(encoded.dictionary, totals.astype(np.int64))

    @property
    def values(self) -> Any:
        """The values of a merged tally, in Arrow."""
        return self._parts[0][0]

    @property
    def counts(self) -> Array:
        """Their counts."""
        return self._parts[0][1]


@dataclass(slots=True)
class ColumnProfile:
    """One column's kind, and its sum or its levels."""

    name: str
    kind: str
    present: int
    total: float = 0.0
    tally: Tally | None = None
    missing_targets: list[Any] = field(default_factory=list)  # of the first few rows that lack a value

    def __add__(self, other: "ColumnProfile") -> "ColumnProfile":
        tallies = [part.tally for part in (self, other) if part.present and part.tally]
        if self.present and other.present and self.kind != other.kind and len(tallies) < 2:
            raise ValueError(
                f"Column {quoted(self.name)} is of type {self.kind} in one part of the data and of type "
                f"{other.kind} in another. Give it one type, or name it as categorical."
            )
        return ColumnProfile(
            self.name,
            self.kind if self.present else other.kind,
            self.present + other.present,
            self.total + other.total,
            sum(tallies[1:], tallies[0]) if tallies else None,
            (self.missing_targets + other.missing_targets)[:FEW_ROWS],
        )


@dataclass
class Profile:
    """The profiles of a table's columns."""

    rows: int
    columns: list[ColumnProfile]
    single_precision: bool

    def __add__(self, other: "Profile") -> "Profile":
        columns = [a + b for a, b in zip(self.columns, other.columns, strict=True)]
        return Profile(self.rows + other.rows, columns, self.single_precision and other.single_precision)


def profile_of(chunk: Chunk, target: Array | None) -> Profile:
    """The profile of a chunk whose rows have these targets, as numbers."""
    totals: Any = [None] * len(chunk.columns)
    if chunk.matrix is not None and chunk.columns:
        with np.errstate(invalid="ignore", over="ignore"):
            totals = chunk.matrix.sum(axis=0, dtype=float).tolist()
    columns = [
        _column_profile(chunk, name, column, target, total)
        for (name, column), total in zip(chunk.columns.items(), totals, strict=True)
    ]
    single = all(not isinstance(c, Text) and c.values.itemsize == 4 for c in chunk.columns.values())
    return Profile(chunk.rows, columns, single)


def _column_profile(
    chunk: Chunk, name: str, column: Column, target: Array | None, total: float | None
) -> ColumnProfile:
    profile = ColumnProfile(name, column.kind, chunk.rows)
    if isinstance(column, Text):
        profile.tally = Tally.of(column)
        profile.present = int(np.count_nonzero(column.codes >= 0))
    else:
        if total is None:
            with np.errstate(invalid="ignore", over="ignore"):
                total = float(column.values.sum(dtype=float))
        if total - total != 0:
            chunk.refuse(np.isinf(column.values), name, "contains infinity")
            present = column.values[~column.missing()]
            with np.errstate(invalid="ignore", over="ignore"):
                profile.present, total = len(present), float(present.sum(dtype=float))
        profile.total = total
    if profile.present < chunk.rows and target is not None:
        profile.missing_targets = target[np.flatnonzero(column.missing())[:FEW_ROWS]].tolist()
    return profile
