import numpy as np
import pytest
from scipy.optimize import OptimizeResult, rosen, rosen_der

import schuss
from schuss import minimize


def bowl(x, centre=0.0):
    return np.sum((x - centre) ** 2)


def bowl_slope(x, centre=0.0):
    return 2 * (x - centre)


@pytest.mark.parametrize("rule", ["gd", "momentum", "nesterov", "adagrad", "rmsprop", schuss.Adam(beta1=0.5)])
def test_it_steps_as_the_estimators_do(regression, rule):
    X, y = regression
    A, settings = np.c_[X, np.ones(len(X))], {"learning_rate": 0.05, "schedule": "cosine", "tol": None}

    def both(w):
        return np.mean((A @ w - y) ** 2), 2 * (A @ w - y) @ A / len(y)

    found = minimize(both, np.zeros(3), jac=True, optimizer=rule, max_steps=20, **settings)
    model = schuss.LinearRegression(rule, batch_size=len(y), max_epochs=20, **settings).fit(X, y)
    np.testing.assert_allclose(found.path[1:], model.history_.coefficients[:, 0], rtol=1e-9)
    assert found.fun == pytest.approx(model.history_.loss[-1]) and found.nit == 20


def test_adam_finds_rosenbrocks_minimum():
    found = minimize(rosen, [-1.2, 1], jac=rosen_der, max_steps=20_000)
    assert isinstance(found, OptimizeResult) and found.success and found.status == 0
    np.testing.assert_allclose(found.x, [1, 1], atol=1e-4)


def test_a_rule_of_ones_own():
    class Sign(schuss.Rule):
        def step(self, g, state, constants):
            return np.sign(g), 1.0, state

    found = minimize(bowl, [1, -2], jac=bowl_slope, optimizer=Sign(), learning_rate=0.25, max_steps=3)
    np.testing.assert_array_equal(found.x, [0.25, -1.25])


@pytest.mark.parametrize("jac", [bowl_slope, None])
def test_x_keeps_its_shape_and_the_start_is_left_alone(jac):
    start, centre = np.zeros((2, 3), order="F"), np.arange(6.0).reshape(2, 3)
    found = minimize(bowl, start, (centre,), jac=jac, optimizer="gd", learning_rate=0.3)
    np.testing.assert_allclose(found.x, centre, atol=1e-5)
    assert found.success and not start.any()


def test_many_variables_keep_no_path():
    start = np.arange(300_003.0).reshape(-1, 3)
    found = minimize(bowl, start, jac=bowl_slope, optimizer="gd", learning_rate=0.25, max_steps=2)
    assert found.path is None and np.array_equal(found.x, start / 4)
    assert f"length is {np.linalg.norm(start) / 2:.2g}" in found.message


@pytest.mark.parametrize(
    ("rate", "ending"), [(0.3, "converged"), (1e-4, "max_steps"), (1.01, "diverged"), (1e3, "diverged")]
)
def test_the_ending_is_diagnosed(rate, ending):
    found = minimize(bowl, [1.0], jac=bowl_slope, optimizer="gd", learning_rate=rate)
    assert found.ending == ending and found.success == (ending == "converged")


def test_a_bouncing_run_is_told_from_a_slow_one():
    found = minimize(lambda x: abs(x[0]), [1.03], jac=np.sign, optimizer="gd", learning_rate=0.1)
    assert found.ending == "oscillating" and "learning_rate=0.01" in found.message


def test_a_callback_sees_each_step_and_may_stop():
    seen = []

    def watch(x):
        seen.append(x)
        if len(seen) == 3:
            raise StopIteration

    found = minimize(bowl, [1.0], jac=bowl_slope, callback=watch)
    np.testing.assert_array_equal(seen, found.path[1:])
    assert (found.nit, found.status) == (3, 99)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"optimizer": "auto"}, "Name a rule"),
        ({"learning_rate": 0}, "learning_rate must be"),
        ({"x0": [np.nan]}, "x0 must hold"),
        ({"jac": lambda x: np.ones(3)}, r"gradient has the shape \(3,\), but x has \(2,\)"),
        ({"jac": "2-point"}, "jac must be"),
        ({"fun": lambda x: x}, "one number"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        minimize(**{"fun": bowl, "x0": [1.0, 2.0], "jac": bowl_slope} | change)
