"""Steps from as much of the Hessian as has proved worth its price, corrected by L-BFGS."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from schuss.aliases import Array
from schuss.objective import Objective, Point
from schuss.solvers.factors import Factor
from schuss.solvers.guides import ClassBlocks, Diagonal, Guide, centred, reciprocal
from schuss.solvers.ladder import Rung
from schuss.solvers.lasso import imbalance, orthant_step, proximal_step
from schuss.solvers.memory import Memory
from schuss.solvers.proposals import Proposal

_METHODS = {"diagonal": "l-bfgs", "blocks": "block-l-bfgs", "matrix": "newton"}
# How many times the gap may exceed the decrease that a step expects: from a rough guide, where L2 proves
# nothing, and from one that L1 or damping holds back.
_DOUBT_OF_ROUGH, _DOUBT_OF_HELD_BACK = 3e4, 100.0
# A sample's Hessian is taken this often before the sample is blamed for a slow pace.
_TRIES_OF_SAMPLE = 2
# A rough guide is kept for at least this many steps.
_PATIENCE = 7
# Damping lets a column move its scores about this far in a step.
_REACH = 4.0


class QuasiNewton:
    """Starts on the ladder's first rung, and renews or climbs when that saves more passes than it costs."""

    def __init__(self, objective: Objective, ladder: list[Rung]) -> None:
        self.objective, self._ladder = objective, ladder
        self._passes, self._wariness = 0, 0.0
        self._climb(0)
        self._guide: Guide | None = None
        self._memory: Memory | None = None
        self._stretch = 1.0  # the factor on a rough guide that fits the last step
        self._latest_decrease = math.inf
        # Since the guide was made: the first value, the last point and each expected decrease.
        self._first_value = math.inf
        self._last: Point | None = None
        self._decreases: list[float] = []

    @property
    def wants_rows(self) -> bool:
        if self.objective.loss.quadratic:
            return self._guide is None and self._on_top
        if self._guide is None:
            return not self._sampled
        return self._on_top or (self.rung.part == "diagonal" and self._is_old)

    @property
    def _is_old(self) -> bool:
        """Whether a rough guide has served long enough to be renewed."""
        return len(self._decreases) >= max(_PATIENCE, self._passes / 2)

    @property
    def _exact(self) -> bool:
        """Whether the guide is the Hessian of all rows at the current point."""
        return self._on_top and (not self._decreases or self.objective.loss.quadratic)

    def propose(self, point: Point, target: float) -> Proposal:
        self._passes += 1
        proposal = None
        if self._last is not None and self._fell_short(self._last, point, target):
            if self._renewals > 1 and self._has_earned_a_climb():
                self._climb(self._level + 1)
            self._wariness, self._last = float(self.objective.loss.saturates), None
        if self._guide is not None and self._last is not None and not self._is_cheap_and_stale(point, target):
            self._remember(self._guide, self._last, point)
            proposal = self._step(self._guide, point, target)
            if not self._exact and proposal.gap > target and self._moves_on(proposal, point, target):
                proposal = None
        proposal = proposal or self._step(self._renew(point), point, target)
        trust = (
            10 if self.rung.rows_per_class == math.inf else 1
        )  # thinning can rob a column of its curvature
        wild = proposal.decrease > trust * point.value > 0 and self.rung.part == "matrix"
        if wild and self.objective.loss.saturates and not self._wariness:
            self._wariness = 1.0  # it promises more than there is to gain
            proposal = self._step(self._renew(point), point, target)
        self._last = point
        self._decreases.append(proposal.decrease)
        self._latest_decrease = proposal.decrease or math.inf
        return proposal

    def improve(self) -> bool:
        fresh = len(self._decreases) == 1 and self._memory is None
        if self.rung is self._ladder[-1] and (fresh or self._exact):
            return False
        if fresh or self.method == "sampled-newton":
            self._climb(self._level + 1)
        self._last = self._memory = None
        return True

    def is_outrun(self, price: float, proposal: Proposal, target: float) -> bool:
        """Whether another method, which costs this many passes, should finish the fit."""
        return self._passes >= price / 4 and self._passes_left(proposal, target) > price

    def _climb(self, level: int) -> None:
        self._level = min(level, len(self._ladder) - 1)
        self.rung = rung = self._ladder[self._level]
        self._sampled = rung.rows < self.objective.source.rows
        self._on_top = rung.part == "matrix" and rung is self._ladder[-1]
        self.method = "sampled-newton" if self._sampled and rung.part == "matrix" else _METHODS[rung.part]
        self.sample, self._renewals = self.objective, 0
        if self._sampled:
            self.sample = self.objective.on_sample(self.rung.rows, telling=self.rung.part == "matrix")

    def _fell_short(self, previous: Point, point: Point, target: float) -> bool:
        """Whether the line search had to cut the last step to almost nothing."""
        if self.rung.part == "diagonal" and not self.objective.loss.saturates:
            return False  # a new diagonal would overshoot again, where L-BFGS learns from the step
        gain = max(previous.value - point.value, target, 1e-9 * point.value)
        return self._decreases[-1] > 50 * gain and self._passes > 2

    def _ridge(self, point: Point) -> Any:
        """L2, and where the curvature cannot be trusted, a damping that fades with the gradient.

        A rare column can lose all its curvature, to thinning or to scores far out, and Newton's step then
        has no bound. The damping keeps a column from moving its rows' scores much more than `_REACH`.
        """
        objective = self.objective
        share = 1.0 if self.rung.part == "blocks" else self._wariness
        if not share:
            return objective.strengths.l2
        slopes = objective.strengths.steepest(point.theta, centred(point.gradient, objective.centre))
        return (
            objective.strengths.l2
            + np.abs(slopes).max(axis=0) * np.r_[objective.magnitudes * (share / _REACH), 0.0]
        )

    def _is_cheap_and_stale(self, point: Point, target: float) -> bool:
        """After a step that gained the share δ, the old Hessian would leave a gap of about δ³."""
        if self.rung.renewal > 2 or not self._on_top or self.objective.loss.quadratic:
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

    def _has_earned_a_climb(self) -> bool:
        """Whether the passes so far have cost half as much as the next rung would."""
        return self.rung is not self._ladder[-1] and self._passes >= self._ladder[self._level + 1].price / 2

    def _moves_on(self, proposal: Proposal, point: Point, target: float) -> bool:
        """Whether to make a new guide, on this rung or, having climbed, on the next."""
        rung, age, left = self.rung, len(self._decreases), self._passes_left(proposal, target)
        if rung is not self._ladder[-1]:
            above = self._ladder[self._level + 1]
            ready = (
                above.part != rung.part
                or self.objective.loss.quadratic
                or (self._renewals >= _TRIES_OF_SAMPLE and proposal.decrease < 1e-2 * point.value)
            )
            if ready and left > above.price + 1.5 and self._has_earned_a_climb():
                self._climb(self._level + 1)
                return True
        if rung.part == "matrix":
            stale = self._on_top or self._renewals < _TRIES_OF_SAMPLE or not self._has_settled(point)
        else:
            stale = not self._has_settled(point) and self._is_old
        return (
            stale
            and not self.objective.loss.quadratic
            and left > rung.renewal + 1.5
            and age >= rung.renewal / 2
        )

    def _renew(self, point: Point) -> Guide:
        rung, sample, theta, ridge = self.rung, self.sample, point.theta, self._ridge(point)
        self._first_value, self._decreases = point.value, []
        if rung.part == "diagonal":
            self._guide = Diagonal(sample, theta, ridge)
        elif rung.part == "blocks":
            self._guide = ClassBlocks(sample, theta, ridge, rung.rows_per_class, rung.single)
        else:
            hessian, single = partial(sample.hessian, theta, rung.rows_per_class), rung.single
            factor = Factor(self.objective, theta, ridge, hessian, sample.centre, self._exact, single)
            self._guide, self._memory = factor, None
            if single and not factor.single:
                for each in self._ladder:
                    each.single = False
        if (
            rung is not self._ladder[-1]
            and rung.part == "matrix"
            and _has_missed_a_column(self._guide, point)
        ):
            self._climb(self._level + 1)
            return self._renew(point)
        self._renewals, self._wariness = self._renewals + 1, self._wariness / 3
        self._fit_stretch(self._guide)
        return self._guide

    def _remember(self, guide: Guide, previous: Point, point: Point) -> None:
        whole = isinstance(guide, Factor)
        if whole and (
            self.objective.penalty.has_l1 or self._exact or (self._on_top and self.rung.renewal < 2)
        ):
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
        if self.rung.part != "blocks" or len(self._decreases) % 4 == 1:  # their solves are dear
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
        return self._memory.solve(
            gradient, lambda right: first_guess(np.multiply(right, self._stretch, out=right))
        )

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
            gap = _DOUBT_OF_HELD_BACK * decrease
            gap = gap if gap > target else max(gap, imbalance(objective.strengths, guide, point))
            return Proposal(step, decrease, gap, guide.diagonal)
        if not isinstance(guide, Factor):
            gap = _DOUBT_OF_ROUGH * decrease
            if 2 * decrease < target:
                gap = min(gap, self._proven_gap(guide, point))
            return Proposal(step, decrease, gap, guide.diagonal)
        if self._wariness:  # damping makes a step expect too little
            return Proposal(step, decrease, _DOUBT_OF_HELD_BACK * decrease, guide.diagonal)
        # Steps that shrink slowly have a long tail still to come.
        tail = decrease / (1 - min(decrease / self._latest_decrease, 0.7)) ** 2
        if self._exact:
            return Proposal(step, decrease, 1.5 * tail, guide.diagonal, guide.sound)
        # At worst, the sample holds all the curvature in some direction. Rows that could make it so are
        # drawn with their true weight, so half of that doubt is plenty.
        doubt = objective.source.rows / self.sample.source.rows / 2
        return Proposal(step, decrease, max(4 * tail, doubt * decrease), guide.diagonal)

    def _proven_gap(self, guide: Guide, point: Point) -> float:
        """No direction curves less than L2 does, and centring sets the intercepts apart."""
        least = float(np.min(self.objective.penalty.l2))
        if not least:
            return math.inf
        slopes = centred(point.gradient, guide.centre)
        of_columns = np.vecdot(slopes[:, :-1], slopes[:, :-1]).sum() / least
        return 0.6 * float(of_columns + slopes[:, -1] ** 2 @ reciprocal(guide.diagonal[:, -1]))


def _has_missed_a_column(guide: Guide, point: Point) -> bool:
    """Whether a column matters, though it is constant in all rows that the guide has seen."""
    flat = guide.diagonal == 0
    if not flat.any():
        return False
    slopes, raw = centred(point.gradient, guide.centre), point.gradient
    return bool((np.abs(slopes) > 1e-6 * np.abs(raw)).any(where=flat))
