"""The whole Hessian, made ready to solve with, however ill-conditioned or singular it is."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
from scipy.linalg import lapack

from schuss.aliases import Array
from schuss.objective import Objective
from schuss.solvers.guides import centred, damped_root, reciprocal, uncentred

# Below this share of its diagonal, a pivot has lost too many digits to the rounding of the sums.
_LEAST_PIVOT = 1e-10
# Above this share, one solve needs no second look.
_SOUND_PIVOT = 1e-5
# Single precision blurs curvatures by about a tenth of this share.
_LEAST_IN_SINGLE = 1e-5
# Directions this faint are measured again, by one pass each.
_FAINT, _MOST_FAINT = 1e-7, 40


class Factor:
    """The objective's Hessian, from the loss's part, which `hessian(single)` sums around `centre`.

    `single` precision is tried first if it is asked for, and is kept if no direction is too faint for it.
    Only an `exact` Hessian is trusted to say that a direction is flat. With L1 nothing is factored, and
    `matrix` is the Hessian times `scale` on both sides, which gives it a unit diagonal.
    """

    def __init__(
        self, objective: Objective, theta: Array, ridge: Any, hessian: Callable[[bool], Array],
        centre: Any, exact: bool, single: bool,
    ) -> None:  # fmt: skip
        self.objective, self.centre, self.sound, self._ridge = objective, centre, False, ridge
        self._solve: Callable[[Array], Array]
        with np.errstate(all="ignore") if single else nullcontext():
            factored = single and self._root(hessian(True)) is not None
            self.single = factored and self._least_curvature() > _LEAST_IN_SINGLE
        if self.single:
            return
        H = hessian(False)
        if not objective.penalty.has_l1 and (root := self._root(H.copy())) is not None:
            pivot = _least(root.diagonal() ** 2 / self.diagonal.ravel())
            if pivot > _LEAST_PIVOT:
                self.sound = pivot > _SOUND_PIVOT
                return
        if not np.isfinite(H.diagonal()).all():
            raise ValueError("X or y has values so large that their squares overflow. Rescale them.")
        self.matrix = self._penalised(self._recentred(H))
        self.diagonal[:, -1] *= objective.fit_intercept
        self.scale = scale = np.sqrt(reciprocal(self.diagonal)).ravel()
        self.matrix *= scale
        self.matrix *= scale[:, None]
        np.fill_diagonal(self.matrix, 1.0)
        if objective.penalty.has_l1:
            return
        column = scale[:, None]
        if exact and len(H) <= 1500:
            half = column * self._root_of_pseudo_inverse(theta)
            self._solve = lambda right: half @ (half.T @ right)
        else:
            root = damped_root(self.matrix)
            self._solve = lambda right: column * lapack.dpotrs(root, column * right)[0]

    def _root(self, H: Array) -> Array | None:
        """Solve by Cholesky's factor, which takes H's place. None if there is no such factor."""
        root, failed = lapack.dpotrf(self._penalised(H).T, clean=False, overwrite_a=True)
        self._solve = lambda right: lapack.dpotrs(root, right)[0]
        return None if failed else root

    def _least_curvature(self) -> float:
        """About the least eigenvalue of the Hessian with a unit diagonal, by inverse iteration."""
        sizes = np.sqrt(self.diagonal).ravel()
        vector = np.cos(np.arange(len(sizes)) ** 2.0)
        for _ in range(3):
            vector = sizes * self._solve(sizes * vector / np.linalg.norm(vector))
        return 1 / float(np.linalg.norm(vector))

    def _recentred(self, H: Array) -> Array:
        """H for columns centred on their means, which leaves the intercepts nearly on their own."""
        if not self.objective.fit_intercept:
            return H
        width, before = self.objective.shape[1], H.diagonal().copy()
        blocks = H.reshape(-1, width, len(H) // width, width)
        own = np.einsum("kjk->j", blocks[..., -1])
        means = own[:-1] / max(own[-1], 1e-300)
        blocks[:, :-1] -= means[:, None, None] * blocks[:, -1:]
        blocks[..., :-1] -= means * blocks[..., -1:]
        self.centre, H = means if self.centre is None else self.centre + means, blocks.reshape(H.shape)
        constant = H.diagonal() <= 1e-13 * before
        H[constant] = H[:, constant] = 0.0
        return H

    def _penalised(self, H: Array) -> Array:
        """Add the penalty in place. Without an intercept, its place gets a curvature of 1 on its own."""
        objective, width = self.objective, self.objective.shape[1]
        if objective.loss.coupled:
            # Softmax is flat along a change to all classes alike, where the gradient is zero too.
            # Curvature there changes no step, and makes the matrix definite. L1 is not flat there.
            blocks = H.reshape(objective.shape * 2)
            free = slice(-1 if objective.penalty.has_l1 else 0, None)
            blocks[:, free, :, free] += np.einsum("kikj->ij", blocks)[free, None, free] / len(blocks) ** 2
        diagonal = H.reshape(-1)[:: len(H) + 1].reshape(-1, width)
        diagonal += self._ridge
        if not objective.fit_intercept:
            H[width - 1 :: width] = H[:, width - 1 :: width] = 0.0
            diagonal[:, -1] = 1.0
        self.diagonal = diagonal.copy()
        return H

    def _root_of_pseudo_inverse(self, theta: Array) -> Array:
        """Collinear columns share their effect evenly, and nearly collinear ones keep their digits."""
        values, vectors = np.linalg.eigh(self.matrix)
        faint = int((values < _FAINT * values[-1]).sum())
        noise = np.full(len(values), 1e-13 * values[-1])
        if 0 < faint <= _MOST_FAINT:
            # Summing squares loses what lies below 1e-16. A product with the rows themselves does not.
            basis = vectors[:, :faint]
            products = [self._exact_product(theta, vector) for vector in basis.T]
            values[:faint], turn = np.linalg.eigh(basis.T @ np.array(products).T)
            vectors[:, :faint] = basis @ turn
            centre = np.zeros(self.diagonal.shape[1] - 1) if self.centre is None else self.centre
            offsets = np.abs(np.r_[centre, 0.0]) * np.sqrt(self.diagonal[:, -1:])
            noise = 1e-22 + (1e-14 * (offsets.ravel() * self.scale) @ np.abs(vectors)) ** 2
        return vectors[:, values > noise] / np.sqrt(values[values > noise])

    def _exact_product(self, theta: Array, vector: Array) -> Array:
        shared = len(vector) < self.objective.size
        objective = self.objective.for_output(0) if shared else self.objective
        direction = uncentred((vector * self.scale).reshape(objective.shape), self.centre)
        product = objective.product(theta[: objective.outputs], direction)
        product += (self._ridge - objective.strengths.l2) * direction
        return centred(product, self.centre).ravel() * self.scale

    def solve(self, gradient: Array) -> Array:
        """The inverse Hessian times a gradient. Several targets share one matrix."""
        step = self._solve(centred(gradient, self.centre).reshape(-1, self.diagonal.size).T)
        return uncentred(step.T.reshape(gradient.shape), self.centre)


def _least(values: Array) -> float:
    """The least value, or NaN if there is one. On a short array `min` takes three times as long."""
    return values[values.argmin()]
