"""The speed of experiments, beside the usual way to run each: `python -m benchmarks.experiments [WORD...]`."""

import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import rosen, rosen_der
from sklearn import linear_model
from sklearn.datasets import make_blobs, make_classification
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

import schuss

# A name, the peer's name, and for both a function that does the job and returns the loss that it reached.
Race = tuple[str, str, Callable[[], float], Callable[[], float]]


def _log_loss(z: Any, y: Any) -> float:
    return float(np.mean(np.logaddexp(0, z) - y * z))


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
        losses.append(_log_loss(z, y))
        scores.append(np.mean((z > 0) == y))
    return losses[-1]


def _own_epochs(X: Any, y: Any, rule: str, rate: float) -> float:
    model = schuss.LogisticRegression(rule, learning_rate=rate, batch_size=10, max_epochs=10_000, tol=None)
    return model.fit(X, y).history_.loss[-1]


def long_histories() -> Iterator[Race]:
    """Many epochs of a small problem, with the loss and score of each."""
    X, y = make_blobs(n_samples=100, centers=[(-1.7, -1.7), (1.7, 1.7)], random_state=8674)
    for rule, batch in (("sgd", 10), ("gd", 100)):
        ours, theirs = partial(_own_epochs, X, y, rule, 0.05), partial(_numpy_epochs, X, y, 0.05, batch)
        yield f"10,000 epochs of {rule}, 100 × 2", "NumPy loop", ours, theirs


def _classes(rows: int, columns: int) -> tuple[Any, Any]:
    return make_classification(rows, columns, n_informative=columns // 2, flip_y=0.05, random_state=1)


def _own_search(model: Any, X: Any, y: Any, **grid: Any) -> float:
    return schuss.compare(model, X, y, cv=5, **grid).table["validation_loss"].min()


def _peer_path(X: Any, y: Any, strengths: Any, solver: str) -> float:
    search = linear_model.LogisticRegressionCV(
        Cs=1 / (0.8 * len(y) * strengths), cv=5, scoring="neg_log_loss", solver=solver
    )
    with threadpool_limits(1):  # which is its fastest: two thread pools fight over the cores
        scores = search.fit(X, y).scores_
    return -np.mean(scores[1] if isinstance(scores, dict) else scores, axis=0).max()


def paths() -> Iterator[Race]:
    """20 values of l2 with 5 folds. The loss is the least held-out one."""
    strengths = np.geomspace(1, 1e-5, 20)
    for rows, columns in ((500, 20), (20_000, 50), (5000, 300)):
        X, y = _classes(rows, columns)
        ours = partial(_own_search, schuss.LogisticRegression(), X, y, l2=strengths)
        for solver in ("lbfgs", "newton-cholesky"):
            theirs = partial(_peer_path, X, y, strengths, solver)
            yield f"l2 path, {rows:,} × {columns}", f"LogisticRegressionCV, {solver}", ours, theirs


def _peer_search(X: Any, y: Any, rates: list[float]) -> float:
    model = linear_model.SGDClassifier("log_loss", penalty=None, learning_rate="constant", max_iter=20, tol=None)
    # The best of one process and all cores: on few rows, the workers cost more than they save.
    search = GridSearchCV(model, {"eta0": rates}, scoring="neg_log_loss", n_jobs=-1 if len(y) > 5000 else 1)
    return -search.fit(X, y).best_score_


def searches() -> Iterator[Race]:
    """6 rates of SGD with 5 folds, for 20 epochs at one row a batch. The loss is the least held-out one."""
    rates = [1e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2]
    model = schuss.LogisticRegression("sgd", batch_size=1, max_epochs=20, tol=None)
    for rows, columns in ((500, 20), (50_000, 50)):
        X, y = _classes(rows, columns)
        ours, theirs = partial(_own_search, model, X, y, learning_rate=rates), partial(_peer_search, X, y, rates)
        yield f"grid of rates, {rows:,} × {columns}", "GridSearchCV of SGDClassifier", ours, theirs


def _numpy_adam(fun: Any, jac: Any, x: Any, steps: int) -> float:
    m = v = np.zeros_like(x)
    for t in range(1, steps + 1):
        g = jac(x)
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        x = x - 0.01 / (1 - 0.9**t) * m / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
    return fun(x)


def _own_adam(fun: Any, jac: Any, x: Any, steps: int) -> float:
    return schuss.minimize(fun, x, jac=jac, max_steps=steps, tol=None).fun


def minima() -> Iterator[Race]:
    """Adam on a function that is given with its gradient."""
    stiffness = np.geomspace(1, 100, 200_000)
    bowl = lambda x: float(stiffness @ x**2) / 2, lambda x: stiffness * x, np.ones(len(stiffness)), 100
    problems = {"Rosenbrock, 2 variables": (rosen, rosen_der, np.array([-1.2, 1]), 3000), "200,000 variables": bowl}
    for name, problem in problems.items():
        yield f"minimize, {name}", "NumPy loop", partial(_own_adam, *problem), partial(_numpy_adam, *problem)


def _best_time(job: Callable[[], Any]) -> tuple[float, Any]:
    """The best of a few runs. The first pays for compiling and imports."""
    times: list[float] = []
    while len(times) < 2 or (len(times) < 7 and sum(times) < 2):
        began = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - began)
    return min(times), result


def _demo() -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-m", "schuss", "demo"], cwd=folder, check=True, capture_output=True)


def main(words: list[str]) -> None:
    """Print a Markdown table of the jobs whose names hold any of these words, or of all."""
    warnings.simplefilter("ignore")

    def wanted(name: str) -> bool:
        return not words or any(word in name for word in words)

    print("| Job | Schuss | Peer | Peer's time | Speed-up | Loss | Peer's loss |\n|---|--:|---|--:|--:|--:|--:|")
    for races in (long_histories, paths, searches, minima):
        for name, peer, ours, theirs in races():
            if wanted(name):
                (own, loss), (other, their_loss) = _best_time(ours), _best_time(theirs)
                times = f"{own:.3g} s | {peer} | {other:.3g} s | {other / own:.1f}x"
                print(f"| {name} | {times} | {loss:.6g} | {their_loss:.6g} |", flush=True)
    if wanted("demo"):
        print(f"| `schuss demo`, the whole process | {_best_time(_demo)[0]:.3g} s | | | | | |")


if __name__ == "__main__":
    main(sys.argv[1:])
