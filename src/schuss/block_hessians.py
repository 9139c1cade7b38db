"""Hessians over the rows of one block, as sums of h · xxᵀ for x = (row − shift, 1).

Nothing here is divided by the total weight. `single` asks for products in single precision.
"""

from collections.abc import Callable

import numpy as np

from schuss.aliases import Array
from schuss.block_sums import curve_at, evaluate, kernel_view, own_curvatures
from schuss.data.blocks import Block
from schuss.kernels import grams
from schuss.kernels.draws import at_even_steps
from schuss.kernels.threads import over_rows
from schuss.losses import Loss


def gram_cost(rows: float, entries: float, sparse: bool) -> float:
    """The cost of one such sum, in the units of `kernels.threads`."""
    width = entries / max(rows, 1)
    return rows * (2 * width * width + 20 * width if sparse else (width + 12) ** 2 / 7)


def _one_sum(block: Block, shift: Array, single: bool) -> grams.Sums:
    sparse = block.sparse
    return grams.Sums(shift, sparse, 1, gram_cost(block.rows, block.entries, sparse), single)


def gram(block: Block, h: Array, shift: Array, single: bool = False) -> Array:
    """The sum, with one h ≥ 0 for each row."""
    X, h, sums = kernel_view(block)[0], np.ascontiguousarray(h), _one_sum(block, shift, single)

    def work(part: int, start: int, stop: int) -> None:
        grams.gram(X, h, start, stop, *sums.part(part))

    over_rows(work, len(h), sums.cost, sums.parts)
    return sums.total()[0]


def evaluate_with_hessian(loss: Loss, theta: Array, shift: Array, block: Block) -> tuple[Array, Array, Array]:
    """What `block_sums.evaluate` gives, and from the same reading of the rows, the first output's Hessian."""
    sums = _one_sum(block, shift, False)
    return *evaluate(loss, theta, len(theta), True, False, block, sums), sums.total()[0]


def class_hessians(
    loss: Loss, theta: Array, shift: Array, kept: float, single: bool, block: Block
) -> Callable[[int], Array]:
    """A function that gives one class's own block of softmax's Hessian, from about `kept` rows.

    Rows are drawn evenly along the running sum of their curvatures, so that those that count are there.
    """
    own = own_curvatures(curve_at(loss, theta, block))

    def hessian_of(k: int) -> Array:
        stride = own[k].sum() / kept
        rows = at_even_steps(own[k], stride, stride / 2)
        # A row that spans several steps has its own curvature.
        return gram(block.take(rows), np.maximum(own[k, rows], stride), shift, single)

    return hessian_of


def hessian(loss: Loss, theta: Array, shift: Array, kept: float, single: bool, block: Block) -> Array:
    """The Hessian as a stack of `gram`s: one for most losses, and one a pair of classes for softmax.

    Softmax keeps about the share `kept` of the rows for each class, or all if that is infinite.
    """
    if loss.quadratic:
        weight = np.ones(block.rows) if block.weight is None else block.weight
        return gram(block, weight, shift, single)[None] * loss.curvature(0.0, 0.0)
    X, curve = kernel_view(block)[0], curve_at(loss, theta, block)
    if not loss.coupled:
        return gram(block, curve[0], shift, single)[None]
    classes = len(curve)
    pairs, least, faint = classes * (classes - 1) // 2, np.zeros(classes), 0.0
    if kept < np.inf:
        least, faint = own_curvatures(curve).sum(axis=1) / (kept * block.rows), 0.1 / classes
    cost = gram_cost(block.rows, block.entries, block.sparse) * min(pairs, classes * kept) + 20 * curve.size
    sums = grams.Sums(shift, block.sparse, pairs, cost, single)

    def work(part: int, start: int, stop: int) -> None:
        lists, h = np.empty((2, 4096), np.uint64), np.empty((3, 4096))
        grams.pair_grams(X, curve, start, stop, least, faint, lists, h, *sums.part(part))

    over_rows(work, block.rows, cost, sums.parts)
    return sums.total()
