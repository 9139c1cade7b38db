"""Experiments, beside the usual way to run each: `python -m benchmarks.experiments [WORD...]`."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from itertools import chain
from typing import Any

import numpy as np
from sklearn import linear_model
from sklearn.datasets import load_digits, make_blobs, make_classification
from sklearn.model_selection import GridSearchCV

import schuss
from benchmarks.pairs import Pair, best_time, print_table, spelled


def _numpy_epochs(X: Any, y: Any, rate: float, batch: int) -> float:
    random, X = np.random.default_rng(0), np.c_[X, np.ones(len(X))]
    w, losses, scores = np.zeros(X.shape[1]), [], []
    for _ in range(10_000):
        order = random.permutation(len(X)) if batch < len(X) else None
        rows, targets = (X, y) if order is None else (X[order], y[order])
        for first in range(0, len(X), batch):
            part = rows[first : first + batch]
            w -= rate / len(part) * ((1 / (1 + np.exp(-(part @ w))) - targets[first : first + batch]) @ part)
        z = X @ w
        losses.append(np.mean(np.logaddexp(0, z) - y * z))
        scores.append(np.mean((z > 0) == y))
    return losses[-1]


def _own_epochs(X: Any, y: Any, rate: float, batch: int) -> float:
    rule = "sgd" if batch < len(X) else "gd"
    model = schuss.LogisticRegression(rule, learning_rate=rate, batch_size=batch, max_epochs=10_000, tol=None)
    return model.fit(X, y).history_.loss[-1]


def _least_of(fit: Any, X: Any, y: Any, runs: list[tuple[float, int]]) -> float:
    return min(fit(X, y, *run) for run in runs)


def long_histories() -> Iterator[Pair]:
    """The runs of examples/5_long_histories.py, with the loss and score of each epoch."""
    X, y = make_blobs(n_samples=100, centers=[(-1.7, -1.7), (1.7, 1.7)], random_state=8674)
    jobs = {"its three runs": [(0.05, 10), (0.1, 10), (0.05, 100)], "its gd run alone": [(0.05, 100)]}
    for name, runs in jobs.items():
        ours, theirs = (partial(_least_of, fit, X, y, runs) for fit in (_own_epochs, _numpy_epochs))
        yield Pair(f"10,000 epochs of example 5, {name}", ours, {"NumPy loop": theirs}, blas_threads=(1,))


def _classes(rows: int, columns: int) -> tuple[Any, Any]:
    return make_classification(rows, columns, n_informative=columns // 2, flip_y=0.05, random_state=1)


def _own_search(model: Any, X: Any, y: Any, **grid: Any) -> float:
    return schuss.compare(model, X, y, cv=5, **grid).table["validation_loss"].min()


def _peer_path(X: Any, y: Any, strengths: Any, solver: str) -> float:
    # On many rows its folds run faster on all cores; on few, the workers cost more than they save.
    search = linear_model.LogisticRegressionCV(
        Cs=1 / (0.8 * len(y) * strengths), cv=5, scoring="neg_log_loss", solver=solver,
        n_jobs=-1 if X.size > 100_000 else None,
    )  # fmt: skip
    scores = search.fit(X, y).scores_
    return -np.mean(scores[1] if isinstance(scores, dict) else scores, axis=0).max()


def paths() -> Iterator[Pair]:
    """20 values of l2 with 5 folds. The loss is the least held-out one."""
    strengths = np.geomspace(1, 1e-5, 20)
    problems = [_classes(*size) for size in ((500, 20), (20_000, 50), (5000, 300))]
    pixels, digits = load_digits(return_X_y=True)
    for X, y in (*problems, (pixels / 16, digits)):
        ours = partial(_own_search, schuss.LogisticRegression(), X, y, l2=strengths)
        solvers = ("lbfgs", "newton-cholesky" if y.max() == 1 else "newton-cg")
        peers = {
            f"LogisticRegressionCV, {solver}": partial(_peer_path, X, y, strengths, solver)
            for solver in solvers
        }
        name = f"l2 path, {len(X):,} × {X.shape[1]}, {y.max() + 1} classes"
        yield Pair(name, ours, peers, blas_threads=(1,))


def _peer_search(X: Any, y: Any, rates: list[float]) -> float:
    model = linear_model.SGDClassifier(
        "log_loss", penalty=None, learning_rate="constant", max_iter=20, tol=None, random_state=0
    )
    workers = -1 if X.size > 100_000 else None
    return -GridSearchCV(model, {"eta0": rates}, scoring="neg_log_loss", n_jobs=workers).fit(X, y).best_score_


def searches() -> Iterator[Pair]:
    """6 rates of SGD with 5 folds, for 20 epochs at one row a batch. The loss is the least held-out one."""
    rates = [1e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2]
    model = schuss.LogisticRegression("sgd", batch_size=1, max_epochs=20, tol=None)
    for rows, columns in ((500, 20), (20_000, 50)):
        X, y = _classes(rows, columns)
        ours = partial(_own_search, model, X, y, learning_rate=rates)
        peers = {"GridSearchCV of SGDClassifier": partial(_peer_search, X, y, rates)}
        yield Pair(f"grid of rates, {rows:,} × {columns}", ours, peers, blas_threads=(1,))


def _numpy_adam(fun: Any, jac: Any, x: Any, steps: int) -> float:
    m = v = np.zeros_like(x)
    for t in range(1, steps + 1):
        g = jac(x)
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        x = x - 0.01 / (1 - 0.9**t) * m / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
    return fun(x)


def _torch_adam(fun: Any, jac: Any, x: Any, steps: int) -> float:
    import torch

    variables = torch.from_numpy(x := x.copy())
    adam = torch.optim.Adam([variables], lr=0.01, fused=True)
    for _ in range(steps):
        variables.grad = torch.from_numpy(jac(x))
        adam.step()
    return fun(x)


def _own_adam(fun: Any, jac: Any, x: Any, steps: int) -> float:
    return schuss.minimize(fun, x, jac=jac, max_steps=steps, tol=None).fun


def _bowl(variables: int) -> tuple[Any, Any, Any]:
    stiffness = np.geomspace(1, 100, variables)
    return lambda x: float(np.sum(stiffness * x * x)) / 2, lambda x: stiffness * x, np.ones(variables)


def minima() -> Iterator[Pair]:
    """Adam on a quadratic, whose gradient costs so little that the optimiser's own time shows."""
    loops = {"NumPy loop": _numpy_adam} | ({"PyTorch, fused": _torch_adam} if find_spec("torch") else {})
    for variables, steps in ((2, 1000), (200_000, 100)):
        problem = *_bowl(variables), steps
        peers = {name: partial(loop, *problem) for name, loop in loops.items()}
        yield Pair(
            f"minimize, {steps:,} steps of {variables:,} variables", partial(_own_adam, *problem), peers
        )


def _demo() -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-m", "schuss", "demo"], cwd=folder, check=True, capture_output=True)


def main(words: Sequence[str] = ()) -> None:
    """Print a Markdown table of the jobs whose names hold any of these words, or of all."""
    print_table(chain(long_histories(), paths(), searches(), minima()), words)
    if not words or "demo" in words:
        print(f"| `schuss demo`, the whole process | {spelled(best_time(_demo)[0])} | | | | | |")
    if not find_spec("torch"):
        print("\nPyTorch is not installed, and was skipped.")


if __name__ == "__main__":
    main(sys.argv[1:])
