"""Judging a rule's run: how far it is from the optimum, and what the course of its loss means."""

import math
from functools import cached_property

import numpy as np

from schuss.aliases import Array
from schuss.objective import Objective
from schuss.solvers.automatic import automatic
from schuss.solvers.driver import Verdict, drive
from schuss.solvers.newton import DEFAULT_TOL

_MOST_EPOCHS = 2000


class Yardstick:
    """The least objective, which `"auto"` finds on first use. It judges a rule, and never steers it."""

    def __init__(self, objective: Objective, tol: float | None) -> None:
        self._objective, self._tol = objective, min(DEFAULT_TOL, (tol or 1) / 10)

    @cached_property
    def _optimum(self) -> tuple[Array, Verdict]:
        run = drive(automatic(self._objective, None, self._tol), self._objective, _MOST_EPOCHS)
        return run.theta, Verdict(run.history.status, run.history.message)

    @cached_property
    def _least_and_null(self) -> Array:
        thetas = np.stack([self._optimum[0], self._objective.null_model()])
        return per_problem(self._objective, self._objective.measure(thetas)[0])

    @property
    def verdict(self) -> Verdict:
        """How the search for the optimum ended: there may be none."""
        return self._optimum[1]

    def gap(self, values: Array) -> float:
        """The largest relative gap. A perfect fit is judged against a millionth of the null model's loss."""
        least, null = self._least_and_null
        excess = per_problem(self._objective, values) - least
        return float((excess / np.maximum(least, 1e-6 * np.where(null > 0, null, 1.0))).max())


def per_problem(objective: Objective, values: Array) -> Array:
    """The outputs' values, on the last axis, as one for each target: softmax's belong together."""
    return values.sum(axis=-1, keepdims=True) if objective.loss.coupled else values


def is_exploding(losses: list[float], usual: float) -> bool:
    """Whether the loss is far above what is `usual` for no model at all, and has risen every time of late."""
    recent = [usual, *losses[-6:]][-6:]
    return losses[-1] > 100 * usual and len(recent) > 2 and bool((np.diff(recent) > 0).all())


def is_bouncing(losses: list[float], start: float, least_swing: float) -> bool:
    """Whether the loss has ended above its start, or goes up and down in the later half with no trend."""
    if losses[-1] > start * (1 + 1e-9 + least_swing):
        return True
    recent = np.array(losses[len(losses) // 2 :])
    if len(recent) < 8:
        return False
    before, after = np.array_split(recent, 2)
    changes = np.diff(recent)
    swing = np.abs(changes).mean()
    rises = (changes > 1e-12 * np.abs(recent[1:])).mean()
    trend = before.mean() - after.mean()
    return bool(rises > 0.1 and swing > least_swing * after.mean() and trend < swing / math.sqrt(len(after)))
