"""Rows of a table with typed columns, before they are encoded."""

import math
import mmap
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from schuss.aliases import Array, Matrix
from schuss.data.notes import quoted

MICROSECONDS_A_DAY = 86_400e6


class Numbers(NamedTuple):
    """Floats, with NaN where missing. A "date" is days since 1970, and a "boolean" is 0 or 1."""

    values: Array
    kind: str = "number"

    def take(self, rows: Array) -> "Numbers":
        return Numbers(self.values[rows], self.kind)

    def copy(self) -> "Numbers":
        return Numbers(self.values.copy(), self.kind)

    def missing(self) -> Array:
        return np.isnan(self.values)


class Text(NamedTuple):
    """Each row's place among the distinct `levels`, an Arrow array of strings; -1 where missing.

    The kind is "category" if the user's own type says that these are levels, and otherwise "text".
    """

    codes: Array
    levels: Any
    kind: str = "text"

    def take(self, rows: Array) -> "Text":
        return Text(self.codes[rows], self.levels, self.kind)

    def copy(self) -> "Text":
        return Text(self.codes.copy(), self.levels, self.kind)

    def missing(self) -> Array:
        return self.codes < 0

    def counts(self) -> Array:
        """How many rows hold each level."""
        return np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:]

    def spread(self, per_level: Any, missing: Any) -> Array:
        """Each row's entry of `per_level`."""
        return np.append(per_level, missing).take(self.codes)


Column: TypeAlias = Numbers | Text


def in_memory(row: int) -> str:
    """The place of a row in a table that has no lines."""
    return f"row {row}"


@dataclass
class Chunk:
    """A run of rows. Features are named `columns`, or else a `matrix`; a table of numbers may have both."""

    rows: int
    columns: dict[str, Column] = field(default_factory=dict)
    matrix: Matrix | None = None
    target: Column | None = None
    weight: Array | None = None
    offset: Array | None = None
    first_row: int = 0
    origin: Callable[[int], str] = in_memory  # names the place of one of the rows that were read
    picked: Array | None = None  # which of those rows these are, if not all
    findings: Any = None  # what the reader noticed, for `sources.add` to join

    def place(self, row: int) -> str:
        """Where the user finds this row."""
        return self.later_place(row)()

    def later_place(self, row: int) -> Callable[[], str]:
        """The same, for a message that may never be shown: to find a line, the file is read again."""
        return partial(self.origin, int(row if self.picked is None else self.picked[row]))

    def starting_at(self, first_row: int) -> "Chunk":
        """The same chunk, once its place among all rows is known."""
        return replace(self, first_row=first_row, findings=None)

    def where(self, keep: Array) -> "Chunk":
        """The rows that `keep` marks."""
        if keep.all():
            return self
        rows = np.flatnonzero(keep)
        return replace(
            self,
            rows=len(rows),
            columns={name: column.take(rows) for name, column in self.columns.items()},
            matrix=None if self.matrix is None or self.columns else self.matrix[rows],
            target=None if self.target is None else self.target.take(rows),
            weight=None if self.weight is None else self.weight[rows],
            offset=None if self.offset is None else self.offset[rows],
            picked=rows if self.picked is None else self.picked[rows],
        )

    def refuse(self, bad: Array, name: str, problem: str) -> None:
        """Raise an error for the first row that `bad` marks, if there is one."""
        if bad.any():
            raise ValueError(f"Column {quoted(name)} {problem} at {self.place(int(bad.argmax()))}.")

    def pack(self) -> None:
        """Copy the doubles into one allocation, which goes back to the system when it is freed."""
        doubles = {name: c for name, c in self.columns.items() if c.kind == "number" and c[0].itemsize == 8}
        if not doubles or not self.rows:
            return
        lines = np.stack([column[0] for column in doubles.values()], out=_mapped((len(doubles), self.rows)))
        self.columns = self.columns | dict(zip(doubles, map(Numbers, lines), strict=True))
        if len(doubles) == len(self.columns):
            self.matrix = lines.T

    def __getstate__(self) -> dict[str, Any]:
        """Columns that are views of the matrix travel and spill as their names alone."""
        return vars(self) if self.matrix is None else vars(self) | {"columns": list(self.columns)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self.matrix is not None:
            lines = self.matrix.T if self.columns else ()
            self.columns = dict(zip(self.columns, map(Numbers, lines), strict=True))


def _mapped(shape: tuple[int, int]) -> Array:
    """Doubles straight from the system. An allocator may keep freed memory, which would double the peak."""
    memory = mmap.mmap(-1, 8 * math.prod(shape), access=mmap.ACCESS_COPY)
    with suppress(AttributeError, OSError):  # where the system has large pages
        memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory).reshape(shape)


def text_of(array: Any, kind: str = "text") -> Text:
    """Any Arrow array as levels."""
    if pa.types.is_floating(array.type):
        array = pc.if_else(pc.is_nan(array), None, array)
    elif pa.types.is_string_view(array.type):
        array = array.cast(pa.large_string())
    encoded = single(array.dictionary_encode())
    levels = encoded.dictionary
    if pa.types.is_boolean(levels.type):
        levels = pc.if_else(levels, "True", "False")
    codes = encoded.indices.cast(pa.int32()) if encoded.indices.type != pa.int32() else encoded.indices
    codes = (codes.fill_null(-1) if codes.null_count else codes).to_numpy()
    levels = levels.cast(pa.large_string())
    if levels.null_count:
        codes = np.where(np.append(flags(levels.is_null()), True)[codes], -1, codes)
        levels = levels.fill_null("")
    return Text(codes, levels, kind)


def as_levels(column: Numbers) -> Text:
    """Numbers as levels."""
    array = pa.array(column.values, from_pandas=True)
    return text_of(array.cast(pa.bool_()) if column.kind == "boolean" else array)


def single(array: Any) -> Any:
    """An Arrow array in one piece."""
    if not isinstance(array, pa.ChunkedArray):
        return array
    return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()


def flags(array: Any) -> Array:
    """An Arrow array of booleans in NumPy, with null as False."""
    return (array.fill_null(False) if array.null_count else array).to_numpy(zero_copy_only=False)


def floats(array: Any) -> Array:
    """An Arrow array of numbers as float64, with null as NaN."""
    if array.type != pa.float64():
        array = array.cast(pa.float64(), safe=False)
    return single(array).to_numpy(zero_copy_only=False)


def days(array: Any) -> Array:
    """Arrow dates, timestamps (in UTC, if they have a zone) or durations as a number of days."""
    unit = pa.duration("us") if pa.types.is_duration(array.type) else pa.timestamp("us")
    return floats(array.cast(unit, safe=False).cast(pa.int64())) / MICROSECONDS_A_DAY
