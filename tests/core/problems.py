"""Seeded problems, and their objective and optimum worked out without Schuss."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize
from scipy.special import expit, huber, logsumexp, softmax, xlogy

import schuss

ESTIMATORS = {
    "linear": schuss.LinearRegression,
    "huber": schuss.HuberRegression,
    "poisson": schuss.PoissonRegression,
    "logistic": schuss.LogisticRegression,
    "softmax": schuss.LogisticRegression,
}
FAMILIES = list(ESTIMATORS)
RULES = [name for name, kind in schuss.Rule.kinds().items() if kind.built_in()]


def losses_and_slopes(family, y, z):
    """For (rows, outputs) scores."""
    if family == "softmax":
        truth = np.eye(z.shape[1])[y]
        return logsumexp(z, axis=1) - (z * truth).sum(axis=1), softmax(z, axis=1) - truth
    z = z[:, 0]
    losses, slopes = {
        "linear": lambda: ((z - y) ** 2, 2 * (z - y)),
        "huber": lambda: (2 * huber(1.0, z - y), 2 * np.clip(z - y, -1, 1)),
        "poisson": lambda: (np.exp(z) - y * z + xlogy(y, y) - y, np.exp(z) - y),
        "logistic": lambda: (np.logaddexp(0, (1 - 2 * y) * z), expit(z) - y),
    }[family]()
    return losses, slopes[:, None]


def theta_of(model):
    """(outputs, columns + 1), intercept last."""
    return np.c_[np.atleast_2d(model.coef_), np.ravel(model.intercept_)]


@dataclass(frozen=True)
class Problem:
    family: str
    X: Any
    y: Any
    weight: Any = None
    offset: Any = None
    penalty: dict = field(default_factory=dict)

    def but(self, **changes):
        return replace(self, **changes)

    @property
    def design(self):
        X = self.X.toarray() if sp.issparse(self.X) else self.X
        return np.c_[np.asarray(X, float), np.ones(len(self.y))]

    @property
    def outputs(self):
        return self.y.max() + 1 if self.family == "softmax" else 1

    @property
    def shares(self):
        weight = np.ones(len(self.y)) if self.weight is None else self.weight
        return weight / weight.sum()

    def strengths(self, name):
        return np.r_[np.broadcast_to(self.penalty.get(name, 0.0), self.X.shape[1]), 0.0]

    def rows_at(self, scores, rows=slice(None)):
        offset = 0.0 if self.offset is None else self.offset[rows, None]
        return losses_and_slopes(self.family, self.y[rows], scores + offset)

    def objective(self, theta):
        penalty = self.strengths("l2") / 2 * theta**2 + self.strengths("l1") * np.abs(theta)
        return self.shares @ self.rows_at(self.design @ theta.T)[0] + penalty.sum()

    def gradient(self, theta, rows=slice(None)):
        """That of the smooth part, estimated from these rows."""
        design = self.design[rows]
        slopes = self.rows_at(design @ theta.T, rows)[1] * self.shares[rows, None]
        return slopes.T @ design * len(self.y) / len(design) + self.strengths("l2") * theta

    def least(self):
        """The least objective with no penalty, by BFGS on an orthonormal basis of the columns."""
        design, shares = self.design, self.shares
        design[:, :-1] -= np.median(design[:, :-1], axis=0)
        design /= np.maximum(np.abs(design).max(axis=0), 1e-300)
        _, lengths, turn = np.linalg.svd(design * np.sqrt(shares)[:, None], full_matrices=False)
        basis = design @ (turn.T / np.maximum(lengths, 1e-12))[:, lengths > 1e-10]
        mean = shares @ self.y
        start = {"linear": mean, "huber": mean, "poisson": np.log(abs(mean))}.get(self.family, 0.0)
        unit = np.sqrt(shares @ (self.y - mean) ** 2) if self.family == "linear" else 1.0
        first = shares @ self.rows_at(np.full((len(basis), self.outputs), start))[0]

        def relative(flat):
            losses, slopes = self.rows_at(start + unit * basis @ flat.reshape(-1, self.outputs))
            return shares @ losses / first, unit * (basis.T @ (slopes * shares[:, None])).ravel() / first

        flat = np.zeros(basis.shape[1] * self.outputs)
        return first * minimize(relative, flat, jac=True, method="BFGS", options={"gtol": 1e-10}).fun

    def gap(self, model):
        return self.objective(theta_of(model)) / self.least() - 1

    def model(self, *optimizer, **settings):
        return ESTIMATORS[self.family](*optimizer, **self.penalty | settings)

    def fit(self, *optimizer, **settings):
        return self.model(*optimizer, **settings).fit(self.X, self.y, self.weight, offset=self.offset)


def make(family, rows=600, columns=4, seed=0, density=1.0, lift=0.0):
    """Standard normal columns and a noisy target. `lift` is added to the true scores."""
    random = np.random.default_rng([seed, rows, columns])
    X = random.standard_normal((rows, columns)) * (random.random((rows, columns)) < density)
    z = X @ random.standard_normal((columns, 3)) / np.sqrt(columns * density)
    z[:, 0] += lift
    y = {
        "linear": lambda: z[:, 0] + 3 + random.normal(0, 0.5, rows),
        "huber": lambda: z[:, 0] + 3 + random.standard_t(2, rows),
        "poisson": lambda: 1.0 * random.poisson(np.exp(z[:, 0] / 2 + 1)),
        "logistic": lambda: 1 * (z[:, 0] + random.logistic(size=rows) > 0),
        "softmax": lambda: (z + random.gumbel(size=z.shape)).argmax(axis=1),
    }[family]()
    return Problem(family, X, y)


def fixed(rate=0.01, epochs=3, **settings):
    """Settings for just this many epochs of the textbook rule."""
    return {"learning_rate": rate, "max_epochs": epochs, "tol": None} | settings
