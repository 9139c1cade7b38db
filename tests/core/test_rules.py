"""With a given rate, a rule is the textbook's, however the rows are stored."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from problems import FAMILIES, RULES, fixed, make, theta_of

import schuss
from schuss.solvers import feeding

every_rule = pytest.mark.parametrize("name", RULES)


def by_hand(problem, rule, rate, batch, epochs):
    """The coefficients after each epoch, from the rule's methods on NumPy arrays."""
    theta = np.zeros((problem.outputs, problem.X.shape[1] + 1))
    state, t, rows = rule.start(), 0, len(problem.y)
    batch = rows if rule.full_batch else batch
    for _ in range(epochs):
        for start in range(0, rows, batch):
            t += 1
            gradient = problem.gradient(theta, slice(start, start + batch))
            estimate, gain, state = rule.step(gradient, state, rule.constants(t))
            theta = theta - rate * gain * estimate
            theta = np.sign(theta) * np.maximum(np.abs(theta) - rate * gain * problem.strengths("l1"), 0)
        yield theta


def assert_by_hand(problem, rule, batch=32, rate=0.01):
    model = problem.fit(rule, **fixed(rate, batch_size=batch, shuffle=False))
    thetas = list(by_hand(problem, rule, rate, batch, 3))
    assert_allclose(theta_of(model), thetas[-1], rtol=1e-8, atol=1e-12)
    assert_array_equal(theta_of(model) == 0, thetas[-1] == 0)
    assert_allclose(model.history_.loss, [problem.objective(theta) for theta in thetas], rtol=1e-9)


# The directions for the gradients 2 and then −1, worked from the formulas in the manual.
M, V = 0.9 * 0.2 - 0.1, (0.999 * 0.004 + 0.001) / (1 - 0.999**2)
WORKED = {
    "gd": [2, -1],
    "sgd": [2, -1],
    "momentum": [2, M / 0.19],
    "nesterov": [(0.9 * 0.2 + 0.2) / 0.19, (0.9 * M - 0.1) / 0.271],
    "adagrad": [1, -1 / 5**0.5],
    "rmsprop": [1, -1 / V**0.5],
    "adam": [1, M / 0.19 / V**0.5],
}


@pytest.mark.parametrize("name", WORKED)
def test_two_worked_steps(name):
    rule, directions = schuss.Rule.kinds()[name](), []
    state = rule.start()
    for t, gradient in enumerate([2.0, -1.0], 1):
        estimate, gain, state = rule.step(gradient, state, rule.constants(t))
        directions.append(estimate * gain)
    assert_allclose(directions, WORKED[name], rtol=1e-7)


@every_rule
def test_the_kernel_runs_each_rules_own_formula(name):
    problem = make("linear", 203).but(penalty={"l2": 0.1, "l1": 0.3})
    assert_by_hand(problem, schuss.Rule.kinds()[name]())


@pytest.mark.parametrize("family", FAMILIES)
def test_every_loss_with_weights_and_offsets(family):
    random = np.random.default_rng(0)
    problem = make(family, 203).but(
        weight=random.integers(0, 4, 203) * 1.0, offset=random.normal(0, 0.3, 203)
    )
    assert_by_hand(problem.but(penalty={"l2": 0.1}), schuss.Adam(beta1=0.8, beta2=0.9, epsilon=0.01))


@pytest.mark.parametrize("batch", [1, 7, 256, 300, 601, 5000])
def test_any_batch_size(batch):
    assert_by_hand(make("linear", 601, 11).but(penalty={"l2": 0.1}), schuss.SGD(), batch)


def test_full_batches_of_many_rows():
    assert_by_hand(make("linear", 20_000, 20).but(penalty={"l2": 0.1, "l1": 0.3}), schuss.GD())


def test_a_decay_that_would_underflow_is_exact():
    assert_by_hand(make("linear", 2500).but(penalty={"l2": 40.0}), schuss.SGD(), 1)


@pytest.mark.parametrize("family", ["linear", "softmax"])
@pytest.mark.parametrize(
    "penalty",
    [
        {"l2": 0.1},
        {"l1": 0.02},
        {"l2": 30.0, "l1": 0.02},
        {"l2": np.resize([0, 1e-9, 1e-4, 3.0], 300), "l1": np.resize([0, 0.02, 0.005], 300)},
    ],
    ids=["l2", "l1", "both", "each"],
)
def test_sgd_skips_sparse_columns_and_catches_up_exactly(family, penalty):
    problem = make(family, 400, 300, density=0.01).but(penalty=penalty)
    assert_by_hand(problem.but(X=sp.csr_array(problem.X)), schuss.SGD(), 2)


def test_other_rules_skip_sparse_columns_only_when_lazy():
    problem = make("linear", 200, 50, density=0.05)
    problem = problem.but(X=sp.csr_array(problem.X), penalty={"l2": 0.1})
    assert_by_hand(problem, schuss.Momentum(), 4)
    theta, average = np.zeros((2, 1, 51))
    for t, start in enumerate(range(0, 200, 4), 1):
        touched = problem.design[start : start + 4].any(axis=0)
        gradient = problem.gradient(theta, slice(start, start + 4))
        average = np.where(touched, 0.9 * average + 0.1 * gradient, average)
        theta = theta - 0.01 * touched * average / (1 - 0.9**t)
    lazy = problem.fit(schuss.Momentum(lazy=True), **fixed(epochs=1, batch_size=4, shuffle=False))
    assert_allclose(theta_of(lazy), theta, rtol=1e-9)


@pytest.mark.parametrize("buffer", [1 << 24, 5000, 10])
def test_fortran_order_gives_the_same_bits_through_any_buffer(buffer, monkeypatch):
    monkeypatch.setattr(feeding, "BUFFER_BYTES", buffer)
    random = np.random.default_rng(0)
    problem = make("linear").but(weight=random.random(600), offset=random.random(600))
    by_row, by_column = (problem.but(X=X).fit("adam", **fixed()) for X in (problem.X, problem.X.copy("F")))
    assert_array_equal(theta_of(by_column), theta_of(by_row))


def test_threads_that_shuffle_and_fetch_change_no_bit():
    problem = make("linear", 9000, 256)
    alone, helped = (problem.fit("sgd", **fixed(1e-3, 4, n_jobs=threads)) for threads in (1, 3))
    assert_array_equal(theta_of(helped), theta_of(alone))


def test_each_epoch_visits_every_row_once_in_a_new_order():
    # A row's own coefficient records how much of the decay came after its visit.
    model = schuss.LinearRegression("sgd", **fixed(0.5, 2, batch_size=1, l2=0.02, fit_intercept=False))
    paths = model.fit(np.eye(50), np.ones(50)).history_.coefficients[:, 0, :-1]
    assert_allclose(np.sort(paths[0]), 0.99 ** np.arange(49, -1, -1))
    assert (np.argsort(paths[0]) != np.argsort(paths[1])).mean() > 0.8


def test_the_seed_decides_the_order():
    first, again, other = (make("linear").fit("sgd", **fixed(random_state=s)).coef_ for s in (1, 1, 2))
    assert_array_equal(first, again)
    assert (first != other).all()


def test_a_users_own_rule():
    class Softened(schuss.Rule):
        floor: float = 1.0

        def start(self):
            return (0.0,)

        def step(self, g, state, constants):
            largest = np.maximum(state[0], np.abs(g))
            return g, 1 / (largest + self.floor), (largest,)

    assert_by_hand(make("linear", 203), Softened(floor=0.5))
    assert make("linear").fit("softened", **fixed()).method_ == "softened"


@pytest.mark.parametrize(
    ("schedule", "factors"),
    [
        ("constant", [1, 1, 1]),
        ("inverse", [1, 1 / 2, 1 / 3]),
        ("cosine", [1, 0.75, 0.25]),
        (lambda epoch: 3.0**-epoch, [1, 1 / 3, 1 / 9]),
    ],
)
def test_a_schedule_scales_each_epochs_rate(schedule, factors):
    problem, theta = make("linear"), np.zeros((1, 5))
    model = problem.fit("gd", **fixed(0.1, schedule=schedule))
    for factor in factors:
        theta = theta - 0.1 * factor * problem.gradient(theta)
    assert_allclose(model.history_.learning_rate, 0.1 * np.array(factors))
    assert_allclose(theta_of(model), theta, rtol=1e-10)


def test_plateau_halves_a_rate_that_bounces():
    problem = make("linear")
    model = problem.fit("sgd", learning_rate=0.4, schedule="plateau")
    assert set(np.diff(np.log2(model.history_.learning_rate)).round(9)) == {0, -1}
    assert problem.gap(model) < 1e-3


def test_max_updates_stops_within_an_epoch():
    problem = make("linear", 200)
    model = problem.fit("sgd", **fixed(epochs=9, batch_size=50, shuffle=False, max_updates=6))
    theta = np.zeros((1, 5))
    for start in [0, 50, 100, 150, 0, 50]:
        theta = theta - 0.01 * problem.gradient(theta, slice(start, start + 50))
    assert_allclose(theta_of(model), theta, rtol=1e-10)
    assert model.n_iter_ == 2
