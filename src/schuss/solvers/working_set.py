"""For L1 on many columns: each step solves for the columns in use and those that most want to be."""

import math

import numpy as np

from schuss.aliases import Array
from schuss.objective import Objective, Point
from schuss.solvers.guides import centred
from schuss.solvers.proposals import Proposal, Solve

# A round has room for this many times the columns in use, and this many more.
_GROWTH, _LEAST_ROOM = 4, 100
# While columns are still left out, a round stops when a step adds less than this share to its gain.
_ROUGH = 0.05
# Of dense X with this many entries, under two fifths are ever copied.
_LARGE = 5_000_000


class WorkingSet:
    """A model whose steps are whole fits of a smaller problem."""

    method = "working-set"
    wants_rows = False

    def __init__(self, objective: Objective, solve: Solve) -> None:
        self.objective, self._solve = objective, solve
        self._columns, self._inner = np.empty(0, np.intp), objective
        self._least_room = _LEAST_ROOM
        self._diagonal: Array = np.empty(0)
        self._value, self._gap = math.inf, math.inf  # where the last step led, and the gap on its columns

    def improve(self) -> bool:
        limited, self._least_room = self._least_room < self.objective.size, self.objective.size
        return limited

    def _choose(self, columns: Array) -> None:
        source = self.objective.source
        self._columns, self._inner = np.arange(source.columns), self.objective  # frees the last copy
        if source.sparse or source.entries < _LARGE or len(columns) < 0.4 * source.columns:
            self._columns, self._inner = columns, self.objective.on_columns(columns)

    def propose(self, point: Point, target: float) -> Proposal:
        penalty, w = self.objective.penalty, point.theta[:, :-1]
        used = w.any(axis=0) | (np.asarray(penalty.l1) == 0)
        gradient = centred(point.gradient, self.objective.centre)[:, :-1]
        pull = np.where(used, np.inf, (np.abs(gradient) / (penalty.l1 + 1e-100)).max(axis=0))
        wanted = np.flatnonzero(pull > 1)
        room = _GROWTH * int(used.sum()) + self._least_room
        complete, held = len(wanted) <= room, np.isin(wanted, self._columns).all()
        gap = self._gap + max(point.value - self._value, 0.0)  # the line search may have cut the step
        if held and gap <= target:
            return Proposal(np.zeros(point.theta.shape), 0.0, gap, self._diagonal)
        if not held or self._inner is self.objective:
            # Columns that nearly want to be in use are taken along, which spares a later round.
            near = np.flatnonzero(pull > min(0.8, pull.max()) * 0.999)
            if len(near) > room:
                near = np.sort(near[np.argpartition(-pull[near], room)[:room]])
            self._choose(near)
        kept = np.r_[self._columns, -1]
        share = 0.0 if complete else _ROUGH
        reached, last = self._solve(self._inner, point.theta[:, kept], target / 2, share)
        step, self._diagonal = np.zeros(point.theta.shape), np.zeros(point.theta.shape)
        step[:, kept], self._diagonal[:, kept] = reached.theta - point.theta[:, kept], last.diagonal
        self._value, self._gap = reached.value, last.gap
        decrease = max(point.value - reached.value, last.decrease)
        return Proposal(step, decrease, decrease + last.gap if complete else math.inf, self._diagonal)
