"""Which curvature `"auto"` works with: chosen by cost at the start, and again as the costs show."""

from dataclasses import replace

import numpy as np

from schuss.aliases import Array
from schuss.objective import Objective, Point
from schuss.solvers.curvature import Curvature, Proposal, matrix_cost, sample_rows
from schuss.solvers.factors import centred
from schuss.solvers.gradients import ProductCurvature
from schuss.solvers.matrix import MatrixCurvature

# Conjugate gradients take about this many passes on a well-conditioned problem.
_USUAL_PRODUCTS = 40


def suits_matrix(objective: Objective) -> bool:
    """Whether a few Hessians cost less than the products that they would save."""
    cost = matrix_cost(objective, sample_rows(objective)) if matrix_cost(objective, 1) < np.inf else np.inf
    hessians = 1 if objective.loss.quadratic else 3
    products = _USUAL_PRODUCTS * (3 if objective.loss.coupled else 1)
    return hessians * cost < products * objective.pass_cost or cost < 2e7


class ProductsThenMatrix:
    """Products, until they have cost as much as Hessians would have."""

    def __init__(self, objective: Objective, spent: float = 0.0) -> None:
        self.objective, self.spent = objective, spent
        self._price = matrix_cost(objective, objective.source.rows) / objective.pass_cost
        self._model: Curvature = ProductCurvature(objective, 3 * self._price + 10)
        self.wants_rows = True

    @property
    def method(self) -> str:
        return self._model.method

    def propose(self, point: Point, target: float) -> Proposal:
        if isinstance(self._model, ProductCurvature) and self.spent > 3 * self._price:
            self._model = MatrixCurvature(self.objective)
        proposal = self._model.propose(point, target)
        if isinstance(self._model, ProductCurvature):
            self.spent += self._model.products
        return proposal

    def improve(self) -> bool:
        if self._model.improve():
            return True
        switching = isinstance(self._model, ProductCurvature) and self._price < np.inf
        self.spent = np.inf
        return switching


class WorkingSet:
    """For L1: each step moves only the columns in use and those that most want to be."""

    method = "working-set"
    wants_rows = False

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self._columns = np.empty(0, np.intp)
        self._model: ProductsThenMatrix | None = None
        self._products = 0.0

    def improve(self) -> bool:
        if self._model is None or not self._model.improve():
            return False
        self._products = self._model.spent
        return True

    def propose(self, point: Point, target: float) -> Proposal:
        penalty, w = self.objective.penalty, point.theta[:, :-1]
        used = w.any(axis=0) | (np.asarray(penalty.l1) == 0)
        gradient = centred(point.gradient, self.objective.shift)[:, :-1]
        pull = np.where(used, np.inf, (np.abs(gradient) - penalty.l1).max(axis=0))
        wanted = np.flatnonzero(pull > 0)
        room = int(1.5 * used.sum()) + 100
        complete = len(wanted) <= room
        if not complete:
            wanted = np.sort(wanted[np.argpartition(-pull[wanted], room)[:room]])
        model = self._model_on(wanted if len(wanted) else np.zeros(1, np.intp))
        kept = np.r_[self._columns, -1]
        inner = replace(
            point, theta=point.theta.take(kept, axis=1), gradient=point.gradient.take(kept, axis=1)
        )
        before = model.spent
        proposal = model.propose(inner, target)
        if model.spent < np.inf and model.method == "newton-cg":
            self._products = 2 * (model.spent - before)
        step, diagonal = np.zeros(point.theta.shape), np.zeros(point.theta.shape)
        step[:, kept], diagonal[:, kept] = proposal.step, proposal.diagonal
        return Proposal(step, proposal.decrease, proposal.gap if complete else np.inf, diagonal)

    def _model_on(self, columns: Array) -> ProductsThenMatrix:
        held = self._columns
        if self._model is None or len(held) > 1.3 * len(columns) or not np.isin(columns, held).all():
            self._columns = columns
            self._model = ProductsThenMatrix(self.objective.on_columns(columns), max(self._products, 10))
        return self._model
