"""Ways to know the curvature well enough for a Newton step, and the cost model that picks one."""

from dataclasses import dataclass
from typing import Protocol

from schuss.aliases import Array
from schuss.block_sums import gram_cost
from schuss.objective import Objective, Point

# The most rows of a Hessian that is held in memory.
MAX_MATRIX = 6000


@dataclass(slots=True)
class Proposal:
    """A step, with the decrease that it should bring, and a cautious figure for the whole gap."""

    step: Array
    decrease: float
    gap: float
    # Each coefficient's own curvature, which tells how much rounding blurs the objective.
    diagonal: Array


class Curvature(Protocol):
    """A model of the objective near the current point."""

    method: str
    # The next evaluation should keep its rows' curvatures.
    wants_rows: bool

    def propose(self, point: Point, target: float) -> Proposal:
        """A step from this point, which need not bring the gap far below `target`."""

    def improve(self) -> bool:
        """Make the next proposal a better one, whatever it costs; False if that cannot be done."""


def matrix_size(objective: Objective) -> int:
    """The rows of the Hessian, which several targets of least squares share."""
    return objective.size if objective.loss.coupled else objective.shape[1]


def rows_per_class(objective: Objective) -> int:
    """How many rows give a class's part of softmax's Hessian well enough."""
    return 60 * objective.shape[1] + 500


def matrix_cost(objective: Objective, rows: float) -> float:
    """The cost of summing the Hessian over this many rows, and of factoring it."""
    source, size = objective.source, matrix_size(objective)
    if size > MAX_MATRIX:
        return float("inf")
    cost = gram_cost(rows, rows * source.entries / source.rows, source.sparse)
    if objective.loss.coupled:
        classes = objective.outputs
        terms = min(classes * (classes - 1) / 2, classes * rows_per_class(objective) / rows)
        cost = cost * terms + rows * classes * 60
    # Factoring and its preparation run on one thread.
    return cost + size**3 / 8 + 60 * size**2 + 300_000


def sample_rows(objective: Objective) -> int:
    """The rows from which to take a Hessian: as many as two passes would pay for, or all."""
    rows = objective.source.rows
    per_row = (matrix_cost(objective, rows) - matrix_cost(objective, 1)) / rows
    wanted = max(min(objective.pass_cost / max(per_row, 1), rows / 12), 16 * objective.size, 1000)
    exact_is_cheap = rows * per_row < (4 if objective.loss.quadratic else 0.5) * objective.pass_cost
    return rows if 3 * wanted > rows or (exact_is_cheap and objective.loss.quadratic) else int(wanted)
