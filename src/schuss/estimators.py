"""The estimators: each names its loss, and turns scores into predictions."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import column_or_1d

from schuss.aliases import Array
from schuss.data.arrays import make_block
from schuss.data.blocks import Block
from schuss.data.inputs import Dataset, Schema, is_dask
from schuss.data.sources import Source
from schuss.fitting import LinearModel, with_shared_parameters
from schuss.losses import Huber, Logistic, Loss, Poisson, Softmax, Squared
from schuss.objective import Objective


class Regressor(MultiOutputMixin, RegressorMixin, LinearModel):
    """The base of the estimators whose targets are numbers. Several targets fit as separate models would."""

    score = LinearModel.score

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, offset: Any = None) -> Self:
        """One epoch over these rows, going on exactly from the last call. `"auto"` uses Adam for it."""
        return self._partial_fit(X, y, sample_weight, offset)

    def predict(self, X: Any, *, offset: Any = None) -> Any:
        """The expected target of each row."""
        schema = self._fitted_schema
        return self._map_scores(X, offset, partial(_expected, self._loss(schema), schema.flat_target))


class LinearRegression(Regressor):
    """Least squares: the loss is (z − y)². See `LinearModel` for the parameters."""

    _loss_kind = Squared


class HuberRegression(Regressor):
    """Least squares that outliers cannot pull far: beyond `delta`, the loss grows only linearly.

    `delta` is in the units of y; about 1.35 times the usual size of a residual is customary. See
    `LinearModel` for the other parameters.
    """

    _loss_kind = Huber

    @with_shared_parameters
    def __init__(self, optimizer: Any = "auto", *, delta: float = 1.0, **shared: Any) -> None:
        super().__init__(optimizer, **shared)
        self.delta = delta


class PoissonRegression(Regressor):
    """Counts or rates with the mean eᶻ. See `LinearModel` for the parameters.

    For counts over unequal exposures, pass `offset=np.log(exposure)`.
    """

    _loss_kind = Poisson

    def _open(self, X: Any, y: Any, *rest: Any, **named: Any) -> Any:
        if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
            y = column_or_1d(y, warn=True)
        return super()._open(X, y, *rest, **named)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        # Several targets work, but scikit-learn takes this tag as a promise that they may be negative.
        tags.target_tags.multi_output = False
        return tags


class LogisticRegression(ClassifierMixin, LinearModel):
    """Logistic regression for two classes, and softmax for more. Labels are any values.

    `class_weight` is None, "balanced", or a dict from label to weight. See `LinearModel` for the rest.
    """

    _loss_kind = Logistic
    classes_: Array

    @with_shared_parameters
    def __init__(self, optimizer: Any = "auto", *, class_weight: Any = None, **shared: Any) -> None:
        super().__init__(optimizer, **shared)
        self.class_weight = class_weight

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The accuracy. A row of an array or table whose label the fit never saw counts as wrong."""
        try:
            return LinearModel.score(self, X, y, sample_weight, offset=offset)
        except ValueError:
            if y is None or is_dask(y) or not self.__sklearn_is_fitted__():
                raise
            labels = np.array(y, dtype=object).ravel()
            known, unseen = _known_and_unseen(labels, self.classes_)
            # With no label in common, y is of another kind, and the error says more than a score of 0.
            if not (known.any() and unseen.any()):
                raise
        weight = make_block(labels[:, None], known, sample_weight).weight
        weight = np.ones(len(labels)) if weight is None else weight
        if not weight @ known:
            return 0.0
        labels[unseen] = labels[known.argmax()]
        accuracy = LinearModel.score(self, X, labels, weight * known, offset=offset)
        return float(accuracy * (weight @ known) / (weight @ (known | unseen)))

    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None, *, offset: Any = None
    ) -> Self:
        """One epoch over these rows, going on exactly from the last call. `"auto"` uses Adam for it.

        The first call needs `classes` if its rows lack any.
        """
        if isinstance(self.class_weight, str):
            raise ValueError(
                "class_weight='balanced' needs all rows at once. Give partial_fit a dict of weights."
            )
        classes = None if classes is None else np.unique(classes)
        if (
            classes is not None
            and self.__sklearn_is_fitted__()
            and not np.array_equal(classes, self.classes_)
        ):
            raise ValueError(
                f"classes={classes.tolist()} differs from the first call's {self.classes_.tolist()}."
            )
        return self._partial_fit(X, y, sample_weight, offset, classes)

    def decision_function(self, X: Any, *, offset: Any = None) -> Any:
        """The scores: one for each row with two classes, and one for each class with more."""
        return self._map_scores(X, offset, partial(_by_row, len(self._classes) == 2))

    def predict_proba(self, X: Any, *, offset: Any = None) -> Any:
        """The probability of each class in `classes_`."""
        return self._map_scores(X, offset, _probabilities)

    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Any:
        """The logarithms of the probabilities, finite however small they are."""
        return self._map_scores(X, offset, _log_probabilities)

    def predict(self, X: Any, *, offset: Any = None) -> Any:
        """The likeliest label of each row."""
        return self._map_scores(X, offset, partial(_labels, self._classes))

    @property
    def _classes(self) -> Any:
        return self._fitted_schema.classes

    def _loss(self, schema: Any) -> Loss:
        if len(schema.classes) < 2:
            raise ValueError(
                f"y has only one class, {schema.classes.tolist()[0]!r}, and a classifier needs at least two. "
                "With partial_fit, name them all in classes=."
            )
        return Softmax() if len(schema.classes) > 2 else Logistic()

    def _check_targets(self, objective: Objective, schema: Schema) -> None:
        if objective.target_means.max() >= 1 or objective.target_means.max() <= 0:
            raise ValueError("Only one class has rows with a weight above zero; a classifier needs two.")

    def _weighted(self, dataset: Dataset) -> Source:
        if self.class_weight is None:
            return dataset.source
        labels = np.asarray(dataset.schema.classes).tolist()
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            totals = dataset.source.sum(partial(_class_totals, len(labels)))
            weights = totals.sum() / (len(labels) * np.where(totals > 0, totals, np.inf))
        else:
            weights = _listed_weights(self.class_weight, labels)
        return dataset.source.map(partial(_reweighted, weights))


def _known_and_unseen(labels: Array, classes: Array) -> tuple[Array, Array]:
    """Which labels are among the classes, and which are neither that nor missing."""
    import pandas as pd

    known = pd.Series(labels).isin(classes.tolist()).to_numpy()
    return known, ~known & pd.notna(labels)


def _listed_weights(class_weight: Any, labels: list[Any]) -> Array:
    if not isinstance(class_weight, dict):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, not {class_weight!r}.")
    unknown = [label for label in class_weight if label not in labels]
    if unknown and not all(label in class_weight for label in labels):
        raise ValueError(f"class_weight names {unknown[0]!r}, which is not among the classes {labels[:20]}.")
    weights = np.array([class_weight.get(label, 1.0) for label in labels], dtype=float)
    valid = np.isfinite(weights) & (weights >= 0)
    if not valid.all():
        raise ValueError(f"class_weight for {labels[valid.argmin()]!r} must be finite and at least 0.")
    return weights


def _class_totals(classes: int, block: Block) -> Array:
    return np.bincount(block.y[0].astype(np.intp), block.weight, classes).astype(float)


def _reweighted(weights: Array, block: Block) -> Block:
    weight = weights[block.y[0].astype(np.intp)]
    return replace(block, weight=weight if block.weight is None else weight * block.weight)


def _by_row(flat: bool, scores: Array) -> Array:
    return scores[0] if flat else scores.T


def _expected(loss: Loss, flat: bool, scores: Array) -> Array:
    return _by_row(flat, loss.mean(scores))


def _probabilities(scores: Array) -> Array:
    return (Softmax().mean(scores) if len(scores) > 1 else Logistic().probabilities(scores[0])).T


def _log_probabilities(scores: Array) -> Array:
    from scipy.special import log_softmax

    return log_softmax(scores if len(scores) > 1 else np.r_[np.zeros_like(scores), scores], axis=0).T


def _labels(classes: Array, scores: Array) -> Array:
    if len(scores) == 1:
        return classes.take((scores[0] > 0).view(np.uint8))
    # The first of the greatest, found several times faster than by argmax along this axis.
    last = len(scores) - 1
    ranks = np.arange(last, -1, -1).astype(np.min_scalar_type(last))[:, None]
    return classes.take(last - ((scores == scores.max(axis=0)) * ranks).max(axis=0))
