"""Inputs on which solvers go wrong in silence. The defaults must reach the optimum on each."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from problems import FAMILIES, RULES, Problem, make, theta_of
from sklearn.exceptions import ConvergenceWarning

import schuss

ROWS = 1500


def heavy_weights(p):
    return p.but(weight=np.where(np.arange(ROWS) % 40, 1.0, 1000.0))


def zero_weights(p):
    dropped = np.arange(ROWS) % 3 == 0
    return p.but(X=np.where(dropped[:, None], 50 * p.X, p.X), weight=1.0 * ~dropped)


def collinear(p):
    levels = np.eye(3)[np.arange(ROWS) % 3]
    return p.but(X=np.c_[p.X, p.X[:, 0] - 2 * p.X[:, 1], np.full(ROWS, 0.1), np.zeros(ROWS), levels])


def sorted_by_target(p):
    order = np.argsort(p.y, kind="stable")
    return p.but(X=p.X[order], y=p.y[order])


def sparse(p, index_type=np.int32):
    X = sp.csr_array(np.where(np.abs(p.X) > 1, p.X, 0))
    X.indices, X.indptr = X.indices.astype(index_type), X.indptr.astype(index_type)
    return p.but(X=X)


KINDS = {
    "age beside income": lambda p: p.but(X=p.X * [11, 25_000, 300, 0.02] + [40, 50_000, 1200, 0.5]),
    "timestamp": lambda p: p.but(X=p.X * [1, 3e5, 1, 1] + [0, 1.8e9, 0, 0]),
    "tiny column": lambda p: p.but(X=p.X * [1, 1, 1e-9, 1]),
    "heavy weights": heavy_weights,
    "zero weights": zero_weights,
    "collinear": collinear,
    "sorted": sorted_by_target,
}
STORAGES = {
    "float32 with an offset": lambda p: p.but(
        X=(p.X * [1e5, 0.01, 1, 1] + [0, 52.5, 0, 0]).astype(np.float32)
    ),
    "large intercept, sparse": lambda p: sparse(p.but(y=p.y + 1e4)),
    "int64 indices": lambda p: sparse(p, np.int64),
    "tiny target": lambda p: p.but(y=p.y * 1e-8),
}


def assert_reached(problem, optimizer):
    model = problem.fit(optimizer)
    assert -1e-6 < problem.gap(model) < (1e-6 if optimizer == "auto" else 1e-2)
    assert model.history_.status == "converged"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("optimizer", ["auto", "sgd"])
def test_every_loss(optimizer, family, kind):
    assert_reached(KINDS[kind](make(family, ROWS)), optimizer)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rule", RULES)
def test_every_rule(rule, kind):
    assert_reached(KINDS[kind](make("logistic", ROWS, seed=1)), rule)


@pytest.mark.parametrize("kind", STORAGES)
@pytest.mark.parametrize("optimizer", ["auto", "adam"])
def test_storage_and_units_of_the_target(optimizer, kind):
    assert_reached(STORAGES[kind](make("linear", ROWS)), optimizer)


@pytest.mark.parametrize("optimizer", ["auto", "sgd"])
def test_tiny_rates_of_events(optimizer):
    assert_reached(STORAGES["tiny target"](make("poisson", ROWS)), optimizer)


@pytest.mark.parametrize("optimizer", ["auto", *RULES])
def test_a_rare_class(optimizer):
    problem = make("logistic", 5000, lift=-6)
    assert 5 < problem.y.sum() < 50
    assert_reached(problem, optimizer)


@pytest.mark.filterwarnings("ignore:After 1,000 epochs")
@pytest.mark.parametrize("rule", ["gd", "sgd", "adam"])
def test_correlated_columns_are_not_given_up_on(rule):
    problem = make("linear", 500, 8)
    problem = problem.but(X=problem.X + 8 * problem.X[:, :1])
    assert problem.gap(problem.fit(rule)) < 1e-2


def test_gradient_descent_at_a_chosen_rate_has_no_spikes():
    problem = make("logistic", 500, 8)
    loss = problem.but(X=problem.X + 8 * problem.X[:, :1]).fit("gd").history_.loss
    assert len(loss) > 100 and (loss[32:] < loss[:-32] * (1 + 1e-5)).all()


def test_wide_sparse_rows_at_a_chosen_rate():
    problem = make("logistic", 1500, 1200, density=0.005).but(penalty={"l2": 0.003})
    problem = problem.but(X=sp.csr_array(problem.X))
    ours, exact = (problem.objective(theta_of(problem.fit(name, batch_size=8))) for name in ("sgd", "auto"))
    assert 0 <= ours / exact - 1 < 1e-2


@pytest.mark.parametrize("optimizer", ["auto", "adam"])
def test_targets_in_very_different_units_are_each_fitted(optimizer):
    problem = make("linear")
    targets = np.c_[1e6 * problem.y, 1e-6 * problem.X[:, 0] ** 3]
    theta = theta_of(schuss.LinearRegression(optimizer).fit(problem.X, targets))
    for target, own in zip(targets.T, theta, strict=True):
        alone = problem.but(y=target)
        assert alone.objective(own[None]) / alone.least() - 1 < (1e-9 if optimizer == "auto" else 1e-2)


@pytest.mark.parametrize("optimizer", ["auto", "gd", "adam"])
def test_two_rows_and_a_constant_target(optimizer):
    line = schuss.LinearRegression(optimizer).fit([[1.0], [3.0]], [10, 20])
    assert_allclose(line.predict([[2.0], [5.0]]), [15, 30], rtol=1e-3)
    flat = schuss.LinearRegression(optimizer).fit(make("linear").X, np.full(600, 0.1))
    assert_allclose(theta_of(flat), [[0, 0, 0, 0, 0.1]], atol=1e-9)


@pytest.mark.parametrize(
    ("optimizer", "classes"), [("auto", 2), ("auto", 3), ("gd", 2), ("adam", 2), ("sgd", 3)]
)
def test_separable_classes_get_finite_coefficients_and_a_warning(optimizer, classes):
    y = np.arange(300) % classes
    X = make("linear", 300).X + 9 * np.eye(4)[y]
    with pytest.warns(ConvergenceWarning, match="separable.*l2"):
        model = schuss.LogisticRegression(optimizer).fit(X, y)
    assert model.history_.status == "separable" and model.score(X, y) == 1
    assert np.isfinite(model.coef_).all()


@pytest.mark.parametrize("family", ["logistic", "softmax"])
def test_scores_far_enough_out_to_overflow(family):
    problem = make(family)
    model = problem.fit()
    probabilities = model.predict_proba(1e6 * problem.X)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert (probabilities.argmax(axis=1) == model.predict(1e6 * problem.X)).all()
    assert np.isfinite(model.predict_log_proba(1e6 * problem.X)).all()
    model.set_params(warm_start=True).coef_ *= 1e4
    assert problem.gap(model.fit(problem.X, problem.y)) < 1e-6


@pytest.mark.parametrize("optimizer", ["auto", "sgd"])
def test_counts_whose_first_step_would_overflow(optimizer):
    x = np.linspace(0, 2000, 200)[:, None]
    counts = np.random.default_rng(0).poisson(np.exp(2 + x[:, 0] / 300))
    assert_reached(Problem("poisson", x, 1.0 * counts), optimizer)


def exact_least_squares(X, y):
    """Gauss and Jordan's elimination on the normal equations, in fractions."""
    table = np.vectorize(Fraction)(np.c_[X, np.ones(len(y)), y])
    system = table[:, :-1].T @ table
    for i in range(len(system)):
        pivot = system[i] / system[i, i]
        system -= np.outer(system[:, i], pivot)
        system[i] = pivot
    return system[:, -1].astype(float)


def longley():
    """J. W. Longley's employment data (1967), in the public domain, as statsmodels ships it."""
    data = pytest.importorskip("statsmodels.datasets.longley").load()
    return np.asarray(data.exog), np.asarray(data.endog)


def polynomial(low, high, degree, noise):
    x = np.linspace(low, high, 60)
    return x[:, None] ** np.arange(1, degree + 1), np.sin(x) + np.random.default_rng(0).normal(0, noise, 60)


@pytest.mark.parametrize(
    ("data", "digits"),
    [(longley, 9), (lambda: polynomial(0, 20, 5, 100), 8), (lambda: polynomial(-9, -3, 10, 0.003), 6)],
    ids=["Longley", "degree 5", "degree 10"],
)
def test_least_squares_keeps_its_digits(data, digits):
    X, y = data()
    assert_allclose(
        theta_of(schuss.LinearRegression().fit(X, y))[0], exact_least_squares(X, y), rtol=10.0**-digits
    )
