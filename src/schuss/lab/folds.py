"""Cross-validation's folds of rows that are already open, wherever they are stored."""

import threading
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from schuss.aliases import Array
from schuss.data.blocks import Block
from schuss.data.datasets import Dataset
from schuss.data.sources import MemorySource, Source


class Fold:
    """Training rows and held-out ones. They are gathered when first needed, and go with the fold."""

    def __init__(
        self, number: int, dataset: Dataset, spans: dict[int, slice], split: tuple[Array, Array]
    ) -> None:
        self.number, self._dataset, self._spans, self._split = number, dataset, spans, split
        self._lock = threading.Lock()
        self._parts: list[Dataset] = []

    def open(self) -> list[Dataset]:
        """The training rows and the held-out ones."""
        with self._lock:
            if not self._parts:
                self._parts = [replace(self._dataset, source=self._only(rows)) for rows in self._split]
            return self._parts

    def _only(self, rows: Array) -> Source:
        source = self._dataset.source
        if source.whole is not None:
            return MemorySource([source.whole.take(rows)])
        # Blocks on disk or on a cluster are not copied: their other rows get no weight.
        counts = np.bincount(rows, minlength=source.rows)
        counts = counts.astype(np.min_scalar_type(counts.max()))
        return source.map(partial(_counted, {first: counts[span] for first, span in self._spans.items()}))


def check_folds(cv: Any) -> None:
    """Refuse a `cv` that is no count, splitter or list of splits."""
    usable = cv >= 2 if isinstance(cv, Integral) else hasattr(cv, "split") or hasattr(cv, "__iter__")  # type: ignore[operator]
    if not usable or isinstance(cv, str):
        raise ValueError(f"cv must be 2 or more folds, a splitter, or (train, test) pairs, not {cv!r}.")


def split_rows(cv: Any, dataset: Dataset, groups: Any) -> tuple[dict[int, slice], list[tuple[Array, Array]]]:
    """Where each block lies among the rows, and each fold's row numbers, as scikit-learn picks them."""
    firsts, targets = zip(*dataset.source.sum(_first_row_and_target), strict=True)
    edges = np.cumsum([0, *map(len, targets)]).tolist()
    spans = {first: slice(*edges[number : number + 2]) for number, first in enumerate(firsts)}
    y = np.concatenate(targets)
    if groups is not None and len(groups) != len(y):
        raise ValueError(f"groups must have one entry for each of the {len(y):,} rows that have a target.")
    splitter = check_cv(cv, y, classifier=dataset.schema.classes is not None)
    grouping = {} if groups is None else {"groups": groups}
    numbers = np.arange(len(y), dtype=np.min_scalar_type(-len(y)))
    try:
        splits = [
            (numbers[train], numbers[test]) for train, test in splitter.split(y[:, None], y, **grouping)
        ]
    except IndexError as error:
        raise ValueError(f"cv must number the {len(y):,} rows that have a target: {error}.") from None
    if not splits or not all(len(rows) for split in splits for rows in split):
        raise ValueError("cv must give at least one fold, each with training rows and held-out rows.")
    return spans, splits


def _first_row_and_target(block: Block) -> list[tuple[int, Array]]:
    return [(block.first_row, block.y[0].copy())]


def _counted(counts: dict[int, Array], block: Block) -> Block:
    weight = counts[block.first_row].astype(float)
    return replace(block, weight=weight if block.weight is None else weight * block.weight)
