"""The losses. Each sees one row's target and score, and nothing of X, weights or coefficients.

Inside kernels, `exp`, `log` and `log1p` become the vectorised versions in `kernels.vector_math`.
"""

from typing import ClassVar

import numpy as np

from schuss.aliases import Array, Real
from schuss.elementary import choose, exp, log, log1p
from schuss.formula import Formula


class Loss(Formula):
    """A convex function of a score z, given a target y. Several targets are separate problems."""

    # The targets are class numbers, and the score is the accuracy.
    labelled: ClassVar[bool] = False
    # The loss is the squared error, whose curvature is the same at every score.
    quadratic: ClassVar[bool] = False
    # Scores have no units, and the curvature fades or grows exponentially as they move.
    saturates: ClassVar[bool] = False
    # A row's scores enter its loss together.
    coupled: ClassVar[bool] = False

    def value(self, y: Real, z: Real) -> Real:
        """The loss."""
        raise NotImplementedError

    def slope(self, y: Real, z: Real) -> Real:
        """The first derivative in z."""
        raise NotImplementedError

    def curvature(self, y: Real, z: Real) -> Real:
        """The second derivative in z."""
        raise NotImplementedError

    def step_curvature(self, y: Real, z: Real) -> Real:
        """The curvature by which `"auto"` sizes its steps. Where the true one is zero, give a little."""
        return self.curvature(y, z)

    def first_stretch(self, decrease: float) -> float:
        """The best length for Newton's first step from a constant model, given the decrease it expects."""
        return 1.0

    def error(self, y: Real, z: Real) -> Real:
        """What the score counts against a prediction: by default the squared error, for R²."""
        return (z - y) * (z - y)

    def mean(self, z: Array) -> Array:
        """The expected target at these scores."""
        return z

    def link(self, mean: Array) -> Array:
        """The scores at which this is the expected target."""
        return mean

    def check_targets(self, y: Array, first_row: int = 0) -> None:
        """Raise a ValueError for a target at which the loss is not defined."""

    def harm(self, y: Array, move: Array) -> Array:
        """How much of a move in the scores would raise each row's loss, if it went on for ever.

        A move that harms no row proves that there is no finite optimum.
        """
        return np.abs(move)


class Squared(Loss):
    """(z − y)², with no half, so that learning rates carry over from PyTorch's `MSELoss`."""

    quadratic = True

    def value(self, y: Real, z: Real) -> Real:
        return (z - y) * (z - y)

    def slope(self, y: Real, z: Real) -> Real:
        return 2.0 * (z - y)

    def curvature(self, y: Real, z: Real) -> Real:
        return 2.0 + 0.0 * z


class Huber(Loss):
    """(z − y)² up to a residual of δ, and its tangent 2δ|z − y| − δ² beyond: twice PyTorch's `HuberLoss`."""

    delta: float = 1.0

    def __post_init__(self) -> None:
        if not (isinstance(self.delta, int | float | np.number) and 0 < self.delta < np.inf):
            raise ValueError(f"delta must be a number above 0, not {self.delta!r}.")

    def clipped(self, residual: Real) -> Real:
        """The residual, held within ±δ."""
        return choose(abs(residual) > self.delta, np.copysign(self.delta, residual), residual)

    def value(self, y: Real, z: Real) -> Real:
        inner = self.clipped(z - y)
        return inner * (2.0 * (z - y) - inner)

    def slope(self, y: Real, z: Real) -> Real:
        return 2.0 * self.clipped(z - y)

    def curvature(self, y: Real, z: Real) -> Real:
        return choose(abs(z - y) > self.delta, 0.0, 2.0)

    def step_curvature(self, y: Real, z: Real) -> Real:
        return choose(abs(z - y) > self.delta, 0.05 * self.delta / (abs(z - y) + 1e-300), 2.0)


class Logistic(Loss):
    """log(1 + eᶻ) − yz for y in {0, 1}, in forms that keep their digits at any z."""

    labelled = saturates = True

    def value(self, y: Real, z: Real) -> Real:
        return log1p(exp(-abs(z))) + choose(z > 0, 1.0 - y, -y) * z

    def slope(self, y: Real, z: Real) -> Real:
        unlikely = self.smaller_probability(z)
        return choose(z > 0, (1.0 - y) - unlikely, unlikely - y)

    def curvature(self, y: Real, z: Real) -> Real:
        unlikely = self.smaller_probability(z)
        return unlikely * (1.0 - unlikely)

    def first_stretch(self, decrease: float) -> float:
        # This makes the step Fisher's discriminant, which is the optimum for Gaussian classes.
        return 1 / max(1 - 2 * decrease, 0.35)

    def smaller_probability(self, z: Real) -> Real:
        """The probability of the less likely class."""
        odds = exp(-abs(z))
        return odds / (1.0 + odds)

    def error(self, y: Real, z: Real) -> Real:
        return choose(z > 0, 1.0 - y, y)

    def mean(self, z: Array) -> Array:
        return self.probabilities(z)[1]

    def probabilities(self, z: Array) -> Array:
        """Those of class 0 and of class 1, stacked. Each keeps its digits, and they share one exponential."""
        both = np.empty((2, *np.shape(z)))
        with np.errstate(over="ignore", invalid="ignore"):
            odds = np.exp(-z)
            np.divide(1.0, 1.0 + odds, out=both[1:])
            np.fmin(odds * both[1], 1.0, out=both[:1])  # infinite odds give NaN
        return both

    def link(self, mean: Array) -> Array:
        return np.log(mean / (1 - mean))

    def harm(self, y: Array, move: Array) -> Array:
        return (1 - 2 * y) * move


class Poisson(Loss):
    """eᶻ − yz + y log y − y, which is half the deviance. The score is the share of it explained."""

    saturates = True

    def value(self, y: Real, z: Real) -> Real:
        return exp(z) - y - y * (z - log(choose(y > 1e-300, y, 1.0)))

    def slope(self, y: Real, z: Real) -> Real:
        return exp(z) - y

    def curvature(self, y: Real, z: Real) -> Real:
        return exp(z)

    def error(self, y: Real, z: Real) -> Real:
        return self.value(y, z)

    def mean(self, z: Array) -> Array:
        return np.exp(z)

    def link(self, mean: Array) -> Array:
        return np.log(mean)

    def check_targets(self, y: Array, first_row: int = 0) -> None:
        if y.min() < 0:
            row = int((y < 0).any(axis=0).argmax())
            raise ValueError(
                f"Poisson regression needs counts or rates, but y is negative ({y[:, row].min()}) "
                f"at row {first_row + row}."
            )

    def harm(self, y: Array, move: Array) -> Array:
        return np.where(y > 0, np.abs(move), move)


class Softmax(Loss):
    """The cross-entropy log Σₖ exp(zₖ) − z_y of three or more classes.

    Its methods take many rows at once, as (classes, rows) arrays, so that their loops vectorise. With
    probabilities p, the slope is p less 1 at the true class, and the curvature is diag(p) − ppᵀ.
    """

    labelled = saturates = True
    coupled = True

    def normalise(self, y: Array, z: Array, rows: int, value: Array, error: Array, total: Array) -> None:
        """Turn the first `rows` scores into probabilities, and write each row's loss and error."""
        largest = error
        for i in range(rows):
            largest[i], total[i] = z[0, i], 0.0
        for k in range(1, len(z)):
            for i in range(rows):
                largest[i] = choose(z[k, i] > largest[i], z[k, i], largest[i])
        for i in range(rows):
            value[i] = largest[i] - z[np.uint32(y[i]), i]
        for k in range(len(z)):
            for i in range(rows):
                z[k, i] = exp(z[k, i] - largest[i])
                total[i] += z[k, i]
        # Among equal scores the first class is the prediction.
        for i in range(rows):
            error[i] = value[i] > 0
            if value[i] == 0 and total[i] >= 2:
                for k in range(int(y[i])):
                    error[i] = max(error[i], 1.0 * (z[k, i] == 1))
        for i in range(rows):
            value[i] += log(total[i])
            total[i] = 1 / total[i]
        for k in range(len(z)):
            for i in range(rows):
                z[k, i] *= total[i]

    def mean(self, z: Array) -> Array:
        shares = z - z.max(axis=0)
        np.exp(shares, out=shares)
        shares *= 1 / shares.sum(axis=0)
        return shares

    def link(self, mean: Array) -> Array:
        scores = np.log(mean)
        return scores - scores.mean()

    def harm(self, y: Array, move: Array) -> Array:
        return move - np.take_along_axis(move, y.astype(np.intp), axis=0)
