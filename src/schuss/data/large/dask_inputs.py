"""Dask arrays and data frames, on a cluster's workers if there is a client and else in this process."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import dask
import numpy as np
import pandas as pd

from schuss.aliases import Array, Matrix
from schuss.data.arrays import as_matrix, check_finite
from schuss.data.datasets import Schema
from schuss.data.inputs import is_dask, map_rows
from schuss.data.large.partitioned import Partitioned
from schuss.data.large.parts import LocalParts, Parts
from schuss.data.large.spill import Store, memory_budget
from schuss.data.tables.chunks import Chunk, Numbers
from schuss.data.tables.frames import chunk_of, column_of
from schuss.data.tables.in_memory import log_exposure
from schuss.kernels.threads import usable_cores

_NAMES = ("y", "sample_weight", "offset")
_CHUNK_CELLS = 4_000_000


def partitioned(
    X: Any, y: Any, weight: Any, offset: Any, labelled: bool, schema: Schema | None
) -> Partitioned:
    """The rows of X with their y, weights and offsets, each of which may be a Dask collection or not."""
    is_frame = hasattr(X, "columns")
    y = y if is_dask(y) or isinstance(y, pd.Series) else np.asarray(y)
    if labelled and y.ndim > 1 and y.shape[1] != 1:
        raise ValueError(f"y should be a 1d array of labels, but it has {y.shape[1]} columns.")
    encoding = schema.encoding if schema else None
    wanted = (encoding.used, encoding.text_columns) if encoding and encoding.indices is None else (None, ())
    make = dask.delayed(partial(_chunks, wanted, labelled), pure=False)
    if is_frame and offset is None and schema and schema.exposure:
        offset = X.map_partitions(_log_exposure, schema.exposure, meta=("offset", float))
    partitions = _aligned(X, dict(zip(_NAMES, (y, weight, offset), strict=True)))
    tasks = [make(number, *parts) for number, parts in enumerate(partitions)]
    dtype = getattr(y, "dtype", None)
    dtype = dtype.categories.dtype if isinstance(dtype, pd.CategoricalDtype) else dtype
    return Partitioned(
        _computed(tasks),
        width=None if is_frame else X.shape[1],
        label_type=dtype if isinstance(dtype, np.dtype) and dtype.kind in "biuf" else None,
        flat_target=y.ndim == 1,
        announce=True,
    )


def _log_exposure(table: pd.DataFrame, name: str) -> pd.Series:
    return pd.Series(log_exposure(table, name), table.index, name="offset")


def _computed(tasks: list[Any]) -> Parts:
    if client := _current_client():
        from schuss.data.large.cluster import ClusterParts

        return ClusterParts.of(client, client.compute(tasks))[0]
    store = Store(memory_budget(None) // 2)
    kept = ((store.keep(chunk), chunk.rows) for chunk in _in_batches(tasks, 4 * usable_cores()))
    return LocalParts.of(kept, store, usable_cores())


def _in_batches(tasks: list[Any], size: int) -> Iterator[Chunk]:
    for start in range(0, len(tasks), size):
        for chunks in dask.compute(*tasks[start : start + size]):
            yield from chunks


def _current_client() -> Any:
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].get_client()
    except ValueError:
        return None


def _aligned(X: Any, others: dict[str, Any]) -> list[tuple[Any, ...]]:
    """For each partition of X: that partition, and those of the others' values that go with its rows."""
    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, but has {X.ndim}.")
    given = {
        name: values for name, values in others.items() if values is not None and not np.isscalar(values)
    }
    if not hasattr(X, "columns"):
        X = X.rechunk({1: -1}) if X.numblocks[1] > 1 else X
    elif all(hasattr(values, "divisions") and values.divisions == X.divisions for values in given.values()):
        # One expression, so that the files are read once and Dask's optimiser cannot part the rows.
        together = X.map_partitions(
            _Together.of,
            *given.values(),
            meta=X._meta,
            enforce_metadata=False,
            transform_divisions=False,
            align_dataframes=False,
            clear_divisions=True,
        )
        pick = dask.delayed(_Together.part, pure=True)
        places = {name: place + 1 for place, name in enumerate(given)}
        return [
            (
                pick(part, 0),
                *(pick(part, places[name]) if name in given else values for name, values in others.items()),
            )
            for part in together.to_delayed()
        ]
    partitions = list(np.ravel(X.to_delayed())) if not hasattr(X, "columns") else X.to_delayed()
    lengths = _lengths(X, partitions)
    columns = [
        _cut(name, values, lengths) if name in given else [values] * len(lengths)
        for name, values in others.items()
    ]
    return list(zip(partitions, *columns, strict=True))


class _Together:
    """Partitions with the same rows, in a form that Dask passes along untouched."""

    def __init__(self, parts: tuple[Any, ...]) -> None:
        self.parts = parts

    @classmethod
    def of(cls, *parts: Any) -> "_Together":
        return cls(parts)

    def part(self, place: int) -> Any:
        return self.parts[place]

    def __sizeof__(self) -> int:
        return sum(part.size * 8 for part in self.parts)


def _lengths(X: Any, partitions: list[Any]) -> tuple[int, ...]:
    if hasattr(X, "chunks") and not np.isnan(X.shape[0]):
        return tuple(X.chunks[0])
    return tuple(dask.compute(*(part.shape[0] for part in partitions)))


def _cut(name: str, values: Any, lengths: tuple[int, ...]) -> list[Any]:
    """The values in runs of these lengths."""
    if hasattr(values, "divisions"):
        plain = values.ndim == 2 or isinstance(values.dtype, np.dtype)
        values = (values if plain else values.astype(object)).to_dask_array(lengths=True)
    elif not is_dask(values):
        values = np.asarray(values)
    elif np.isnan(values.shape[0]):
        values = values.copy().compute_chunk_sizes()
    if values.ndim not in (1, 2) or len(values) != sum(lengths):
        raise ValueError(_mismatch(name, sum(lengths), values.shape))
    if is_dask(values):
        return list(np.ravel(values.rechunk((lengths, *values.shape[1:])).to_delayed()))
    return np.split(values, np.cumsum(lengths)[:-1])


def _mismatch(name: str, rows: int, shape: Any) -> str:
    return f"X and {name} have inconsistent numbers of samples: {rows} rows, and the shape {shape}."


def _row_in(partition: int, first_row: int, row: int) -> str:
    return f"row {first_row + row} of partition {partition}"


def _chunks(wanted: Any, labelled: bool, number: int, X: Any, *others: Any) -> list[Chunk]:
    """A partition as chunks of a size that suits the kernels."""
    rows, columns = X.shape
    arrays = []
    for name, values in zip(_NAMES, others, strict=True):
        if values is not None:
            values = np.full(rows, values) if np.isscalar(values) else values
            if len(values) != rows:
                raise ValueError(f"In partition {number}, {_mismatch(name, rows, values.shape)}")
        arrays.append(values)
    step = max(1024, _CHUNK_CELLS // max(1, columns)) if isinstance(X, pd.DataFrame) else max(1, rows)
    chunks = []
    for start in range(0, rows, step):
        X_part, y, weight, offset = (_rows(values, slice(start, start + step)) for values in (X, *arrays))
        chunk = chunk_of(X_part, *wanted) if isinstance(X, pd.DataFrame) else _matrix_chunk(X_part, y, number)
        chunk.origin, chunk.target = partial(_row_in, number, start), _target(y, labelled)
        chunk.weight, chunk.offset = (
            None if values is None else np.asarray(values, float) for values in (weight, offset)
        )
        chunks.append(chunk)
    return chunks


def _rows(values: Any, rows: slice) -> Any:
    if values is None or (rows.start == 0 and rows.stop >= values.shape[0]):
        return values
    return getattr(values, "iloc", values)[rows]


def _matrix_chunk(X: Any, y: Any, number: int) -> Chunk:
    matrix = as_matrix(X)
    try:
        check_finite(matrix)
        if (missing := np.asarray(pd.isna(y)).reshape(len(y), -1).any(axis=1)).any():
            raise ValueError(f"y contains NaN at row {missing.argmax()}.")
    except ValueError as error:
        raise ValueError(f"In partition {number}, {error}") from None
    return Chunk(matrix.shape[0], matrix=matrix)


def _target(y: Any, labelled: bool) -> Any:
    if y.ndim == 2 and not labelled:
        return Numbers(np.asarray(y, float))
    y = np.asarray(y).ravel() if y.ndim == 2 or isinstance(y.dtype, pd.CategoricalDtype) else y
    column = column_of(y, "y")
    return column_of(y, "y", as_text=True) if column.kind == "date" else column


def map_partitions(X: Any, offset: Any, schema: Schema, work: Callable[[Matrix, Array | None], Array]) -> Any:
    """`work` on the rows of X, as a lazy Dask array with a block for each partition."""
    import dask.array as da

    width = schema.features if schema.encoding is None else schema.encoding.width
    empty = work(np.zeros((1, width)), None)[:0]
    partitions = _aligned(X, {"offset": offset})
    lengths = X.chunks[0] if hasattr(X, "chunks") else [np.nan] * len(partitions)
    run = dask.delayed(partial(_worked, schema, work, empty), pure=False)
    blocks = [
        da.from_delayed(run(*parts), (length, *empty.shape[1:]), meta=empty)
        for parts, length in zip(partitions, lengths, strict=True)
    ]
    return da.concatenate(blocks, allow_unknown_chunksizes=True)


def _worked(schema: Schema, work: Any, empty: Array, X: Any, offset: Any) -> Array:
    return map_rows(X, offset, schema, work) if X.shape[0] else empty
