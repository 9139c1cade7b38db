"""The solver for the named rules: their epochs, the rate's course, and when to stop."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from schuss import schedules
from schuss.aliases import Array
from schuss.history import History
from schuss.objective import Objective
from schuss.rules import Rule
from schuss.solvers import messages
from schuss.solvers.diagnosis import Yardstick, is_bouncing, is_exploding, per_problem
from schuss.solvers.driver import Epochs, Verdict
from schuss.solvers.rates import (
    Moments,
    Pace,
    closing_factors,
    first_coefficients,
    first_rate,
    safer_rate,
    stream_rate,
)
from schuss.solvers.stepping import RAW_UNITS, Position, Stepper, Sweeper

# A loss this many times the usual one has blown up.
_BLOWN_UP = 1e12
_MOST_RETRIES = 60


@dataclass(frozen=True)
class Settings:
    """The user's choices for a rule."""

    rule: Rule
    learning_rate: float | None
    schedule: Any
    batch_size: int
    max_epochs: int
    max_updates: int | None
    tol: float | None
    seed: int | None  # None leaves the rows in their order


@dataclass(frozen=True)
class DescentState:
    """All that a later run needs to go on exactly. `moments` is None under a given rate."""

    position: Position
    pace: Pace
    moments: Moments | None
    rows: int
    weight: float

    def at(self, position: Position, pace: Pace) -> "DescentState":
        """The state at another position or pace."""
        return DescentState(position, pace, self.moments, self.rows, self.weight)


class Descent:
    """A rule on an objective, from `start` or from an earlier `state`.

    With `new_rows`, the rows are the next chunk of a stream, and not those that the state has seen.
    """

    def __init__(
        self,
        objective: Objective,
        settings: Settings,
        start: Array | None = None,
        state: DescentState | None = None,
        new_rows: bool = False,
    ) -> None:
        self.objective, self.settings, self._new_rows = objective, settings, new_rows
        self.method, source = type(settings.rule).__name__.lower(), objective.source
        self._tuned = settings.learning_rate is None
        self._steered = self._tuned and not settings.schedule and not new_rows
        self._adapts = self._steered or (settings.schedule == "plateau" and not new_rows)
        if start is None:
            start = np.zeros(objective.shape)
            if self._tuned:
                start = first_coefficients(objective) if new_rows else objective.null_model()
        rows, weight, moments = self._seen(state, start)
        batch = source.rows if settings.rule.full_batch else min(settings.batch_size, source.rows)
        units = moments.units(objective) if moments else RAW_UNITS
        sweeper = Sweeper(
            objective.loss, settings.rule, objective.penalty, units, objective.fit_intercept,
            batch, weight / rows, settings.seed, settings.max_updates or math.inf,
        )  # fmt: skip
        self._stepper, self._yardstick = Stepper(objective, sweeper), Yardstick(objective, settings.tol)
        # Losses below this are all alike.
        self._rounding = 1e-12 * np.square(units[2]) if moments else np.full(1, 1e-300)
        # The fewest epochs over which a change in the loss means something.
        self._stretch = min(10, math.ceil(40 / self._stepper.updates_per_epoch))
        position = state.position if state else Position.start(settings.rule, start)
        self.start, self.start_loss = start, math.nan  # measured together with the first epochs
        self.state = DescentState(position, self._first_pace(state, rows), moments, rows, weight)
        if state and not new_rows:
            self._note_start(objective.measure(start[None])[0][0])

    def _seen(self, state: DescentState | None, start: Array) -> tuple[int, float, Moments | None]:
        """The count, weight and moments of all rows so far."""
        rows, weight = self.objective.source.rows, self.objective.weight
        if state and not self._new_rows:
            return state.rows, state.weight, state.moments
        scores = None
        if state and state.moments:  # those of the average row
            scores = start[:, -1] + start[:, :-1] @ state.moments.means
        elif self._new_rows and self._tuned:
            scores = first_coefficients(self.objective)[:, -1]
        moments = Moments.of(self.objective, scores) if self._tuned else None
        if state is None:
            return rows, weight, moments
        moments = state.moments.joined(moments) if moments and state.moments else moments
        return rows + state.rows, weight + state.weight, moments

    def _first_pace(self, state: DescentState | None, rows: int) -> Pace:
        """The pace to begin with. A new one has no loss until the start is measured."""
        if state and not self._new_rows:
            return state.pace
        if self.settings.learning_rate is not None:
            return Pace(self.settings.learning_rate, state.pace.loss if state else math.nan)
        # A stream is tried afresh each time that its rows double.
        if state and state.rows.bit_length() == rows.bit_length():
            return Pace(state.pace.rate, math.nan)
        return Pace(
            (stream_rate if self._new_rows else first_rate)(self.objective, self._stepper.sweeper), math.nan
        )

    def _note_start(self, values: Array) -> None:
        if not np.isfinite(values).all():
            self.objective.refuse_bad_values()
            raise ValueError("The loss overflows before the first step. Rescale X, y or offset.")
        self.start_loss = float(values.sum())
        if math.isnan(self.state.pace.loss):
            self.state = self.state.at(
                self.state.position, Pace(self.state.pace.rate, float(self._level(values)))
            )

    def _level(self, values: Array) -> Any:
        """One loss for all outputs, in which each target counts alike whatever its units."""
        values = per_problem(self.objective, values)
        return values[..., 0] if values.shape[-1] == 1 else np.exp(np.log(values + self._rounding).mean(-1))

    def _next_review(self) -> int:
        """The epoch at which the rate is next reviewed and the fit tested, however the rows are stored."""
        done, length = self.state.position.epochs, self._stretch
        if self._steered:  # slow gains show only over long stretches
            length = max(length, min(16, 1 << max(0, done.bit_length() - 4)))
        elif not self._adapts:
            length = 2**62 if self.settings.tol is None else 1 << max(0, done.bit_length() - 3)
        return (done // length + 1) * length

    def _factors(self, most: int) -> Array:
        """The factors on the rate, for as many epochs as can run in one go."""
        settings, position, stepper = self.settings, self.state.position, self._stepper
        count, total = min(most, stepper.most_epochs()), settings.max_epochs
        if settings.max_updates:
            left = max(1, math.ceil((settings.max_updates - position.updates) / stepper.updates_per_epoch))
            count, total = min(count, left), min(total, position.epochs + left)
        if self._steered and not settings.rule.full_batch:
            return closing_factors(position.epochs, count, total)
        factors = schedules.factors(settings.schedule, position.epochs, count, settings.max_epochs)
        if self._tuned and self._new_rows and not settings.schedule:
            # The first few rows give only a poor idea of the units.
            factors *= min(1, self.state.rows / 50) / math.sqrt(1 + position.updates / 30)
        return factors

    def advance(self, most: int) -> Epochs:
        position, review = self.state.position, self._next_review()
        factors = self._factors(min(most, review - position.epochs))
        with np.errstate(all="ignore"):
            for retries in range(_MOST_RETRIES * self._tuned, -1, -1):
                moved, thetas, values, errors = self._run(factors)
                pace, sound = self.state.pace, self._sound_epochs(values, strictly=retries > 0)
                if sound == len(factors) or not retries:
                    break
                # A rate that Schuss chose is its own to take back, from the epoch at which it failed.
                if sound:
                    factors = factors[:sound]
                else:
                    self.state = self.state.at(position, Pace(pace.rate / 2, pace.loss))
            rates, self._values = (pace.rate * factors).tolist(), values[-1]
            self._due, self._blown = moved.epochs == review, sound < len(factors)
            if self._due and self._adapts and factors[-1] == 1 and not self._blown:
                before = thetas[-2] if len(thetas) > 1 else position.theta
                pace = self._reviewed(pace, before, moved)
        self.state, kept = self.state.at(moved, pace), slice(sound + 1)
        return Epochs(thetas[kept], values[kept].sum(axis=1).tolist(), errors[kept], rates[kept])

    def _run(self, factors: Array) -> tuple[Position, Array, Array, Array]:
        state, first = self.state, math.isnan(self.start_loss)
        moved, thetas, values, errors = self._stepper.run(state.position, state.pace.rate * factors, first)
        if first:
            self._note_start(values[0])
        return moved, thetas[first:], values[first:], errors[first:]

    def _sound_epochs(self, values: Array, strictly: bool) -> int:
        """How many of these epochs came before the loss blew up or, `strictly`, rose more than it need."""
        reviewed = self.state.pace.loss
        if strictly:
            allowed = 1 + 1e-6 if self.settings.rule.full_batch else 2
            sound = self._level(values) <= allowed * reviewed + self._rounding.min()
        else:
            losses = values.sum(axis=1)
            sound = losses <= 1e6 * min(self.start_loss, reviewed)
            if not sound.all():
                sound = losses <= _BLOWN_UP * self._usual_loss
        return len(sound) if sound.all() else int(sound.argmin())

    @cached_property
    def _usual_loss(self) -> float:
        """What a high loss is compared with. A warm start's, or one chunk's, may be next to nothing."""
        at_zero = float(self.objective.measure(np.zeros((1, *self.objective.shape)))[0].sum())
        return max(at_zero, self.state.pace.loss if self._new_rows else self.start_loss) or 1.0

    def _reviewed(self, pace: Pace, before: Array, position: Position) -> Pace:
        """The pace for the next stretch, given the coefficients `before` the last epoch."""
        level = float(self._level(self._values))
        if not self._steered:
            return pace.on_plateau(level)
        thetas = np.stack([before, (before + position.theta) / 2])
        earlier, between = self._level(self.objective.measure(thetas)[0])
        # For a quadratic loss and independent ends, this is what the steps' noise adds to the loss.
        return pace.against_noise(level, float(earlier + level - 2 * between), position.epochs)

    def verdict(self, history: History, final: bool) -> Verdict | None:
        settings, losses = self.settings, history.series["loss"]
        spent = self.state.position.updates >= (settings.max_updates or math.inf)
        final, given = final or spent, not self._tuned
        risen = final and given and losses[-1] > 100 * self.start_loss
        if self._blown or (risen and is_exploding(losses, self._usual_loss)):
            return messages.diverged(len(losses), *self._rates())
        if self._new_rows:
            return messages.PARTIAL
        if not (final or self._due):
            return None
        gap, earlier = None, losses[-1 - self._stretch] if len(losses) > self._stretch else self.start_loss
        slow = earlier - losses[-1] < 0.05 * losses[-1] or losses[-1] <= 1e-9 * self.start_loss
        tested = settings.tol is not None and (final or slow)
        unbounded = self.objective.loss.labelled and self.objective.penalty.absent
        if (final or tested) and unbounded and history.series["score"][-1] == 1:
            return messages.SEPARATED
        if settings.tol is not None and tested:
            gap = self._yardstick.gap(self._values)
            if gap <= settings.tol and (found := self._yardstick.verdict) != messages.SEPARATED:
                converged = found.status == "converged"
                return messages.near_optimum(len(losses), settings.tol) if converged else found
        judged = final or (tested and settings.schedule in (None, "constant") and len(losses) >= 64)
        if given and judged and is_bouncing(losses, self.start_loss, 0.0 if tested else 0.02):
            return messages.oscillating(gap, *self._rates())
        limit = "max_updates" if spent else "max_epochs"
        return messages.still_falling(len(losses), gap, limit, given) if final else None

    def _rates(self) -> tuple[float, float]:
        rate = self.settings.learning_rate or self.state.pace.rate
        with np.errstate(all="ignore"):
            return rate, safer_rate(self.objective, self._stepper.sweeper, self.start, rate)
