"""The products of a tile of rows, for each way in which X is stored. No other kernel knows of storage.

A tile is `count` rows from the `first`, through the list `order` unless that is None, as it must be for X
in Fortran order. Coefficients are
(outputs, columns) and scores (outputs, rows). For sparse X with several outputs, the coefficients may be
in Fortran order with their outputs padded, so that each stored entry touches one run of memory; `spare`
then has room for one row's outputs.
"""

from typing import Any

import numpy as np
from numba.core import types

from schuss.aliases import Array, Matrix
from schuss.kernels.bridge import by_type, helper
from schuss.kernels.products import add_row, combine, dots, prefetch

_ROWS_AHEAD = 8


def for_kernels(X: Matrix) -> Any:
    """X as kernels take it. Unsigned indices spare Numba's test for negative ones."""
    if isinstance(X, np.ndarray):
        return X
    unsigned = np.uint32 if X.indices.itemsize == 4 else np.uint64
    parts = np.asarray(X.data), np.asarray(X.indices).view(unsigned), np.asarray(X.indptr).view(unsigned)
    return tuple(map(np.ascontiguousarray, parts))


def is_sparse(X: Any) -> bool:
    """Whether this Numba type is a CSR matrix."""
    return isinstance(X, types.BaseTuple)


@by_type
def row_at(order: Any, place: Any) -> Any:
    """The number of the row at this place."""
    if order == types.none:
        return lambda order, place: np.uint64(place)
    return lambda order, place: np.uint64(order[np.uint64(place)])


@helper
def outputs_of(z: Array, several: Any) -> int:
    """The number of outputs, which is a constant for the compiler where it is one."""
    return 1 if several is None else len(z)


@by_type
def add_scores(X: Any, order: Any, first: Any, count: Any, W: Any, z: Any, spare: Any, several: Any) -> Any:
    """z[k, i] += X[i] · W[k]"""
    if is_sparse(X):
        return _sparse_scores if W.layout == "C" else _sparse_scores_by_entry
    return _row_scores if X.layout == "C" else _column_scores


@by_type
def add_gradient(X: Any, order: Any, first: Any, count: Any, r: Any, G: Any, spare: Any, several: Any) -> Any:
    """G[k] += Σᵢ r[k, i] · X[i]. For dense X, G's width is padded."""
    if is_sparse(X):
        return _sparse_gradient if G.layout == "C" else _sparse_gradient_by_entry
    return _row_gradient if X.layout == "C" else _column_gradient


def _row_scores(
    X: Array, order: Any, first: int, count: int, W: Array, z: Array, _: Any, several: Any
) -> None:
    row_bytes = X.itemsize * X.shape[1]
    ahead = 4 if order is None else max(4, 4096 // row_bytes)
    while order is None and 0 < ahead * row_bytes < 65_536:
        ahead *= 2
    dots(X, order, first, count, 0, X.shape[1], W, z, several, ahead)


def _row_gradient(
    X: Array, order: Any, first: int, count: int, r: Array, G: Array, _: Any, several: Any
) -> None:
    combine(X, order, first, count, 0, X.shape[1], r, G, several, None)


def _column_scores(
    X: Array, order: Any, first: int, count: int, W: Array, z: Array, _: Any, several: Any
) -> None:
    for column in range(0, X.shape[1], 8):  # few columns at a time, which the processor can follow
        combine(X.T, None, column, min(8, X.shape[1] - column), first, count, W[:, column:], z, several, 8)


def _column_gradient(
    X: Array, order: Any, first: int, count: int, r: Array, G: Array, _: Any, several: Any
) -> None:
    dots(X.T, None, 0, X.shape[1], first, count, r, G, several, None)


@helper
def entries_of(X: Any, row: Any) -> Any:
    """Where a sparse row's entries start and stop."""
    return np.uint64(X[2][row]), np.uint64(X[2][row + np.uint64(1)])


@helper
def prefetch_sparse(X: Any, order: Any, place: int, most: int) -> None:
    """Ask early for a later row of the list, up to this many entries."""
    if order is not None and place + 2 * _ROWS_AHEAD < len(order):
        prefetch(X[2], order[place + 2 * _ROWS_AHEAD])
        start, stop = entries_of(X, row_at(order, place + _ROWS_AHEAD))
        for entry in range(np.int64(start), min(np.int64(stop) + 7, np.int64(start) + most), 8):
            prefetch(X[0], entry)
            prefetch(X[1], entry)


def _sparse_scores(
    X: Any, order: Any, first: int, count: int, W: Array, z: Array, _: Any, several: Any
) -> None:
    values, columns = X[0], X[1]
    for i in range(count):
        prefetch_sparse(X, order, first + i, 64)
        start, stop = entries_of(X, row_at(order, first + i))
        for k in range(outputs_of(z, several)):
            total = 0.0
            for entry in range(start, stop):
                total += values[entry] * W[k, columns[entry]]
            z[k, i] += total


def _sparse_gradient(
    X: Any, order: Any, first: int, count: int, r: Array, G: Array, _: Any, several: Any
) -> None:
    values, columns = X[0], X[1]
    for i in range(count):
        start, stop = entries_of(X, row_at(order, first + i))
        for k in range(outputs_of(r, several)):
            factor = r[k, i]
            for entry in range(start, stop):
                G[k, columns[entry]] += factor * values[entry]


def _sparse_scores_by_entry(
    X: Any, order: Any, first: int, count: int, W: Array, z: Array, spare: Array, _: Any
) -> None:
    for i in range(count):
        start, stop = entries_of(X, row_at(order, first + i))
        for k in range(spare.shape[1]):
            spare[0, k] = 0.0
        combine(W.T, X[1], start, stop - start, 0, len(z), X[0][None, start:stop], spare, None, 8)
        for k in range(len(z)):
            z[k, i] += spare[0, k]


def _sparse_gradient_by_entry(
    X: Any, order: Any, first: int, count: int, r: Array, G: Array, spare: Array, _: Any
) -> None:
    values, columns = X[0], X[1]
    for i in range(count):
        start, stop = entries_of(X, row_at(order, first + i))
        for k in range(len(r)):
            spare[0, k] = r[k, i]
        for entry in range(start, stop):
            add_row(G.T, columns[entry], values[entry], spare, 0)
