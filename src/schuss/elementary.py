"""The functions that formulas are built from. `kernels.vector_math` gives their compiled forms."""

import numpy as np

from schuss.aliases import Real


def exp(x: Real) -> Real:
    """eˣ."""
    return np.exp(x)


def log(x: Real) -> Real:
    """The natural logarithm. In a kernel, x must be above 1e-300."""
    return np.log(x)


def log1p(x: Real) -> Real:
    """log(1 + x), exact for small x."""
    return np.log1p(x)


def choose(condition: Real, if_true: Real, if_false: Real) -> Real:
    """One value or the other, with no branch."""
    return np.where(condition, if_true, if_false)
