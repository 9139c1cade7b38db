"""From sums over the rows to the objective's mean, with its penalty."""

from typing import Any

from schuss.aliases import Array
from schuss.kernels.bridge import kernel
from schuss.kernels.vector_math import at
from schuss.penalties import charge


@kernel
def penalised_means(
    totals: Array, sums: Array, weight: float, theta: Array, l2: Any, l1: Any, means: Array, gradient: Array
) -> float:
    """Write each output's objective and error to the two lines of `means`, and the smooth part's gradient.

    Returns the whole objective. One call does what would take NumPy ten, and five passes over long vectors.
    """
    share, whole = 1 / weight, 0.0
    for k in range(len(theta)):
        penalty = 0.0
        for j in range(theta.shape[1]):
            penalty += charge(theta[k, j], at(l2, j), at(l1, j))
            gradient[k, j] = share * sums[k, j] + at(l2, j) * theta[k, j]
        means[0, k], means[1, k] = share * totals[k, 0] + penalty, share * totals[k, 1]
        whole += means[0, k]
    return whole
