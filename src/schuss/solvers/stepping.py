"""Epochs of an update rule: the sweep kernel over a Source's blocks, or one update from all rows."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from schuss.aliases import Array
from schuss.block_sums import kernel_view, pass_cost
from schuss.data.blocks import Block
from schuss.kernels import sweeps
from schuss.kernels.products import padded
from schuss.kernels.threads import LONGEST_CALL, Task, parts_for
from schuss.kernels.tiles import work_lines
from schuss.losses import Loss
from schuss.objective import Objective, Point
from schuss.penalties import Penalty
from schuss.rules import SGD, Rule
from schuss.solvers import feeding

_TILE = 256
_EACH_ONCE = np.empty(0, np.uint32)
# (centre, scale, size) for a rule that runs on the features as they are; see `kernels.sweeps`.
RAW_UNITS = (0.0, 1.0, 1.0)


@dataclass(frozen=True)
class Position:
    """Where a rule stands: its coefficients, its memory of each, and its counts."""

    theta: Array
    slots: Array  # (outputs, the rule's slots, columns + 1)
    updates: int = 0
    epochs: int = 0

    @classmethod
    def start(cls, rule: Rule, theta: Array) -> "Position":
        """The position before the first update."""
        slots = np.empty((len(theta), len(rule.start()), theta.shape[1]))
        slots[:] = np.array(rule.start())[:, None]
        return cls(theta, slots)

    def after(self, epochs: int) -> "Position":
        """The same position, with these epochs counted."""
        return Position(self.theta, self.slots, self.updates, self.epochs + epochs)


@dataclass(frozen=True)
class Sweeper:
    """All that a block needs to run its minibatches, wherever it is."""

    loss: Loss
    rule: Rule
    penalty: Penalty
    units: tuple[Any, Any, Any]
    fit_intercept: bool
    batch: int
    mean_weight: float
    seed: int | None
    last_update: float

    def seed_for(self, epoch: int, block: Block) -> int:
        """The seed of this block's order in this epoch, or −1 for the order that it has."""
        return (
            -1
            if self.seed is None
            else (self.seed * 0x9E3779B1 + block.first_row * 0x85EBCA77C2B) % 2**61 + epoch
        )

    def roster(self, block: Block) -> tuple[Array, Array]:
        """The rows that an epoch visits, or none for each row once, and each row's weight at a visit.

        At a rate that Schuss chose, a row of several times the mean weight is visited that many times,
        with a share of its weight. Otherwise a few heavy rows would set the noise, and so the rate.
        """
        weight = kernel_view(block)[1][1]
        if self.units is RAW_UNITS or self.seed is None or not weight.size or self.batch >= block.rows:
            return _EACH_ONCE, weight
        known = block.cache.get("roster")
        if not known or known[0] != self.mean_weight:
            counts = np.maximum(1, (weight / max(self.mean_weight, weight.mean())).astype(np.intp))
            rows = np.repeat(np.arange(block.rows, dtype=np.uint32), counts)
            known = block.cache["roster"] = self.mean_weight, rows, weight / counts
        return known[1:]

    def cost(self, block: Block, outputs: int) -> float:
        """The cost of an epoch."""
        whole = not (block.sparse and (self._plain or self.rule.lazy))
        updates = block.rows / self.batch * (200 + 8 * outputs * block.X.shape[1] * whole)
        return 2 * pass_cost(block.rows, block.entries, block.sparse, outputs) + updates

    @property
    def _plain(self) -> bool:
        return type(self.rule).step is SGD.step

    def _laziness(self, block: Block, rate: float, updates: int) -> Any:
        """The tuple that lets a sparse step skip columns, or None if it must not or need not."""
        if not block.sparse:
            return None
        columns, (centre, scale, _) = block.X.shape[1], self.units
        exact = self._plain and not self.rule.lazy
        if not self.rule.lazy:
            narrow = 8 * self.batch * block.entries / block.rows > columns
            if not exact or narrow or rate * np.max(self.penalty.l2 * np.resize(scale, columns) ** 2) >= 1:
                return None
        touched, visits = np.empty(columns + 1, np.uint64), np.full(columns, updates)
        always = np.flatnonzero(centre)
        touched[: len(always)], visits[always] = always, sweeps.ALWAYS
        return touched, np.empty(columns + 1), visits, len(always), exact and not self.penalty.absent

    def _in_one_number(self, block: Block, batch: int, rate: float) -> bool:
        """Whether this is plain SGD whose penalties can each be kept in one number."""
        l2, l1 = self.penalty.l2, self.penalty.l1
        bare = self._plain and self.units is RAW_UNITS and not self.rule.lazy and batch <= _TILE
        uniform = isinstance(l2, float) and isinstance(l1, float)
        return bare and uniform and rate * l2 < 0.5 and (block.sparse or not l1)

    def sweep(self, rates: Array, snapshots: Array, block: Block, position: Position) -> Position:
        """An epoch over this block at each rate. `snapshots`, unless empty, gets their coefficients."""
        outputs, width = position.theta.shape
        W, slots, updates = np.zeros((outputs, padded(width))), position.slots.copy(), position.updates
        W[:, :width] = position.theta
        (X, (y, _, offset)), (roster, weight) = feeding.view(block), self.roster(block)
        length, batch, fastest = len(roster) or block.rows, min(self.batch, block.rows), float(rates.max())
        direct = self._in_one_number(block, batch, fastest)
        lazy = None if direct else self._laziness(block, fastest, updates)
        decay = self.penalty.l2 if direct else None
        paid = np.zeros(width - 1) if direct and self.penalty.has_l1 else None
        G, tile, progress = np.zeros(W.shape), padded(min(batch, _TILE)), np.zeros(1, np.int64)
        scratch = np.empty((outputs, tile)), work_lines(tile), True if outputs > 1 else None

        def run(X: Any, rows: Any, order: Array, start: int, stop: int, seed: int, epochs: slice) -> int:
            return sweeps.sweep(
                self.loss, None if direct else self.rule, X, rows, order, seed, roster,
                start, stop, None if self.batch == 1 < block.rows else batch, updates, rates[epochs],
                self.mean_weight, W, slots, G, (self.penalty.l2, self.penalty.l1), self.units,
                self.fit_intercept, lazy, decay, paid, snapshots[epochs], progress, *scratch,
            )  # fmt: skip

        cost, seed = self.cost(block, outputs), self.seed_for(position.epochs, block)
        limited = self.last_update < updates + len(rates) * math.ceil(length / batch)
        small = parts_for(cost / 10) == 1 and cost * len(rates) < LONGEST_CALL
        rows, buffer = (y, weight, offset), feeding.buffer_for(X, batch)
        if small and not limited and buffer is None:
            updates = run(X, rows, _order(length, -1, roster), 0, length, seed, slice(None))
        else:
            stride = batch * max(1, int(length / batch * min(1, LONGEST_CALL / cost)))
            coming = Task(_order, length, seed, roster, offer=False)
            for epoch in range(len(rates)):
                order = coming.result()
                if seed >= 0 and epoch + 1 < len(rates):
                    coming = Task(_order, length, seed + epoch + 1, roster)
                order = order[: int(min(length, (self.last_update - updates) * batch))]
                with feeding.scouted(block, order, batch, progress):
                    for part, its_rows, places, start, stop in feeding.pieces(X, rows, order, stride, buffer):
                        updates = run(part, its_rows, places, start, stop, -1, slice(epoch, epoch + 1))
        return Position(W[:, :width].copy(), slots, updates, position.epochs)


def _order(length: int, seed: int, roster: Array) -> Array:
    order = np.arange(length, dtype=np.uint32)
    if seed >= 0:
        sweeps.shuffle(order, seed, roster)
    return order


class Stepper:
    """Runs a rule on an objective, and measures each epoch's coefficients on all rows."""

    def __init__(self, objective: Objective, sweeper: Sweeper) -> None:
        self.objective, self.sweeper = objective, sweeper
        source = objective.source
        small = source.whole is not None and objective.visit_cost < 300_000
        # With all rows in a batch, the pass for the next gradient is threaded, and measures this epoch.
        self._by_passes = sweeper.batch >= source.rows and not small and not sweeper.rule.lazy
        self._point: Point | None = None
        shuffling = sweeper.seed is not None and not self._by_passes
        self._source = source.mixed(sweeper.seed or 0) if shuffling else source
        roster = sweeper.roster(source.whole)[0] if source.whole else ()
        self.updates_per_epoch = math.ceil((len(roster) or source.rows) / sweeper.batch)

    def most_epochs(self) -> int:
        """How many epochs to run in one go: enough to share a pass for their losses, and no more."""
        if self._by_passes or self._source.whole is None:
            return 1
        cost = self.sweeper.cost(self._source.whole, self.objective.outputs)
        return int(max(1, min(512 // self.objective.outputs, 4e9 // cost, 2_000_000 // self.objective.size)))

    def run(
        self, position: Position, rates: Array, from_start: bool = False
    ) -> tuple[Position, Array, Array, Array]:
        """The position after an epoch at each rate, and each epoch's coefficients, values and errors.

        With `from_start`, the last three begin with the given position's, which takes no pass of its own.
        """
        thetas, kept = np.empty((len(rates) + 1, *position.theta.shape)), slice(1 - from_start, None)
        thetas[0] = position.theta
        if self._by_passes:
            points = [self._point_at(position)]
            for epoch, rate in enumerate(rates, 1):
                position = self._update(position, float(rate))
                thetas[epoch] = position.theta
                points.append(self._point_at(position))
            measured = np.array([(point.values, point.errors) for point in points[kept]])
            return position, thetas[kept], measured[:, 0], measured[:, 1]
        if self._source.whole is not None:
            position = self.sweeper.sweep(rates, thetas[1:], self._source.whole, position)
            position = position.after(len(rates))
        else:
            for epoch in range(len(rates)):
                step = partial(self.sweeper.sweep, rates[epoch : epoch + 1], thetas[:0])
                seed = None if self.sweeper.seed is None else self.sweeper.seed + position.epochs
                position = self._source.fold(step, position, seed).after(1)
                thetas[epoch + 1] = position.theta
        return position, thetas[kept], *self.objective.measure(thetas[kept])

    def _point_at(self, position: Position) -> Point:
        if self._point is None or self._point.theta is not position.theta:
            self._point = self.objective.evaluate(position.theta)
        return self._point

    def _update(self, position: Position, rate: float) -> Position:
        sweeper, gradient = self.sweeper, self._point_at(position).gradient.copy()
        theta, slots, updates = position.theta.copy(), position.slots.copy(), position.updates + 1
        penalty = 0.0, sweeper.penalty.l1  # the gradient has the L2 term already
        sweeps.update(
            sweeper.rule, updates, rate, theta, slots, gradient, penalty, sweeper.units, sweeper.fit_intercept
        )
        return Position(theta, slots, updates, position.epochs + 1)
