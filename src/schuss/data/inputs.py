"""The one door for all that users pass as X and y."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from schuss.aliases import Array, Matrix
from schuss.data.arrays import as_matrix, check_length, make_block, per_row
from schuss.data.labels import number_labels
from schuss.data.sources import MemorySource, Source


@dataclass(frozen=True)
class Schema:
    """What a fit learns of its input, and what later input must follow."""

    features: int  # columns of the user's X, before any encoding
    encoding: Any = None  # how a table's columns become terms; None for an array
    classes: Array | None = None
    flat_target: bool = True  # y was a vector, not a matrix


@dataclass(frozen=True)
class Dataset:
    """Rows for a solver, and how they were read."""

    source: Source
    schema: Schema


@contextmanager
def open_dataset(
    X: Any,
    y: Any,
    weight: Any = None,
    offset: Any = None,
    *,
    labelled: bool,
    schema: Schema | None = None,
    classes: Array | None = None,
) -> Iterator[Dataset]:
    """The user's data as a Source, which lives until the block ends.

    `labelled` says that y holds classes. A `schema` is followed; without one it is learned, with these
    `classes` if they are given.
    """
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    matrix = as_matrix(X)
    target = np.asarray(y)
    check_length(target, "y", matrix.shape[0])
    flat_target = target.ndim == 1
    if schema:
        _check_width(matrix, schema)
    if labelled:
        classes, target = number_labels(_as_vector(target), schema.classes if schema else classes)
    source = MemorySource([make_block(matrix, target, weight, offset)])
    yield Dataset(source, schema or Schema(matrix.shape[1], None, classes, flat_target))


def map_rows(X: Any, offset: Any, schema: Schema, work: Callable[[Matrix, Array | None], Array]) -> Any:
    """`work(matrix, offset)` on all rows of X, in order. Its results have one row for each row."""
    matrix = as_matrix(X)
    _check_width(matrix, schema)
    return work(matrix, None if offset is None else per_row(offset, "offset", matrix.shape[0]))


def _check_width(matrix: Matrix, schema: Schema) -> None:
    if matrix.shape[1] != schema.features:
        raise ValueError(
            f"X has {matrix.shape[1]} features, but the model is expecting {schema.features} features as input."
        )


def _as_vector(labels: Array) -> Array:
    if labels.ndim == 1:
        return labels
    if labels.shape[1] != 1:
        raise ValueError(f"y should be a 1d array of labels, but its shape is {labels.shape}.")
    from sklearn.exceptions import DataConversionWarning

    message = "A column-vector y was passed when a 1d array was expected."
    warnings.warn(message, DataConversionWarning, stacklevel=2)
    return labels[:, 0]
