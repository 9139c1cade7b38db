"""Sums over the rows of one block: the kernels, given their memory and spread over threads.

Coefficients `theta` are (outputs, columns + 1), with the intercept last. Nothing here is divided by the
total weight, so that a Source can add up the blocks.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from schuss.aliases import Array, Matrix
from schuss.data.arrays import check_finite
from schuss.data.blocks import Block
from schuss.data.sources import add
from schuss.kernels import grams, passes
from schuss.kernels.bridge import specialised
from schuss.kernels.products import padded
from schuss.kernels.storage import for_kernels
from schuss.kernels.threads import LONGEST_CALL, over_rows, parts_for
from schuss.kernels.tiles import WORK_LINES
from schuss.losses import Loss

# With several outputs, the rows' curvatures are held only for this many at a time.
MOST_CURVATURES = 2_000_000

_NO_LINE, _NO_LINES = np.empty(0), np.empty((0, 0))


def pass_cost(rows: float, entries: float, sparse: bool, outputs: int) -> float:
    """The cost of a loss and gradient, in the units of `kernels.threads`."""
    if sparse:
        return entries * (8 if outputs == 1 else 12 + outputs) + rows * (50 + 25 * outputs)
    return entries * (2 + outputs / 2) + rows * 20 * outputs


def kernel_view(block: Block) -> tuple[Any, Any]:
    """A block's X and its (y, weight, offset), as kernels take them."""
    if "view" not in block.cache:
        weight = _NO_LINE if block.weight is None else block.weight
        offset = _NO_LINES if block.offset is None else block.offset
        block.cache["view"] = for_kernels(block.X), (block.y, weight, offset)
    return block.cache["view"]


class _Pass:
    """The layout of a pass over X with this many outputs."""

    def __init__(self, X: Matrix, outputs: int) -> None:
        (self.rows, self.columns), self.outputs = X.shape, outputs
        sparse = not isinstance(X, np.ndarray)
        entries = X.nnz if sparse else X.size
        self.cost = pass_cost(self.rows, entries, sparse, outputs)
        self.several = True if outputs > 1 else None
        self.starts = X.indptr if sparse and entries > 10 * self.rows else None
        self.kernels: dict[Any, Callable[..., None]] = {}
        self.by_entry = sparse and outputs > 1
        # A tile stays in the cache between its two products.
        if sparse or X.flags.fnc:
            height = 128 if sparse else 1024
        elif outputs == 1 and X.nbytes > 8_000_000:
            height = 16 if self.columns > 16 else 32  # short tiles keep the memory busy throughout
        else:
            height = max(32, 16_000 // (self.columns * X.itemsize))
        self.tile = min(max(min(height, 16_384 // outputs) // 8 * 8, min(height, 32)), padded(self.rows))

    def arranged(self, theta: Array) -> Array:
        return np.asfortranarray(theta) if self.by_entry else theta

    def spare(self) -> Array | None:
        return np.empty((1, padded(self.outputs))) if self.by_entry else None

    def zeros(self) -> Array:
        """Room for one part's gradient. The margin keeps two threads off one cache line."""
        if self.by_entry:
            return np.zeros((self.columns + 1, padded(self.outputs))).T
        return np.zeros((self.outputs, padded(self.columns + 1) + 8))

    def total(self, gradients: list[Array]) -> Array:
        return _sum_parts(gradients)[: self.outputs, : self.columns + 1]


def _pass_over(block: Block, outputs: int) -> _Pass:
    if (plan := block.cache.get(outputs)) is None:
        plan = block.cache[outputs] = _Pass(block.X, outputs)
    return plan


def _sum_parts(parts: Any) -> Array:
    total = parts[0]
    for number in range(1, len(parts)):
        total += parts[number]
    return total


def evaluate(
    loss: Loss, theta: Array, outputs: int, gradient: bool, keep: bool, block: Block,
    gram: grams.Sums | None = None,
) -> tuple[Array, Any]:  # fmt: skip
    """Each output's (loss, error), and the gradient if asked. `theta` may stack several models.

    With `keep`, the rows' curvatures stay in the block's cache. `gram` gets the first output's Hessian.
    """
    (X, rows), plan = kernel_view(block), _pass_over(block, len(theta))
    cost, tile = (plan.cost, plan.tile) if gram is None else (plan.cost + gram.cost, gram.height)
    parts, W = parts_for(cost, theta.size) if gram is None else gram.parts, plan.arranged(theta)
    # One model shares the gradient's kernel. A stack needs another anyway, which compiles sooner without it.
    absent: Any = None if plan.outputs > outputs == 1 else _NO_LINES
    G = [absent] * parts
    totals = np.zeros((parts, plan.outputs + 8, 2))
    kept = np.empty((outputs, plan.rows)) if keep else _NO_LINES
    kind = type(loss), outputs, gradient, W.strides, W.dtype, gram is None  # the block fixes all other types

    def work(part: int, start: int, stop: int) -> None:
        scratch = np.empty((2 * plan.outputs + WORK_LINES, tile))
        if gradient and G[part] is absent:
            G[part] = plan.zeros()  # on the thread that will use it
        sums, room = (G[part], totals[part], kept), (scratch, plan.spare(), plan.several)
        arguments = loss, X, rows, start, stop, W, outputs, *sums, *room, gram and gram.part(part)
        if kind not in plan.kernels:
            plan.kernels[kind] = specialised(passes.evaluate, *arguments)
        plan.kernels[kind](*arguments)

    over_rows(work, plan.rows, cost, parts, plan.starts)
    if keep:
        block.cache["curve"] = loss, theta, kept
    return _sum_parts(totals)[: plan.outputs], plan.total(G) if gradient else None


def at_constant_scores(
    formula: Callable[..., Array], scores: Array, with_offset: bool, block: Block
) -> Array:
    """Each output's weighted sum of `formula(y, z)`, where z is its one score and, if asked, the offset."""
    total = np.zeros(len(scores))
    for start in range(0, block.rows, 8192):  # short runs keep NumPy's temporaries in the cache
        rows = slice(start, start + 8192)
        offset = block.offset[:, rows] if with_offset and block.offset is not None else 0.0
        values = formula(block.y[:, rows], scores[:, None] + offset)
        total += values.sum(axis=1) if block.weight is None else values @ block.weight[rows]
    return total


def scores(theta: Array, X: Matrix, offset: Array | None, first_row: int = 0) -> Array:
    """The (outputs, rows) scores. NaN or infinity in X is a ValueError."""
    return map_scores(theta, X, offset, np.transpose, first_row).T


def map_scores(
    theta: Array, X: Matrix, offset: Array | None, finish: Callable[[Array], Array], first_row: int = 0
) -> Array:
    """`finish` turns (outputs, rows) scores into a result for each row, while they are still in the cache."""
    view, plan = for_kernels(X), _Pass(X, len(theta))
    W, offsets = plan.arranged(theta), _NO_LINES if offset is None else offset
    parts, step = parts_for(plan.cost), max(256, 65_536 // plan.outputs)

    def finished(start: int, stop: int) -> Array:
        out, z = np.empty((plan.outputs, stop - start)), np.empty((plan.outputs, plan.tile))
        passes.scores(view, offsets, start, stop, W, out, z, plan.spare(), plan.several)
        if not np.isfinite(out[0]).all():
            check_finite(X[start:stop], first_row + start)
        return finish(out)

    if plan.rows <= step and parts == 1 and plan.cost <= LONGEST_CALL:
        return finished(0, plan.rows)
    one = finished(0, 1)
    results = np.empty((plan.rows, *one.shape[1:]), one.dtype, order="F")

    def work(part: int, start: int, stop: int) -> None:
        for first in range(start, stop, step):
            last = min(first + step, stop)
            results[first:last] = finished(first, last)

    over_rows(work, plan.rows, plan.cost, parts)
    return results


def in_pieces(outputs: int, work: Callable[[Block], Any], block: Block) -> Any:
    """The sum of `work` over runs of rows that are short enough to hold a number for each output."""
    if outputs == 1 or block.rows * outputs <= MOST_CURVATURES:
        return work(block)
    length = max(1, min(MOST_CURVATURES // outputs, 4 * MOST_CURVATURES * block.rows // (block.entries + 1)))
    runs = (np.arange(start, min(start + length, block.rows)) for start in range(0, block.rows, length))
    return reduce(add, (work(block.take(run)) for run in runs))


def curve_at(loss: Loss, theta: Array, block: Block) -> Array:
    """The rows' weighted curvatures, or for softmax their weighted probabilities."""
    known = block.cache.get("curve")
    while not (known and known[0] == loss and (known[1] is theta or np.array_equal(known[1], theta))):
        evaluate(loss, theta, len(theta), False, True, block)
        known = block.cache["curve"]  # another thread's, perhaps
    return known[2]


def curvature_product(loss: Loss, theta: Array, direction: Array, block: Block) -> Array:
    """The Hessian at `theta` times a direction."""
    curve, moves = curve_at(loss, theta, block), scores(direction, block.X, None)
    if loss.coupled:
        moves -= (curve * moves).sum(axis=0) / (curve.sum(axis=0) + 1e-300)
    moves *= curve
    X, plan = kernel_view(block)[0], _pass_over(block, len(direction))
    G = [plan.zeros() for _ in range(parts_for(plan.cost, theta.size))]

    def work(part: int, start: int, stop: int) -> None:
        z = np.empty((plan.outputs, plan.tile))
        passes.transposed_product(X, moves, start, stop, G[part], z, plan.spare(), plan.several)

    over_rows(work, plan.rows, plan.cost, len(G))
    product = plan.total(G)
    product[:, -1] = moves.sum(axis=1)
    return product


def own_curvatures(curve: Array) -> Array:
    """Softmax's weight · p(1 − p) for each class and row."""
    own = curve / (curve.sum(axis=0) + 1e-300)
    return np.multiply(np.subtract(1, own, out=own), curve, out=own)


def moments(loss: Any, theta: Array | None, shift: Array, block: Block) -> tuple[Array, Array]:
    """Each output's sum of curvatures, and the sums of x, x² and |x| under their mean over the outputs.

    Without `theta`, the rows' weights stand in for curvatures. With it, the last sum may be left out.
    """
    if theta is None:
        curve = np.ones((1, block.rows)) if block.weight is None else block.weight[None]
    else:
        curve = curve_at(loss, theta, block)
        curve = own_curvatures(curve) if loss.coupled else curve
    X, h = kernel_view(block)[0], curve[0] if len(curve) == 1 else curve.mean(axis=0)
    cost = pass_cost(block.rows, block.entries, block.sparse, 1)
    lines = 2 if block.sparse and theta is not None else 3
    order: Any = "F" if block.sparse else "C"  # a sparse entry then touches one cache line
    out = [np.zeros((lines, len(shift) + 8), order=order) for _ in range(parts_for(cost, 3 * len(shift)))]
    offsets = _NO_LINE if block.sparse and not shift.any() else shift
    over_rows(
        lambda part, start, stop: passes.moments(X, h, start, stop, offsets, out[part]),
        block.rows,
        cost,
        len(out),
    )
    return curve.sum(axis=1), _sum_parts(out)[:, : len(shift)]


def importances(centre: Array, inverse: Array, per_weight: float, block: Block) -> Array:
    """How much each row tells, about 1 on average: its weight times ½ + ½ Σⱼ inverseⱼ · (xⱼ − centreⱼ)²."""
    X, out = kernel_view(block)[0], np.empty(block.rows)
    cost = pass_cost(block.rows, block.entries, block.sparse, 1)
    over_rows(
        lambda _, start, stop: passes.distances(X, start, stop, centre, inverse / 2, out),
        block.rows,
        cost,
        parts_for(cost),
    )
    out += 0.5
    if block.weight is not None:
        out *= block.weight
        out *= per_weight
    return out
