"""Newton steps from a Hessian in memory: a sample's where rows are many, and reused while it serves."""

import math

import numpy as np

from schuss.aliases import Array
from schuss.objective import Objective, Point
from schuss.solvers.curvature import Proposal, matrix_cost, rows_per_class
from schuss.solvers.factors import Factor

_MOST_PAIRS = 12


class MatrixCurvature:
    """A factored Hessian, corrected by L-BFGS with the gradients seen since it was taken."""

    def __init__(self, objective: Objective, sample: Objective | None = None) -> None:
        self.objective, self.sample = objective, sample or objective
        self.factor: Factor | None = None
        self._thinned = objective.loss.coupled and objective.visit_cost > 1e6
        self._pairs: list[tuple[Array, Array, float]] = []
        self._last: tuple[Point, float] | None = None
        self._age = 0
        self._price = self._price_of(self.sample.source.rows)

    @property
    def method(self) -> str:
        return "newton" if self.sample is self.objective else "sampled-newton"

    @property
    def wants_rows(self) -> bool:
        return self.sample is self.objective and not (self.factor and self.objective.loss.quadratic)

    @property
    def exact(self) -> bool:
        """Whether the Hessian is that of all rows at the current point."""
        fresh = self._age == 0 or self.objective.loss.quadratic
        return fresh and self.sample is self.objective and not self._thinned

    def _price_of(self, rows: float) -> float:
        """A Hessian's cost, in passes."""
        return matrix_cost(self.objective, rows) / self.objective.pass_cost

    def propose(self, point: Point, target: float) -> Proposal:
        if self.factor is not None and self._last is not None:
            previous, decrease = self._last
            self._age += 1
            self._remember(previous, point)
            proposal = self._step(self.factor, point, target)
            if not self._worth_renewing(proposal, decrease, target):
                self._last = point, proposal.decrease
                return proposal
            if proposal.decrease < 1e-2 * point.value:  # near the end, so the sample is at fault
                self._enlarge_sample(6)
        proposal = self._step(self._renew(point), point, target)
        self._last = point, proposal.decrease
        return proposal

    def improve(self) -> bool:
        if self.exact:
            return False
        if self._age == 0 or self.sample is not self.objective:
            self._thinned = self._thinned and self.sample is not self.objective
            self._enlarge_sample(math.inf)
        self._last = None
        return True

    def _enlarge_sample(self, times: float) -> None:
        rows, wanted = self.objective.source.rows, times * self.sample.source.rows
        self.sample = self.objective if 3 * wanted > rows else self.objective.on_sample(int(wanted))
        self._price = self._price_of(self.sample.source.rows)

    def _worth_renewing(self, proposal: Proposal, previous: float, target: float) -> bool:
        if self.exact or proposal.gap <= target:
            return False
        ratio = min(max(proposal.decrease, 1e-300) / max(previous, 1e-300), 0.9)
        passes_left = math.log(max(target, 1e-300) / proposal.gap) / math.log(ratio)
        price = self._price if self.sample is self.objective else 4 * self._price
        return passes_left > price + 1.5 and self._age >= price / 2

    def _renew(self, point: Point) -> Factor:
        sample = self.sample
        H = sample.hessian(point.theta, rows_per_class(sample) if self._thinned else np.inf)
        if not np.isfinite(H.diagonal()).all():
            raise ValueError("X or y has values so large that their squares overflow. Rescale them.")
        self._age, self._pairs = 0, []
        self.factor = factor = Factor(self.objective, point.theta, H, sample.shift, self.exact)
        if sample is not self.objective and point.gradient[:, :-1].any(where=factor.diagonal[:, :-1] == 0):
            self._enlarge_sample(math.inf)  # the sample has missed a column altogether
            return self._renew(point)
        return factor

    def _remember(self, previous: Point, point: Point) -> None:
        if self.exact or self.objective.penalty.has_l1:
            return
        step, change = (point.theta - previous.theta).ravel(), (point.gradient - previous.gradient).ravel()
        curvature = float(step @ change)
        if curvature > 0:
            self._pairs = [*self._pairs[1 - _MOST_PAIRS :], (step, change, curvature)]

    def _step(self, factor: Factor, point: Point, target: float) -> Proposal:
        if self.objective.penalty.has_l1:
            step, decrease = factor.proximal_step(point, target)
        else:
            step = self._quasi_newton(factor, -point.gradient)
            decrease = abs(float(np.vdot(step, point.gradient))) / 2
        # All rows have at least the sample's share of its curvature, however unlucky the sample is.
        doubt = 1.5 if self.exact else max(4.0, self.objective.weight / self.sample.weight)
        return Proposal(step, decrease, doubt * decrease, factor.diagonal)

    def _quasi_newton(self, factor: Factor, downhill: Array) -> Array:
        flat, shares = downhill.reshape(-1), []
        for step, change, curvature in reversed(self._pairs):
            shares.append(step @ flat / curvature)
            flat -= shares[-1] * change
        flat = factor.solve(downhill).reshape(-1)
        for step, change, curvature in self._pairs:
            flat += (shares.pop() - change @ flat / curvature) * step
        return flat.reshape(downhill.shape)
