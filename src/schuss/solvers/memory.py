"""L-BFGS: the last steps, and how the gradient changed over each, as a correction to an inverse Hessian."""

from collections.abc import Callable

import numpy as np

from schuss.aliases import Array


def keep_freed_memory(size: int) -> None:
    """Spare vectors of this size the page faults that cost more than their arithmetic.

    glibc keeps freed memory up to twice the largest block that it has seen freed, if that is under 32 MiB.
    """
    np.empty(min(16 * size, 4_000_000))


class Memory:
    """The two loops of L-BFGS as matrix products, over a ring of steps S and changes Y.

    R holds sᵢ · yⱼ wherever step i is no later than step j. It is triangular, so its inverse can be kept
    up as pairs come and go.
    """

    def __init__(self, size: int, length: int, dtype: type) -> None:
        self._steps: Array = np.empty((length, size), dtype)
        self._changes: Array = np.empty((length, size), dtype)
        self._inverse: Array = np.zeros((length, length), dtype)
        self._count = 0

    def add(self, step: Array, change: Array, curvature: float) -> None:
        """Remember a step, in place of the oldest. `curvature` is step · change, and is above zero."""
        slot, inverse = self._count % len(self._steps), self._inverse
        self._count, self.latest = self._count + 1, (step, change, curvature)
        # Scaled to s · y = 1, a pair says the same, and suits single precision.
        for ring, line in ((self._steps, step), (self._changes, change)):
            np.multiply(line.ravel(), curvature**-0.5, out=ring[slot], casting="same_kind")
        inverse[slot] = inverse[:, slot] = 0.0
        products = self._steps[: self._count] @ self._changes[slot]
        inverse[:, slot] = inverse[:, : self._count] @ -products
        inverse[slot, slot] = 1.0

    def solve(self, gradient: Array, first_guess: Callable[[Array], Array]) -> Array:
        """The corrected inverse Hessian times a gradient, given the uncorrected one."""
        held = slice(self._count)
        steps, changes, inverse = self._steps[held], self._changes[held], self._inverse[held, held]
        shares = inverse @ (steps @ gradient.astype(steps.dtype, copy=False).ravel())
        solved = first_guess(gradient - (shares @ changes).reshape(gradient.shape))
        shares = (shares - changes @ solved.astype(steps.dtype, copy=False).ravel()) @ inverse
        solved += (shares @ steps).reshape(gradient.shape)
        return solved
