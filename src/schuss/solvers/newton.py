"""The solver behind `"auto"`: Newton's method with a line search, on whichever curvature is cheapest."""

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
from schuss.solvers.ladder import ladder_for
from schuss.solvers.proposals import Model, Proposal
from schuss.solvers.quasi_newton import QuasiNewton
from schuss.solvers.working_set import WorkingSet

DEFAULT_TOL = 1e-6
# A problem whose pass costs less than this is solved to the last digit.
_SMALL = 1_000_000
# A step that gains less than this share of the loss changes no digit of the history, and is just taken.
_NEGLIGIBLE = 1e-11
_EPSILON = float(np.finfo(float).eps)


class Newton:
    """Each epoch is one step. `tol` bounds the relative gap; None runs every epoch that is asked for.

    With `precise`, small and unpenalised problems go further, since people read their coefficients.
    """

    state = None

    def __init__(self, objective: Objective, start: Array | None, tol: float | None, precise: bool = True, narrowed: bool = False):
        self.objective, self.tol = objective, tol
        self._precise = precise
        self._ending: Verdict | None = None
        self._ratio = 0.0  # of the last decrease to the one before
        if start is not None and objective.loss.coupled and not objective.penalty.has_l1:
            start = start - start.mean(axis=0)
        self.model, guess = self._prepare(start, narrowed)
        self._at_null, keep = guess is None, self.model.wants_rows
        self.point = objective.at_null_model(keep) if guess is None else objective.evaluate(guess, keep)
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

    def _prepare(self, start: Array | None, narrowed: bool) -> tuple[Model, Array | None]:
        """The model to use, and a start from a sample's own optimum if there is no other."""
        objective = self.objective
        if objective.penalty.has_l1 and objective.size > 300 and not narrowed:
            return WorkingSet(objective, _solve_narrowed), start
        model = QuasiNewton(objective, ladder_for(objective))
        if start is None and model.method == "sampled-newton" and model.sample is not objective:
            start = _rough_optimum(model.sample, objective)
        return model, start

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

    def _blur(self, proposal: Proposal) -> float:
        """The rounding of the scores, in units whose square is a loss."""
        theta, diagonal = np.abs(self.point.theta), proposal.diagonal
        offsets = np.vecdot(theta[:, :-1], np.abs(self.objective.shift)) + 1 - self.objective.loss.quadratic
        return _EPSILON * float(
            (theta * np.sqrt(diagonal)).sum() + (offsets * np.sqrt(diagonal[:, -1])).sum()
        )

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
        theta, values = point.theta + proposal.step, point.values + np.vecdot(proposal.step, point.gradient) / 2
        errors = values - objective.strengths.value_and_pull(theta)[0]
        if not (errors > 1e-3 * point.values).all():
            return False
        self.point = Point(theta, values, errors, np.zeros(theta.shape), float(values.sum()))
        return True

    def _look_ahead(self) -> None:
        """Propose the next step, and end the fit if that is not worth taking."""
        point, objective, target = self.point, self.objective, self._target()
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
        elif proposal.gap <= target or (
            self._ratio > 1e-3 and proposal.decrease < 1e-9 * self.start_loss and proposal.gap <= self._blur(proposal) ** 2
        ):
            self._finish(proposal)

    def _finish(self, proposal: Proposal) -> None:
        point, objective = self.point, self.objective
        if not objective.penalty.total and not objective.loss.quadratic and self._recedes(proposal):
            self._ending = messages.PARTLY_SEPARATED
            return
        if proposal.decrease <= _NEGLIGIBLE * point.value:
            self.point = replace(point, theta=point.theta + proposal.step, value=point.value - proposal.decrease)
        self._ending = messages.AT_OPTIMUM

    def _recedes(self, proposal: Proposal) -> bool:
        """Near a finite optimum Newton's steps shrink fast. Toward none, they keep their length."""
        return not 0 < self._ratio < 1e-3 and self.objective.recedes_along(proposal.step)

    def _stalled(self, proposal: Proposal) -> Verdict:
        """No step helps any more: is that the optimum, as far as arithmetic can tell?"""
        gap, value = min(proposal.gap, 100 * proposal.decrease), abs(self.point.value)
        if gap <= max((self.tol or DEFAULT_TOL) * value, (100 * self._blur(proposal)) ** 2):
            return messages.AT_OPTIMUM
        return messages.stalled(gap / max(value, 1e-300))

    def _search(self, proposal: Proposal) -> Point | None:
        """The first of ever shorter steps that lowers the objective."""
        objective, start, step = self.objective, self.point, proposal.step
        slope, length = self._slope(start, step), 1.0
        if not slope < 0:
            return None
        if self._at_null and self.model.method.endswith("newton") and objective.loss.labelled:
            length = objective.loss.first_stretch(proposal.decrease)
        elif proposal.decrease > start.value > 0:  # the model promises more than there is to gain
            length = start.value / -slope
        self._at_null = False
        for attempt in range(40):
            with np.errstate(all="ignore"):
                theta = start.theta + (step if length == 1 else length * step)
                trial = objective.evaluate(theta, self.model.wants_rows)
            rise = trial.value - start.value
            if rise < 1e-4 * length * slope or (rise < 1e-6 * self.start_loss and self._fell_unseen(trial, proposal, slope)):
                return trial
            if attempt == 1 and self.model.method == "sampled-newton":
                return None
            guess = -slope * length / (2 * (rise - slope * length)) if math.isfinite(rise) else 0.0
            length *= min(max(guess, 0.1), 0.5)
        return None

    def _slope(self, point: Point, step: Array) -> float:
        """The slope along a step, with the L1 term's taken over the whole step."""
        slope, penalty = float(np.vdot(point.gradient, step)), self.objective.penalty
        if penalty.has_l1:
            w = self.point.theta[:, :-1]
            slope += float((penalty.l1 * (np.abs(w + step[:, :-1]) - np.abs(w))).sum())
        return slope

    def _fell_unseen(self, trial: Point, proposal: Proposal, slope: float) -> bool:
        """A gain too small to show in the rounded loss still shows in the slope."""
        value = abs(self.point.value)
        noise = 1e-13 * value + 10 * self._blur(proposal) * math.sqrt(value + proposal.diagonal[:, -1].sum())
        return (
            trial.value <= self.point.value + noise and abs(self._slope(trial, proposal.step)) < -0.8 * slope
        )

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


def _rough_optimum(sample: Objective, whole: Objective) -> Array | None:
    """The sample's optimum, found about as closely as it resembles that of all rows."""
    share = 0.05 * sample.size / sample.source.rows
    try:
        solver = Newton(sample, None, share, precise=False)
    except ValueError:
        whole.refuse_bad_values()  # with the row's own number
        raise
    ending = solver.run(30, lambda proposal: proposal.decrease < share * solver.point.value)[0]
    return None if ending is messages.SEPARATED else solver.point.theta


def _solve_narrowed(objective: Objective, start: Array, gap: float, share: float) -> tuple[Point, Proposal]:
    solver = Newton(objective, start, 1.0, precise=False, narrowed=True)
    solver.tol = gap / max(solver.start_loss, 1e-300)
    last = solver.run(1000, lambda proposal: proposal.decrease < share * (solver.start_loss - solver.point.value))[1]
    return solver.point, last


class EachTarget:
    """Several targets that cannot share a Hessian, each with a solver of its own."""

    state = None

    def __init__(self, objective: Objective, start: Array | None, tol: float | None) -> None:
        self._solvers = [
            Newton(objective.for_output(k), None if start is None else start[k : k + 1], tol)
            for k in range(objective.outputs)
        ]
        self.start_loss = sum(solver.start_loss for solver in self._solvers)
        self.start = np.concatenate([solver.start for solver in self._solvers])
        self.method = self._solvers[0].method

    def advance(self, most: int) -> Epochs:
        each = [solver.advance(1) for solver in self._solvers]
        thetas, errors = (
            np.concatenate([getattr(e, name) for e in each], axis=1) for name in ("thetas", "errors")
        )
        return Epochs(thetas, [sum(epochs.losses[0] for epochs in each)], errors)

    def verdict(self, history: History, final: bool) -> Verdict | None:
        verdicts = [solver.verdict(history, final) for solver in self._solvers]
        if not all(verdicts):
            return None
        return next(
            (verdict for verdict in verdicts if verdict and verdict.status != "converged"), verdicts[0]
        )


def automatic(objective: Objective, start: Array | None, tol: float | None) -> Newton | EachTarget:
    """The solver for `optimizer="auto"`."""
    if objective.outputs > 1 and not objective.loss.coupled:
        shared = objective.loss.quadratic and not objective.penalty.has_l1 and ladder_for(objective)[0].part == "matrix"
        if not shared:
            return EachTarget(objective, start, tol)
    return Newton(objective, start, tol)
