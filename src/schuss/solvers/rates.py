"""What `learning_rate=None` chooses: the units in which a rule runs, its first rate, and the later ones."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from schuss.aliases import Array
from schuss.block_sums import at_constant_scores
from schuss.data.sources import MemorySource
from schuss.objective import Objective
from schuss.solvers.stepping import Position, Stepper, Sweeper

_TRIAL_UPDATES = 60
# The share of a run over which a chosen rate falls to zero.
_CLOSING = 0.6


@dataclass(frozen=True)
class Moments:
    """The weight, means and variances of the rows so far, and the null model's loss and curvature."""

    weight: float
    means: Array
    variances: Array
    losses: Array
    curvature: float

    @classmethod
    def of(cls, objective: Objective, scores: Array | None = None) -> "Moments":
        """Those of an objective's rows.

        One chunk of a stream says little of all targets. Its constant model has the given `scores`, and its
        classes count as equally common.
        """
        with np.errstate(all="ignore"):
            _, means, variances = _without_duplicates(objective).spread()
        if not math.isfinite(means.sum() + variances.sum()):
            objective.refuse_bad_values()
        loss, mean = objective.loss, objective.target_means
        if loss.labelled:
            shares = mean if loss.coupled else np.array([mean[0], 1 - mean[0]])
            shares = shares.clip(1e-4, 1 - 1e-4) if scores is None else np.full(len(shares), 1 / len(shares))
            losses, curvatures = np.full(len(mean), -shares @ np.log(shares)), shares * (1 - shares)
        else:
            scores = objective.null_model()[:, -1] if scores is None else scores
            with np.errstate(all="ignore"):
                losses = (
                    objective.source.sum(partial(at_constant_scores, loss.value, scores, True))
                    / objective.weight
                )
                curvatures = loss.curvature(mean, loss.link(mean))
        return cls(objective.weight, means, variances, losses, float(curvatures.sum()) / len(curvatures))

    def joined(self, later: "Moments") -> "Moments":
        """Those of both sets of rows."""
        weight = self.weight + later.weight
        share, apart = later.weight / weight, later.means - self.means

        def mixed(name: str) -> Any:
            return (1 - share) * getattr(self, name) + share * getattr(later, name)

        variances = mixed("variances") + share * (1 - share) * apart * apart
        return Moments(weight, self.means + share * apart, variances, mixed("losses"), mixed("curvature"))

    def units(self, objective: Objective) -> tuple[Array, Array, Array]:
        """Units in which each coefficient has a curvature of 1, and the null model a loss of 1."""
        centre, variances = self.means, self.variances
        if objective.source.sparse and objective.source.columns > 1000:
            # A mostly empty column gains little by centring, and steps can skip it if it is left alone.
            centre = np.where(centre * centre > 0.05 * variances, centre, 0.0)
            variances = variances + (self.means - centre) ** 2
        curvatures = np.concatenate([self.curvature * variances + objective.penalty.l2, [self.curvature]])
        scale = np.where(curvatures > 1e-300, curvatures, np.inf) ** -0.5
        return centre, scale, np.sqrt(np.where(self.losses > 0, self.losses, 1.0))


def _without_duplicates(objective: Objective) -> Objective:
    """SciPy lets an entry be stored as several that add up, but their squares would not."""
    block = objective.source.whole
    if block is None or not block.sparse or block.X.has_canonical_format:
        return objective
    X = block.X.copy()
    X.sum_duplicates()
    return objective.over(MemorySource([replace(block, X=X)]))


def first_coefficients(objective: Objective) -> Array:
    """The null model, or zeros where it is infinitely far out, as for a chunk that lacks a class."""
    with np.errstate(all="ignore"):
        finite = np.isfinite(objective.loss.link(objective.target_means)).all()
    return objective.null_model() if finite else np.zeros(objective.shape)


class Trial:
    """Short runs of a rule on a sample, to see what a rate does."""

    def __init__(
        self, objective: Objective, sweeper: Sweeper, start: Array, updates: int = _TRIAL_UPDATES
    ) -> None:
        sample = objective.on_sample(min(max(updates * sweeper.batch, 2000), 20_000))
        self.stepper = Stepper(sample, replace(sweeper, last_update=math.inf, seed=0))
        self.position = Position.start(sweeper.rule, start)
        self.epochs = math.ceil(updates / self.stepper.updates_per_epoch)
        self.updates = self.epochs * self.stepper.updates_per_epoch
        self.start_values = np.maximum(sample.measure(start[None])[0][0], 1e-300)
        if sample.loss.coupled:
            self.start_values = np.full(len(start), self.start_values.sum())

    def outcome(self, rate: float) -> float:
        """The loss after the run, as a share of that before; infinite if it blew up on the way."""
        shares = (self.stepper.run(self.position, np.full(self.epochs, rate))[2] / self.start_values).mean(
            axis=1
        )
        shares *= len(self.start_values) if self.stepper.objective.loss.coupled else 1
        return float(shares[-2:].max()) if (shares < 10).all() else math.inf


def first_rate(objective: Objective, sweeper: Sweeper) -> float:
    """The rate that does best in a trial, lowered where an epoch is longer than the trial."""
    trial, rate = Trial(objective, sweeper, first_coefficients(objective)), 0.1
    least = trial.outcome(rate)
    for factor in (1 / 3, 3):
        for _ in range(20):
            outcome = trial.outcome(rate * factor)
            if outcome >= least * (1 - 1e-4) and (least <= 1 or factor > 1):
                break
            rate, least = rate * factor, outcome
    return rate * min(1.0, math.sqrt(trial.updates * sweeper.batch / objective.source.rows))


def stream_rate(objective: Objective, sweeper: Sweeper) -> float:
    """A first rate for a stream. A trial would learn a short chunk by heart, so that gets a cautious rate."""
    if objective.source.rows >= 10 * sweeper.batch:
        return first_rate(objective, sweeper)
    return min(0.04, sweeper.batch / (sweeper.batch + objective.source.columns) / 2)


def safer_rate(objective: Objective, sweeper: Sweeper, start: Array, rate: float) -> float:
    """A round rate well below this one, at which the loss falls in a trial."""
    trial, rate = (
        Trial(objective, sweeper, start, 5 * _TRIAL_UPDATES),
        10.0 ** math.floor(math.log10(rate) - 0.5),
    )
    while rate > 1e-200 and not (trial.outcome(3 * rate) <= 1 and trial.outcome(rate) <= 1):
        rate /= 10
    return float(f"{rate:.0e}")


def closing_factors(first: int, count: int, total: int) -> Array:
    """The factors that take a chosen rate, and with it the noise, to zero over a run's last epochs."""
    left = total - 0.5 - np.arange(first, first + count)
    return np.minimum(1.0, left / (_CLOSING * total))


@dataclass(frozen=True)
class Pace:
    """The rate, and the loss at its last review."""

    rate: float
    loss: float

    def on_plateau(self, loss: float) -> "Pace":
        """Halve the rate when the loss has not fallen."""
        return Pace(self.rate if loss < self.loss else self.rate / 2, loss)

    def against_noise(self, loss: float, noise: float, epochs: int) -> "Pace":
        """Keep the noise in the loss in proportion to what the last stretch gained.

        An easy problem ends soonest with little noise. One that has lasted is hard, and needs a high
        rate more, so it is allowed ever more noise, which the closing epochs then take away.
        """
        gain, noise = self.loss - loss, noise * min(1.0, 20 / epochs) ** 3
        if gain <= 2 * noise or gain <= 0:
            return Pace(self.rate * 0.6, loss)
        return Pace(self.rate * (1.5 if gain > 10 * noise else 1), loss)
