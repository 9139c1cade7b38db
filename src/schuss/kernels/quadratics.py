"""Kernels that minimise a quadratic model whose Hessian is in memory."""

import numpy as np

from schuss.aliases import Array
from schuss.kernels import vector_math  # noqa: F401  registers `shrink`
from schuss.kernels.bridge import kernel
from schuss.penalties import shrink


@kernel
def coordinate_descent(H: Array, l1: Array, w: Array, gradient: Array, sweeps: int, enough: float) -> bool:
    """Minimise one coordinate at a time, keeping `gradient` in step with `w`. H has a unit diagonal.

    Returns whether a sweep's squared moves summed to no more than `enough`.
    """
    for _ in range(sweeps):
        moved = 0.0
        for j in range(len(w)):
            change = shrink(w[j] - gradient[j], l1[j]) - w[j]
            if change != 0:
                w[j] += change
                moved += change * change
                for i in range(len(w)):
                    gradient[i] += change * H[j, i]
        if moved <= enough:
            return True
    return False


@kernel
def divide_centred(gradient: Array, centre: Array, inverse: Array, out: Array) -> None:
    """Centre a gradient, multiply it by `inverse` and undo the centring, in one pass over long vectors."""
    last = len(centre)
    for k in range(len(out)):
        common, moved = gradient[k, last], 0.0
        for j in range(last):
            step = (gradient[k, j] - common * centre[j]) * inverse[k, j]
            out[k, j] = step
            moved += step * centre[j]
        out[k, last] = common * inverse[k, last] - moved


@kernel
def solve_each(roots: Array, start: int, stop: int, lines: Array) -> None:
    """Replace each line b by (LLᵀ)⁻¹b, where L is the lower triangle of its root."""
    for k in range(start, stop):
        root, x = roots[k], lines[k]
        for i in range(len(x)):
            known = np.float32(0.0)
            for j in range(np.uint64(i)):
                known += root[i, j] * x[j]
            x[i] = (x[i] - known) / root[i, i]
        for i in range(len(x) - 1, -1, -1):
            x[i] = solved = x[i] / root[i, i]
            for j in range(np.uint64(i)):
                x[j] -= solved * root[i, j]
