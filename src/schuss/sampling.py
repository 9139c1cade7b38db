"""Samples that stand for all rows, rare levels and heavy tails included."""

from dataclasses import replace
from functools import partial

import numpy as np

from schuss import block_sums
from schuss.aliases import Array
from schuss.data.blocks import Block, concatenate
from schuss.data.sources import Source
from schuss.kernels.draws import at_even_steps


def affordable_rows(source: Source, rows: int) -> int:
    """This many rows, or as many as the source's memory budget allows."""
    return max(2, min(rows, source.sample_bytes * source.rows // (12 * source.entries + 24 * source.rows)))


def telling_sample(source: Source, rows: int) -> Block:
    """About this many rows. Where a few rows tell much more than the rest, they are drawn more often.

    That takes a pass, so a pilot sample decides whether it is needed. The weights keep sums unbiased.
    """
    pilot = source.sample(min(rows, 1000) if source.whole else rows)
    weight, (sums, squares, _) = block_sums.moments(None, None, origin := _origin(pilot), pilot)
    if not (pilot.rows and weight[0] > 0 and np.isfinite(squares).all()):
        return source.sample(rows)
    means = sums / weight * (not source.sparse)  # a sparse row is read only where it has entries
    variances = squares / weight - means * means
    seen = variances > 1e-12 * squares / weight
    # A column that the pilot finds constant makes any row that differs there a certain choice.
    inverse = 1 / np.where(seen, variances * max(1, seen.sum()), 1e-20 * (origin + means) ** 2 + 1e-100)
    measure = origin + means, inverse, pilot.rows / weight[0]
    if seen.all() and block_sums.importances(*measure, pilot).max() < 2 + min(
        rows / 50, pilot.rows / 4
    ) / len(seen):
        return pilot if source.whole is None or rows <= 1000 else source.sample(rows)
    return concatenate(source.sum(partial(_draw, measure, rows / source.rows)))


def _origin(block: Block) -> Array:
    return np.zeros(block.X.shape[1]) if block.sparse or not block.rows else block.X[0].astype(float)


def _draw(measure: tuple[Array, Array, float], share: float, block: Block) -> list[Block]:
    sizes = block_sums.importances(*measure, block)
    total = np.fmin(sizes, 1 / share, out=sizes).sum()
    stride = max(1 / share, total / (1.5 * share * block.rows))  # at most half as many again as asked
    places = at_even_steps(sizes, stride, np.random.default_rng(block.first_row).uniform(0, stride))
    taken, weight = block.take(places), stride / sizes[places]
    return [replace(taken, weight=weight if taken.weight is None else weight * taken.weight)]
