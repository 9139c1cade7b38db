"""Coordinate ascent on the dual of an L2 problem, one sparse row at a time.

The coefficients are −Σᵢ aᵢ · weightᵢ · xᵢ / (l2 · total weight). At the optimum, aᵢ is row i's slope.
"""

from typing import Any

import numpy as np

from schuss.aliases import Array
from schuss.kernels.bridge import helper, kernel
from schuss.kernels.products import prefetch
from schuss.kernels.storage import entries_of, prefetch_sparse, row_at


@kernel
def ascend(
    loss: Any, X: Any, rows: Any, order: Array, start: int, stop: int, per_weight: float, constant: float,
    state: Array, w: Array, totals: Array,
) -> None:  # fmt: skip
    """Give each row in turn the a that equals its slope afterwards, and keep `w` in step.

    A line of `state` holds the row's a, and the score whose slope that is. The intercept is the
    coefficient of a column whose square is `constant`. `totals` grows by the rows' weighted losses, their
    shares of the duality gap, and their weighted a.
    """
    values, columns, last = X[0], X[1], len(w) - 1
    for place in range(start, stop):
        prefetch_sparse(X, order, place, 512)
        prefetch(state, 2 * order[min(place + 8, stop - 1)])
        i = row_at(order, place)
        weight, y, before = rows[1][i] if rows[1].size else 1.0, rows[0][0, i], state[i, 0]
        if not weight:
            continue
        begin, end = entries_of(X, i)
        z, length = w[last] + (rows[2][0, i] if rows[2].size else 0.0), constant
        for entry in range(begin, end):
            x = np.float64(values[entry])
            z += x * w[columns[entry]]
            length += x * x
        totals[0] += weight * loss.value(y, state[i, 1])
        score, after = _settled(loss, y, z, before, state[i, 1], length * weight * per_weight)
        totals[1] += weight * (after - before) * (z - state[i, 1]) / 2
        totals[2] += weight * after
        state[i, 0], state[i, 1], move = after, score, (before - after) * weight * per_weight
        w[last] += move * constant
        for entry in range(begin, end):
            w[columns[entry]] += move * values[entry]


@helper
def _settled(loss: Any, y: float, z: float, before: float, score: float, reach: float) -> Any:
    """Roughly the score that equals z − reach · (its slope − before), and that slope."""
    first = excess = z - score - reach * (loss.slope(y, score) - before)
    low, high, curvature = min(score, score + first), max(score, score + first), loss.curvature(y, score)
    for _ in range(40):  # Newton's method, kept within a bracket
        score += excess / (1 + reach * curvature)
        if not low <= score <= high:
            score = (low + high) / 2
        slope = loss.slope(y, score)
        excess = z - score - reach * (slope - before)
        if abs(excess) <= 0.4 * abs(first) + 1e-12 * abs(score):
            break
        low, high = (score, high) if excess > 0 else (low, score)
        curvature = loss.curvature(y, score)
    return score, slope
