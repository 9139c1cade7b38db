"""Steps from as much of the Hessian as has proved worth its price, corrected by L-BFGS."""

import math
from collections.abc import Callable

import numpy as np

from schuss.aliases import Array
from schuss.objective import Objective, Point
from schuss.solvers.factors import Factor
from schuss.solvers.guides import ClassBlocks, Diagonal, Guide, centred, reciprocal
from schuss.solvers.ladder import Rung
from schuss.solvers.lasso import orthant_step, proximal_step
from schuss.solvers.memory import Memory
from schuss.solvers.proposals import Proposal

# How many times the gap may exceed the decrease that a rough guide expects, where L2 proves nothing.
_DOUBT_OF_ROUGH, _DOUBT_WITH_L1 = 3e4, 100.0
# A sample's Hessian is taken this often before the sample is blamed for a slow pace.
_TRIES_OF_SAMPLE = 2
# A rough guide is kept for at least this many steps.
_PATIENCE = 7


class QuasiNewton:
    """Starts on the ladder's first rung. It renews or climbs when that would save more passes than it costs."""

    def __init__(self, objective: Objective, ladder: list[Rung]) -> None:
        self.objective, self._ladder = objective, ladder
        self._passes = 0
        self._climb(0)
        self._guide: Guide | None = None
        self._memory: Memory | None = None
        self._stretch = 1.0  # the factor on a rough guide that fits the last step
        # Since the guide was made: the first value, the last point and each expected decrease.
        self._first_value, self._last = math.inf, None
        self._decreases: list[float] = []

    _last: Point | None

    @property
    def method(self) -> str:
        if self.rung.part == "matrix":
            return "sampled-newton" if self._sampled else "newton"
        return "l-bfgs" if self.rung.part == "diagonal" else "block-l-bfgs"

    @property
    def _sampled(self) -> bool:
        return self.rung.rows < self.objective.source.rows

    @property
    def wants_rows(self) -> bool:
        if self.objective.loss.quadratic:
            return False
        return not self._sampled if self._guide is None else self._on_top

    @property
    def _on_top(self) -> bool:
        return self.rung.part == "matrix" and self.rung is self._ladder[-1]

    @property
    def _exact(self) -> bool:
        """Whether the guide is the Hessian of all rows at the current point."""
        return self._on_top and (not self._decreases or self.objective.loss.quadratic)

    def propose(self, point: Point, target: float) -> Proposal:
        self._passes += 1
        proposal = None
        if self._guide is not None and self._last is not None and not self._is_cheap_and_stale(point, target):
            self._remember(self._guide, self._last, point)
            proposal = self._step(self._guide, point, target)
            if not self._exact and proposal.gap > target and self._moves_on(proposal, point, target):
                proposal = None
        proposal = proposal or self._step(self._renew(point), point, target)
        self._last = point
        self._decreases.append(proposal.decrease)
        return proposal

    def improve(self) -> bool:
        fresh = len(self._decreases) == 1 and self._memory is None
        if self.rung is self._ladder[-1] and (fresh or self._exact):
            return False
        if fresh or self._sampled:
            self._climb(self._level + 1)
        self._last = self._memory = None
        return True

    def _climb(self, level: int) -> None:
        self._level = min(level, len(self._ladder) - 1)
        self.rung = self._ladder[self._level]
        self.sample, self._renewals = self.objective, 0
        if self._sampled:
            self.sample = self.objective.on_sample(self.rung.rows, telling=self.rung.part == "matrix")

    def _is_cheap_and_stale(self, point: Point, target: float) -> bool:
        """After a step that gained the share δ, the old Hessian would leave a gap of about δ³."""
        if self.rung.price > 2 or not self._on_top or self.objective.loss.quadratic:
            return False
        return (self._decreases[-1] / (point.value + 1e-100)) ** 3 * point.value > target

    def _passes_left(self, proposal: Proposal, target: float) -> float:
        """At the recent pace. A rough guide's pace is uneven, and is taken over several steps."""
        steps = min(len(self._decreases), 1 if self.rung.part == "matrix" else 5)
        pace = math.log(max(self._decreases[-steps], 1e-300) / max(proposal.decrease, 1e-300)) / steps
        return math.log(min(proposal.gap, 1e300) / max(target, 1e-300)) / max(pace, 1 / (10 + self._passes))

    def _has_settled(self, point: Point) -> bool:
        """If the loss has hardly moved since the guide was made, nor has most of the curvature."""
        return self._first_value < 1.03 * point.value

    def _moves_on(self, proposal: Proposal, point: Point, target: float) -> bool:
        """Whether to make a new guide, on this rung or, having climbed, on the next."""
        rung, age, left = self.rung, len(self._decreases), self._passes_left(proposal, target)
        if rung is not self._ladder[-1]:
            above = self._ladder[self._level + 1]
            ready = above.part != rung.part or self.objective.loss.quadratic or (self._renewals >= _TRIES_OF_SAMPLE and proposal.decrease < 1e-2 * point.value)
            if ready and left > above.price + 1.5 and self._passes >= above.price / 2:
                self._climb(self._level + 1)
                return True
        if rung.part == "matrix":
            stale = self._on_top or self._renewals < _TRIES_OF_SAMPLE or not self._has_settled(point)
        else:
            stale = not self._has_settled(point) and age >= max(_PATIENCE, self._passes / 2)
        return stale and not self.objective.loss.quadratic and left > rung.price + 1.5 and age >= rung.price / 2

    def _renew(self, point: Point) -> Guide:
        rung, sample, theta = self.rung, self.sample, point.theta
        self._first_value, self._decreases = point.value, []
        if rung.part == "diagonal":
            self._guide = Diagonal(sample, theta)
        elif rung.part == "blocks":
            self._guide = ClassBlocks(sample, theta, rung.rows_per_class)
        else:
            H = sample.hessian(theta, rung.rows_per_class)
            self._guide, self._memory = Factor(self.objective, theta, H, sample.centre, self._exact), None
        self._renewals += 1
        self._fit_stretch(self._guide)
        return self._guide

    def _remember(self, guide: Guide, previous: Point, point: Point) -> None:
        whole = isinstance(guide, Factor)
        if whole and (self.objective.penalty.has_l1 or self._exact or (self._on_top and self.rung.price < 2)):
            return
        step, change = point.theta - previous.theta, point.gradient - previous.gradient
        curvature = float(np.vdot(step, change))
        if not curvature > 0:
            return
        if self._memory is None:
            # Long vectors cost as much as the pass. A column far from zero needs all their digits.
            long = step.size > 20_000 and not whole and self.objective.centre is None
            length = 5 if 150 * step.size > self.objective.visit_cost and long else 10
            self._memory = Memory(step.size, length, np.float32 if long else np.float64)
        self._memory.add(step, change, curvature)
        self._fit_stretch(guide)

    def _fit_stretch(self, guide: Guide) -> None:
        self._stretch = 1.0
        if self._memory is None or isinstance(guide, Factor):
            return
        step, change, curvature = self._memory.latest
        if self.objective.penalty.has_l1:
            change = centred(centred(change, guide.centre) * (step != 0), -guide.centre)
        self._stretch = curvature / max(float(np.vdot(change, guide.solve(change))), 1e-300)

    def _corrected(self, gradient: Array, first_guess: Callable[[Array], Array]) -> Array:
        if self._memory is None:
            return first_guess(gradient)
        return self._memory.solve(gradient, lambda right: first_guess(np.multiply(right, self._stretch, out=right)))

    def _step(self, guide: Guide, point: Point, target: float) -> Proposal:
        objective = self.objective
        if not objective.penalty.has_l1:
            step = self._corrected(-point.gradient, guide.solve)
            decrease = abs(float(np.vdot(step, point.gradient))) / 2
        elif isinstance(guide, Factor):
            step, decrease = proximal_step(guide, point, target)
        else:
            assert isinstance(guide, Diagonal)
            step, decrease = orthant_step(objective.strengths, guide, point, self._corrected)
            return Proposal(step, decrease, _DOUBT_WITH_L1 * decrease, guide.diagonal)
        if not isinstance(guide, Factor):
            gap = _DOUBT_OF_ROUGH * decrease
            if decrease < target:
                gap = min(gap, self._proven_gap(guide, point))
            return Proposal(step, decrease, gap, guide.diagonal)
        if self._exact:
            return Proposal(step, decrease, 1.5 * decrease, guide.diagonal, guide.sound)
        # All rows have at least the sample's share of its curvature, however unlucky the sample is.
        doubt = max(4.0, objective.source.rows / self.sample.source.rows)
        return Proposal(step, decrease, doubt * decrease, guide.diagonal)

    def _proven_gap(self, guide: Guide, point: Point) -> float:
        """No direction curves less than L2 does, and centring sets the intercepts apart."""
        least = float(np.min(self.objective.penalty.l2))
        if not least:
            return math.inf
        gradient = centred(point.gradient, guide.centre)
        slopes, intercepts = gradient[:, :-1], gradient[:, -1]
        own = intercepts**2 @ reciprocal(guide.diagonal[:, -1])
        return float(np.vecdot(slopes, slopes).sum() / least + own) * 0.6  # a half, and a margin
