"""What the line search asks of a model of the objective."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from schuss.aliases import Array
from schuss.objective import Objective, Point


@dataclass(slots=True)
class Proposal:
    """A step, with the decrease that it should bring, and a cautious figure for the whole gap."""

    step: Array
    decrease: float
    gap: float
    # Each coefficient's own curvature, which tells how much rounding blurs the objective.
    diagonal: Array
    # The step is Newton's own, from a well-conditioned Hessian of all rows.
    exact: bool = False


# From a start, lower an objective to within a gap, or by all but a share of what it can fall.
# It returns the point, and its last proposal.
Solve = Callable[[Objective, Array, float, float], tuple[Point, Proposal]]


class Model(Protocol):
    """A model of the objective near the current point."""

    @property
    def method(self) -> str:
        """The name that users see."""

    @property
    def wants_rows(self) -> bool:
        """Whether the next evaluation should keep what a Hessian of its rows needs."""

    def propose(self, point: Point, target: float) -> Proposal:
        """A step from this point, which need not bring the gap far below `target`."""

    def improve(self) -> bool:
        """Make the next proposal a better one, whatever it costs; False if that cannot be done."""
