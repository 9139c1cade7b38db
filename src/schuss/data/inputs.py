"""The one door for all that users pass as X and y."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np

from schuss.aliases import Array, Matrix
from schuss.data.arrays import as_matrix, check_length, make_block, per_row
from schuss.data.datasets import Dataset, Schema, check_features
from schuss.data.labels import number_labels
from schuss.data.sources import MemorySource

__all__ = ["Dataset", "Scanned", "Schema", "is_dask", "is_table", "map_rows", "open_dataset"]

Work = Callable[[Matrix, Array | None], Array]


class Scanned(ABC):
    """Data that brings its own target, weights and offsets."""

    @abstractmethod
    def dataset(
        self, labelled: bool, schema: Schema | None, classes: Array | None, intercept: bool
    ) -> AbstractContextManager[Dataset]:
        """What `open_dataset` gives."""

    @abstractmethod
    def map_chunks(self, schema: Schema, work: Work) -> Iterator[Any]:
        """`work(matrix, offset)` on the encoded rows, a chunk at a time."""


def is_dask(X: Any) -> bool:
    """Whether X is a Dask collection."""
    return hasattr(type(X), "__dask_graph__")


def is_table(X: Any) -> bool:
    """Whether X is a pandas, Polars or Arrow table."""
    return (hasattr(type(X), "columns") or hasattr(type(X), "read_next_batch")) and not is_dask(X)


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
    intercept: bool = True,
) -> Iterator[Dataset]:
    """The user's data as a Source, which lives until the block ends.

    `labelled` says that y holds classes. A `schema` is followed; without one it is learned, with these
    `classes` if they are given. With no `intercept`, a table's first text column keeps its baseline level.
    """
    if isinstance(X, Scanned):
        if y is not None or weight is not None or offset is not None:
            raise ValueError(
                "A scan brings its own y, weights and offsets: name them with target=, weight= and exposure=."
            )
        with X.dataset(labelled, schema, classes, intercept) as dataset:
            yield dataset
    elif y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    elif is_dask(X):
        from schuss.data.large.dask_inputs import partitioned

        yield partitioned(X, y, weight, offset, labelled, schema).dataset(
            labelled, schema, classes, intercept
        )
    else:
        yield _in_memory(X, y, weight, offset, labelled, schema, classes, intercept)


def _in_memory(
    X: Any,
    y: Any,
    weight: Any,
    offset: Any,
    labelled: bool,
    schema: Schema | None,
    classes: Array | None,
    intercept: bool,
) -> Dataset:
    target = np.asarray(y)
    chunk, offset = _read_table(X, schema), _offset_for(X, offset, schema)
    matrix = as_matrix(X) if chunk is None else None
    check_length(target, "y", chunk.rows if matrix is None else matrix.shape[0])
    flat_target = target.ndim == 1
    notes: list[str] = []
    if matrix is None:
        from schuss.data.tables import in_memory as tables

        chunk, target, weight, offset, notes = tables.drop_missing_targets(chunk, target, weight, offset)
    elif schema:
        check_features(matrix.shape[1], schema)
    if labelled:
        classes, target = number_labels(_as_vector(target), schema.classes if schema else classes)
    if matrix is None and schema:
        matrix = tables.encode(chunk, schema.encoding)
    elif matrix is None:
        encoding = tables.learn_table(
            chunk, target, len(classes) if labelled and classes is not None else 0, intercept, notes
        )
        matrix = encoding.transform(chunk)[0]
        schema = Schema(len(encoding.names), encoding, classes, flat_target)
    source = MemorySource([make_block(matrix, target, weight, offset)])
    return Dataset(source, schema or Schema(matrix.shape[1], None, classes, flat_target), notes)


def _read_table(X: Any, schema: Schema | None) -> Any:
    """X as a chunk, or None if it is to be taken as a matrix."""
    encoding = schema.encoding if schema else None
    if encoding is None or encoding.indices is not None:
        if schema or not is_table(X):
            return None
    elif encoding.plain and not is_table(X):
        return None
    from schuss.data.tables.in_memory import read_table

    return read_table(X, encoding)


def _offset_for(X: Any, offset: Any, schema: Schema | None) -> Any:
    """The given offset, or else that of the table's exposure column, if the model was fitted with one."""
    if offset is not None or schema is None or schema.exposure is None or not is_table(X):
        return offset
    from schuss.data.tables.in_memory import log_exposure

    return log_exposure(X, schema.exposure)


def map_rows(X: Any, offset: Any, schema: Schema, work: Work) -> Any:
    """`work(matrix, offset)` on all rows of X, in order. Its results have one row for each row.

    For a Dask collection, the result is a lazy Dask array.
    """
    if type(X) is not np.ndarray:
        if isinstance(X, Scanned):
            if offset is not None:
                raise ValueError("A scan brings its own offsets: name the column with exposure=.")
            results = list(X.map_chunks(schema, work))
            if not results:
                raise ValueError("The table has no rows.")
            return np.concatenate(results)
        if is_dask(X):
            from schuss.data.large.dask_inputs import map_partitions

            return map_partitions(X, offset, schema, work)
    if (chunk := _read_table(X, schema)) is None:
        matrix = as_matrix(X)
        check_features(matrix.shape[1], schema)
    else:
        from schuss.data.tables.in_memory import encode

        matrix, offset = encode(chunk, schema.encoding), _offset_for(X, offset, schema)
    return work(matrix, None if offset is None else per_row(offset, "offset", matrix.shape[0]))


def _as_vector(labels: Array) -> Array:
    if labels.ndim == 1:
        return labels
    if labels.shape[1] != 1:
        raise ValueError(f"y should be a 1d array of labels, but its shape is {labels.shape}.")
    from sklearn.exceptions import DataConversionWarning

    message = "A column-vector y was passed when a 1d array was expected."
    warnings.warn(message, DataConversionWarning, stacklevel=2)
    return labels[:, 0]
