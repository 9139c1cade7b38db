"""Type aliases that the whole package shares."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

# A float32 or float64 matrix with one row per sample: a contiguous array, or SciPy's CSR.
Matrix: TypeAlias = Any

# Formulas run on one float inside a kernel, and on whole arrays outside.
Real: TypeAlias = Any
