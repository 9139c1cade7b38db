"""Newton's method on any model of the curvature: its steps, and when and how it ends."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from schuss.aliases import Array
from schuss.history import History
from schuss.objective import Objective, Point
from schuss.solvers import messages
from schuss.solvers.driver import Epochs, Verdict
from schuss.solvers.line_search import blur, search
from schuss.solvers.proposals import Model, Proposal
from schuss.solvers.separation import has_run_off, recedes_along

DEFAULT_TOL = 1e-6
# A problem whose pass costs less than this is solved to the last digit.
_SMALL = 1_000_000
# A step that gains less than this share of the loss changes no digit of the history, and is just taken.
_NEGLIGIBLE = 1e-11


class Newton:
    """Each epoch is one step. `tol` bounds the relative gap; None runs every epoch that is asked for.

    With `precise`, small and unpenalised problems go further, since people read their coefficients.
    A `floor` is a value that the objective is known not to go below.
    """

    state = None

    def __init__(
        self, objective: Objective, model: Model, start: Array | None, tol: float | None, precise: bool,
        floor: float = -math.inf,
    ) -> None:  # fmt: skip
        self._floor = floor
        self.objective, self.model, self.tol, self._precise = objective, model, tol, precise
        self._ending: Verdict | None = None
        self._ratio = 0.0  # of the last decrease to the one before
        if start is not None and objective.loss.coupled and not objective.penalty.has_l1:
            start = start - start.mean(axis=0)
        self._at_null, keep = start is None, model.wants_rows
        self.point = objective.at_null_model(keep) if start is None else objective.evaluate(start, keep)
        if not math.isfinite(self.point.value):
            objective.refuse_bad_values()
            self.point = objective.evaluate(objective.null_model())
            if not math.isfinite(self.point.value):
                raise ValueError("y or offset has values so large that the loss overflows. Rescale them.")
        self.start, self.start_loss = self.point.theta, self.point.value
        self._proposal: Any = None

    @property
    def method(self) -> str:
        return self.model.method

    def _target(self) -> float:
        """The gap at which to stop."""
        objective, value = self.objective, abs(self.point.value)
        if objective.outputs > 1 and not objective.loss.coupled:
            value = float(np.abs(self.point.values).min())
        if self.tol is None:
            return _NEGLIGIBLE * value
        target = self.tol * value
        if self._precise and objective.visit_cost < _SMALL and self.model.method.endswith("newton"):
            target = min(target, _NEGLIGIBLE * value)
        if self._precise and objective.penalty.absent:
            # n · gap / dispersion is the square of the largest error, counted in standard errors.
            dispersion = value if objective.loss.quadratic else min(value, 1.0)
            target = min(target, 2e-5 * dispersion / max(objective.source.rows, min(objective.weight, 1e10)))
        return target

    def advance(self, most: int) -> Epochs:
        if self._proposal is None:
            self._look_ahead()
        if self._ending is None:
            self._take_step()
        point = self.point
        return Epochs(point.theta[None], [point.value], point.errors[None])

    def _take_step(self) -> None:
        while self._ending is None and self._proposal is not None:
            if self._lands_for_sure(self._proposal):
                self._ending = messages.AT_OPTIMUM
                return
            found = self._search(self._proposal)
            if found is not None:
                self.point = found
                return self._look_ahead()
            if self.model.improve():
                self._look_ahead()
            else:
                self._ending = self._stalled(self._proposal)

    def _lands_for_sure(self, proposal: Proposal) -> bool:
        """Take an exact step of least squares with no pass to check it, unless the fit is nearly perfect."""
        objective, point = self.objective, self.point
        if not (proposal.exact and objective.loss.quadratic) or objective.visit_cost < _SMALL:
            return False
        theta, values = (
            point.theta + proposal.step,
            point.values + np.vecdot(proposal.step, point.gradient) / 2,
        )
        errors = values - objective.strengths.value(theta)
        if not (errors > 1e-3 * point.values).all():
            return False
        self.point = Point(theta, values, errors, np.zeros(theta.shape), float(values.sum()))
        return True

    def _look_ahead(self) -> None:
        """Propose the next step, and end the fit if that is not worth taking."""
        point, objective, target = self.point, self.objective, self._target()
        if point.value - self._floor <= target:
            self._ending = messages.AT_OPTIMUM
            return
        earlier, proposal = self._proposal, self.model.propose(point, target)
        self._proposal = proposal
        self._ratio = proposal.decrease / earlier.decrease if earlier and earlier.decrease else 0.0
        if (
            objective.loss.labelled
            and objective.penalty.absent
            and not point.errors[0]
            and point.value < 1e-3
        ):
            self._ending = messages.SEPARATED
        elif proposal.gap <= target or self._is_down_to_rounding(proposal):
            self._finish(proposal)

    def _is_down_to_rounding(self, proposal: Proposal) -> bool:
        slowing = self._ratio > 1e-3 and proposal.decrease < 1e-9 * self.start_loss
        gap = min(proposal.gap, abs(self.point.value))  # a perfect fit has no more than that to gain
        return slowing and gap <= blur(self.objective, self.point, proposal) ** 2

    def _finish(self, proposal: Proposal) -> None:
        point, objective = self.point, self.objective
        if objective.loss.saturates and not objective.penalty.total and self._recedes(proposal):
            self._ending = messages.PARTLY_SEPARATED
            return
        if proposal.decrease <= _NEGLIGIBLE * point.value:
            self.point = replace(
                point, theta=point.theta + proposal.step, value=point.value - proposal.decrease
            )
        self._ending = messages.AT_OPTIMUM

    def _recedes(self, proposal: Proposal) -> bool:
        """Near a finite optimum Newton's steps shrink fast. Toward none, they keep their length."""
        objective = self.objective
        if not 0 < self._ratio < 1e-3 and recedes_along(objective, proposal.step):
            return True
        return objective.loss.coupled and has_run_off(objective, self.point.theta)

    def _stalled(self, proposal: Proposal) -> Verdict:
        """No step helps any more: is that the optimum, as far as arithmetic can tell?"""
        gap, value = min(proposal.gap, 100 * proposal.decrease), abs(self.point.value)
        if gap <= max(
            (self.tol or DEFAULT_TOL) * value, (100 * blur(self.objective, self.point, proposal)) ** 2
        ):
            return messages.AT_OPTIMUM
        return messages.stalled(gap / max(value, 1e-300))

    def _search(self, proposal: Proposal) -> Point | None:
        objective, model, value, length = self.objective, self.model, self.point.value, 1.0
        if self._at_null and model.method.endswith("newton") and objective.loss.labelled:
            length = objective.loss.first_stretch(proposal.decrease)
        elif proposal.decrease > value > 0:  # it promises more than there is to gain
            length = value / proposal.decrease / 2
        self._at_null = False
        # A larger sample costs less than a long search.
        attempts = 2 if model.method == "sampled-newton" else 40
        return search(objective, self.point, proposal, length, attempts, model.wants_rows)

    def verdict(self, history: History, final: bool) -> Verdict | None:
        if self._ending is not None and (self.tol is not None or final):
            return self._ending
        if final and self._proposal is not None:
            gap = min(self._proposal.gap, 4 * self._proposal.decrease) / max(abs(self.point.value), 1e-300)
            return messages.out_of_steps(len(history), gap)
        return None

    def run(self, most: int, is_idle: Callable[[Proposal], bool]) -> tuple[Verdict | None, Proposal]:
        """Advance with no history, to the end or until the next step `is_idle`. Returns both."""
        for _ in range(most):
            self.advance(1)
            if self._ending is not None or is_idle(self._proposal):
                break
        return self._ending, self._proposal
