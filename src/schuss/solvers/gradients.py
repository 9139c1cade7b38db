"""Newton steps for models too wide for a Hessian in memory, from its products with vectors."""

import math

import numpy as np

from schuss.aliases import Array
from schuss.objective import Objective, Point
from schuss.penalties import shrink
from schuss.solvers.curvature import Proposal
from schuss.solvers.factors import centred, uncentred

_MOST_PRODUCTS = 1000


class ProductCurvature:
    """Conjugate gradients, or with L1 proximal gradients, on centred and scaled columns."""

    method = "newton-cg"
    wants_rows = True

    def __init__(self, objective: Objective, budget: float = math.inf) -> None:
        self.objective = objective
        self.products = 0  # in the last proposal
        self._most = int(min(budget, _MOST_PRODUCTS))
        self._thorough = False
        self._least_l2 = float(np.min(objective.penalty.l2))

    def improve(self) -> bool:
        improved, self._thorough = not self._thorough, True
        return improved

    def propose(self, point: Point, target: float) -> Proposal:
        objective = self.objective
        curvatures, self._centre, variances = objective.spread(point.theta)
        diagonal = np.empty(objective.shape)
        diagonal[:, :-1] = curvatures.mean() * variances + objective.penalty.l2
        diagonal[:, -1] = curvatures * objective.fit_intercept
        self._theta, self.products = point.theta, 0
        slope = centred(point.gradient, self._centre)
        solve = self._proximal_gradients if objective.penalty.has_l1 else self._conjugate_gradients
        step, decrease, gap = solve(slope, diagonal, point.value, target)
        return Proposal(uncentred(step, self._centre), decrease, gap, diagonal)

    def _times(self, direction: Array) -> Array:
        self.products += 1
        product = self.objective.product(self._theta, uncentred(direction.copy(), self._centre))
        product[:, :-1] -= product[:, -1:] * self._centre
        return product

    def _gap_bound(self, gradient: Array, diagonal: Array) -> float:
        """No direction curves less than L2 does, and centring sets the intercepts apart."""
        if not self._least_l2:
            return math.inf
        intercepts = gradient[:, -1]
        own = intercepts**2 @ (1 / np.maximum(diagonal[:, -1], 1e-300))
        return float((np.vdot(gradient, gradient) - intercepts @ intercepts) / self._least_l2 + own) / 2

    def _enough(self, decrease: float, value: float, target: float) -> float:
        """The share of the squared residual at which to stop: rough far out, and fine for the verdict."""
        if self._thorough or decrease < target:
            return 1e-6
        return min(0.03, max(decrease / value if value > 0 else 0.0, 0.03 * target / decrease))

    def _conjugate_gradients(
        self, slope: Array, diagonal: Array, value: float, target: float
    ) -> tuple[Array, float, float]:
        step, bound = np.zeros(slope.shape), self._gap_bound(slope, diagonal)
        if bound <= target:
            return step, 0.0, bound
        inverse = np.where(diagonal > 1e-300, diagonal, np.inf) ** -1
        residual = -slope
        direction = residual * inverse
        first = size = float(np.vdot(residual, direction))
        decrease = 0.0
        while size > self._enough(decrease, value, target) * first and self.products < self._most:
            product = self._times(direction)
            curvature = float(np.vdot(direction, product))
            if not curvature > 0:
                break
            length = size / curvature
            step += length * direction
            residual -= length * product
            decrease += length * size / 2
            if self._gap_bound(residual, diagonal) < 0.7 * target:
                break
            scaled = residual * inverse
            size, previous = float(np.vdot(residual, scaled)), size
            direction *= size / previous
            direction += scaled
        unfinished = self.products >= self._most
        return step, decrease, bound if unfinished else min(bound, 4 * decrease)

    def _proximal_gradients(
        self, slope: Array, diagonal: Array, value: float, target: float
    ) -> tuple[Array, float, float]:
        """Barzilai and Borwein's step lengths, which adapt to the curvature much as CG does."""
        l1, start = np.zeros(slope.shape), self._theta.copy()
        l1[:, :-1], start[:, -1] = self.objective.penalty.l1, 0.0
        inverse = np.where(diagonal > 1e-300, diagonal, np.inf) ** -1
        w, gradient, length, smooth = start, slope, 1.0, 0.0
        best, decrease, recent, first = start, 0.0, [0.0], None
        while self.products < self._most:
            move = shrink(w - length * inverse * gradient, length * inverse * l1) - w
            extent = float(np.vdot(move, diagonal * move))
            size = extent / min(length, 1.0) ** 2
            first = first or size
            if size <= self._enough(decrease, value, target) * first:
                break
            product = self._times(move)
            curvature = float(np.vdot(move, product))
            trial = smooth + float(np.vdot(gradient, move)) + curvature / 2
            gain = -trial - float(np.vdot(l1, np.abs(w + move) - np.abs(start)))
            if gain >= min(recent[-8:]):
                w, gradient, smooth = w + move, gradient + product, trial
                recent.append(gain)
                if gain > decrease:
                    best, decrease = w, gain
            length = extent / max(curvature, 1e-10 * extent)
        unfinished = self.products >= self._most
        return best - start, decrease, math.inf if unfinished else 4 * decrease
