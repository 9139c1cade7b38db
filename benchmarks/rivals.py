"""The peers in the race. Each is a function from a tolerance to the coefficients and the intercept."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import scipy.sparse as sp

from benchmarks.workloads import Workload

Rival = Callable[[float], tuple[Any, Any]]

PACKAGES = ("cyanure", "glum", "skglm", "sklearnex", "snapml")
PENALISE_INTERCEPT = ("LIBLINEAR", "Snap ML")


def _fitted(model: Any, job: Workload) -> tuple[Any, Any]:
    model.fit(job.X, job.y)
    return model.coef_, model.intercept_


def _scikit(job: Workload, solver: str, tol: float, package: str = "sklearn", **more: Any) -> tuple[Any, Any]:
    models, rows, strength = import_module(f"{package}.linear_model"), len(job.y), job.l1 + job.l2
    if job.family == "linear" and job.l1:
        model = models.ElasticNet(strength / 2, l1_ratio=job.l1 / strength, tol=tol, max_iter=10_000)
    elif job.family == "linear":
        model = models.Ridge(job.l2 * rows / 2, solver=solver, tol=tol)
    elif job.family == "poisson":
        model = models.PoissonRegressor(alpha=job.l2, solver=solver, tol=tol, max_iter=1000)
    else:
        C, ratio = (1 / (rows * strength), job.l1 / strength) if strength else (np.inf, 0)
        model = models.LogisticRegression(C=C, l1_ratio=ratio, solver=solver, tol=tol, max_iter=1000, **more)
    return _fitted(model, job)


def _glum(job: Workload, tol: float) -> tuple[Any, Any]:
    from glum import GeneralizedLinearRegressor

    family, strength = (
        {"linear": "normal", "logistic": "binomial"}.get(job.family, job.family),
        job.l1 + job.l2,
    )
    alpha, ratio = strength / (2 if job.family == "linear" else 1), job.l1 / (strength or 1)
    return _fitted(
        GeneralizedLinearRegressor(family=family, alpha=alpha, l1_ratio=ratio, gradient_tol=tol), job
    )


def _skglm(job: Workload, tol: float) -> tuple[Any, Any]:
    import skglm

    strength = job.l1 + job.l2
    if job.family == "linear":
        return _fitted(skglm.ElasticNet(strength / 2, l1_ratio=job.l1 / strength, tol=tol), job)
    return _fitted(skglm.SparseLogisticRegression(strength, l1_ratio=job.l1 / strength, tol=tol), job)


def _cyanure(job: Workload, tol: float) -> tuple[Any, Any]:
    from cyanure.estimators import Classifier

    loss = "logistic" if job.family == "logistic" else "multiclass-logistic"
    model = Classifier(
        loss=loss, penalty="l1" if job.l1 else "l2", lambda_1=job.l1 or job.l2, tol=tol, verbose=False
    )
    coef, intercept = _fitted(model, job)
    return coef.reshape(job.X.shape[1], -1).T, intercept


def _snap(job: Workload, tol: float) -> tuple[Any, Any]:
    import snapml
    from joblib import cpu_count

    settings = {"fit_intercept": True, "dual": True, "n_jobs": cpu_count(), "tol": tol}
    return _fitted(snapml.LogisticRegression(regularizer=job.l2 * len(job.y), **settings), job)


def rivals(job: Workload) -> dict[str, Rival]:
    """Every installed peer that solves this problem, the likely winners first."""
    outputs, sparse = job.y.max() + 1 if job.family == "softmax" else 1, sp.issparse(job.X)
    narrow, smooth, binary = job.X.shape[1] * outputs <= 2000, not job.l1, job.family == "logistic"
    classes, linear, one_penalty = (
        binary or job.family == "softmax",
        job.family == "linear",
        bool(job.l1) != bool(job.l2),
    )
    scikit, intel = partial(_scikit, job), partial(_scikit, job, package="sklearnex")
    curved, has_dual = smooth and not linear, binary and smooth and job.l2 and sparse
    cholesky = partial(scikit, "newton-cholesky")
    entries = [
        ("scikit-learn Newton-Cholesky", "sklearn", narrow and curved, cholesky),
        ("LIBLINEAR dual", "sklearn", has_dual, partial(scikit, "liblinear", dual=True)),
        ("scikit-learn L-BFGS", "sklearn", curved, partial(scikit, "lbfgs")),
        ("scikit-learn Newton-CG", "sklearn", smooth and classes, partial(scikit, "newton-cg")),
        ("scikit-learn", "sklearn", linear, partial(scikit, "auto")),
        ("Intel", "sklearnex", linear and not sparse, partial(intel, "auto")),
        ("Intel L-BFGS", "sklearnex", smooth and classes and not sparse, partial(intel, "lbfgs")),
        ("LIBLINEAR", "sklearn", binary and one_penalty, partial(scikit, "liblinear")),
        ("glum", "glum", narrow and job.family != "softmax", partial(_glum, job)),
        ("skglm", "skglm", job.l1 and (binary or linear), partial(_skglm, job)),
        ("Cyanure", "cyanure", classes and one_penalty, partial(_cyanure, job)),
        ("Snap ML", "snapml", has_dual, partial(_snap, job)),
    ]  # fmt: skip
    return {name: rival for name, package, suits, rival in entries if suits and find_spec(package)}
