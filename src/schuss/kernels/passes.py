"""Kernels that make one pass over a range of rows. Each adds to the outputs that it is given."""

from typing import Any

import numpy as np

from schuss.aliases import Array
from schuss.kernels.bridge import by_type, kernel
from schuss.kernels.storage import add_gradient, entries_of, is_sparse
from schuss.kernels.tiles import add_sums, apply_loss, find_scores


@kernel
def evaluate(
    loss: Any, X: Any, rows: Any, start: int, stop: int, W: Array, intercept: Array, outputs: int,
    G: Array, G_intercept: Array, totals: Array, kept: Array, tiles: Array, work: Array, spare: Array, several: Any,
) -> None:  # fmt: skip
    """The losses and errors of models of `outputs` outputs each, stacked in W.

    Unless they are empty, G gets the gradient and `kept` each row's curvature.
    """
    z, curve = tiles[0], tiles[1]
    for first in range(start, stop, z.shape[1]):
        count = min(z.shape[1], stop - first)
        find_scores(X, rows[2], None, first, count, W, intercept, 1.0, z, spare, several)
        for k in range(0, len(z), outputs):
            apply_loss(loss, rows, None, first, count, z[k : k + outputs], curve, totals[k:], work)
        if G.size:
            add_gradient(X, None, first, count, z, G, spare, several)
            add_sums(z, count, G_intercept, several)
        for k in range(len(kept)):
            line = kept[k, first:]
            for i in range(count):
                line[i] = curve[k, i]


@kernel
def scores(
    X: Any, offset: Array, start: int, stop: int, W: Array, intercept: Array,
    out: Array, z: Array, spare: Array, several: Any,
) -> None:  # fmt: skip
    """out[k, i] = row i's score for output k"""
    for first in range(start, stop, z.shape[1]):
        count = min(z.shape[1], stop - first)
        find_scores(X, offset, None, first, count, W, intercept, 1.0, z, spare, several)
        for k in range(len(z)):
            line = out[k, first:]
            for i in range(count):
                line[i] = z[k, i]


@kernel
def curvature_product(
    X: Any, no_offset: Array, curve: Array, start: int, stop: int, V: Array, intercept: Array,
    G: Array, G_intercept: Array, z: Array, work: Array, spare: Array, several: Any,
) -> None:  # fmt: skip
    """The Hessian times V. With several outputs, `curve` holds softmax's weighted probabilities."""
    for first in range(start, stop, z.shape[1]):
        count = min(z.shape[1], stop - first)
        find_scores(X, no_offset, None, first, count, V, intercept, 1.0, z, spare, several)
        mean, weight = work[0], work[1]
        for i in range(count):
            mean[i], weight[i] = 0.0, 1e-300
        if several is not None:
            for k in range(len(z)):
                line = curve[k, first:]
                for i in range(count):
                    mean[i] += line[i] * z[k, i]
                    weight[i] += line[i]
            for i in range(count):
                mean[i] /= weight[i]
        for k in range(len(z)):
            line = curve[k, first:]
            for i in range(count):
                z[k, i] = line[i] * (z[k, i] - mean[i])
        add_gradient(X, None, first, count, z, G, spare, several)
        add_sums(z, count, G_intercept, several)


@kernel
def moments(X: Any, h: Array, start: int, stop: int, shift: Array, out: Array) -> None:
    """out[j] += Σᵢ hᵢ · (x, x²), where x is X[i, j] − shift[j]. Sparse X shifts only what it stores."""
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


def _column_moments(X: Array, h: Array, start: int, stop: int, shift: Array, out: Array) -> None:
    for j in range(X.shape[1]):
        total = squares = 0.0
        for i in range(np.uint64(start), np.uint64(stop)):
            x = X[i, j] - shift[j]
            total += h[i] * x
            squares += h[i] * x * x
        out[0, j] += total
        out[1, j] += squares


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
