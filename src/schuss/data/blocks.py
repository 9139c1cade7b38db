"""A run of rows, ready for the kernels."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from schuss.aliases import Array, Matrix
from schuss.kernels.threads import over_rows, parts_for


@dataclass(frozen=True)
class Block:
    """Features with their targets, weights and offsets.

    `X` is float32 or float64, and either contiguous (in any order) or CSR with valid indices. The rest
    is C-contiguous float64: `y` is (targets, rows) and holds class numbers for a classifier, `weight`
    is (rows,), and `offset` is (outputs, rows). `first_row` numbers the rows in error messages.
    """

    X: Matrix
    y: Array
    weight: Array | None = None
    offset: Array | None = None
    first_row: int = 0
    # Whatever passes derive from the rows and can derive again. It never travels with the block.
    cache: dict[Any, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def rows(self) -> int:
        return int(self.X.shape[0])

    @property
    def sparse(self) -> bool:
        return not isinstance(self.X, np.ndarray)

    @property
    def entries(self) -> int:
        """How many numbers of X are stored."""
        return int(self.X.nnz if self.sparse else self.X.size)

    def take(self, rows: Array) -> "Block":
        """A copy of the rows with these numbers."""
        by_row = not self.sparse and self.X.flags.c_contiguous
        X = _taken(self.X, rows) if by_row else self.X[rows]
        weight, offset = (None if v is None else v.take(rows, axis=-1) for v in (self.weight, self.offset))
        return Block(X, self.y.take(rows, axis=-1), weight, offset)

    def with_columns(self, columns: Array) -> "Block":
        """The same rows with a copy of these columns only."""
        if self.sparse:
            from schuss.kernels.columns import sparse_columns

            return replace(self, X=sparse_columns(self.X, columns))
        return replace(
            self, X=self.X.take(columns, axis=1) if self.X.flags.c_contiguous else self.X[:, columns]
        )

    def _per_row(self) -> tuple[Any, Any, Any]:
        return self.y, self.weight, self.offset

    def __reduce__(self) -> tuple[Any, ...]:
        return Block, (self.X, *self._per_row(), self.first_row)


def _taken(X: Array, rows: Array) -> Array:
    out, cost = np.empty((len(rows), X.shape[1]), X.dtype), len(rows) * (100 + 8 * X.shape[1])

    def take(_: int, start: int, stop: int) -> None:
        X.take(rows[start:stop], axis=0, out=out[start:stop], mode="wrap")  # the default mode copies twice

    over_rows(take, len(rows), cost, parts_for(cost))
    return out


def concatenate(blocks: Sequence[Block]) -> Block:
    """One block with the rows of all, which must agree in storage."""
    if len(blocks) == 1:
        return blocks[0]
    matrices = [block.X for block in blocks]
    X = sp.vstack(matrices, format="csr") if blocks[0].sparse else np.concatenate(matrices)
    per_row = zip(*(block._per_row() for block in blocks), strict=True)
    joined: list[Any] = [None if v[0] is None else np.concatenate(v, axis=-1) for v in per_row]
    return Block(X, *joined)
