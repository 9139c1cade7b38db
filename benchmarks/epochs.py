"""The named rules beside scikit-learn's SGD and PyTorch: whole fits at a given rate, and `partial_fit`.

    python -m benchmarks.epochs [WORD...]

Schuss's times include the exact loss after every epoch, which no peer works out. A loss is the objective
at the end. Like losses show like work, though scikit-learn steps after every row whatever our batch size.
"""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from itertools import chain
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.linear_model import SGDClassifier, SGDRegressor

import schuss
from benchmarks.pairs import Pair, print_table
from benchmarks.workloads import Workload

RATE, CLASSES = 1e-3, 5
RULES = ("gd", "sgd", "momentum", "nesterov", "adagrad", "rmsprop", "adam")
ESTIMATORS = {
    "linear": schuss.LinearRegression,
    "huber": schuss.HuberRegression,
    "poisson": schuss.PoissonRegression,
    "logistic": schuss.LogisticRegression,
    "softmax": schuss.LogisticRegression,
}


@dataclass(frozen=True)
class Job:
    """A problem, and how long to train on it. Each way of training returns (coefficients, intercepts)."""

    family: str
    X: Any
    y: Any
    epochs: int = 10
    l2: float = 1e-4
    l1: float = 0.0

    def objective(self, result: Any) -> float:
        return Workload(self.family, self.X, self.y, self.l2, self.l1).objective(*result)

    def our_model(self, rule: Any, batch: int, rate: float | None = RATE) -> Any:
        return ESTIMATORS[self.family](
            rule,
            learning_rate=rate,
            batch_size=batch,
            max_epochs=self.epochs,
            tol=None,
            l2=self.l2,
            l1=self.l1,
        )

    def their_model(self) -> Any:
        """scikit-learn's regression losses are half of ours."""
        half, strength = 1 if self.family == "logistic" else 2, self.l2 + self.l1
        kind, loss = {
            "logistic": (SGDClassifier, "log_loss"),
            "linear": (SGDRegressor, "squared_error"),
            "huber": (SGDRegressor, "huber"),
        }[self.family]
        return kind(
            loss, penalty="elasticnet" if self.l1 else "l2", alpha=strength / half,
            l1_ratio=self.l1 / strength, epsilon=1.0, learning_rate="constant", eta0=RATE * half,
            max_iter=self.epochs, tol=None, random_state=0,
        )  # fmt: skip

    def fit(self, make: Any) -> Any:
        model = make().fit(self.X, self.y)
        return model.coef_, model.intercept_

    def stream(self, make: Any, rows: int) -> Any:
        model, classes = make(), {"classes": [0, 1]} if self.family == "logistic" else {}
        for start in range(0, len(self.y), rows):
            model.partial_fit(self.X[start : start + rows], self.y[start : start + rows], **classes)
        return model.coef_, model.intercept_

    def pytorch(self, rule: str, batch: int) -> Any:
        import torch
        from torch.nn import functional

        X, y = torch.from_numpy(self.X), torch.from_numpy(self.y)
        outputs = CLASSES if self.family == "softmax" else 1
        y = y if outputs > 1 else y.to(X.dtype)[:, None]
        W, b = (
            torch.zeros(size, dtype=X.dtype, requires_grad=True) for size in ((outputs, X.shape[1]), outputs)
        )
        loss = {
            "linear": functional.mse_loss,
            "huber": lambda z, y: 2 * functional.huber_loss(z, y),
            "poisson": functional.poisson_nll_loss,
            "logistic": functional.binary_cross_entropy_with_logits,
            "softmax": functional.cross_entropy,
        }[self.family]
        optimiser = {
            "momentum": partial(torch.optim.SGD, lr=RATE / 10, momentum=0.9),
            "nesterov": partial(torch.optim.SGD, lr=RATE / 10, momentum=0.9, nesterov=True),
            "adagrad": partial(torch.optim.Adagrad, lr=RATE),
            "rmsprop": partial(torch.optim.Adam, lr=RATE, betas=(0.0, 0.999)),
            "adam": partial(torch.optim.Adam, lr=RATE),
        }.get(rule, partial(torch.optim.SGD, lr=RATE))
        steps = optimiser([{"params": [W], "weight_decay": self.l2}, {"params": [b]}], fused=True)
        torch.manual_seed(0)
        for _ in range(self.epochs):
            for rows in [slice(None)] if rule == "gd" else torch.randperm(len(y)).split(batch):
                steps.zero_grad()
                loss(functional.linear(X[rows], W, b), y[rows]).backward()
                steps.step()
        return W.detach().numpy(), b.detach().numpy()

    def against_scikit_learn(self, name: str, rule: Any, batch: int) -> Pair:
        peers = {"scikit-learn": partial(self.fit, self.their_model)}
        return Pair(
            name, partial(self.fit, partial(self.our_model, rule, batch)), peers, self.objective, (None,)
        )

    def against_pytorch(self, name: str, rule: str) -> Iterator[Pair]:
        if find_spec("torch"):
            ours, peers = (
                partial(self.fit, partial(self.our_model, rule, 32)),
                partial(self.pytorch, rule, 32),
            )
            yield Pair(name, ours, {"PyTorch": peers}, self.objective, (None,))


def _dense(rows: int, columns: int, dtype: Any = np.float64) -> Any:
    return np.random.default_rng(rows).standard_normal((rows, columns), dtype)


def _clicks(rows: int, fields: int, levels: int) -> Any:
    """One level of each field in a row, of which a few are common and most are rare."""
    places = (levels ** np.random.default_rng(rows).random((rows, fields)) - 1).astype(np.int32)
    places += levels * np.arange(fields, dtype=np.int32)
    starts = np.arange(rows + 1, dtype=np.int32) * fields
    return sp.csr_array((np.ones(rows * fields), places.ravel(), starts), (rows, fields * levels))


def _job(family: str, X: Any, **settings: Any) -> Job:
    random = np.random.default_rng(0)
    z = X @ random.standard_normal((X.shape[1], CLASSES))
    z = (z - z.mean(axis=0)) / z.std(axis=0)
    if family in ("logistic", "softmax"):
        y = (z + random.gumbel(size=z.shape))[:, : 2 if family == "logistic" else CLASSES].argmax(axis=1)
    else:
        y = 1.0 * random.poisson(np.exp(z[:, 0] / 2))
    return Job(family, X, y, **settings)


def shapes() -> Iterator[Pair]:
    """Logistic regression on large inputs. PyTorch gets one epoch, and so do we beside it."""
    for shape, make in {
        "500k × 10": lambda: _dense(500_000, 10),
        "200k × 100 float32": lambda: _dense(200_000, 100, np.float32),
        "30k × 1000": lambda: _dense(30_000, 1000),
        "200k × 50 Fortran order": lambda: np.asfortranarray(_dense(200_000, 50)),
        "200k × 200k sparse": lambda: _clicks(200_000, 20, 10_000),
    }.items():
        job = _job("logistic", make())
        for batch in (1, 32):
            yield job.against_scikit_learn(f"{shape}: sgd, batch {batch}", "sgd", batch)
        if not sp.issparse(job.X):
            yield from replace(job, epochs=1).against_pytorch(f"{shape}: adam, 1 epoch", "adam")


def rules_and_losses() -> Iterator[Pair]:
    """Every rule with every loss."""
    X = _dense(10_000, 30)
    for family in ESTIMATORS:
        for rule in RULES:
            job = _job(family, X, epochs=100 if rule == "gd" else 3)
            yield from job.against_pytorch(f"10k × 30 {family}: {rule}", rule)


def penalties_and_storage() -> Iterator[Pair]:
    """L1 and sparse rows, where the only peer is scikit-learn's plain SGD."""
    for shape, X in {
        "100k × 50": _dense(100_000, 50),
        "100k × 50k sparse": _clicks(100_000, 20, 2500),
    }.items():
        for family in ("linear", "huber", "logistic"):
            for penalty, l1 in (("L2", 0.0), ("L1 and L2", 1e-4)):
                job = _job(family, X, epochs=5, l1=l1)
                yield job.against_scikit_learn(f"{shape} {family}, {penalty}: sgd, batch 1", "sgd", 1)
        for name in RULES[1:]:
            rule = schuss.Rule.kinds()[name](lazy=sp.issparse(X) and name != "sgd")
            label = f"{shape} logistic, L1 and L2: {'lazy ' * rule.lazy}{name}"
            yield job.against_scikit_learn(label, rule, 32)


def chunks() -> Iterator[Pair]:
    """200 calls of `partial_fit`."""
    for family in ("linear", "logistic"):
        for rows in (1, 100, 2000):
            job = _job(family, _dense(200 * rows, 20))
            peers = {"scikit-learn": partial(job.stream, job.their_model, rows)}
            for label, settings in (("sgd, batch 1", ("sgd", 1)), ("defaults", ("auto", 32, None))):
                ours = partial(job.stream, partial(job.our_model, *settings), rows)
                yield Pair(
                    f"partial_fit, 200 × {rows} rows, {family}: {label}", ours, peers, job.objective, (None,)
                )


def main(words: Sequence[str] = ()) -> None:
    """Print the table, or its rows that hold any of these words."""
    print_table(chain(shapes(), rules_and_losses(), penalties_and_storage(), chunks()), words)
    if not find_spec("torch"):
        print("\nPyTorch is not installed, so its rows are left out.")


if __name__ == "__main__":
    main(sys.argv[1:])
