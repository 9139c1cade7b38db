"""Proofs that an objective falls for ever in some direction, and so has no finite optimum."""

from functools import partial

import numpy as np

from schuss import block_sums
from schuss.aliases import Array
from schuss.data.blocks import Block
from schuss.losses import Loss
from schuss.objective import Objective

# A class whose score a column has put this far below another's is as good as ruled out.
_RULED_OUT = 8.0
_MOST_SUSPECTS = 5


def recedes_along(objective: Objective, direction: Array) -> bool:
    """Whether a move in this direction helps some rows, and harms none."""
    extremes = np.array(objective.sum_in_pieces(partial(_harm_and_move, objective.loss, direction)))
    harm, move = extremes.max(axis=0)
    return bool(move > 0.05 and harm < 1e-2 * move)


def has_run_off(objective: Objective, theta: Array) -> bool:
    """Whether a column of softmax has gone far in such a direction. Steps no longer show that."""
    effects = theta[:, :-1] * objective.magnitudes
    spans = np.ptp(effects, axis=0) * (objective.penalty.l1 + objective.penalty.l2 == 0)
    for column in np.argsort(-spans)[: min(_MOST_SUSPECTS, (spans > _RULED_OUT).sum())]:
        for sign in (1, -1):
            own, direction = sign * effects[:, column], np.zeros(theta.shape)
            direction[own < own.max() - _RULED_OUT, column] = -sign / objective.magnitudes[column]
            direction[:, -1] = -direction[:, column] * objective.shift[column]
            if recedes_along(objective, direction):
                return True
    return False


def _harm_and_move(loss: Loss, direction: Array, block: Block) -> list[tuple[float, float]]:
    moves = block_sums.scores(direction, block.X, None)
    moves = moves if block.weight is None else moves * (block.weight > 0)
    return [(loss.harm(block.y, moves).max(), np.abs(moves).max())]
