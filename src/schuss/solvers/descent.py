"""The solver for the named rules: their epochs, the rate's course, and the diagnosis."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from schuss import schedules
from schuss.aliases import Array
from schuss.history import History
from schuss.objective import Objective
from schuss.rules import Rule
from schuss.solvers import messages
from schuss.solvers.driver import Epochs, Verdict, drive
from schuss.solvers.newton import automatic
from schuss.solvers.rates import Moments, Pace, first_rate, safer_rate
from schuss.solvers.stepping import RAW_UNITS, Position, Stepper, Sweeper

# A loss this many times the first one has blown up.
_BLOWN_UP = 1e12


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
        self.method = type(settings.rule).__name__.lower()
        self._tuned = settings.learning_rate is None
        self._adapts = not new_rows and (
            settings.schedule == "plateau" or (self._tuned and not settings.schedule)
        )
        rows, weight, moments = self._seen(state)
        batch = (
            objective.source.rows
            if settings.rule.full_batch
            else min(settings.batch_size, objective.source.rows)
        )
        units = moments.units(objective) if moments else RAW_UNITS
        sweeper = Sweeper(
            objective.loss, settings.rule, objective.penalty, units,
            objective.fit_intercept, batch, weight / rows, settings.seed, settings.max_updates or math.inf,
        )  # fmt: skip
        self._stepper = Stepper(objective, sweeper)
        if start is None:
            start = objective.null_model() if self._tuned else np.zeros(objective.shape)
        position = state.position if state else Position.start(settings.rule, start)
        self.start = position.theta if new_rows else start
        self._values = self._first_values()
        self.start_loss = float(self._values.sum())
        self.state = DescentState(position, self._first_pace(state, rows), moments, rows, weight)
        # The rate is reviewed, and the fit tested, only between stretches of epochs.
        self._stretch = min(10, math.ceil(40 / self._stepper.updates_per_epoch))

    def _seen(self, state: DescentState | None) -> tuple[int, float, Moments | None]:
        """The count, weight and moments of all rows so far."""
        rows, weight = self.objective.source.rows, self.objective.weight
        if state and not self._new_rows:
            return state.rows, state.weight, state.moments
        moments = Moments.of(self.objective) if self._tuned else None
        if state is None:
            return rows, weight, moments
        moments = state.moments.joined(moments) if moments and state.moments else moments
        return rows + state.rows, weight + state.weight, moments

    def _first_values(self) -> Array:
        values = self.objective.measure(self.start[None])[0][0]
        if not np.isfinite(values).all():
            self.objective.refuse_bad_values()
            raise ValueError("The loss overflows before the first step. Rescale X, y or offset.")
        return values

    def _first_pace(self, state: DescentState | None, rows: int) -> Pace:
        if state and not self._new_rows:
            return state.pace
        if self.settings.learning_rate is not None:
            return Pace(self.settings.learning_rate, self.start_loss)
        # A stream is tried afresh each time that its rows double.
        if state and state.moments and state.rows.bit_length() == rows.bit_length():
            return replace(state.pace, loss=self.start_loss)
        return Pace(first_rate(self.objective, self._stepper.sweeper), self.start_loss)

    def _next_review(self) -> int:
        """The epoch that ends this stretch. It does not depend on how the rows are stored."""
        done = self.state.position.epochs
        if self._adapts:
            return (done // self._stretch + 1) * self._stretch
        if self.settings.tol is None:
            return 2**62
        length = 1 << max(0, done.bit_length() - 3)
        return (done // length + 1) * length

    def advance(self, most: int) -> Epochs:
        settings, state, stepper = self.settings, self.state, self._stepper
        position, pace, review = state.position, state.pace, self._next_review()
        count = min(most, review - position.epochs, stepper.most_epochs())
        if settings.max_updates:
            count = min(
                count,
                max(1, math.ceil((settings.max_updates - position.updates) / stepper.updates_per_epoch)),
            )
        factors = schedules.factors(settings.schedule, position.epochs, count, settings.max_epochs)
        if self._tuned and self._new_rows and not settings.schedule:
            factors /= math.sqrt(1 + position.updates / 30)
        with np.errstate(all="ignore"):
            for _ in range(60):
                moved, thetas, values, errors = stepper.run(position, pace.rate * factors)
                losses = values.sum(axis=1)
                # A rate that Schuss chose is its own to take back.
                if not self._tuned or (losses <= 2 * pace.loss + 1e-9 * self.start_loss).all():
                    break
                pace = Pace(pace.rate / 4, pace.loss)
        rates, self._values = (pace.rate * factors).tolist(), values[-1]
        self._due = moved.epochs == review
        if self._due and self._adapts:
            pace = pace.after(float(losses[-1]), may_rise=self._tuned)
        self.state = replace(state, position=moved, pace=pace)
        blown = np.flatnonzero(~(losses <= _BLOWN_UP * self.start_loss + 1e-300))
        kept = blown[0] + 1 if len(blown) and not self._tuned else count
        self._blown = not self._tuned and bool(len(blown))
        return Epochs(thetas[:kept], losses[:kept].tolist(), errors[:kept], rates[:kept])

    @cached_property
    def _optimum(self) -> tuple[Array, Verdict]:
        """Each output's least value, which Newton's method finds in a few passes. It is only a yardstick."""
        solver = automatic(self.objective, None, min(1e-6, (self.settings.tol or 1) / 10))
        run = drive(solver, self.objective, 200)
        return self.objective.measure(run.theta[None])[0][0], Verdict(run.history.status, run.history.message)

    def _gap(self) -> float:
        """The largest relative gap. A perfect fit is judged against a millionth of the null model's loss."""
        least, values, null = self._optimum[0], self._values, self._null_values
        if self.objective.loss.coupled:
            least, values, null = (np.sum(each, keepdims=True) for each in (least, values, null))
        return float(((values - least) / np.maximum(least, 1e-6 * null + 1e-300)).max())

    @cached_property
    def _null_values(self) -> Array:
        return self.objective.measure(self.objective.null_model()[None])[0][0]

    def verdict(self, history: History, final: bool) -> Verdict | None:
        settings, losses = self.settings, history.series["loss"]
        spent = self.state.position.updates >= (settings.max_updates or math.inf)
        final = final or spent
        if self._blown or (final and not self._tuned and _is_exploding(losses, self.start_loss)):
            return messages.diverged(len(losses), *self._rates())
        if not (final or self._due):
            return None
        if self._new_rows:
            return messages.still_falling(
                self.state.position.epochs, None, "the number of passes", not self._tuned
            )
        gap, earlier = None, losses[-1 - self._stretch] if len(losses) > self._stretch else self.start_loss
        if settings.tol is not None and (
            final or earlier - losses[-1] < 0.05 * losses[-1] or losses[-1] < 1e-9 * self.start_loss
        ):
            gap = self._gap()
            if gap <= settings.tol:
                found = self._optimum[1]
                return (
                    found if found.status != "converged" else messages.near_optimum(len(losses), settings.tol)
                )
        objective = self.objective
        if (
            final
            and objective.loss.labelled
            and objective.penalty.absent
            and history.series["score"][-1] == 1
        ):
            return messages.SEPARATED
        steady = not self._tuned and settings.schedule in (None, "constant")
        judged = final or (steady and gap is not None and len(losses) >= 64)
        if judged and not self._tuned and _is_bouncing(losses, self.start_loss, 0.02 if gap is None else 0.0):
            return messages.oscillating(gap, *self._rates())
        limit = "max_updates" if spent else "max_epochs"
        return messages.still_falling(len(losses), gap, limit, not self._tuned) if final else None

    def _rates(self) -> tuple[float, float]:
        rate = self.settings.learning_rate or self.state.pace.rate
        with np.errstate(all="ignore"):
            return rate, safer_rate(self.objective, self._stepper.sweeper, self.start, rate)


def _is_exploding(losses: list[float], start: float) -> bool:
    recent = [start, *losses[-6:]][-6:]
    return losses[-1] > 100 * start and len(recent) > 2 and bool((np.diff(recent) > 0).all())


def _is_bouncing(losses: list[float], start: float, least_swing: float) -> bool:
    """Whether the loss has ended above its start, or goes up and down in the later half with no trend."""
    if losses[-1] > start * (1 + 1e-9) + least_swing * start:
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
