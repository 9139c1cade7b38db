"""For L2 on more columns than rows: the optimum is a mix of the rows, so a square problem finds it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import solve_triangular

from schuss import block_sums
from schuss.aliases import Array
from schuss.data.blocks import Block
from schuss.data.sources import MemorySource
from schuss.kernels.threads import in_parallel
from schuss.objective import Objective, Point
from schuss.penalties import Penalty
from schuss.solvers.guides import damped_root, reciprocal, uncentred
from schuss.solvers.proposals import Proposal, Solve
from schuss.solvers.quasi_newton import QuasiNewton

# Columns are copied this many at a time, and a thread multiplies this many rows of them.
_COLUMNS, _ROWS = 1024, 128


class RowSpace:
    """Takes the steps of `model`, and if they are too slow, one that is a whole fit of the square problem.

    That step costs `price` passes. The model judges where it lands, so its rounding can do no harm.
    """

    def __init__(self, model: QuasiNewton, price: float, solve: Solve) -> None:
        self._model, self._price, self._solve = model, price, solve
        self._leapt = False

    @property
    def method(self) -> str:
        return "row-space" if self._leapt else self._model.method

    @property
    def wants_rows(self) -> bool:
        return self._model.wants_rows

    def improve(self) -> bool:
        return self._model.improve()

    def propose(self, point: Point, target: float) -> Proposal:
        proposal = self._model.propose(point, target)
        if self._leapt or proposal.gap <= target or not self._model.is_outrun(self._price, proposal, target):
            return proposal
        self._leapt = True
        with np.errstate(over="ignore", invalid="ignore"):
            square = _Square(self._model.objective)
        if square.inner is None:
            return proposal
        reached = self._solve(square.inner, square.reduced(point.theta), 1e-3 * target, 0.0)[0]
        decrease = point.value - reached.value
        if not decrease > 0:
            return proposal
        return replace(proposal, step=square.restored(reached.theta) - point.theta, decrease=decrease)


class _Square:
    """The same problem on the columns of L, where LLᵀ = CCᵀ and C is X centred and divided by √l2."""

    def __init__(self, objective: Objective) -> None:
        block = objective.source.whole
        assert block is not None
        self._X, self._l2 = block.X, np.broadcast_to(objective.penalty.l2, objective.source.columns)
        self._means = block.X.mean(axis=0, dtype=float) * objective.fit_intercept
        products = np.zeros((block.rows, block.rows))
        for chunk in self._chunks():
            in_parallel(partial(_add_products, chunk, products), range(0, block.rows, _ROWS))
        sizes = np.sqrt(products.diagonal())
        self.inner = None
        if np.isfinite(sizes).all():
            self._scale = reciprocal(sizes)
            products *= self._scale
            products *= self._scale[:, None]
            self._root = np.tril(damped_root(products).T)
            columns = np.multiply(self._root, sizes[:, None], out=products)
            rows = Block(columns, block.y, block.weight, block.offset)
            self.inner = objective.over(MemorySource([rows]), Penalty(1.0))

    def _chunks(self) -> Iterator[Array]:
        for first in range(0, len(self._means), _COLUMNS):
            columns = slice(first, first + _COLUMNS)
            chunk = self._X[:, columns] - self._means[columns]
            yield np.multiply(chunk, self._l2[columns] ** -0.5, out=chunk)

    def reduced(self, theta: Array) -> Array:
        """The square problem's coefficients that give the same scores."""
        intercepts = uncentred(theta.copy(), -self._means)[:, -1:]
        moves = (block_sums.scores(theta, self._X, None) - intercepts) * self._scale
        return np.c_[solve_triangular(self._root, moves.T, lower=True, check_finite=False).T, intercepts]

    def restored(self, reduced: Array) -> Array:
        """The inverse of `reduced`."""
        shares = solve_triangular(self._root, reduced[:, :-1].T, "T", lower=True, check_finite=False)
        shares = shares.T * self._scale
        w = np.concatenate([shares @ chunk for chunk in self._chunks()], axis=1) / np.sqrt(self._l2)
        return uncentred(np.c_[w, reduced[:, -1]], self._means)


def _add_products(chunk: Array, products: Array, first: int) -> None:
    """Add to some rows of CCᵀ, as far as the diagonal."""
    last = first + _ROWS
    products[first:last, :last] += chunk[first:last] @ chunk[:last].T
