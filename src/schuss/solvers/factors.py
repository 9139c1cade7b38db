"""A Hessian in memory, made ready to solve with, however ill-conditioned or singular it is."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import lapack

from schuss.aliases import Array
from schuss.kernels.quadratics import coordinate_descent
from schuss.objective import Objective, Point

# Below this share of its diagonal, a pivot has lost too many digits to the rounding of the sums.
_LEAST_PIVOT = 1e-10
# Directions this faint are measured again, by one pass each.
_FAINT, _MOST_FAINT = 1e-7, 40


def uncentred(step: Array, centre: Array) -> Array:
    """Change a step for centred columns, in place, into the same step for the columns as they are."""
    step[:, -1] -= np.vecdot(step[:, :-1], centre)
    return step


def centred(gradient: Array, centre: Array) -> Array:
    """The gradient for centred columns."""
    moved = gradient.copy()
    moved[:, :-1] -= gradient[:, -1:] * centre
    return moved


class Factor:
    """The objective's Hessian, from the loss's part `H`, which is for columns centred on `centre`.

    It is scaled to a unit diagonal; a coefficient with no curvature gets the scale 0, and never moves.
    Only an `exact` Hessian is trusted to say that a direction is flat.
    """

    def __init__(self, objective: Objective, theta: Array, H: Array, centre: Array, exact: bool) -> None:
        self.objective, self.centre = objective, centre
        self._per_output = len(H) < objective.size
        if objective.penalty.has_l1:
            self._scale(self._recentred(H))
            return
        self._scale(H)
        root, failed = lapack.dpotrf(self.matrix.T, clean=False)
        if not failed and root.diagonal().min() ** 2 > _LEAST_PIVOT:
            self._solve = partial(_cholesky_solve, root)
            return
        self._scale(self._recentred(H))
        if exact and len(H) <= 1500:
            self._solve = self._pseudo_inverse(theta)
        else:
            self._solve = partial(_cholesky_solve, _damped_root(self.matrix))

    def _recentred(self, H: Array) -> Array:
        """H for columns centred on their means, which leaves the intercepts nearly on their own."""
        if not self.objective.fit_intercept:
            return H
        width = self.objective.shape[1]
        blocks = H.reshape(-1, width, len(H) // width, width).copy()
        own = np.einsum("kjk->j", blocks[..., -1])
        means = own[:-1] / max(own[-1], 1e-300)
        before = blocks.reshape(H.shape).diagonal().copy()
        blocks[:, :-1] -= means[:, None, None] * blocks[:, -1:]
        blocks[..., :-1] -= means * blocks[..., -1:]
        self.centre, H = self.centre + means, blocks.reshape(H.shape)
        constant = H.diagonal() <= 1e-13 * before
        H[constant] = H[:, constant] = 0.0
        return H

    def _scale(self, H: Array) -> None:
        objective, width = self.objective, self.objective.shape[1]
        H = H.copy()
        if objective.loss.coupled:
            # Softmax is flat along a change to all classes alike, where the gradient is zero too.
            # Curvature there changes no step, and makes the matrix definite. L1 is not flat there.
            blocks = H.reshape(objective.shape * 2)
            free = slice(-1 if objective.penalty.has_l1 else 0, None)
            blocks[:, free, :, free] += np.einsum("kikj->ij", blocks)[free, None, free] / len(blocks) ** 2
        diagonal = H.reshape(-1)[:: len(H) + 1].reshape(-1, width)
        diagonal[:, :-1] += objective.penalty.l2
        if not objective.fit_intercept:
            diagonal[:, -1] = 0.0
        self.diagonal = diagonal.copy()
        self.scale = scale = np.where(diagonal > 1e-300, diagonal, np.inf).ravel() ** -0.5
        H *= scale
        H *= scale[:, None]
        diagonal[:] = 1.0
        self.matrix = H

    def _pseudo_inverse(self, theta: Array) -> Callable[[Array], Array]:
        """Collinear columns share their effect evenly, and nearly collinear ones keep their digits."""
        values, vectors = np.linalg.eigh(self.matrix)
        faint = int((values < _FAINT * values[-1]).sum())
        noise = np.full(len(values), 1e-13 * values[-1])
        if faint <= _MOST_FAINT:
            # Summing squares loses what lies below 1e-16. A product with the rows themselves does not.
            basis = vectors[:, :faint]
            products = [self._exact_product(theta, vector) for vector in basis.T]
            values[:faint], turn = np.linalg.eigh(basis.T @ np.array(products).T)
            vectors[:, :faint] = basis @ turn
            offsets = np.abs(np.r_[self.centre, 0.0]) * np.sqrt(self.diagonal[:, -1:])
            noise = 1e-22 + (1e-14 * (offsets.ravel() * self.scale) @ np.abs(vectors)) ** 2
        half = vectors[:, values > noise] / np.sqrt(values[values > noise])
        return lambda right: half @ (half.T @ right)

    def _exact_product(self, theta: Array, vector: Array) -> Array:
        objective = self.objective.for_output(0) if self._per_output else self.objective
        direction = uncentred((vector * self.scale).reshape(objective.shape), self.centre)
        return (
            centred(objective.product(theta[: objective.outputs], direction), self.centre).ravel()
            * self.scale
        )

    def solve(self, gradient: Array) -> Array:
        """The inverse Hessian times a gradient. Several targets share one matrix."""
        right = centred(gradient, self.centre).reshape(-1, len(self.scale)) * self.scale
        step = self._solve(right.T).T * self.scale
        return uncentred(step.reshape(gradient.shape), self.centre)

    def proximal_step(self, point: Point, target: float) -> tuple[Array, float]:
        """The step to the least of the quadratic model plus the L1 term, and the decrease there."""
        shape, H, scale = point.theta.shape, self.matrix, self.scale
        l1, start = np.zeros(shape), np.zeros(shape)
        l1[:, :-1], start[:, :-1] = self.objective.penalty.l1, point.theta[:, :-1]
        inverse = np.divide(1, scale, out=np.zeros(len(scale)), where=scale > 0)
        l1, start = l1.ravel() * scale, start.ravel() * inverse
        slope = centred(point.gradient, self.centre).ravel() * scale
        w, gradient = start.copy(), slope.copy()

        def decrease() -> float:
            return -float((slope + gradient) @ (w - start) / 2 + l1 @ (np.abs(w) - np.abs(start)))

        coordinate_descent(H, l1, w, gradient, 2, 0.0)
        for _ in range(100):
            enough = 1e-7 * max(decrease(), 1e-6 * target)
            if coordinate_descent(H, l1, w, gradient, 10 + len(w) // 20, enough):
                break
            _solve_on_support(H, l1, w, gradient)
        step = ((w - start) * scale).reshape(shape)
        dropped = ((w == 0) & (l1 > 0)).reshape(shape)
        step[dropped] = -point.theta[dropped]  # so that zeros are exact
        return uncentred(step, self.centre), decrease()


def _solve_on_support(H: Array, l1: Array, w: Array, gradient: Array) -> None:
    """Newton steps with the signs held, each as far as the first coefficient that reaches zero.

    One coordinate at a time is slow where columns are strongly correlated; this is not.
    """
    for _ in range(8):
        free = np.flatnonzero((w != 0) | (l1 == 0))
        rows, signs = H[free], np.sign(w[free]) * (l1[free] > 0)
        step = -_cholesky_solve(_damped_root(rows[:, free]), gradient[free] + l1[free] * signs)
        crossing = step * signs < 0
        reach = np.where(crossing, -w[free] / np.where(crossing, step, 1), np.inf)
        length = min(1.0, reach.min())
        step = np.where(reach <= length, -w[free], length * step)
        w[free] += step
        gradient += step @ rows
        if length == 1:
            return


def _damped_root(matrix: Array) -> Array:
    for damping in 10.0 ** np.arange(-12, 1, 2):
        root, failed = lapack.dpotrf(matrix + damping * np.eye(len(matrix)), clean=False)
        if not failed:
            break
    return root


def _cholesky_solve(root: Array, right: Array) -> Array:
    return lapack.dpotrs(root, right)[0]
