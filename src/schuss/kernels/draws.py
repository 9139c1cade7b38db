"""Rows drawn in proportion to their sizes, at even steps along the running sum of those."""

import numpy as np

from schuss.aliases import Array
from schuss.kernels.bridge import kernel


def at_even_steps(sizes: Array, stride: float, first: float) -> Array:
    """The rows at which the running sum passes first, first + stride, … Each is named once."""
    rows = np.empty(len(sizes), np.intp)
    return rows[: _walk(sizes, float(stride), float(first), rows)]


@kernel
def _walk(sizes: Array, stride: float, first: float, rows: Array) -> int:
    running, mark, count = 0.0, first, 0
    for i in range(len(sizes)):
        running += sizes[i]
        if running > mark:
            rows[count], count = i, count + 1
            mark += stride
            if running > mark:
                mark += stride * np.ceil((running - mark) / stride)
    return count
