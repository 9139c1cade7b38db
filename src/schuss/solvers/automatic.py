"""`optimizer="auto"`: which model Newton's method works with, and where it starts."""

import math

import numpy as np

from schuss.aliases import Array
from schuss.history import History
from schuss.objective import Objective, Point
from schuss.solvers import messages
from schuss.solvers.driver import Epochs, Verdict
from schuss.solvers.dual import dual_start
from schuss.solvers.ladder import ladder_for, row_space_price
from schuss.solvers.memory import keep_freed_memory
from schuss.solvers.newton import DEFAULT_TOL, Newton
from schuss.solvers.proposals import Proposal
from schuss.solvers.quasi_newton import QuasiNewton
from schuss.solvers.row_space import RowSpace
from schuss.solvers.working_set import WorkingSet

# With L1 and more coefficients than this, most are usually zero.
_MOST_WITHOUT_WORKING_SET = 300
# With this many dense rows to a coefficient, samples save more than copies of columns would.
_TALL = 20


class EachTarget:
    """Several targets that cannot share a Hessian, each with a solver of its own."""

    state = None

    def __init__(self, objective: Objective, start: Array | None, tol: float | None, gradual: bool) -> None:
        self._solvers = [
            _newton(objective.for_output(k), None if start is None else start[k : k + 1], tol, True, gradual)
            for k in range(objective.outputs)
        ]
        self.start = np.concatenate([solver.start for solver in self._solvers])
        self.start_loss = sum(solver.start_loss for solver in self._solvers)

    @property
    def method(self) -> str:
        return self._solvers[0].method

    def advance(self, most: int) -> Epochs:
        each = [solver.advance(1) for solver in self._solvers]
        thetas = np.concatenate([epochs.thetas for epochs in each], axis=1)
        errors = np.concatenate([epochs.errors for epochs in each], axis=1)
        return Epochs(thetas, [sum(epochs.losses[0] for epochs in each)], errors)

    def verdict(self, history: History, final: bool) -> Verdict | None:
        verdicts = [solver.verdict(history, final) for solver in self._solvers]
        if not all(verdicts):
            return None
        return next((each for each in verdicts if each and each.status != "converged"), verdicts[0])


def automatic(
    objective: Objective, start: Array | None, tol: float | None, gradual: bool = False
) -> Newton | EachTarget:
    """The solver for `optimizer="auto"`. A `gradual` one leaves early stopping a path to choose from."""
    keep_freed_memory(objective.size)
    if objective.outputs > 1 and not objective.loss.coupled:
        plain = objective.loss.quadratic and not objective.penalty.has_l1
        if not (plain and ladder_for(objective)[0].part == "matrix"):
            return EachTarget(objective, start, tol, gradual)
    return _newton(objective, start, tol, gradual=gradual)


def _newton(
    objective: Objective, start: Array | None, tol: float | None, precise: bool = True, gradual: bool = False
) -> Newton:
    tall = not objective.source.sparse and objective.source.rows >= _TALL * objective.size
    if objective.penalty.has_l1 and objective.size > _MOST_WITHOUT_WORKING_SET and not tall:
        return Newton(objective, WorkingSet(objective, _solve_smaller), start, tol, precise)
    model = QuasiNewton(objective, ladder_for(objective))
    if model.rung.part != "matrix" and not gradual:
        if (price := row_space_price(objective)) < math.inf:
            return Newton(objective, RowSpace(model, price, _solve_smaller), start, tol, precise)
        if start is None and (found := dual_start(objective, tol or DEFAULT_TOL)):
            model.method = "dual-ascent"
            return Newton(objective, model, found.theta, tol, precise, found.floor)
    if start is None and model.method == "sampled-newton" and model.sample is not objective:
        start = _rough_optimum(model.sample, objective)
    return Newton(objective, model, start, tol, precise)


def _rough_optimum(sample: Objective, whole: Objective) -> Array | None:
    """The sample's optimum, found about as closely as it resembles that of all rows."""
    share = 0.05 * sample.size / sample.source.rows
    try:
        solver = _newton(sample, None, share, precise=False)
    except ValueError:
        whole.refuse_bad_values()  # with the row's own number
        raise
    ending = solver.run(30, lambda proposal: proposal.decrease < share * solver.point.value)[0]
    return None if ending is messages.SEPARATED else solver.point.theta


def _solve_smaller(objective: Objective, start: Array, gap: float, share: float) -> tuple[Point, Proposal]:
    model = QuasiNewton(objective, ladder_for(objective, rough=share > 0))
    solver = Newton(objective, model, start, None, precise=False)
    first = solver.start_loss
    solver.tol = gap / max(first, 1e-300)
    last = solver.run(1000, lambda proposal: proposal.decrease < share * (first - solver.point.value))[1]
    return solver.point, last
