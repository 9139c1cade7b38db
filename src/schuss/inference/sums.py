"""The one pass over the rows that a summary needs, and the second that ill-conditioned columns need.

Matrices cover the coefficients of one target, or those of every class but the first, class by class.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from schuss import block_hessians, block_sums
from schuss.aliases import Array
from schuss.data.blocks import Block
from schuss.inference.likelihoods import likelihood_of, weighted_sum
from schuss.losses import Loss
from schuss.objective import Objective
from schuss.penalties import Penalty
from schuss.solvers.automatic import automatic
from schuss.solvers.driver import drive

_TILE_NUMBERS = 1_000_000


class Sums(NamedTuple):
    """Weighted sums over all rows. Vectors have one entry for each target."""

    loss: Array
    error: Array
    null: Array  # the null model's loss for labels, and otherwise its error
    gradient: Array
    extras: Any  # the likelihood's own, or with none, the rows at which the loss is curved
    weighted_rows: int  # those with a weight above zero
    unequal_blocks: int  # those with any weight but 1
    offset_blocks: int
    hessians: Any  # one for each target, or one for all where the loss is quadratic
    spreads: Any  # of the rows' gradients about zero: the middle of the robust sandwich


@dataclass(frozen=True)
class Fit:
    """Coefficients under a loss. With `counts` a weight repeats its row, and otherwise it scales it."""

    loss: Loss
    theta: Array
    counts: bool

    def derivatives(self, block: Block, scores: Array) -> tuple[Array, Array]:
        """Each row's slopes, and its curvatures or for softmax its probabilities."""
        if not self.loss.coupled:
            return self.loss.slope(block.y, scores), self.loss.curvature(block.y, scores)
        probabilities = self.loss.mean(scores)
        slopes = probabilities - (block.y == np.arange(len(scores))[:, None])
        return slopes[1:], probabilities[1:]

    def weights(self, block: Block) -> tuple[Array, Array]:
        """Each row's weight in the Hessian, and in the spread."""
        weight = np.ones(block.rows) if block.weight is None else block.weight
        return weight, weight if self.counts else weight * weight


def sum_rows(objective: Objective, theta: Array, counts: bool | None, matrices: bool) -> tuple[Fit, Sums]:
    """The sums at `theta`. If `counts` is None, weights are counts when all of them are whole."""
    null, shift = objective.null_model()[:, -1], objective.shift if matrices else None
    fit = Fit(objective.loss, theta, counts is not False)
    fractional, sums = objective.source.sum(partial(_sum_block, fit, null, shift, counts is None))
    if fractional:
        fit = replace(fit, counts=False)
        sums = objective.source.sum(partial(_sum_block, fit, null, shift, False))[1]
    sums = Sums(*sums)
    if not np.isfinite(sums.loss).all():
        objective.refuse_bad_values()
    if sums.offset_blocks and objective.fit_intercept and likelihood_of(fit.loss) and not fit.loss.quadratic:
        sums = sums._replace(null=_null_loss(objective))
    return fit, sums


def _null_loss(objective: Objective) -> Array:
    """The least loss of intercepts alone, which has no closed form beside an offset."""
    bare = objective.over(objective.source.map(_without_terms), Penalty())
    values = bare.measure(drive(automatic(bare, None, 1e-12), bare, 100).theta[None])[0][0] * bare.weight
    return values.sum(keepdims=True) if objective.loss.coupled else values


def _without_terms(block: Block) -> Block:
    return replace(block, X=np.zeros((block.rows, 1)))


def _sum_block(fit: Fit, null: Array, shift: Array | None, only_whole: bool, block: Block) -> tuple[int, Any]:
    weight, loss, theta = block.weight, fit.loss, fit.theta
    if only_whole and weight is not None and (weight != np.round(weight)).any():
        return 1, None
    totals, gradient = block_sums.evaluate(loss, theta, len(theta), True, False, block)
    totals = totals.sum(axis=0, keepdims=True) if loss.coupled else totals
    likelihood, extras, hessians, spreads = likelihood_of(loss), None, None, None
    with np.errstate(all="ignore"):
        if shift is not None or not loss.labelled:
            scores = block_sums.scores(theta, block.X, block.offset, block.first_row)
            extras = (
                likelihood.extra_sums(block, scores, fit.counts)
                if likelihood
                else np.count_nonzero(fit.weights(block)[0] * fit.derivatives(block, scores)[1], axis=1)
            )
        if shift is not None:
            hessians, spreads = (_class_matrices if loss.coupled else _matrices)(fit, shift, block, scores)
        null_sums = _null_sums(loss, null, block)
    rows = block.rows if weight is None else np.count_nonzero(weight)
    unequal = int(weight is not None and (weight != 1).any())
    offset = int(block.offset is not None)
    return 0, (*totals.T, null_sums, gradient, extras, rows, unequal, offset, hessians, spreads)


def _null_sums(loss: Loss, null: Array, block: Block) -> Array:
    scores = null[:, None] if block.offset is None else null[:, None] + block.offset
    if loss.coupled:
        chances = np.take_along_axis(loss.mean(scores), block.y.astype(np.intp), axis=0)
        return weighted_sum(block, -np.log(chances))
    return weighted_sum(block, (loss.value if loss.labelled else loss.error)(block.y, scores))


def _matrices(fit: Fit, shift: Array, block: Block, scores: Array) -> tuple[Array, Array]:
    (slopes, curvatures), (weight, spread_weight) = fit.derivatives(block, scores), fit.weights(block)
    hessians = [
        block_hessians.gram(block, weight * h, shift) for h in curvatures[: 1 if fit.loss.quadratic else None]
    ]
    return np.array(hessians), np.array(
        [block_hessians.gram(block, spread_weight * g * g, shift) for g in slopes]
    )


def _class_matrices(fit: Fit, shift: Array, block: Block, scores: Array) -> tuple[Array, Array]:
    (slopes, p), (weight, spread_weight) = fit.derivatives(block, scores), fit.weights(block)
    classes, width = len(p), len(shift) + 1
    hessian, spread = np.empty((2, classes, width, classes, width))

    def gram(h: Array) -> Array:
        return block_hessians.gram(block, h, shift)

    for k in range(classes):
        hessian[k, :, k] = gram(weight * p[k] * (1 - p[k]))
        spread[k, :, k] = gram(spread_weight * slopes[k] ** 2)
        for other in range(k):
            both = spread_weight * slopes[k] * slopes[other]
            hessian[k, :, other] = hessian[other, :, k] = -gram(weight * p[k] * p[other])
            spread[k, :, other] = spread[other, :, k] = gram(both.clip(0)) - gram((-both).clip(0))
    shape = 1, classes * width, classes * width
    return hessian.reshape(shape), spread.reshape(shape)


def products(fit: Fit, target: int, directions: Array, block: Block) -> Array:
    """A target's Hessian and spread times (outputs, columns + 1, count) directions, with no `shift`.

    Summing squares loses what lies below 1e-16 of them. A product with the rows themselves does not.
    """
    coupled, (outputs, _, count) = fit.loss.coupled, directions.shape
    scores = block_sums.scores(fit.theta, block.X, block.offset)
    lines = slice(None) if coupled else slice(target, target + 1)
    all_slopes, all_curves = (each[lines, :, None] for each in fit.derivatives(block, scores))
    weights, total = np.array(fit.weights(block))[..., None], np.zeros((2, *directions.shape))
    height = max(256, _TILE_NUMBERS // (outputs * count + block.entries // block.rows))
    for start in range(0, block.rows, height):
        rows = slice(start, start + height)
        X, slopes, curves = block.X[rows].astype(float, copy=False), all_slopes[:, rows], all_curves[:, rows]
        moves = np.array([X @ direction[:-1] + direction[-1] for direction in directions])
        bent = curves * (moves - (curves * moves).sum(axis=0) if coupled else moves)
        for sums, weight, pulls in zip(
            total, weights, (bent, slopes * (slopes * moves).sum(axis=0)), strict=True
        ):
            for own, pull in zip(sums, weight[rows] * pulls, strict=True):
                own[:-1] += X.T @ pull
                own[-1] += pull.sum(axis=0)
    return total
