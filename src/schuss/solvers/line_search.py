"""How far to go along a proposed step, and how much of a change rounding can hide."""

import math

import numpy as np

from schuss.aliases import Array
from schuss.objective import Objective, Point
from schuss.solvers.proposals import Proposal

_EPSILON = float(np.finfo(float).eps)


def blur(objective: Objective, point: Point, proposal: Proposal) -> float:
    """The rounding of the scores, in units whose square is a loss."""
    theta, roots = np.abs(point.theta), np.sqrt(proposal.diagonal)
    offsets = np.vecdot(theta[:, :-1], np.abs(objective.shift)) + 1 - objective.loss.quadratic
    return _EPSILON * float((theta * roots).sum() + (offsets * roots[:, -1]).sum())


def search(
    objective: Objective, start: Point, proposal: Proposal, length: float, attempts: int, keep: bool
) -> Point | None:
    """The first of ever shorter steps that lowers the objective. `keep` is as in `Objective.evaluate`."""
    step, l1_change = proposal.step, _l1_change(objective, start.theta, proposal.step)
    slope = float(np.vdot(start.gradient, step)) + l1_change
    if not slope < 0:
        return None
    for _ in range(attempts):
        with np.errstate(all="ignore"):
            trial = objective.evaluate(start.theta + (step if length == 1 else length * step), keep)
        rise = trial.value - start.value
        if rise < 1e-4 * length * slope:
            return trial
        # A gain too small to show in the rounded loss still shows in the slope.
        flatter = math.isfinite(rise) and abs(float(np.vdot(trial.gradient, step)) + l1_change) < -0.8 * slope
        if flatter and rise <= _noise(objective, start, proposal):
            return trial
        guess = -slope * length / (2 * (rise - slope * length)) if math.isfinite(rise) else 0.0
        length *= min(max(guess, 0.1), 0.5)
    return None


def _l1_change(objective: Objective, theta: Array, step: Array) -> float:
    """What the whole step adds to the L1 term, which stands in for that term's slope."""
    if not objective.penalty.has_l1:
        return 0.0
    return float((objective.strengths.l1 * (np.abs(theta + step) - np.abs(theta))).sum())


def _noise(objective: Objective, point: Point, proposal: Proposal) -> float:
    value = abs(point.value)
    return 1e-13 * value + 10 * blur(objective, point, proposal) * math.sqrt(
        value + proposal.diagonal[:, -1].sum()
    )
