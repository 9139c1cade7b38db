"""The target of a table that comes in chunks: what it holds, and its values as numbers."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from schuss.aliases import Array
from schuss.data.labels import check_classes
from schuss.data.notes import listed, quoted
from schuss.data.tables.chunks import Chunk, Text, as_levels
from schuss.data.tables.levels import LevelFinder, count_levels
from schuss.data.tables.profiles import Tally
from schuss.data.tables.spelling import tidy
from schuss.limits import MAX_CLASSES


@dataclass
class Target:
    """A look at the target over all rows."""

    rows: int  # that have one
    missing: int  # rows that have none, the wholly empty ones aside
    kinds: frozenset[str]
    least: float
    tally: Tally | None  # None once there are too many values for classes
    total: float = 0.0
    nonzero: int = 0
    last: tuple[float, Callable[[], str]] | None = None  # the last row's value and place, if it has a gap
    least_at: Callable[[], str] = str
    loose: bool = False  # spellings of one label are joined

    def __add__(self, other: "Target") -> "Target":
        parts = [part for part in (self, other) if part.rows]
        kinds = self.kinds | other.kinds
        if len(kinds) > 1:
            raise ValueError(
                f"The target is of type {' and '.join(sorted(kinds))} in different parts of the data."
            )
        tallies = [part.tally for part in parts if part.tally]
        tally = _few(sum(tallies[1:], tallies[0]).merged()) if parts and len(tallies) == len(parts) else None
        return Target(
            self.rows + other.rows,
            self.missing + other.missing,
            kinds,
            min(self.least, other.least),
            tally,
            self.total + other.total,
            self.nonzero + other.nonzero,
            other.last if other.rows else self.last,
            other.least_at if other.least < self.least else self.least_at,
        )

    def refuse_totals(self) -> None:
        """Refuse a spreadsheet's row of totals that has no label to give it away."""
        if self.last and self.nonzero > 5 and self.last[0] and math.isclose(2 * self.last[0], self.total):
            raise ValueError(
                f"The row at {self.last[1]()} looks like totals: its target is the sum of those above. "
                "Remove it, or fill its empty cells if it is data."
            )

    @property
    def is_text(self) -> bool:
        return "text" in self.kinds

    @property
    def values(self) -> Array | None:
        """The distinct values in sorted order, or None if they are too many to be classes."""
        if self.tally is None:
            return None
        if self.is_text:
            return np.array(sorted(count_levels(self.tally, self.loose)[0]), dtype=object)
        values = np.sort(self.tally.values.to_numpy())
        whole = (values == np.round(values)).all() and np.abs(values).max() < 2**53
        return values.astype(bool if "boolean" in self.kinds else np.int64 if whole else float)

    @property
    def is_labels(self) -> bool:
        """Whether it is text or has two values, which suggests logistic regression."""
        return self.is_text or (self.tally is not None and len(self.tally.counts) == 2)

    def classes(self) -> Array:
        """The values as a classifier's classes."""
        if (values := self.values) is None:
            raise ValueError(
                f"The target has over {MAX_CLASSES:,} distinct values, which is the limit on classes. "
                f"Is it {'an identifier' if self.is_text else 'continuous, or an identifier'}?"
            )
        check_classes(values)
        return values


def _few(tally: Tally) -> Tally | None:
    return None if tally.overflowed or len(tally.counts) > MAX_CLASSES else tally


def _missing(target: Any) -> Array:
    missing = target.missing()
    return missing if missing.ndim == 1 else missing.any(axis=1)


def look_at_target(chunk: Chunk) -> Target:
    """A chunk's part of the look."""
    target: Any = chunk.target
    missing = _missing(target)
    rows = chunk.rows - int(missing.sum())
    if rows < chunk.rows and chunk.columns:
        missing = missing & ~np.logical_and.reduce([column.missing() for column in chunk.columns.values()])
    if not rows:
        return Target(0, int(missing.sum()), frozenset(), np.inf, None)
    if isinstance(target, Text):
        return Target(rows, int(missing.sum()), frozenset({"text"}), np.nan, _few(Tally.of(target)))
    if (infinite := np.isinf(target.values).reshape(chunk.rows, -1).any(axis=1)).any():
        raise ValueError(f"The target is infinity at {chunk.place(int(infinite.argmax()))}.")
    values = target.values
    look = Target(
        rows, int(missing.sum()), frozenset({target.kind}), float(np.nanmin(values)), _few(Tally.of(target))
    )
    if values.ndim == 1:
        row = chunk.rows - 1 - int(np.isnan(values[::-1]).argmin())
        with np.errstate(over="ignore", invalid="ignore"):
            look.total, look.nonzero = float(np.nansum(values)), int(np.count_nonzero(np.abs(values) > 0))
        if any(column.take(np.array([row])).missing()[0] for column in chunk.columns.values()):
            look.last = float(values[row]), chunk.later_place(row)
        look.least_at = chunk.later_place(int((values == look.least).argmax()))
    return look


def with_target(chunk: Chunk) -> Chunk:
    """The rows that have a target."""
    return chunk.where(~_missing(chunk.target))


class TargetNumbers:
    """Gives a chunk's targets as numbers: their own, or their places among the `classes`."""

    def __init__(self, classes: Array | None) -> None:
        self._classes = classes
        self._labels = [] if classes is None else list(map(str, classes.tolist()))
        tidied = {tidy(label): place for place, label in enumerate(self._labels)}
        self._finder = LevelFinder(tidied | {label: place for place, label in enumerate(self._labels)})

    def __call__(self, chunk: Chunk) -> Array:
        target: Any = chunk.target
        if self._classes is None:
            if isinstance(target, Text):
                raise ValueError(
                    f"The target must hold numbers for this model, but is text: {_label(target, 0)} at "
                    f"{chunk.place(0)}. Logistic regression takes text as classes."
                )
            return target.values
        if not isinstance(target, Text) and self._classes.dtype.kind in "biuf":
            places = _places_among(self._classes, target.values)
        else:
            text = target if isinstance(target, Text) else as_levels(target)
            places = text.spread(np.array(self._finder.find(text.levels.to_pylist(), -1, -1), int), -1)
        if places.min() < 0:
            row = int(places.argmin())
            raise ValueError(
                f"The target has the label {_label(target, row)} at {chunk.place(row)}, "
                f"which is not among the model's classes ({listed(self._labels)})."
            )
        return places.astype(float)


def _places_among(classes: Array, values: Array) -> Array:
    """Each value's place among the classes, or -1."""
    if len(classes) == 2:  # much quicker than a search, and streamed rows come here in every pass
        return (values == classes[0]) + np.int8(2) * (values == classes[1]) - np.int8(1)
    order = np.argsort(classes)
    places = order.take(np.searchsorted(classes[order], values), mode="clip")
    return np.where(classes[places] == values, places, -1)


def _label(target: Any, row: int) -> str:
    return (
        quoted(target.levels[target.codes[row]].as_py())
        if isinstance(target, Text)
        else f"{target.values[row]:g}"
    )
