"""A start for wide sparse L2 problems, whose vectors cost L-BFGS more than its passes do."""

import math
from typing import NamedTuple

import numpy as np

from schuss.aliases import Array
from schuss.block_sums import kernel_view
from schuss.data.blocks import Block
from schuss.kernels.dual import ascend
from schuss.kernels.threads import over_rows
from schuss.objective import Objective

# Sweeps are few only while a row's own curvature is at most this many times the penalty's.
_MOST_STIFFNESS = 6.0
# Three sweeps must cut the gap to this share, or L-BFGS takes over.
_SLOWEST_PACE = 0.25
# The square of the intercept's column, as a share of a row's. A larger one couples all rows.
_CONSTANT = 0.02


class DualStart(NamedTuple):
    """Coefficients, and a value that the objective does not go below."""

    theta: Array
    floor: float


def dual_start(objective: Objective, tol: float) -> DualStart | None:
    """A start within about `tol` of the optimum, or as near as quick sweeps come. None if unsuited."""
    source, block, penalty = objective.source, objective.source.whole, objective.penalty
    wide = source.sparse and source.columns >= source.rows
    plain = objective.outputs == 1 and penalty.has_l2 and not penalty.has_l1 and np.ndim(penalty.l2) == 0
    curved = objective.loss.quadratic or objective.loss.saturates  # the floor relies on the curvature
    if block is None or not (wide and plain and curved):
        return None
    with np.errstate(all="ignore"):  # bad values are named by the first pass
        dual = _Dual(objective, block)
        if not (dual.stiffness < _MOST_STIFFNESS and _is_faster(objective, dual.stiffness)):
            return None
        dual.sweep()  # the first one's gap says little
        gaps = [math.inf] * 3 + [dual.sweep()]
        while tol < gaps[-1] < gaps[-4] * _SLOWEST_PACE:
            gaps.append(dual.sweep())
        if not gaps[-1] < 0.1:
            return None
        return DualStart(dual.theta, dual.floor() if gaps[-1] <= tol else -math.inf)


def _is_faster(objective: Objective, stiffness: float) -> bool:
    """A sweep has one thread, but no long vectors, and does the work of more than one step of L-BFGS."""
    step = 0.75 * objective.visit_cost + 100 * objective.size + 1e6
    return 1.9 * objective.visit_cost < (1.5 + 0.4 * stiffness) * step


class _Dual:
    """The state of `kernels.dual.ascend`."""

    def __init__(self, objective: Objective, block: Block) -> None:
        self._objective, self._block, self._l2 = objective, block, objective.penalty.l2
        values, score = block.X.data, objective.constant_scores[0]
        self._length = float(values @ values) / block.rows
        self._curvature = objective.loss.curvature(objective.target_means[0], score)
        self.stiffness = self._length * self._curvature / (self._l2 * block.rows)
        self.theta, self._state = objective.null_model(), np.zeros((block.rows, 2))
        self._state[:, 1] = score
        self._random = np.random.default_rng(0)

    def sweep(self) -> float:
        """Visit all rows in a new order. Returns about the relative gap after that."""
        objective, w, totals = self._objective, self.theta[0], np.zeros(3)
        scales = 1 / (self._l2 * objective.weight), _CONSTANT * self._length * objective.fit_intercept
        order = self._random.permutation(len(self._state))

        def work(_: int, start: int, stop: int) -> None:
            X, rows = kernel_view(self._block)
            ascend(objective.loss, X, rows, order, start, stop, *scales, self._state, w, totals)

        over_rows(work, len(order), objective.visit_cost, 1)
        # The sweep held the intercept near an anchor. Moving that along leaves it unpenalised.
        w[-1] -= math.prod(scales) * totals[2]
        loss, gap, slope = totals / objective.weight
        return float(
            (abs(gap) / 1.5 + self._intercept_gain(slope, self._curvature))
            / (loss + self._penalty() + 1e-300)
        )

    def _penalty(self) -> float:
        w = self.theta[0, :-1]
        return self._l2 / 2 * float(w @ w)

    def floor(self) -> float:
        """The dual objective at this intercept, less what another intercept might gain."""
        block, (slopes, scores), loss = self._block, self._state.T, self._objective.loss
        fixed = self.theta[0, -1] + (0.0 if block.offset is None else block.offset[0])
        tangents = loss.value(block.y[0], scores) + slopes * (fixed - scores)
        lines = [tangents, slopes, loss.curvature(block.y[0], scores)]
        tangent, slope, curvature = np.average(lines, axis=1, weights=block.weight)
        return float(tangent - self._penalty() - self._intercept_gain(slope, curvature))

    def _intercept_gain(self, slope: float, curvature: float) -> float:
        """The intercept curves least where the columns can stand in for it, at the cost of their L2."""
        return slope**2 * (self._length / self._l2 + 1 / curvature) if self._objective.fit_intercept else 0.0
