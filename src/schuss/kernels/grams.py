"""Kernels for the Hessian: sums of h · xxᵀ, where x is a row less `shift`, with a 1 for the intercept.

The result is padded. Dense X fills its lower triangle; for sparse X it is half of a symmetric sum.
Dense rows pass through `tile`, whose precision is that of their products.
"""

from typing import Any

import numpy as np

from schuss.aliases import Array
from schuss.kernels.bridge import by_type, kernel
from schuss.kernels.products import add_gram, padded, shifted_rows
from schuss.kernels.storage import entries_of, is_sparse, row_at
from schuss.kernels.threads import parts_for


@kernel
def gram(X: Any, h: Array, start: int, stop: int, shift: Array, tile: Array, out: Array) -> None:
    """The sum over a range of rows."""
    add_rows(X, None, start, stop - start, h[start:], shift, tile, out[0])


@kernel
def pair_grams(
    X: Any, curve: Array, start: int, stop: int, least: Array, faint: float, lists: Array, h: Array,
    shift: Array, tile: Array, out: Array,
) -> None:  # fmt: skip
    """Softmax's Hessian, as one sum for each pair of classes k > l, with h = weight · pₖ · pₗ.

    Most of these h are tiny. A pair is left out where both probabilities are below `faint`. Rows whose h
    is below both classes' `least` are thinned: one stands for many, with their sum.
    """
    classes, size = len(curve), lists.shape[1]
    likely, chosen, inverse, share, weights = lists[0], lists[1], h[0], h[1], h[2]
    for first in range(start, stop, size):
        count, p = min(size, stop - first), curve[:, first:]
        for i in range(count):
            inverse[i] = 1e-300
        for k in range(classes):
            line = curve[k, first:]
            for i in range(count):
                inverse[i] += line[i]
        for k in range(classes):
            found = np.uint64(0)
            for i in range(count):
                likely[found], share[found] = i, p[k, i] / inverse[i]
                found += np.uint64(p[k, i] > faint * inverse[i])
            for other in range(classes):
                if other == k:
                    continue
                floor, taken = min(least[k], least[other]), 0
                # The sum starts anywhere below the floor, or what is left at the end would always be lost.
                scattered = 1000 * (p[k, 0] + p[other, count - 1]) + 0.618 * k + 0.414 * other
                credit = floor * (scattered - np.floor(scattered))
                for place in range(found):
                    i = likely[place]
                    # The likelier class of the two speaks for the pair.
                    mine = p[k, i] > p[other, i] if k > other else p[k, i] >= p[other, i]
                    credit += share[place] * p[other, i] * mine
                    if credit > floor:
                        own = share[place] * p[other, i]
                        chosen[taken], weights[taken] = first + i, max(own, floor)
                        credit, taken = credit - weights[taken] if floor else 0.0, taken + 1
                high, low = max(k, other), min(k, other)
                add_rows(X, chosen, 0, taken, weights, shift, tile, out[high * (high - 1) // 2 + low])


@kernel
def from_pairs(pairs: Array, out: Array) -> None:
    """Add the sums of `pair_grams` to softmax's (classes, width, classes, width) Hessian."""
    for high in range(len(out)):
        for low in range(high):
            pair = pairs[high * (high - 1) // 2 + low]
            for i in range(len(pair)):
                for j in range(len(pair)):
                    out[high, i, low, j] = out[low, i, high, j] = -pair[i, j]
                    out[high, i, high, j] += pair[i, j]
                    out[low, i, low, j] += pair[i, j]


@kernel
def _join(parts: Array, sparse: bool, out: Array) -> None:
    """The symmetric matrices that the threads' results stand for."""
    size = out.shape[1]
    for k in range(len(out)):
        for first in range(0, size, 8):  # a cache line at a time, on the side that is read across
            for j in range(min(first + 8, size)):
                for i in range(max(first, j), min(first + 8, size)):
                    total = 0.0
                    for part in range(len(parts)):
                        total += parts[part, k, i, j] + (parts[part, k, j, i] if sparse else 0.0)
                    out[k, i, j] = out[k, j, i] = total


@by_type
def add_rows(X: Any, order: Any, first: Any, count: Any, h: Any, shift: Any, tile: Any, out: Any) -> Any:
    """The sum over `count` rows from the `first`, with one h for each."""
    return _add_sparse_rows if is_sparse(X) else _add_dense_rows


def _add_dense_rows(
    X: Array, order: Any, first: int, count: int, h: Array, shift: Array, tile: Array, out: Array
) -> None:
    for done in range(0, count, len(tile)):
        height = min(len(tile), count - done)
        _fill_tile(X, order, first + done, height, h[done:], shift, tile)
        later = first + done + height
        add_gram(tile, height, out, X[later : later + (height if order is None else 0)])


@by_type
def _fill_tile(X: Any, order: Any, first: Any, count: Any, h: Any, shift: Any, tile: Any) -> Any:
    """tile[i] = √h[i] · (X[i] − shift, 1), by way of a `shift` that is padded and has −1 there."""
    return _fill_by_row if X.layout == "C" else _fill_by_column


def _fill_by_row(X: Array, order: Any, first: int, count: int, h: Array, shift: Array, tile: Array) -> None:
    shifted_rows(X, order, first, count, 0, X.shape[1], h, shift, tile)


def _fill_by_column(
    X: Array, order: Any, first: int, count: int, h: Array, shift: Array, tile: Array
) -> None:
    last = X.shape[1]
    for i in range(count):
        tile[i, last] = np.sqrt(h[i])
    for j in range(last):
        centre = shift[j]
        for i in range(count):
            tile[i, j] = tile[i, last] * (X[row_at(order, first + i), j] - centre)


def _add_sparse_rows(
    X: Any, order: Any, first: int, count: int, h: Array, shift: Array, tile: Array, out: Array
) -> None:
    values, columns, last = X[0], X[1], np.uint64(tile.shape[0])
    for i in range(count):
        start, stop = entries_of(X, row_at(order, first + i))
        weight = h[i]
        out[last, last] += weight / 2
        for entry in range(start, stop):
            j = columns[entry]
            x = values[entry] - shift[j]
            line, weighted = out[j], weight * x
            for before in range(start, entry):
                other = columns[before]
                line[other] += weighted * (values[before] - shift[other])
            line[j] += weighted * x / 2
            line[last] += weighted


class Sums:
    """The memory for `count` such sums that together have this `cost`, in parts for the threads.

    With `single`, dense products are twice as fast, and right to about seven digits.
    """

    def __init__(self, shift: Array, sparse: bool, count: int, cost: float, single: bool = False) -> None:
        self.cost, self.parts = cost, parts_for(cost, count * len(shift) ** 2)
        self._size, self._sparse, self._single = len(shift) + 1, sparse, single
        width = padded(self._size, single)
        self._shift, self._out = np.zeros(width), np.zeros((self.parts, count, width, width))
        self._shift[: len(shift)], self._shift[len(shift)] = shift, -1.0

    @property
    def height(self) -> int:
        """The rows in a tile."""
        return (32 if self._size < 48 else 64 if self._size < 64 else 128) * (1 + self._single)

    def part(self, number: int) -> tuple[Array, Array, Array]:
        """A kernel's `shift`, `tile` and `out`."""
        if self._sparse:
            return self._shift, np.empty((self._size - 1, 0)), self._out[number]
        # An odd number of cache lines to a row keeps a tile's columns out of each other's way.
        line, dtype = (16, np.float32) if self._single else (8, np.float64)
        tile = np.zeros((self.height, (-(-len(self._shift) // line) | 1) * line), dtype)
        return self._shift, tile, self._out[number]

    def total(self) -> Array:
        """The (count, columns + 1, columns + 1) sums."""
        whole = np.empty((self._out.shape[1], self._size, self._size))
        _join(self._out, self._sparse, whole)
        return whole
