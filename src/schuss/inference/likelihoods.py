"""The losses that are negative log-likelihoods. Any other gets robust errors, and no deviance or AIC."""

import numpy as np
from scipy.special import gammaln, xlogy

from schuss.aliases import Array
from schuss.data.blocks import Block
from schuss.losses import Logistic, Loss, Poisson, Softmax, Squared


class Likelihood:
    """That of class labels: the loss is minus the log-probability. Arrays have one entry for each target."""

    deviance_per_loss = 2.0
    # The variance comes from the residuals, so tests are t and F, not z and chi-squared.
    estimates_variance = False

    def extra_sums(self, block: Block, scores: Array, counts: bool) -> Array:
        """What the other methods need of a block, besides its loss. `counts`: weights are repeats."""
        return np.zeros(0)

    def log_likelihood(self, deviance: Array, extras: Array, observations: float) -> Array:
        """Its value at the fitted coefficients."""
        return -deviance / 2

    def dispersion(self, deviance: Array, extras: Array, freedom: float) -> Array | None:
        """The residual variance over the model's, where that can be told."""
        return None


class Normal(Likelihood):
    """That of least squares."""

    deviance_per_loss = 1.0
    estimates_variance = True

    def extra_sums(self, block: Block, scores: Array, counts: bool) -> Array:
        weight = block.weight
        return np.array([0.0 if counts or weight is None else np.log(weight[weight > 0]).sum()])

    def log_likelihood(self, deviance: Array, extras: Array, observations: float) -> Array:
        return extras[0] / 2 - observations / 2 * (np.log(2 * np.pi * deviance / observations) + 1)

    def dispersion(self, deviance: Array, extras: Array, freedom: float) -> Array | None:
        return deviance / freedom


class Counts(Likelihood):
    """Poisson's. Its dispersion is Pearson's, and is reported without scaling the errors."""

    def extra_sums(self, block: Block, scores: Array, counts: bool) -> Array:
        y, mean = block.y, np.exp(scores).clip(1e-300)
        return weighted_sum(block, np.array([xlogy(y, y) - y - gammaln(y + 1), (y - mean) ** 2 / mean]))

    def log_likelihood(self, deviance: Array, extras: Array, observations: float) -> Array:
        return extras[0] - deviance / 2

    def dispersion(self, deviance: Array, extras: Array, freedom: float) -> Array | None:
        return extras[1] / freedom


_KNOWN = {Squared: Normal(), Logistic: Likelihood(), Softmax: Likelihood(), Poisson: Counts()}


def likelihood_of(loss: Loss) -> Likelihood | None:
    """The likelihood that this very loss stands for. A subclass may have changed the formula."""
    return _KNOWN.get(type(loss))


def weighted_sum(block: Block, values: Array) -> Array:
    """The sum over the last axis, which has an entry for each of the block's rows."""
    return values.sum(axis=-1) if block.weight is None else values @ block.weight
