"""Sums over the rows of one block: the kernels, given their memory and spread over threads.

Coefficients `theta` are (outputs, columns + 1), with the intercept last. Nothing here is divided by the
total weight, so that a Source can add up the blocks.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from schuss.aliases import Array, Matrix
from schuss.data.arrays import check_finite
from schuss.data.blocks import Block
from schuss.kernels import grams, passes
from schuss.kernels.products import padded
from schuss.kernels.storage import for_kernels
from schuss.kernels.threads import over_rows, parts_for
from schuss.kernels.tiles import work_lines
from schuss.losses import Loss

_NO_LINE, _NO_LINES = np.empty(0), np.empty((0, 0))


def pass_cost(rows: float, entries: float, sparse: bool, outputs: int) -> float:
    """The cost of a loss and gradient, in the units of `kernels.threads`."""
    if sparse:
        return entries * (8 if outputs == 1 else 12 + outputs) + rows * (50 + 25 * outputs)
    return entries * (2 + outputs / 2) + rows * 20 * outputs


def gram_cost(rows: float, entries: float, sparse: bool) -> float:
    """The cost of one sum of xxᵀ."""
    width = entries / max(rows, 1)
    return rows * (2 * width * width + 20 * width if sparse else (width + 12) ** 2 / 7)


def kernel_view(block: Block) -> tuple[Any, Any]:
    """A block's X and its (y, weight, offset), as kernels take them."""
    if "view" not in block.cache:
        weight = _NO_LINE if block.weight is None else block.weight
        offset = _NO_LINES if block.offset is None else block.offset
        block.cache["view"] = for_kernels(block.X), (block.y, weight, offset)
    return block.cache["view"]


class _Pass:
    """The layout of one pass with these coefficients, and the gradients of its parts."""

    def __init__(self, X: Matrix, theta: Array) -> None:
        (self.rows, columns), self.outputs = X.shape, len(theta)
        sparse = not isinstance(X, np.ndarray)
        self.cost = pass_cost(self.rows, X.nnz if sparse else X.size, sparse, self.outputs)
        self.parts = parts_for(self.cost)
        self.several = True if self.outputs > 1 else None
        self.by_entry = sparse and self.outputs > 1
        self.W = np.asfortranarray(theta) if self.by_entry else theta
        self.intercept, self.columns = theta[:, -1].copy(), columns
        # A tile stays in the cache between its two products.
        height = 256 if sparse else 1024 if X.flags.fnc else 16_000 // (columns * X.itemsize)
        height = min(height, 16_384 // self.outputs, self.rows + 7)
        self.tile = max(height // 8 * 8, min(48, padded(self.rows)))

    def spare(self) -> Array:
        return np.empty((1, padded(self.outputs))) if self.by_entry else _NO_LINES

    def gradients(self) -> tuple[Array, Array]:
        """Zeros for each part's gradient, and for its intercept's."""
        if self.by_entry:
            G = np.zeros((self.parts, self.columns + 1, padded(self.outputs))).transpose(0, 2, 1)
        else:
            G = np.zeros((self.parts, self.outputs, padded(self.columns + 1) + 8))
        return G, np.zeros((self.parts, self.outputs + 16))

    def total(self, G: Array, G_intercept: Array) -> Array:
        gradient = _sum_parts(G)[: self.outputs, : self.columns + 1]
        gradient[:, -1] = _sum_parts(G_intercept)[: self.outputs]
        return gradient


def _sum_parts(parts: Array) -> Array:
    total = parts[0]
    for number in range(1, len(parts)):
        total += parts[number]
    return total


def evaluate(
    loss: Loss, theta: Array, outputs: int, gradient: bool, keep: bool, block: Block
) -> tuple[Array, Any]:
    """Each output's (loss, error), and the gradient if asked. `theta` may stack several models.

    With `keep`, the rows' curvatures stay in the block's cache.
    """
    X, rows = kernel_view(block)
    plan = _Pass(block.X, theta)
    G, G_intercept = plan.gradients() if gradient else (None, None)
    totals = np.zeros((plan.parts, plan.outputs + 8, 2))
    kept = np.empty((outputs, plan.rows)) if keep else _NO_LINES

    def work(part: int, start: int, stop: int) -> None:
        sums = (_NO_LINES, _NO_LINE) if G is None else (G[part], G_intercept[part])
        passes.evaluate(
            loss, X, rows, start, stop, plan.W, plan.intercept, outputs, *sums, totals[part], kept,
            np.empty((2, plan.outputs, plan.tile)), work_lines(plan.tile), plan.spare(), plan.several,
        )  # fmt: skip

    over_rows(work, plan.rows, plan.cost, plan.parts)
    if keep:
        block.cache["curve"] = loss, theta, kept
    return _sum_parts(totals)[: plan.outputs], None if G is None else plan.total(G, G_intercept)


def scores(theta: Array, X: Matrix, offset: Array | None, first_row: int = 0) -> Array:
    """The (outputs, rows) scores. NaN or infinity in X is a ValueError."""
    view, plan = for_kernels(X), _Pass(X, theta)
    out, offset = np.empty((plan.outputs, plan.rows)), _NO_LINES if offset is None else offset

    def work(part: int, start: int, stop: int) -> None:
        z = np.empty((plan.outputs, plan.tile))
        passes.scores(view, offset, start, stop, plan.W, plan.intercept, out, z, plan.spare(), plan.several)

    over_rows(work, plan.rows, plan.cost, plan.parts)
    if not np.isfinite(out[0]).all():
        check_finite(X, first_row)
    return out


def curve_at(loss: Loss, theta: Array, block: Block) -> Array:
    """The rows' weighted curvatures, or for softmax their weighted probabilities."""
    known = block.cache.get("curve")
    while not (known and known[0] == loss and (known[1] is theta or np.array_equal(known[1], theta))):
        evaluate(loss, theta, len(theta), False, True, block)
        known = block.cache["curve"]  # another thread's, perhaps
    return known[2]


def curvature_product(loss: Loss, theta: Array, direction: Array, block: Block) -> Array:
    """The Hessian at `theta` times a direction."""
    X, curve, plan = kernel_view(block)[0], curve_at(loss, theta, block), _Pass(block.X, direction)
    G, G_intercept = plan.gradients()

    def work(part: int, start: int, stop: int) -> None:
        passes.curvature_product(
            X, _NO_LINES, curve, start, stop, plan.W, plan.intercept, G[part], G_intercept[part],
            np.empty((plan.outputs, plan.tile)), np.empty((2, plan.tile)), plan.spare(), plan.several,
        )  # fmt: skip

    over_rows(work, plan.rows, plan.cost, plan.parts)
    return plan.total(G, G_intercept)


def _own_curvatures(curve: Array) -> Array:
    """Softmax's weight · p(1 − p) for each class and row."""
    return curve * (1 - curve / (curve.sum(axis=0) + 1e-300))


def moments(loss: Loss, theta: Array | None, shift: Array, block: Block) -> tuple[Array, Array]:
    """Each output's sum of curvatures, and the sums of x and x² under their mean over the outputs.

    Without `theta`, the rows' weights stand in for curvatures.
    """
    if theta is None:
        curve = np.ones((1, block.rows)) if block.weight is None else block.weight[None]
    else:
        curve = curve_at(loss, theta, block)
        curve = _own_curvatures(curve) if loss.coupled else curve
    X, h = kernel_view(block)[0], curve[0] if len(curve) == 1 else curve.mean(axis=0)
    cost = pass_cost(block.rows, block.entries, block.sparse, 1)
    out = np.zeros((parts_for(cost), 2, len(shift) + 8))
    offsets = _NO_LINE if block.sparse and not shift.any() else shift
    over_rows(lambda part, *span: passes.moments(X, h, *span, offsets, out[part]), block.rows, cost, len(out))
    return curve.sum(axis=1), _sum_parts(out)[:, : len(shift)]


@cache
def _lower_triangle(size: int) -> Array:
    return np.tri(size, dtype=bool)


def gram(block: Block, h: Array, shift: Array) -> Array:
    """The sum of h · xxᵀ for x = (row − shift, 1), with one h ≥ 0 for each row."""
    X, h = kernel_view(block)[0], np.ascontiguousarray(h)

    def add(start: int, stop: int, ends: Array, tile: Array, out: Array) -> None:
        grams.gram(X, h, start, stop, ends, tile, out[0])

    return _grams(block, shift, 1, gram_cost(block.rows, block.entries, block.sparse), add)[0]


def hessian(loss: Loss, theta: Array, shift: Array, kept: float, block: Block) -> Array:
    """The Hessian as a stack of `gram`s: one for most losses, and one a pair of classes for softmax.

    Softmax keeps about the share `kept` of the rows for each class, or all if that is infinite.
    """
    X, curve = kernel_view(block)[0], curve_at(loss, theta, block)
    if not loss.coupled:
        return gram(block, curve[0], shift)[None]
    classes = len(curve)
    pairs, least = classes * (classes - 1) // 2, _own_curvatures(curve).sum(axis=1) / (kept * block.rows)
    faint = 0.1 / classes if least.any() else 0.0

    def add(start: int, stop: int, ends: Array, tile: Array, out: Array) -> None:
        lists, h = np.empty((2, 4096), np.uint64), np.empty((3, 4096))
        grams.pair_grams(X, curve, start, stop, ends, least, faint, lists, h, tile, out)

    cost = gram_cost(block.rows, block.entries, block.sparse) * min(pairs, classes * kept)
    return _grams(block, shift, pairs, cost + 20 * curve.size, add)


def _grams(block: Block, shift: Array, count: int, cost: float, add: Callable[..., None]) -> Array:
    size = len(shift) + 1
    width = padded(size)
    ends, out = np.zeros(width), np.zeros((parts_for(cost), count, width, width))
    ends[: size - 1], ends[size - 1] = shift, -1.0

    def work(part: int, start: int, stop: int) -> None:
        # An odd number of cache lines to a row keeps a tile's columns out of each other's way.
        tile = np.empty((size - 1, 0)) if block.sparse else np.zeros((64 if size < 64 else 128, width | 8))
        add(start, stop, ends, tile, out[part])

    over_rows(work, block.rows, cost, len(out))
    half = _sum_parts(out)[:, :size, :size]
    mirrored = half.transpose(0, 2, 1)
    if block.sparse:
        return half + mirrored
    return np.where(_lower_triangle(size) if size < 256 else np.tri(size, dtype=bool), half, mirrored)
