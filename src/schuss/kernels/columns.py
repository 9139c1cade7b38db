"""A sparse matrix's chosen columns, copied on all threads."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from schuss.aliases import Array, Matrix
from schuss.kernels.bridge import kernel
from schuss.kernels.storage import entries_of, for_kernels
from schuss.kernels.threads import over_rows, parts_for


def sparse_columns(X: Matrix, columns: Array) -> Matrix:
    """X[:, columns], for a CSR matrix."""
    view, rows, index = for_kernels(X), X.shape[0], X.indptr.dtype
    places, starts = np.full(X.shape[1], -1, np.int32), np.zeros(rows + 1, index)
    places[columns] = np.arange(len(columns))
    split = rows, 6 * X.nnz, parts_for(6 * X.nnz)
    over_rows(lambda _, start, stop: _count(view, places, start, stop, starts[1:]), *split)
    np.cumsum(starts, out=starts)
    arrays = np.empty(starts[-1], X.dtype), np.empty(starts[-1], index), starts
    over_rows(lambda _, start, stop: _copy(view, places, start, stop, arrays), *split)
    return sp.csr_array(arrays, shape=(rows, len(columns)))


@kernel
def _count(X: Any, places: Array, start: int, stop: int, counts: Array) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        begin, end = entries_of(X, i)
        count = 0
        for entry in range(begin, end):
            count += places[X[1][entry]] >= 0
        counts[i] = count


@kernel
def _copy(X: Any, places: Array, start: int, stop: int, out: Any) -> None:
    entry, to, end = np.uint64(X[2][start]), np.uint64(out[2][start]), np.uint64(out[2][stop])
    while to < end:  # every entry is written, and only a chosen one stays: no branch to mispredict
        place = places[X[1][entry]]
        out[0][to], out[1][to] = X[0][entry], place
        to += np.uint64(place >= 0)
        entry += np.uint64(1)
