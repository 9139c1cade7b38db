"""Rough inverse Hessians, for models too large for the whole one. They need only point the way."""

from typing import Any, Protocol

import numpy as np
from scipy.linalg import blas, lapack

from schuss.aliases import Array
from schuss.kernels.quadratics import divide_centred, solve_each
from schuss.kernels.threads import in_parallel, over_rows, parts_for
from schuss.objective import Objective


class Guide(Protocol):
    """An inverse Hessian. It works on columns centred on `centre`, where `diagonal` is the Hessian's.

    Each kind is made with a `ridge`, which it adds to the loss's curvature along each column: L2 and any
    damping. The intercept, last, has none.
    """

    centre: Any
    diagonal: Array

    def solve(self, gradient: Array) -> Array:
        """The inverse times a gradient."""


def uncentred(step: Array, centre: Array | None) -> Array:
    """Change a step for centred columns, in place, into the same step for the columns as they are."""
    if centre is not None:
        step[:, -1] -= step[:, :-1] @ centre
    return step


def centred(gradient: Array, centre: Array | None) -> Array:
    """The gradient for centred columns."""
    if centre is None:
        return gradient
    moved = gradient.copy()
    for line in moved:
        blas.daxpy(centre, line, a=-line[-1])
    return moved


def reciprocal(diagonal: Array) -> Array:
    """1 / diagonal, and 0 for a coefficient with no curvature, which then never moves."""
    return 1 / np.where(diagonal > 1e-300, diagonal, np.inf)


class Diagonal:
    """Each coefficient's own curvature, once its column is centred."""

    def __init__(self, objective: Objective, theta: Array, ridge: Any) -> None:
        loss = objective.loss
        curvatures, self.centre, variances = objective.spread(None if loss.quadratic else theta)
        curvatures = curvatures * loss.curvature(0.0, 0.0) if loss.quadratic else curvatures
        self.diagonal = np.empty(objective.shape)
        own = curvatures.mean() * variances + np.broadcast_to(ridge, objective.shape[1])[:-1]
        self.diagonal[:, :-1], self.diagonal[:, -1] = own, curvatures * objective.fit_intercept
        self.inverse = np.empty(objective.shape)
        if not objective.penalty.has_l1:
            own = _evened(own, variances > 0, len(own) > objective.source.rows)
        self.inverse[:, :-1], self.inverse[:, -1] = reciprocal(own), reciprocal(self.diagonal[:, -1])

    def solve(self, gradient: Array, inverse: Array | None = None) -> Array:
        step = np.empty(gradient.shape)
        divide_centred(gradient, self.centre, self.inverse if inverse is None else inverse, step)
        return step


def _evened(curvatures: Array, varying: Array, wide: bool) -> Array:
    """Curvatures moved toward the typical one, so that those near it are equal.

    With more columns than rows, any uneven scaling leads into directions that only L2 holds back. So
    there, the far ones move further.
    """
    if not varying.any():
        return curvatures
    typical = np.exp(np.log(curvatures[varying][:: 1 + len(curvatures) // 4000] + 1e-305).mean())
    factor: Any = 2.0
    if wide:  # a cube root, ten times as fast as NumPy's own
        factor = 1.4 * np.exp(np.log(np.clip(curvatures / typical, 1, 500), dtype=np.float32) / 3)
    return np.minimum(np.maximum(curvatures / factor, typical), curvatures * factor)


class ClassBlocks:
    """For softmax, each class's own block of the Hessian. Single precision halves the cost of a solve."""

    def __init__(
        self, objective: Objective, theta: Array, ridge: Any, rows_per_class: float, single: bool
    ) -> None:
        self.centre, self.diagonal = objective.shift, np.empty(objective.shape)
        self._scale = np.empty(objective.shape)
        hessian_of = objective.class_hessians(theta, rows_per_class, single)

        self._roots = np.empty((*objective.shape, objective.shape[1]), np.float32)

        def factor(k: int) -> None:
            H = hessian_of(k)
            diagonal = self.diagonal[k]
            diagonal[:] = H.diagonal() + ridge
            diagonal[-1] *= objective.fit_intercept
            self._scale[k] = scale = np.sqrt(reciprocal(diagonal))
            H *= scale
            H *= scale[:, None]
            damped_root(H, 1e-5, self._roots[k].T)

        in_parallel(factor, range(objective.outputs))

    def solve(self, gradient: Array) -> Array:
        right = centred(gradient, self.centre) * self._scale
        size = np.abs(right).max() + 1e-300  # single precision has a narrow range
        roots, lines = self._roots, (right / size).astype(np.float32)
        parts = min(parts_for(roots.size), len(roots))
        over_rows(lambda _, start, stop: solve_each(roots, start, stop, lines), len(roots), roots.size, parts)
        step = lines * (size * self._scale)
        # A change to all classes alike does nothing to the loss, and only adds to the penalty.
        return uncentred(step - step.mean(axis=0), self.centre)


def damped_root(matrix: Array, damping: float = 1e-12, room: Array | None = None) -> Array:
    """The upper Cholesky factor of a matrix with a unit diagonal, raised by as much as it takes.

    It is made in `room`, which is in Fortran order, and has that array's precision.
    """
    raised = np.empty(matrix.shape, order="F") if room is None else room
    factorise = lapack.get_lapack_funcs("potrf", (raised,))
    while True:
        raised[:] = matrix.T
        np.fill_diagonal(raised, 1 + damping)
        root, failed = factorise(raised, clean=False, overwrite_a=True)
        if not failed or damping > 1:
            return root
        damping *= 100
