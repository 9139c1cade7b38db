"""What all estimators share once they have coefficients: their attributes, and scores for new rows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from schuss import block_sums
from schuss.aliases import Array, Matrix
from schuss.data.inputs import Dataset, Schema, map_rows, open_dataset
from schuss.history import History
from schuss.kernels import threads
from schuss.losses import Loss
from schuss.objective import Objective
from schuss.penalties import Penalty
from schuss.solvers.descent import DescentState
from schuss.solvers.driver import Run


class FittedModel(BaseEstimator):
    """Coefficients, with the schema that says how to read rows for them."""

    _loss_kind: ClassVar[type[Loss]]
    fit_intercept: bool
    n_jobs: int | None

    coef_: Array
    intercept_: Any
    history_: History
    method_: str
    _schema: Schema
    _state: DescentState | None

    @contextmanager
    def _open(
        self,
        X: Any,
        y: Any,
        weight: Any,
        offset: Any,
        schema: Schema | None = None,
        classes: Array | None = None,
    ) -> Iterator[Dataset]:
        labelled, intercept = self._loss_kind.labelled, bool(self.fit_intercept)
        opening = open_dataset(
            X, y, weight, offset, labelled=labelled, schema=schema, classes=classes, intercept=intercept
        )
        with self._under_own_name(), opening as dataset:
            yield dataset

    @contextmanager
    def _under_own_name(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            if "the model is expecting" not in str(error):
                raise
            raise ValueError(str(error).replace("the model", type(self).__name__)) from None

    def _loss(self, schema: Schema) -> Loss:
        """The loss, whose settings are the estimator's parameters of the same names."""
        return self._loss_kind(**{name: getattr(self, name) for name in self._loss_kind.setting_names()})

    def _adopt(self, run: Run, schema: Schema) -> None:
        """Become the result of a run, all at once."""
        flat = schema.flat_target and schema.classes is None
        fitted = {
            "coef_": (run.theta[0, :-1] if flat else run.theta[:, :-1]).copy(),
            "intercept_": run.theta[0, -1] if flat else run.theta[:, -1].copy(),
            "n_iter_": len(run.history) if schema.classes is None else np.array([len(run.history)]),
            "n_features_in_": schema.features,
            "history_": run.history,
            "method_": run.method,
            "_schema": schema,
            "_state": run.state,
        }
        if schema.classes is not None:
            fitted["classes_"] = schema.classes
        self.__dict__.update(fitted)

    @property
    def _theta(self) -> Array:
        """A copy of the coefficients with the intercept last. `coef_` is the truth, so users may set it."""
        coef = np.atleast_2d(self.coef_)
        theta = np.empty((coef.shape[0], coef.shape[1] + 1))
        theta[:, :-1], theta[:, -1] = coef, self.intercept_
        return theta

    @property
    def feature_names_in_(self) -> Array:
        """The columns of the table that was fitted."""
        encoding = self._fitted_schema.encoding
        if encoding is None or encoding.indices is not None:
            raise AttributeError("feature_names_in_ exists only after a fit on a table with named columns.")
        return np.array(encoding.names, dtype=object)

    @property
    def terms_(self) -> list[str]:
        """The name of each coefficient's term: `x0`, `x1`, … for an array."""
        schema = self._fitted_schema
        return list(schema.encoding.terms) if schema.encoding else [f"x{j}" for j in range(schema.features)]

    @property
    def notes_(self) -> list[str]:
        """What was decided about a table's columns and rows, in plain sentences."""
        encoding = self._fitted_schema.encoding
        return list(encoding.notes) if encoding else []

    @property
    def _fitted_schema(self) -> Schema:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._schema

    def _map_scores(self, X: Any, offset: Any, finish: Callable[[Array], Array]) -> Any:
        """`finish` on the (outputs, rows) scores of all rows of X."""
        schema, theta = self._fitted_schema, self._theta
        with threads.allowing(self.n_jobs), self._under_own_name():
            return map_rows(X, offset, schema, partial(_finished_scores, theta, finish))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Accuracy for a classifier, the share of deviance explained for Poisson, and otherwise R²."""
        schema = self._fitted_schema
        with threads.using(self.n_jobs), self._open(X, y, sample_weight, offset, schema) as dataset:
            theta = self._theta
            objective = Objective(dataset.source, self._loss(dataset.schema), Penalty(), len(theta), True)
            values, errors = objective.measure(theta[None])
            if not np.isfinite(values).all():
                objective.refuse_bad_values()
            return float(objective.scores(errors)[0])

    def __sklearn_is_fitted__(self) -> bool:
        return "_schema" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _finished_scores(
    theta: Array, finish: Callable[[Array], Array], X: Matrix, offset: Array | None
) -> Array:
    if offset is not None and len(offset) not in (1, len(theta)):
        raise ValueError(f"offset has {len(offset)} columns, but the model has {len(theta)} outputs.")
    return block_sums.map_scores(theta, X, offset, finish)
