"""Logistic regression with the interface that machine-learning courses use, on Schuss's own engine."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from schuss import estimators
from schuss.aliases import Array
from schuss.data.datasets import Dataset
from schuss.errors import DivergenceError
from schuss.kernels import threads
from schuss.parameters import check_parameters, check_positive, seed_from
from schuss.solvers.driver import Run

# The loss has stopped changing once it moves by less than this share, twice in a row.
_STILL = 1e-10


class LogisticRegression:
    """Logistic regression by gradient descent, from uniform random weights.

    The weights and the order of the rows come from NumPy's global generator, so `np.random.seed` repeats
    a run. A fit ends after `max_epochs`, or when the loss stops changing.

    Attributes
    ----------
    w : the weights, with the intercept last; for three or more classes, a row for each
    loss_history, score_history : lists with the mean loss and the accuracy after each epoch
    estimator : the `schuss.LogisticRegression` that does the work, with its `history_` and diagnosis
    """

    def __init__(self) -> None:
        self.estimator = estimators.LogisticRegression()
        self.loss_history: list[float] = []
        self.score_history: list[float] = []

    def fit(self, X: Any, y: Any, alpha: float = 0.1, max_epochs: int = 1000) -> "LogisticRegression":
        """Gradient descent on all rows, with the learning rate `alpha`."""
        return self._fit(X, y, alpha, optimizer="gd", max_epochs=max_epochs)

    def fit_stochastic(
        self,
        X: Any,
        y: Any,
        alpha: float = 0.1,
        max_epochs: int = 1000,
        batch_size: int = 10,
        momentum: bool = False,
    ) -> "LogisticRegression":
        """Minibatch gradient descent, with the rows reshuffled in every epoch."""
        rule = "momentum" if momentum else "sgd"
        return self._fit(X, y, alpha, optimizer=rule, max_epochs=max_epochs, batch_size=batch_size)

    def _fit(self, X: Any, y: Any, alpha: float, **settings: Any) -> "LogisticRegression":
        check_positive("alpha", alpha)
        model = estimators.LogisticRegression(learning_rate=alpha, tol=None, warm_start=True, **settings)
        check_parameters(model)
        with threads.using(model.n_jobs), model._open(X, y, None, None) as dataset:
            _set_weights(model, np.random.rand(*model._objective(dataset).shape))
            model.random_state = seed_from(None)
            try:
                run = _fit_until_still(model, dataset)
            except DivergenceError as error:
                raise DivergenceError(_in_course_terms(str(error)), error.history) from None
        if run.history.status == "oscillating":
            warnings.warn(_in_course_terms(run.history.message), ConvergenceWarning, stacklevel=3)
        model._adopt(run, dataset.schema)
        self.estimator = model
        self.loss_history, self.score_history = run.history.loss.tolist(), run.history.score.tolist()
        return self

    @property
    def w(self) -> Array:
        """The weights, with the intercept last."""
        if not hasattr(self.estimator, "coef_"):
            raise NotFittedError("This LogisticRegression has no weights yet. Call fit first.")
        theta = self.estimator._theta
        return theta[0] if len(theta) == 1 else theta

    @w.setter
    def w(self, weights: Any) -> None:
        if np.shape(weights) != self.w.shape:
            raise ValueError(f"w must have the shape {self.w.shape}, not {np.shape(weights)}.")
        _set_weights(self.estimator, np.array(weights, float, ndmin=2))

    def predict(self, X: Any) -> Any:
        """The likeliest label of each row."""
        return self.estimator.predict(X)

    def score(self, X: Any, y: Any) -> float:
        """The share of rows that are predicted rightly."""
        return self.estimator.score(X, y)

    def loss(self, X: Any, y: Any) -> float:
        """The mean logistic loss on these rows."""
        model = self.estimator
        with threads.using(model.n_jobs), model._open(X, y, None, None, model._fitted_schema) as dataset:
            objective = model._objective(dataset)
            objective.refuse_bad_values()
            return objective.evaluate(model._theta).value


def _set_weights(model: estimators.LogisticRegression, theta: Array) -> None:
    model.coef_, model.intercept_ = theta[:, :-1], theta[:, -1]


def _in_course_terms(message: str) -> str:
    """The engine's diagnosis, without its advice on parameters that this front lacks."""
    return (
        message.split(", or schedule")[0].split(" Leave ")[0].replace("learning_rate", "alpha").rstrip(".")
        + "."
    )


class _Still(Exception):
    """The loss stopped changing at the epoch in `args`."""


def _fit_until_still(model: estimators.LogisticRegression, dataset: Dataset) -> Run:
    """The engine runs many epochs between two looks at the loss, so a fit that overshot is run again."""
    seen = 0

    def watch(run: Run) -> None:
        nonlocal seen
        first, seen = max(0, seen - 2), len(run.history)
        losses = np.array(run.history.series["loss"][first:])
        still = np.abs(np.diff(losses)) <= _STILL * losses[1:]
        if len(twice := np.flatnonzero(still[1:] & still[:-1])):
            raise _Still(first + int(twice[0]) + 3)

    try:
        watch(run := model._fit_dataset(dataset, observers=[watch]))
    except _Still as stop:
        model.max_epochs = stop.args[0]
        run = model._fit_dataset(dataset)
        if run.history.status == "max_epochs":
            run.history.status, run.history.message = "converged", "The loss stopped changing."
    return run
