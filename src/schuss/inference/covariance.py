"""From a Hessian and a spread to covariances, however ill-conditioned or singular the columns are."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.csgraph import connected_components

from schuss.aliases import Array

# A direction with less than this share of the largest curvature has lost half its digits in the sums.
_FAINT = 1e-8
# Below this, a computed eigenvalue is only the rounding of those sums.
_ROUNDING = 1e-14
# A coefficient takes part in a collinearity if it has this share of the flat direction.
_INVOLVED = 1e-6


class Covariance:
    """The inverse Hessian as `root @ root.T`, and the sandwich as `root @ middle @ root.T`.

    The matrices are for columns less `shift`; the results are for the columns as they are. `multiply`
    gives both matrices times directions, from the rows. It is called only if some directions are faint.

    `collinear` has sets of term numbers, with the intercept last, and `determined` marks the coefficients
    that are in none. `inflation` is how many times the other terms multiply each one's variance.
    """

    def __init__(
        self, hessian: Array, spread: Array, shift: Array, intercept: bool, multiply: Callable[[Array], Array]
    ) -> None:
        self._shift, self._width, self._intercept = shift, len(shift) + 1, intercept
        self._outputs = len(hessian) // self._width
        self._scale = scale = self._unit_scale(hessian)
        self.collinear: list[list[int]] = []
        self.determined = np.ones(len(hessian), bool)
        matrix = hessian * scale * scale[:, None]
        fixed = np.flatnonzero(scale == 0)
        matrix[fixed, fixed] = 1.0
        factor, failed = lapack.dpotrf(matrix)
        if not failed and lapack.dpocon(factor, np.abs(matrix).sum(axis=0).max())[0] > _FAINT:
            root = lapack.dtrtri(factor, overwrite_c=True)[0]
            self.middle = self._spread_along(root, spread)
        else:
            root, self.middle, flat = self._from_rows(matrix, spread, multiply, self._offsets(hessian))
            if flat.size:
                self._name_collinear(flat, hessian)
        self.inflation = np.vecdot(root, root)
        self.root = self._in_users_units(root)

    def _unit_scale(self, hessian: Array) -> Array:
        """What gives a unit diagonal. A constant column is sized by its value, and no intercept by 0."""
        diagonal = hessian.diagonal().reshape(self._outputs, -1)
        diagonal = np.where(diagonal > 1e-300, diagonal, np.r_[self._shift, 0] ** 2 * diagonal[:, -1:])
        scale = np.where(diagonal > 1e-300, diagonal, 1.0) ** -0.5
        scale[:, -1] *= self._intercept
        return scale.ravel()

    def _offsets(self, hessian: Array) -> Array:
        """How far each column lies from zero, in its own spreads. Its values are that much less exact."""
        weights = hessian.diagonal()[self._width - 1 :: self._width]
        return np.outer(np.sqrt(weights), np.abs(np.r_[self._shift, 0])).ravel() * self._scale

    def _spread_along(self, directions: Array, spread: Array) -> Array:
        scaled = directions * self._scale[:, None]
        return scaled.T @ (spread @ scaled)

    def _in_users_units(self, directions: Array) -> Array:
        moves = (directions * self._scale[:, None]).reshape(self._outputs, self._width, -1)
        moves[:, -1] -= self._shift @ moves[:, :-1]
        return moves.reshape(directions.shape)

    def _from_rows(
        self, matrix: Array, spread: Array, multiply: Callable[[Array], Array], offsets: Array
    ) -> tuple[Array, Array, Array]:
        """The root, the middle and the flat directions, with the faint directions measured again."""
        values, vectors = np.linalg.eigh(matrix)
        faint = max(1, int((values < _FAINT * values[-1]).sum()))
        basis = vectors / np.sqrt(values.clip(_ROUNDING))  # the Hessian is 1 along all but the faint ones
        moves = self._in_users_units(basis)
        products = multiply(moves[:, :faint].reshape(self._outputs, self._width, faint))
        curvatures, spreads = moves.T @ products.reshape(2, -1, faint)
        middle = self._spread_along(basis, spread)
        middle[:, :faint], middle[:faint] = spreads, spreads.T

        overlap = curvatures[faint:]
        values, turn = np.linalg.eigh(curvatures[:faint] - overlap.T @ overlap)
        turn = np.vstack([turn, -overlap @ turn])
        directions = basis @ turn
        noise = 1e-22 * np.vecdot(directions.T, directions.T) + (1e-14 * offsets @ np.abs(directions)) ** 2
        real = values > noise
        turn = turn[:, real] / np.sqrt(values[real])
        middle = np.hstack([middle @ turn, middle[:, faint:]])
        middle = np.vstack([turn.T @ middle, middle[faint:]])
        return np.hstack([basis @ turn, basis[:, faint:]]), middle, directions[:, ~real]

    def _name_collinear(self, flat: Array, hessian: Array) -> None:
        width, last = self._width, np.arange(self._width - 1, len(hessian), self._width)
        flat[last] = 0.0  # or the intercept would join sets that have nothing else in common
        flat = np.linalg.qr(flat)[0]
        members = np.flatnonzero(np.linalg.norm(flat, axis=1) > _INVOLVED)
        together = flat[members] @ flat[members].T
        terms, ones = members % width, last[members // width]
        # Along a flat direction the intercept makes up for the columns' means.
        means = self._shift[terms] + hessian[members, ones] / hessian[ones, ones].clip(1e-300)
        means *= self._scale[members]
        moved = np.abs(means @ together) > _INVOLVED * (np.abs(means) + self._scale[ones]) @ np.abs(together)
        moved &= self._intercept
        self.determined[members] = self.determined[ones[moved]] = False
        linked = (np.abs(together) > _INVOLVED / 10) | (terms == terms[:, None])
        count, sets = connected_components(linked, directed=False)
        for own in (sets == number for number in range(count)):
            self.collinear.append(np.unique(terms[own]).tolist() + [width - 1] * bool(moved[own].any()))

    @property
    def rank(self) -> int:
        """How many coefficients the rows determine."""
        return self.root.shape[1] - self._outputs * (not self._intercept)

    def variances(self) -> tuple[Array, Array]:
        """The diagonals of the inverse Hessian and of the sandwich."""
        return np.vecdot(self.root, self.root), np.vecdot(self.root @ self.middle, self.root).clip(0)

    def matrix(self, robust: bool) -> Array:
        """The sandwich, or the inverse Hessian."""
        return (self.root @ self.middle if robust else self.root) @ self.root.T

    def step(self, gradient: Array) -> Array:
        """Newton's step from here to the optimum."""
        return -self.root @ (gradient.ravel() @ self.root)
