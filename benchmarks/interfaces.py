"""Predictions, and fits on less usual input, beside scikit-learn.

    python -m benchmarks.interfaces [WORD...]

A fit's loss is the objective that it reached. A prediction's is that of the same coefficients on its rows.
"""

import sys
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import huber
from sklearn import linear_model
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV

import schuss
from benchmarks.pairs import Pair, print_table

L2 = 1e-4
SIZES = ((500, 10), (300_000, 40))


def _dense(rows: int, columns: int) -> Any:
    """Correlated columns."""
    X = np.random.default_rng(rows).standard_normal((rows, columns))
    X[:, 1:] += 0.5 * X[:, :-1]
    return X


def _sparse(rows: int, columns: int) -> Any:
    """20 entries a row, in columns of which a few are common and most are rare."""
    random = np.random.default_rng(rows)
    places = (columns * random.random(20 * rows) ** 3).astype(np.int32)
    X = sp.csr_array(
        (random.random(20 * rows), places, np.arange(0, 20 * rows + 1, 20, dtype=np.int32)), (rows, columns)
    )
    X.sum_duplicates()
    return X


def _scores(X: Any, outputs: int) -> Any:
    z = X @ np.random.default_rng(0).standard_normal((X.shape[1], outputs))
    return 2 * (z - z.mean(axis=0)) / z.std(axis=0)


def _labels(X: Any, classes: int = 2) -> Any:
    z = _scores(X, classes)
    return (z + np.random.default_rng(1).gumbel(size=z.shape)).argmax(axis=1)


def _prediction_loss(y: Any, predicted: Any) -> float:
    """The share of wrong labels, or the log loss of probabilities."""
    if predicted.ndim == 1:
        return float(np.mean(predicted != y))
    return -np.log(predicted[np.arange(len(y)), y]).mean()


def predictions() -> Iterator[Pair]:
    """One row and two million, by models with the same coefficients."""
    kinds = {"binary": (_dense, 20, 2), "softmax of 10": (_dense, 20, 10), "sparse": (_sparse, 50_000, 2)}
    for kind, (make, columns, classes) in kinds.items():
        X = make(2_000_000, columns)
        y = _labels(X, classes)
        ours = schuss.LogisticRegression(l2=1e-3).fit(X[:5000], y[:5000])
        theirs = linear_model.LogisticRegression(max_iter=1).fit(X[:5000], y[:5000])
        theirs.coef_, theirs.intercept_ = ours.coef_, ours.intercept_
        for method in ("predict", "predict_proba"):
            for size, rows in (("1 row", X[:1]), ("2,000,000 rows", X)):
                own, peer = (partial(getattr(model, method), rows) for model in (ours, theirs))
                figure = partial(_prediction_loss, y[: rows.shape[0]])
                yield Pair(f"`{method}`, {kind}, {size}", own, {"LogisticRegression": peer}, figure)


def _logistic_objective(X: Any, y: Any, model: Any) -> float:
    return log_loss(y, model.predict_proba(X)) + L2 / 2 * np.sum(model.coef_**2)


def _logistic_pair(name: str, X: Any, y: Any, n_jobs: int | None = None) -> Pair:
    peers = {
        f"LogisticRegression, {solver}": partial(
            linear_model.LogisticRegression(C=1 / (L2 * len(y)), solver=solver, max_iter=1000).fit, X, y
        )
        for solver in (
            ("lbfgs", "newton-cg", "liblinear") if sp.issparse(X) else ("lbfgs", "newton-cholesky")
        )
    }
    ours = partial(schuss.LogisticRegression(l2=L2, n_jobs=n_jobs).fit, X, y)
    figure = partial(_logistic_objective, X, y)
    return Pair(f"fit, {name}, {_shape(X)}", ours, peers, figure, (1,) if n_jobs else (1, None))


def _shape(X: Any) -> str:
    return f"{X.shape[0]:,} × {X.shape[1]:,}"


def storages() -> Iterator[Pair]:
    """Logistic fits on input that is not a C-ordered array of floats, and on one core."""
    for size in SIZES:
        X = _dense(*size)
        y = _labels(X)
        yield _logistic_pair("Fortran order", np.asfortranarray(X), y)
        yield _logistic_pair("integers", np.rint(2 * X).astype(int), y)
        yield _logistic_pair("`n_jobs=1`", X, y, n_jobs=1)
    for size in ((500, 1000), (200_000, 50_000)):
        X = _sparse(*size)
        yield _logistic_pair("CSC", X.tocsc(), _labels(X))


def _search(model: Any, grid: dict[str, Any], X: Any, y: Any) -> float:
    return -GridSearchCV(model, grid, scoring="neg_log_loss", n_jobs=2).fit(X, y).best_score_


def searches() -> Iterator[Pair]:
    """4 penalties and 5 folds in two worker processes. The loss is the least held-out one."""
    strengths = np.geomspace(0.1, 1e-4, 4)
    for size in (SIZES[0], (100_000, 40)):
        X = _dense(*size)
        y, grid = _labels(X), {"C": 1 / (0.8 * len(X) * strengths)}
        peers = {
            f"LogisticRegression, {solver}": partial(
                _search, linear_model.LogisticRegression(solver=solver), grid, X, y
            )
            for solver in ("lbfgs", "newton-cholesky")
        }
        ours = partial(_search, schuss.LogisticRegression(), {"l2": strengths}, X, y)
        yield Pair(f"`GridSearchCV(n_jobs=2)`, {_shape(X)}", ours, peers, blas_threads=(None,))


def _squared_error(X: Any, y: Any, model: Any) -> float:
    return np.mean((model.predict(X) - y) ** 2)


def _huber_loss(X: Any, y: Any, delta: float, model: Any) -> float:
    return 2 * huber(delta, model.predict(X) - y).mean()


def regressions() -> Iterator[Pair]:
    """Several targets at once, and Huber's loss on heavy-tailed noise."""
    for size in SIZES:
        X, random = _dense(*size), np.random.default_rng(2)
        Y = _scores(X, 10) + random.standard_normal((len(X), 10))
        models = {"LinearRegression": linear_model.LinearRegression(), "Ridge(0)": linear_model.Ridge(0)}
        peers = {name: partial(model.fit, X, Y) for name, model in models.items()}
        ours = partial(schuss.LinearRegression().fit, X, Y)
        yield Pair(f"fit, 10 targets, {_shape(X)}", ours, peers, partial(_squared_error, X, Y))

        # The peer also estimates the noise's scale. Schuss is given its threshold on the first rows.
        y = Y[:, 0] + random.standard_t(2, len(X))
        peer = partial(linear_model.HuberRegressor(alpha=0).fit, X, y)
        delta = 1.35 * linear_model.HuberRegressor(alpha=0).fit(X[:5000], y[:5000]).scale_
        ours, figure = (
            partial(schuss.HuberRegression(delta=delta).fit, X, y),
            partial(_huber_loss, X, y, delta),
        )
        yield Pair(f"fit, Huber, {_shape(X)}", ours, {"HuberRegressor": peer}, figure)


def main(words: Sequence[str] = ()) -> None:
    """Print a Markdown table of the jobs whose names hold any of these words, or of all."""
    print_table(chain(predictions(), storages(), searches(), regressions()), words)


if __name__ == "__main__":
    main(sys.argv[1:])
