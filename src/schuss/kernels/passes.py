"""Kernels that make one pass over a range of rows. Each adds to the outputs that it is given."""

from typing import Any

import numpy as np

from schuss.aliases import Array
from schuss.kernels.bridge import by_type, kernel
from schuss.kernels.grams import add_rows
from schuss.kernels.storage import add_gradient, entries_of, is_sparse
from schuss.kernels.tiles import add_sums, apply_loss, find_scores, start_work


@kernel
def evaluate(
    loss: Any, X: Any, rows: Any, start: int, stop: int, W: Array, outputs: int,
    G: Any, totals: Array, kept: Array, scratch: Array, spare: Any, several: Any, gram: Any,
) -> None:  # fmt: skip
    """The losses and errors of models of `outputs` outputs each, stacked in W.

    Unless they are empty or None, G gets the gradient and `kept` each row's curvature. `scratch` has a line
    as long as a tile for each of: the scores, the curvatures and the lines of `work`.

    Unless it is None, `gram` is a part of `grams.Sums`, which gets the first output's Hessian. If all of
    W but the intercepts is zero, a NaN in X then shows only in G.
    """
    z, curve, work = scratch[: len(W)], scratch[len(W) :], scratch[2 * len(W) :]
    last, scale = W.shape[1] - 1, 1.0
    if gram is not None:
        scale = 1.0 * np.any(W[:, :last])
    start_work(work)
    for first in range(start, stop, z.shape[1]):
        count = min(z.shape[1], stop - first)
        find_scores(X, rows[2], None, first, count, W, W[:, last], scale, z, spare, several)
        for k in range(0, len(z), outputs):
            apply_loss(loss, rows, None, first, count, z[k : k + outputs], curve, totals[k:], work)
        if G is not None:  # noqa: SIM102  Numba prunes only a bare test
            if G.size:
                add_gradient(X, None, first, count, z, G, spare, several)
                add_sums(z, count, G[:, last], several)
        if gram is not None:
            add_rows(X, None, first, count, curve[0], gram[0], gram[1], gram[2][0])
        for k in range(len(kept)):
            line = kept[k, first:]
            for i in range(count):
                line[i] = curve[k, i]


@kernel
def scores(
    X: Any, offset: Array, start: int, stop: int, W: Array, out: Array, z: Array, spare: Any, several: Any
) -> None:
    """out[k, i − start] = row i's score for output k"""
    for first in range(start, stop, z.shape[1]):
        count = min(z.shape[1], stop - first)
        find_scores(X, offset, None, first, count, W, W[:, W.shape[1] - 1], 1.0, z, spare, several)
        for k in range(len(z)):
            line = out[k, first - start :]
            for i in range(count):
                line[i] = z[k, i]


@kernel
def transposed_product(
    X: Any, r: Array, start: int, stop: int, G: Array, z: Array, spare: Any, several: Any
) -> None:
    """G[k] += Σᵢ r[k, i] · X[i]"""
    for first in range(start, stop, z.shape[1]):
        count = min(z.shape[1], stop - first)
        for k in range(len(z)):
            for i in range(count):
                z[k, i] = r[k, first + i]
        add_gradient(X, None, first, count, z, G, spare, several)


@kernel
def moments(X: Any, h: Array, start: int, stop: int, shift: Array, out: Array) -> None:
    """out[:, j] += Σᵢ hᵢ · (x, x², |x|), where x is X[i, j] − shift[j]. Sparse X shifts what it stores."""
    _add_moments(X, h, start, stop, shift, out)


@by_type
def _add_moments(X: Any, h: Any, start: Any, stop: Any, shift: Any, out: Any) -> Any:
    return _sparse_moments if is_sparse(X) else _row_moments if X.layout == "C" else _column_moments


def _row_moments(X: Array, h: Array, start: int, stop: int, shift: Array, out: Array) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        weight = h[i]
        for j in range(X.shape[1]):
            x = X[i, j] - shift[j]
            out[0, j] += weight * x
            out[1, j] += weight * x * x
            out[2, j] += weight * abs(x)


def _column_moments(X: Array, h: Array, start: int, stop: int, shift: Array, out: Array) -> None:
    for j in range(X.shape[1]):
        total = squares = sizes = 0.0
        for i in range(np.uint64(start), np.uint64(stop)):
            x = X[i, j] - shift[j]
            total += h[i] * x
            squares += h[i] * x * x
            sizes += h[i] * abs(x)
        out[0, j] += total
        out[1, j] += squares
        out[2, j] += sizes


def _sparse_moments(X: Any, h: Array, start: int, stop: int, shift: Array, out: Array) -> None:
    values, columns = X[0], X[1]
    for i in range(np.uint64(start), np.uint64(stop)):
        weight = h[i]
        begin, end = entries_of(X, i)
        for entry in range(begin, end):
            j = columns[entry]
            x = values[entry] - shift[j] if shift.size else np.float64(values[entry])
            out[0, j] += weight * x
            out[1, j] += weight * x * x
            if len(out) > 2:
                out[2, j] += weight * abs(x)


@kernel
def distances(X: Any, start: int, stop: int, centre: Array, inverse: Array, out: Array) -> None:
    """out[i] = Σⱼ inverse[j] · (X[i, j] − centre[j])². Sparse X must have a centre of zero."""
    _find_distances(X, start, stop, centre, inverse, out)


@by_type
def _find_distances(X: Any, start: Any, stop: Any, centre: Any, inverse: Any, out: Any) -> Any:
    return _sparse_distances if is_sparse(X) else _row_distances if X.layout == "C" else _column_distances


def _row_distances(X: Array, start: int, stop: int, centre: Array, inverse: Array, out: Array) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        total = 0.0
        for j in range(X.shape[1]):
            total += inverse[j] * (X[i, j] - centre[j]) ** 2
        out[i] = total


def _column_distances(X: Array, start: int, stop: int, centre: Array, inverse: Array, out: Array) -> None:
    for first in range(start, stop, 2048):
        for j in range(X.shape[1]):
            for i in range(np.uint64(first), np.uint64(min(first + 2048, stop))):
                out[i] = (out[i] if j else 0.0) + inverse[j] * (X[i, j] - centre[j]) ** 2


def _sparse_distances(X: Any, start: int, stop: int, centre: Array, inverse: Array, out: Array) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        begin, end = entries_of(X, i)
        total = 0.0
        for entry in range(begin, end):
            total += inverse[X[1][entry]] * X[0][entry] * X[0][entry]
        out[i] = total
