"""Problems for the race: seeded synthetic ones, and any public sets in a folder."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import huber, logsumexp, xlogy
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import TfidfTransformer

import schuss


@dataclass(frozen=True)
class Workload:
    """Rows and a penalty. The objective is restated here, so that Schuss does not judge itself."""

    family: str
    X: Any
    y: Any
    l2: float = 0.0
    l1: float = 0.0

    def model(self, **settings: Any) -> Any:
        kinds = {"linear": schuss.LinearRegression, "poisson": schuss.PoissonRegression}
        return kinds.get(self.family, schuss.LogisticRegression)(l2=self.l2, l1=self.l1, **settings)

    def objective(self, coef: Any, intercept: Any) -> float:
        w, y = np.asarray(coef, float).reshape(-1, self.X.shape[1]), self.y
        z = self.X @ w.T + np.ravel(intercept)
        if self.family == "softmax":
            losses = logsumexp(z, axis=1) - z[np.arange(len(y)), y]
        elif self.family == "logistic":
            losses = np.logaddexp(0, z[:, 0]) - y * z[:, 0]
        elif self.family == "poisson":
            losses = np.exp(z[:, 0]) - y * (z[:, 0] + 1) + xlogy(y, y)
        elif self.family == "huber":
            losses = 2 * huber(1.0, z[:, 0] - y)
        else:
            losses = (z[:, 0] - y) ** 2
        return float(losses.mean() + self.l2 * (w * w).sum() / 2 + self.l1 * np.abs(w).sum())

    def with_ones(self) -> "Workload":
        """The problem of the peers that penalise their intercept, to be fitted without one."""
        ones = np.ones((len(self.y), 1), self.X.dtype)
        return replace(
            self, X=sp.hstack([self.X, ones], "csr") if sp.issparse(self.X) else np.c_[self.X, ones]
        )


def dense(rows: int, columns: int) -> Any:
    """Columns that share five factors."""
    random = np.random.default_rng([rows, columns])
    X = random.standard_normal((rows, columns))
    X += random.standard_normal((rows, 5)) @ random.normal(0, 0.4, (5, columns))
    return X


def heavy_tailed(rows: int, columns: int) -> Any:
    """Rows of very unequal lengths."""
    return dense(rows, columns) * np.random.default_rng(1).lognormal(0, 1.2, (rows, 1))


def table(rows: int) -> Any:
    """Ten numbers in raw units, and two factors whose last levels are rare."""
    random = np.random.default_rng(rows)
    numbers = (dense(rows, 10) + 3) * np.logspace(0, 4, 10)
    levels = np.minimum(random.geometric(0.4, (2, rows)), 13)
    return np.column_stack([numbers, *(factor[:, None] == np.arange(2, 14) for factor in levels)])


def counts(rows: int, columns: int, entries: int) -> Any:
    """Sparse rows whose columns follow Zipf's law."""
    random = np.random.default_rng([rows, columns])
    places = random.permutation(columns)[(columns ** random.random(rows * entries)).astype(int) - 1]
    starts = np.arange(rows + 1, dtype=np.int32) * entries
    X = sp.csr_matrix((np.ones(len(places)), places.astype(np.int32), starts), (rows, columns))
    X.sum_duplicates()
    return X


def text(rows: int, words: int, length: int = 120) -> Any:
    """Counts weighted by tf-idf."""
    return TfidfTransformer().fit_transform(counts(rows, words, length)).sorted_indices()


def with_targets(family: str, X: Any, classes: int = 1, l2: float | None = None, l1: float = 0.0) -> Workload:
    """Targets from a random linear model. L2 is one over the rows, unless a penalty is given."""
    random, rows = np.random.default_rng(0), X.shape[0]
    w = random.standard_normal((X.shape[1], classes)) * (random.random((X.shape[1], 1)) < (0.2 if l1 else 1))
    z = X @ (w if sp.issparse(X) else w / X.std(axis=0, dtype=float)[:, None])
    z = (z - z.mean(axis=0)) / z.std(axis=0)
    y = {
        "linear": lambda: z[:, 0] + random.standard_normal(rows),
        "logistic": lambda: (2 * z[:, 0] > random.logistic(0.5, size=rows)).astype(int),
        "poisson": lambda: random.poisson(np.exp(z[:, 0] / 2 - 1)).astype(float),
        "softmax": lambda: (2 * z + random.gumbel(size=z.shape)).argmax(axis=1),
    }[family]()
    return Workload(family, X, y, (0.0 if l1 else 1 / rows) if l2 is None else l2, l1)


SYNTHETIC: dict[str, Callable[[], Workload]] = {
    "small": lambda: with_targets("logistic", dense(800, 12)),
    "tall": lambda: with_targets("logistic", dense(800_000, 30)),
    "float32": lambda: with_targets("logistic", dense(300_000, 80).astype(np.float32)),
    "Fortran order, no penalty": lambda: with_targets(
        "logistic", np.asfortranarray(dense(200_000, 50)), l2=0
    ),
    "heavy tails": lambda: with_targets("logistic", heavy_tailed(200_000, 40)),
    "raw units, rare levels": lambda: with_targets("logistic", table(100_000)),
    "broad": lambda: with_targets("logistic", dense(40_000, 400)),
    "more columns than rows": lambda: with_targets("logistic", dense(1000, 6000), l2=0.01),
    "far more columns than rows": lambda: with_targets("logistic", dense(150, 12_000)),
    "text": lambda: with_targets("logistic", text(30_000, 60_000), l2=5e-6),
    "short texts": lambda: with_targets("logistic", text(10_000, 150_000, 30), l2=1e-5),
    "text, strong penalty": lambda: with_targets("logistic", text(30_000, 60_000), l2=1e-4),
    "text, L1": lambda: with_targets("logistic", text(30_000, 60_000), l1=3e-5),
    "one-hot": lambda: with_targets("logistic", counts(300_000, 100_000, 15)),
    "softmax": lambda: with_targets("softmax", dense(50_000, 40), classes=8),
    "sparse softmax": lambda: with_targets("softmax", text(10_000, 20_000), classes=20, l2=2e-5),
    "least squares": lambda: with_targets("linear", table(400_000)),
    "lasso": lambda: with_targets("linear", dense(2000, 5000), l1=0.06),
    "elastic net": lambda: with_targets("logistic", dense(40_000, 200), l2=1e-3, l1=2e-3),
    "Poisson": lambda: with_targets("poisson", table(200_000)),
}


def public(folder: Path) -> Iterator[tuple[str, Callable[[], Workload]]]:
    """Each file in the folder: a CSV table with its target last, or else LIBSVM."""
    for path in sorted(folder.iterdir()):
        if path.is_file():
            yield path.name, partial(_read, path)


def _read(path: Path) -> Workload:
    if ".csv" in path.suffixes:
        frame = pd.read_csv(path).dropna()
        X, y = (
            np.ascontiguousarray(pd.get_dummies(frame.iloc[:, :-1], drop_first=True), float),
            frame.iloc[:, -1],
        )
    else:
        X, y = load_svmlight_file(str(path))
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    classes, numbers = np.unique(y, return_inverse=True)
    if len(classes) > 50:
        return Workload("linear", X, np.asarray(y, float), 1 / len(y))
    return Workload("logistic" if len(classes) == 2 else "softmax", X, numbers, 1 / len(y))
