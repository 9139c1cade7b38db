"""What every loss must do. The table finds new losses by itself."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import FAMILIES, fixed, make, theta_of
from scipy.special import softmax

import schuss
from schuss.elementary import exp
from schuss.estimators import Regressor
from schuss.families import families
from schuss.losses import Logistic, Loss, Softmax

POINTWISE = [kind() for kind in Loss.kinds().values() if kind.built_in() and not kind.coupled]
OWN_ESTIMATORS = [kind for kind in families().values() if kind._loss_kind.built_in()]
every_loss = pytest.mark.parametrize("loss", POINTWISE, ids=repr)
SCORES = np.linspace(-6.03, 6.01, 41)


def targets_for(loss):
    return np.resize([0.0, 1.0] if loss.labelled else [0.0, 0.3, 1.0, 7.0], len(SCORES))


def derivative(function, y, z, step=1e-6):
    return (function(y, z + step) - function(y, z - step)) / (2 * step)


@every_loss
def test_slope_and_curvature_are_the_derivatives(loss):
    y = targets_for(loss)
    assert_allclose(loss.slope(y, SCORES), derivative(loss.value, y, SCORES), rtol=1e-6, atol=1e-7)
    assert_allclose(loss.curvature(y, SCORES), derivative(loss.slope, y, SCORES), rtol=1e-6, atol=1e-7)


@every_loss
def test_a_loss_is_convex_and_least_where_it_predicts_the_target(loss):
    y = targets_for(loss)
    assert (loss.value(y, SCORES) >= 0).all() and (loss.curvature(y, SCORES) >= 0).all()
    assert_allclose(loss.link(loss.mean(SCORES)), SCORES, atol=1e-12)
    assert_allclose(loss.slope(loss.mean(SCORES), SCORES), 0, atol=1e-12)


@pytest.mark.parametrize("kind", OWN_ESTIMATORS, ids=lambda kind: kind.__name__)
def test_the_compiled_formula_is_the_python_one(kind):
    loss = kind._loss_kind()
    y, scores = targets_for(loss), 4 * SCORES
    model = kind("gd", **fixed(1e-12, 1)).fit(np.ones((len(y), 1)), y, offset=scores)
    assert model.history_.start_loss == pytest.approx(loss.value(y, scores).mean(), rel=1e-13)
    assert_allclose(model.intercept_, -1e-12 * loss.slope(y, scores).mean(), rtol=1e-12)


def test_logistic_keeps_its_digits_far_out():
    z = np.array([-800.0, -40.0, 40.0, 800.0])
    assert_allclose(Logistic().value(np.ones(4), z), [800, 40, np.exp(-40), 0], rtol=1e-14)
    assert_allclose(Logistic().slope(np.ones(4), z), [-1, -1, -np.exp(-40), 0], rtol=1e-14)


def test_softmax_gives_probabilities_losses_and_errors():
    scores, y = np.array([[0.0, 900, 1], [1, 0, 1], [-2, -900, 1]]), np.array([1.0, 2, 1])
    z, (value, error, total) = scores.copy(), np.empty((3, 3))
    Softmax().normalise(y, z, 3, value, error, total)
    assert_allclose(z, softmax(scores, axis=0))
    assert_allclose(value, [-np.log(z[1, 0]), 1800, np.log(3)])
    assert error.tolist() == [0, 1, 1]  # a tie goes to the first class


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    "penalty", [{}, {"l2": 0.1}, {"l1": 0.05}, {"l2": [0, 1, 0.1, 0], "l1": [9, 0, 0.02, 0]}]
)
def test_auto_meets_the_conditions_for_an_optimum(family, penalty):
    random = np.random.default_rng(0)
    problem = make(family).but(weight=random.random(600), offset=random.normal(0, 0.3, 600), penalty=penalty)
    model = problem.fit()
    theta, l1 = theta_of(model), problem.strengths("l1")
    gradient = problem.gradient(theta)
    unmet = np.where(theta == 0, np.maximum(np.abs(gradient) - l1, 0), gradient + l1 * np.sign(theta))
    assert np.abs(unmet).max() < 1e-5
    assert model.history_.loss[-1] == pytest.approx(problem.objective(theta), rel=1e-10)
    assert (theta[:, l1 > 1] == 0).all()


def test_huber_ignores_outliers_and_becomes_least_squares_as_delta_grows():
    problem = make("linear")
    clean, y = problem.fit().coef_, problem.y + 1e4 * (np.arange(600) < 10)
    assert_allclose(schuss.HuberRegression().fit(problem.X, y).coef_, clean, atol=0.05)
    assert_allclose(schuss.HuberRegression(delta=1e3).fit(problem.X, problem.y).coef_, clean, rtol=1e-8)


def test_a_users_own_loss_needs_one_class_and_a_thin_estimator():
    class Linex(Loss):
        def value(self, y, z):
            return exp(z - y) - (z - y) - 1

        def slope(self, y, z):
            return exp(z - y) - 1

        def curvature(self, y, z):
            return exp(z - y)

    class LinexRegression(Regressor):
        _loss_kind = Linex

    problem = make("linear")
    slopes = np.exp(LinexRegression().fit(problem.X, problem.y).predict(problem.X) - problem.y) - 1
    assert_allclose(slopes @ problem.design / 600, 0, atol=1e-6)
