"""What must not matter, on seeded random problems."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from problems import FAMILIES, fixed, make, theta_of


@pytest.fixture(params=range(10))
def random(request):
    return np.random.default_rng(request.param)


@pytest.fixture
def problem(random, request):
    family = FAMILIES[request.node.callspec.params["random"] % len(FAMILIES)]
    rows, columns = random.integers(150, 900), random.integers(1, 14)
    problem = make(family, rows, columns, density=random.uniform(0.3, 1))
    penalty = {name: 10 ** random.uniform(-4, -1.5) for name in ("l2", "l1") if random.random() < 0.5}
    # Softmax has many optima under L1 alone.
    penalty |= {"l2": 1e-3} if family == "softmax" else {}
    return problem.but(penalty=penalty, weight=1.0 * random.integers(0, 4, rows))


def assert_same(model, other, tolerance=1e-5):
    assert_allclose(theta_of(model), theta_of(other), atol=tolerance)


def test_row_order(problem, random):
    order = random.permutation(len(problem.y))
    shuffled = problem.but(X=problem.X[order], y=problem.y[order], weight=problem.weight[order])
    assert_same(shuffled.fit(), problem.fit())
    assert_same(shuffled.fit("gd", **fixed()), problem.fit("gd", **fixed()), 1e-12)


def test_weights_against_repeated_rows(problem):
    rows = np.repeat(np.arange(len(problem.y)), problem.weight.astype(int))
    repeated = problem.but(X=problem.X[rows], y=problem.y[rows], weight=None)
    assert_same(repeated.fit(), problem.fit())
    assert_same(repeated.fit("gd", **fixed()), problem.fit("gd", **fixed()), 1e-12)


@pytest.mark.parametrize(
    "settings", [{}, {"optimizer": "sgd", "max_epochs": 5, "tol": None}], ids=["auto", "sgd"]
)
def test_units_of_columns_and_weights(problem, random, settings):
    scale = 10 ** random.uniform(-5, 5, problem.X.shape[1])
    penalty = {name: value * scale ** int(name[1]) for name, value in problem.penalty.items()}
    X = (problem.X + random.normal(0, 100, len(scale))) * scale
    moved = problem.but(X=X, weight=problem.weight * 2.0**-30, penalty=penalty)
    assert_allclose(moved.fit(**settings).coef_ * scale, problem.fit(**settings).coef_, atol=1e-5)


def with_duplicates(X):
    """Each entry stored as two halves, so that the indices are neither sorted nor unique."""
    twice = sp.hstack([sp.csr_array(X / 2)] * 2, format="csr")
    return sp.csr_array((twice.data, twice.indices % X.shape[1], twice.indptr), X.shape)


STORES = [np.asfortranarray, lambda X: np.repeat(X, 2, axis=1)[:, ::2], np.ndarray.tolist]
STORES += [sp.csr_matrix, sp.csc_array, sp.coo_array, with_duplicates]


def test_storage(problem):
    dense = problem.fit()
    for store in STORES:
        assert_same(problem.model().fit(store(problem.X), problem.y, problem.weight), dense)


@pytest.mark.parametrize("rate", [0.01, None])
def test_storage_under_a_rule(rate):
    problem = make("linear", 300, 9, density=0.4).but(penalty={"l2": 0.01, "l1": 0.01})
    problem = problem.but(X=np.round(problem.X * 2))
    dense = problem.fit("adam", **fixed(rate, 9))
    for store in [*STORES, np.float32, np.int64]:
        assert_same(problem.model("adam", **fixed(rate, 9)).fit(store(problem.X), problem.y), dense, 1e-9)


@pytest.mark.parametrize("family", ["linear", "softmax"])
@pytest.mark.parametrize("settings", [{}, {"optimizer": "sgd"}, {"optimizer": "gd", **fixed()}])
def test_thread_count(family, settings):
    problem = make(family, 40_000, 20)
    one, three, again = (problem.fit(n_jobs=threads, **settings) for threads in (1, 3, 3))
    assert_same(three, one)
    assert (theta_of(again) == theta_of(three)).all()
