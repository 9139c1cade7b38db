"""From a tile of rows to its scores, and from scores to weighted losses, slopes and curvatures.

`rows` is a block's (y, weight, offset), with empty arrays for those that it lacks.
"""

from typing import Any

import numpy as np

import schuss.kernels.vector_math  # noqa: F401  registers what the formulas call
from schuss.aliases import Array
from schuss.elementary import choose
from schuss.kernels.bridge import by_type, helper
from schuss.kernels.storage import add_scores, outputs_of, row_at

# The lines of a kernel's `work` array, each as long as a tile.
_TARGET, _WEIGHT, _VALUE, _ERROR, _TOTAL = range(5)
WORK_LINES = 5


@helper
def find_scores(
    X: Any, offset: Array, order: Any, first: int, count: int,
    W: Array, intercept: Array, scale: float, z: Array, spare: Array, several: Any,
) -> None:  # fmt: skip
    """z[k, i] = scale · X[i] · W[k] + intercept[k] + the row's offset"""
    for k in range(outputs_of(z, several)):
        for i in range(count):
            z[k, i] = 0.0
    if scale:
        add_scores(X, order, first, count, W, z, spare, several)
    for k in range(outputs_of(z, several)):
        start = intercept[k]
        for i in range(count):
            z[k, i] = z[k, i] * scale + start
        if offset.size:
            line = np.uint64(k % len(offset))
            for i in range(count):
                z[k, i] += offset[line, row_at(order, first + i)]


@helper
def _gather(values: Array, order: Any, first: int, count: int, line: Array) -> None:
    if values.size:
        for i in range(count):
            line[i] = values[row_at(order, first + i)]


@by_type
def apply_loss(
    loss: Any, rows: Any, order: Any, first: Any, count: Any, z: Any, curve: Any, totals: Any, work: Any
) -> Any:
    """Replace scores by weighted slopes. The weights in `work` must start as ones.

    Unless they are None, `curve` gets the weighted curvatures (for softmax, probabilities), and each
    output's line of `totals` grows by its loss and its error.
    """
    return _apply_coupled if loss.kind.coupled else _apply_pointwise


def _apply_pointwise(
    loss: Any, rows: Any, order: Any, first: int, count: int, z: Array, curve: Any, totals: Any, work: Array
) -> None:
    y, targets, weights = rows[0], work[_TARGET], work[_WEIGHT]
    _gather(rows[1], order, first, count, weights)
    for k in range(len(z)):
        if k == 0 or len(y) > 1:
            _gather(y[k % len(y) if k else 0], order, first, count, targets)
        value = error = 0.0
        for i in range(count):
            target, score, weight = targets[i], z[k, i], weights[i]
            # A row of no weight may overflow in peace.
            score = choose(weight > 0, score, score * 0.0)
            if totals is not None:
                value += weight * loss.value(target, score)
                error += weight * loss.error(target, score)
                curve[k, i] = weight * loss.step_curvature(target, score)
            z[k, i] = weight * loss.slope(target, score)
        if totals is not None:
            totals[k, 0] += value
            totals[k, 1] += error


def _apply_coupled(
    loss: Any, rows: Any, order: Any, first: int, count: int, z: Array, curve: Any, totals: Any, work: Array
) -> None:
    targets, weights = work[_TARGET], work[_WEIGHT]
    _gather(rows[0][0], order, first, count, targets)
    _gather(rows[1], order, first, count, weights)
    loss.normalise(targets, z, count, work[_VALUE], work[_ERROR], work[_TOTAL])
    for k in range(len(z)):
        for i in range(count):
            z[k, i] *= weights[i]
            if totals is not None:
                curve[k, i] = z[k, i]
    value = error = 0.0
    for i in range(count):
        z[np.uint32(targets[i]), i] -= weights[i]
        value += weights[i] * work[_VALUE, i]
        error += weights[i] * work[_ERROR, i]
    if totals is not None:
        totals[0, 0] += value
        totals[0, 1] += error


@helper
def add_sums(r: Array, count: int, out: Array, several: Any) -> None:
    """out[k] += Σᵢ r[k, i], which is the intercept's share of a gradient."""
    for k in range(outputs_of(r, several)):
        total = 0.0
        for i in range(count):
            total += r[k, i]
        out[k] += total


@helper
def start_work(work: Array) -> None:
    """Make a `work` array ready for its first tile."""
    for i in range(work.shape[1]):
        work[_WEIGHT, i] = 1.0


def work_lines(tile: int) -> Array:
    """A fresh `work` array."""
    work = np.empty((WORK_LINES, tile))
    start_work(work)
    return work
