"""Epochs of an update rule: the sweep kernel over a Source's blocks, or one update from all rows."""

import math
from dataclasses import dataclass, replace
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

_TILE = 256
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
        touched, visits = np.empty(columns, np.uint64), np.full(columns, updates)
        always = np.flatnonzero(centre)
        touched[: len(always)], visits[always] = always, sweeps.ALWAYS
        return touched, visits, len(always), exact and not self.penalty.absent

    def sweep(self, rates: Array, snapshots: Array, block: Block, position: Position) -> Position:
        """An epoch over this block at each rate. `snapshots`, unless empty, gets their coefficients."""
        outputs, width = position.theta.shape
        W, slots, updates = np.zeros((outputs, padded(width))), position.slots.copy(), position.updates
        W[:, :width] = position.theta
        (X, rows), batch, fastest = kernel_view(block), min(self.batch, block.rows), float(rates.max())
        l2, l1 = self.penalty.l2, self.penalty.l1
        one_decay = self._plain and self.units is RAW_UNITS and not (self.rule.lazy or self.penalty.has_l1)
        one_decay = one_decay and batch <= _TILE and isinstance(l2, float) and fastest * l2 < 0.5
        lazy = None if one_decay else self._laziness(block, fastest, updates)
        G, tile = np.zeros(W.shape), padded(min(batch, _TILE))
        scratch = np.empty((outputs, tile)), work_lines(tile), True if outputs > 1 else None

        def run(order: Array, seed: int, start: int, stop: int, epochs: slice) -> int:
            return sweeps.sweep(
                self.loss, None if one_decay else self.rule, X, rows, order, seed, start, stop, batch, updates,
                rates[epochs], self.mean_weight, W, slots, G, (l2, l1), self.units, self.fit_intercept, lazy,
                snapshots[epochs], *scratch,
            )  # fmt: skip

        cost, seed = self.cost(block, outputs), self.seed_for(position.epochs, block)
        limited = self.last_update < updates + len(rates) * math.ceil(block.rows / batch)
        if parts_for(cost / 10) == 1 and cost * len(rates) < LONGEST_CALL and not limited:
            updates = run(_order(block.rows, -1), seed, 0, block.rows, slice(None))
        else:
            stride = batch * max(1, int(block.rows / batch * min(1, LONGEST_CALL / cost)))
            coming = Task(_order, block.rows, seed, offer=False)
            for epoch in range(len(rates)):
                order = coming.result()
                if seed >= 0 and epoch + 1 < len(rates):
                    coming = Task(_order, block.rows, seed + epoch + 1)
                stop = int(min(block.rows, (self.last_update - updates) * batch))
                for start in range(0, stop, stride):
                    updates = run(order, -1, start, min(stop, start + stride), slice(epoch, epoch + 1))
        return Position(W[:, :width].copy(), slots, updates, position.epochs)


def _order(rows: int, seed: int) -> Array:
    order = np.arange(rows, dtype=np.uint32)
    if seed >= 0:
        sweeps.shuffle(order, seed)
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
        self.updates_per_epoch = math.ceil(source.rows / sweeper.batch)

    def most_epochs(self) -> int:
        """How many epochs to run in one go: enough to share a pass for their losses, and no more."""
        if self._by_passes or self._source.whole is None:
            return 1
        cost = self.sweeper.cost(self._source.whole, self.objective.outputs)
        return int(max(1, min(512 // self.objective.outputs, 4e9 // cost, 2_000_000 // self.objective.size)))

    def run(self, position: Position, rates: Array) -> tuple[Position, Array, Array, Array]:
        """The position after an epoch at each rate, and each epoch's coefficients, values and errors."""
        thetas = np.empty((len(rates), *position.theta.shape))
        if self._by_passes:
            measured = np.empty((2, len(rates), len(position.theta)))
            for epoch, rate in enumerate(rates):
                position = self._update(position, float(rate))
                self._point = point = self.objective.evaluate(position.theta)
                thetas[epoch], measured[:, epoch] = position.theta, (point.values, point.errors)
            return position, thetas, *measured
        if self._source.whole is not None:
            position = self.sweeper.sweep(rates, thetas, self._source.whole, position)
            position = replace(position, epochs=position.epochs + len(rates))
        else:
            for epoch in range(len(rates)):
                step = partial(self.sweeper.sweep, rates[epoch : epoch + 1], thetas[:0])
                seed = None if self.sweeper.seed is None else self.sweeper.seed + position.epochs
                position = replace(self._source.fold(step, position, seed), epochs=position.epochs + 1)
                thetas[epoch] = position.theta
        return position, thetas, *self.objective.measure(thetas)

    def _update(self, position: Position, rate: float) -> Position:
        point, sweeper = self._point, self.sweeper
        if point is None or point.theta is not position.theta:
            point = self.objective.evaluate(position.theta)
        theta, slots, gradient = position.theta.copy(), position.slots.copy(), point.gradient.copy()
        penalty = 0.0, sweeper.penalty.l1  # the gradient has the L2 term already
        sweeps.update(
            sweeper.rule, position.updates + 1, rate, theta, slots, gradient, penalty, sweeper.units, sweeper.fit_intercept
        )  # fmt: skip
        return Position(theta, slots, position.updates + 1, position.epochs + 1)
