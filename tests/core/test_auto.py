"""Each method that "auto" can choose ends at the optimum, judged by arithmetic that is not Schuss's."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from problems import ESTIMATORS, Problem, theta_of
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning

import schuss
from schuss import block_hessians, block_sums
from schuss.data.blocks import Block
from schuss.data.sources import MemorySource
from schuss.kernels import threads
from schuss.kernels.columns import sparse_columns
from schuss.kernels.draws import at_even_steps
from schuss.losses import Logistic, Poisson, Squared
from schuss.objective import Objective
from schuss.penalties import Penalty
from schuss.sampling import telling_sample
from schuss.solvers.dual import dual_start
from schuss.solvers.memory import Memory


def drawn(family, rows, columns, density=None, classes=4, change=lambda X, random: X, **penalty):
    random = np.random.default_rng([rows, columns])
    X = random.normal(size=(rows, columns))
    X[:, 1:] += 0.6 * X[:, :-1]
    X = change(X * (random.random(X.shape) < (density or 1)), random)
    z = X @ random.normal(size=(columns, classes))
    z = (z - z.mean(axis=0)) / z.std(axis=0)
    y = {
        "linear": lambda: z[:, 0] + random.normal(size=rows),
        "huber": lambda: 1000 * (z[:, 0] + random.standard_t(2, rows)),
        "poisson": lambda: random.poisson(np.exp(np.minimum(z[:, 0], 3))).astype(float),
        "logistic": lambda: 1 * (2 * z[:, 0] > random.logistic(size=rows)),
        "softmax": lambda: (2 * z + random.gumbel(size=z.shape)).argmax(axis=1),
    }[family]()
    return Problem(family, sp.csr_array(X) if density else X, y, penalty=penalty)


def fitted(p, **settings):
    return ESTIMATORS[p.family](**p.penalty, **settings).fit(p.X, p.y, p.weight)


def gap_of(p, model):
    """How much SciPy can still gain, with each coefficient split in two positive parts for L1's sake."""
    A, start, l1, l2 = p.design, theta_of(model), p.strengths("l1"), p.strengths("l2")
    unit = 1 / np.sqrt((A * A).mean(axis=0) + 1e-12)

    def value_and_gradient(flat):
        up, down = flat.reshape(2, *start.shape) * unit
        losses, slopes = p.rows_at(A @ (up - down).T)
        gradient = (slopes.T * p.shares) @ A + l2 * (up - down)
        value = p.shares @ losses + (l2 / 2 * (up - down) ** 2 + l1 * (up + down)).sum()
        return value, (np.array([l1 + gradient, l1 - gradient]) * unit).ravel()

    parts = (np.maximum([start, -start], 0) / unit).ravel()
    options = {"ftol": 0, "gtol": 0, "maxiter": 60}
    least = minimize(value_and_gradient, parts, jac=True, bounds=[(0, None)] * len(parts), options=options)
    return p.objective(start) / least.fun - 1


def rare_levels(X, random):
    X[:, :6] = random.random((len(X), 6)) < [3e-4, 5e-4, 1e-3, 2e-3, 1e-2, 0.1]
    return X


def heavy_tails(X, random):
    return X * random.lognormal(0, 1.5, (len(X), 1))


def few_factors(X, random):
    shared = random.normal(size=(len(X), 10)) @ random.normal(size=(10, X.shape[1]))
    return X + shared * random.lognormal(size=X.shape[1]) + 100


def unit_rows(X, random):
    return X / np.sqrt((X * X).sum(axis=1, keepdims=True) + 1e-9)


CASES = {
    "newton": lambda: drawn("logistic", 800, 10, l2=1e-3),
    "sampled-newton": lambda: drawn("logistic", 60_000, 20),
    "sampled-newton, rare levels": lambda: drawn("poisson", 60_000, 20, change=rare_levels, l2=1e-6),
    "sampled-newton, heavy tails": lambda: drawn("logistic", 60_000, 20, change=heavy_tails, l2=1e-5),
    "sampled-newton, L1": lambda: drawn("linear", 40_000, 100, l1=0.01),
    "l-bfgs": lambda: drawn("logistic", 300, 2000, l2=0.01),
    "l-bfgs, sparse": lambda: drawn("logistic", 1500, 2500, density=0.01, l2=1e-4),
    "l-bfgs, softmax": lambda: drawn("softmax", 600, 2500, density=0.01, l2=1e-3),
    "block-l-bfgs": lambda: drawn("softmax", 3000, 100, classes=10, l2=1e-3),
    "row-space": lambda: drawn("logistic", 60, 2000, change=few_factors, l2=0.02),
    "row-space, softmax": lambda: drawn("softmax", 60, 1500, change=few_factors, l2=0.02),
    "row-space, a penalty for each column": lambda: drawn(
        "poisson", 60, 2000, change=few_factors, l2=np.linspace(0.1, 3, 2000)
    ),
    "dual-ascent": lambda: drawn("logistic", 1000, 4000, density=0.005, change=unit_rows, l2=1e-4),
    "dual-ascent, least squares": lambda: drawn(
        "linear", 1000, 4000, density=0.005, change=unit_rows, l2=2e-3
    ),
    "dual-ascent, counts": lambda: drawn("poisson", 1000, 4000, density=0.005, change=unit_rows, l2=2e-3),
    "working-set": lambda: drawn("linear", 300, 1500, l1=0.1),
    "working-set, elastic net": lambda: drawn("logistic", 1500, 2500, density=0.01, l1=5e-4, l2=1e-4),
    "working-set, softmax far from its start": lambda: drawn("softmax", 2000, 30, classes=12, l1=5e-4),
    "working-set, few rows": lambda: drawn("logistic", 200, 400, l1=1e-3),
}


@pytest.mark.parametrize("name", CASES)
def test_each_method_reaches_the_optimum(name):
    p = CASES[name]()
    model = fitted(p)
    assert name.split(",")[0].removeprefix("sampled-") == model.method_.removeprefix("sampled-")
    assert model.history_.status == "converged"
    assert gap_of(p, model) < 1e-6
    assert model.history_.loss[-1] == pytest.approx(p.objective(theta_of(model)), rel=1e-10)


@pytest.mark.parametrize("name", ["row-space", "dual-ascent", "dual-ascent, counts"])
@pytest.mark.parametrize("intercept", [True, False])
def test_wide_methods_take_weights_and_offsets(name, intercept):
    p, random = CASES[name](), np.random.default_rng(0)
    p = p.but(weight=random.integers(3, size=len(p.y)) * 1.0, offset=random.normal(0, 0.5, len(p.y)))
    model = p.fit(fit_intercept=intercept)
    assert model.method_ == name.split(",")[0]
    slopes = p.gradient(theta_of(model))[0]
    if intercept:
        slopes[:-1] -= slopes[-1] * (p.shares @ p.design)[:-1]
        assert abs(slopes[-1]) < 1e-3
    # L2 bounds the gap by the slopes, loosely.
    assert slopes[:-1] @ slopes[:-1] / (2 * p.penalty["l2"]) < 1e-5 * model.history_.loss[-1]


@pytest.mark.parametrize("tol", [1e-2, 1e-4, 1e-6])
@pytest.mark.parametrize("name", ["dual-ascent", "dual-ascent, least squares", "dual-ascent, counts"])
def test_the_duals_floor_is_just_below_the_optimum(name, tol):
    p = CASES[name]()
    loss = {"logistic": Logistic, "linear": Squared, "poisson": Poisson}[p.family]()
    source = MemorySource([Block(p.X, 1.0 * p.y[None])])
    floor = dual_start(Objective(source, loss, Penalty(**p.penalty), 1, True), tol).floor
    assert 1 - 3 * tol < floor / p.objective(theta_of(fitted(p, tol=1e-12))) <= 1


@pytest.mark.parametrize("name", ["dual-ascent", "row-space"])
def test_early_stopping_still_has_a_path_to_choose_from(name):
    p = CASES[name]()
    half = len(p.y) // 2
    model = p.model().fit(p.X[:half], p.y[:half], validation=(p.X[half:], p.y[half:]))
    assert model.method_ == "l-bfgs" and len(model.history_) > 5


@pytest.mark.parametrize("name", ["dual-ascent", "row-space", "tall"])
def test_every_way_in_names_a_missing_value(name):
    p = drawn("linear", 100_000, 12) if name == "tall" else CASES[name]()
    X = p.X.tolil() if sp.issparse(p.X) else p.X
    X[37, 5] = np.nan
    with pytest.raises(ValueError, match="NaN at row 37, column 5"):
        fitted(p.but(X=X))


@pytest.mark.parametrize("store", [np.ascontiguousarray, np.asfortranarray, sp.csr_array])
def test_least_squares_reads_its_rows_once(store, monkeypatch):
    p, random = drawn("linear", 100_000, 7), np.random.default_rng(0)
    p = p.but(weight=random.random(100_000), offset=random.normal(size=100_000))
    roots = np.sqrt(p.weight)
    exact = np.linalg.lstsq(p.design * roots[:, None], (p.y - p.offset) * roots)[0]
    monkeypatch.setattr(block_hessians, "hessian", None)
    model = p.but(X=store(p.X)).fit()
    assert_allclose(theta_of(model)[0], exact, rtol=1e-9)
    model.set_params(warm_start=True).coef_ += 1
    assert_allclose(theta_of(model.fit(store(p.X), p.y, p.weight, offset=p.offset))[0], exact, rtol=1e-9)


@pytest.mark.parametrize("unit", [1e-30, 1.0, 1e30])
def test_what_single_precision_would_blur_is_still_found(unit):
    p, random = drawn("logistic", 40_000, 120), np.random.default_rng(0)
    hidden = random.normal(size=40_000) + p.y
    plain = p.but(X=np.c_[p.X, hidden])
    blurred = p.but(X=np.c_[p.X, p.X[:, 0] + 1e-5 * hidden] * unit)
    least = plain.objective(theta_of(fitted(plain)))
    assert blurred.objective(theta_of(fitted(blurred))) == pytest.approx(least, rel=1e-6)


def test_least_squares_is_right_without_a_second_pass():
    p = drawn("linear", 50_000, 12, l2=0.1)
    model, A = fitted(p), p.design
    exact = np.linalg.solve(A.T @ A + np.diag(p.strengths("l2")) * len(A) / 2, A.T @ p.y)
    assert_allclose(theta_of(model)[0], exact, rtol=1e-9)
    assert model.history_.loss == pytest.approx([p.objective(exact[None])], rel=1e-12)
    assert model.history_.score == pytest.approx([model.score(p.X, p.y)], rel=1e-12)


@pytest.mark.parametrize("seed", range(4))
def test_a_perfect_wide_fit_ends_at_rounding(seed):
    X = sp.random_array((200, 30_000), density=1e-3, format="csr", random_state=seed)
    history = schuss.LinearRegression().fit(X, np.random.default_rng(seed).normal(size=200)).history_
    assert history.status == "converged" and len(history) < 100 and history.loss[-1] < 1e-20


def test_huber_leaves_a_start_where_no_row_has_curvature():
    p = drawn("huber", 2000, 5)
    assert gap_of(p, fitted(p)) < 1e-6


def test_wide_huber_does_not_zigzag_when_few_rows_have_curvature():
    random = np.random.default_rng(0)
    values, columns = random.random(100), (3000 ** random.random(100)).astype(int) - 1
    X = sp.csr_array((values, (np.arange(100) // 20, columns)), (5, 3000))
    y = 30 * (X @ random.normal(size=3000) / 2 + random.standard_t(2, 5))
    p = Problem("huber", X, y, penalty={"l2": 0.5})
    model = fitted(p)
    assert len(model.history_) < 50 and gap_of(p, model) < 1e-6


def test_two_nearly_equal_columns_of_a_wide_model_are_told_apart():
    p = drawn("linear", 1500, 700, l2=1e-12)
    hidden = np.random.default_rng(0).normal(size=1500)
    p.X[:, -1] = p.X[:, -2] + 1e-3 * hidden
    p = p.but(y=p.y + hidden)
    least = p.objective(np.linalg.lstsq(p.design, p.y)[0][None])
    assert p.objective(theta_of(fitted(p))) < least * (1 + 1e-6)


def test_rare_levels_under_uneven_weights_do_not_stall_softmax():
    p = drawn("softmax", 8000, 20, classes=8, change=rare_levels, l2=1e-9)
    p = p.but(weight=np.random.default_rng(0).lognormal(0, 2.5, 8000))
    model = fitted(p)
    assert len(model.history_) < 150
    assert gap_of(p, model) < 1e-6


def test_softmax_holds_no_number_for_every_row_and_class(monkeypatch):
    p = drawn("softmax", 40_000, 3, classes=60, l2=1e-3)
    whole = fitted(p)
    monkeypatch.setattr(block_sums, "MOST_CURVATURES", 20_000)
    tracemalloc.start()
    model = fitted(p)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40_000 * 60 * 8 / 2
    assert model.history_.loss[-1] == pytest.approx(whole.history_.loss[-1], rel=1e-6)


@pytest.mark.parametrize(
    ("rows", "columns", "l1"), [(200_000, 30, 0), (20_000, 320, 1e-3), (4000, 1400, 1e-3)]
)
def test_a_large_fit_needs_under_half_its_input(rows, columns, l1):
    p = drawn("logistic", rows, columns, l1=l1)
    fitted(p)  # compiling takes memory too
    tracemalloc.start()
    fitted(p)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < p.X.nbytes / 2


@pytest.mark.parametrize("store", [np.ascontiguousarray, np.asfortranarray, sp.csr_array])
def test_a_telling_sample_has_every_rare_row_and_the_right_sums(store):
    X = np.random.default_rng(0).normal(size=(50_000, 3)) + 2
    X[:, 2] = np.arange(50_000) % 10_000 == 77
    sample = telling_sample(MemorySource([Block(store(X), np.zeros((1, 50_000)))]), 2500)
    rows = sp.csr_array(sample.X).toarray()
    assert rows[:, 2].sum() == 5
    assert sample.rows < 4000
    assert_allclose(np.average(rows, axis=0, weights=sample.weight), X.mean(axis=0), rtol=0.05)


def test_the_memory_is_the_textbook_update_over_its_last_pairs():
    random = np.random.default_rng(0)
    H, steps, gradient = (
        np.cov(random.normal(size=(6, 20))),
        random.normal(size=(5, 6)),
        random.normal(size=6),
    )
    memory, inverse = Memory(6, 3, np.float64), 0.7 * np.eye(6)
    for step in steps:
        memory.add(step, H @ step, step @ H @ step)
    for step in steps[-3:]:
        turn = np.eye(6) - np.outer(step, H @ step) / (step @ H @ step)
        inverse = turn @ inverse @ turn.T + np.outer(step, step) / (step @ H @ step)
    assert_allclose(memory.solve(gradient, lambda right: 0.7 * right), inverse @ gradient)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("single", "error"), [(False, 1e-11), (True, 1e-4)])
def test_gram_sums_at_every_remainder_of_the_vector_width(single, error, order):
    random = np.random.default_rng(0)
    for columns in range(1, 100):
        X, h, shift = random.normal(size=(70, columns)), random.random(70), random.normal(size=columns)
        A = np.c_[X - shift, np.ones(70)]
        sums = block_hessians.gram(Block(X.copy(order), h[None]), h, shift, single)
        assert_allclose(sums, A.T * h @ A, rtol=error / 100, atol=error)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("columns", [1, 31, 32, 343, 700, 1031])
def test_a_pass_with_several_outputs_covers_every_panel(columns, order):
    random = np.random.default_rng(columns)
    X, y, theta = (random.normal(size=size) for size in [(1101, columns), (7, 1101), (7, columns + 1)])
    A = np.c_[X, np.ones(1101)]
    gradient = block_sums.evaluate(Squared(), theta, 7, True, False, Block(X.copy(order), y))[1]
    assert_allclose(gradient, 2 * (theta @ A.T - y) @ A, atol=1e-8)


def test_even_steps_name_each_row_once():
    assert at_even_steps(np.array([0.4, 0.0, 0.4, 3.5, 0.1, 0.3]), 1.0, 0.5).tolist() == [2, 3, 5]


def test_sparse_columns_are_scipys():
    X, columns = sp.random_array((3000, 400), density=0.2, format="csr", random_state=0), np.arange(3, 400, 7)
    with threads.using(2):
        assert (sparse_columns(X, columns) != X[:, columns]).nnz == 0


@pytest.mark.parametrize("seed", range(6))
def test_levels_of_one_class_are_named_though_thinning_drops_their_rows(seed):
    random = np.random.default_rng(seed)
    x, luck = random.normal(size=20_000), random.random(20_000)
    y = np.digitize(x + random.logistic(size=20_000), [-1, 1])
    with pytest.warns(ConvergenceWarning, match="separable"):
        schuss.LogisticRegression().fit(np.c_[x, (y == 0) & (luck < 0.5), (y == 2) & (luck < 0.4)], y)


@pytest.mark.parametrize("family", ["logistic", "softmax", "poisson"])
@pytest.mark.parametrize("seed", range(4))
def test_a_level_with_one_outcome_is_named_in_tall_data(family, seed):
    p, random = drawn(family, 20_000 + seed, 4 + 12 * seed, classes=3), np.random.default_rng(seed)
    p = p.but(X=np.c_[p.X, (p.y == 0) & (random.random(len(p.y)) < 0.4 / 5**seed)])
    with pytest.warns(ConvergenceWarning, match="separable"):
        assert fitted(p).history_.status == "separable"
