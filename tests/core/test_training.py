"""The history and its diagnosis, validation, warm starts and training in chunks."""

import pickle
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import FAMILIES, fixed, make, theta_of
from sklearn.exceptions import ConvergenceWarning

import schuss


def suggested_rate(message):
    return float(re.search(r"[Tt]ry learning_rate=([\d.e-]*\d)", message)[1])


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("optimizer", ["auto", "sgd"])
def test_the_history_is_exact_after_every_epoch(optimizer, family):
    problem = make(family).but(penalty={"l2": 0.01}, weight=np.arange(600.0))
    model = problem.fit(optimizer)
    history = model.history_
    assert_allclose(history.loss, [problem.objective(theta) for theta in history.coefficients], rtol=1e-9)
    assert history.start_loss == pytest.approx(problem.objective(history.start))
    assert history.score[-1] == pytest.approx(model.score(problem.X, problem.y, problem.weight))
    assert (np.diff(history.seconds) >= 0).all() and model.n_iter_ == len(history)
    frame = history.to_frame()
    assert frame.index[0] == 1 and {"loss", "score", "seconds"} <= set(frame) and len(frame) == len(history)


@pytest.mark.parametrize("optimizer", ["auto", "gd", "sgd"])
def test_no_tol_runs_every_epoch_in_silence(optimizer):
    assert len(make("logistic").fit(optimizer, tol=None, max_epochs=70).history_.loss) == 70


@pytest.mark.parametrize("tol", [1e-2, 1e-4, 1e-6])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_tol_is_the_relative_gap_in_any_units(tol, unit):
    problem = make("linear")
    problem = problem.but(y=problem.y * unit)
    assert tol / 300 < problem.gap(problem.fit("gd", learning_rate=0.01, tol=tol)) <= tol


@pytest.mark.parametrize("settings", [{"optimizer": "gd", "learning_rate": 1e-4}, {"optimizer": "auto"}])
def test_stopping_short_is_never_silent(settings):
    with pytest.warns(ConvergenceWarning, match="above the least possible.*Raise max_epochs"):
        assert make("logistic").fit(max_epochs=1, **settings).history_.status == "max_epochs"


def test_bouncing_is_named_with_a_rate_that_does_better():
    problem = make("logistic")
    with pytest.warns(ConvergenceWarning, match="bounces"):
        model = problem.fit("sgd", learning_rate=20.0)
    assert model.history_.status == "oscillating"
    calmer = problem.fit("sgd", **fixed(suggested_rate(model.history_.message), 7))
    assert problem.gap(calmer) < (model.history_.loss[-9:].mean() / problem.least() - 1) / 3


@pytest.mark.parametrize(
    ("family", "rule", "scale"), [("linear", "gd", 1e4), ("linear", "sgd", 30), ("poisson", "sgd", 300)]
)
def test_divergence_is_an_error_with_a_rate_that_works(family, rule, scale):
    problem = make(family)
    problem = problem.but(X=problem.X * scale)
    with pytest.raises(schuss.DivergenceError, match=r"learning_rate=0\.01 is too large") as caught:
        problem.fit(rule, learning_rate=0.01)
    assert caught.value.history.status == "diverged"
    history = problem.fit(rule, **fixed(suggested_rate(str(caught.value)), 7)).history_
    assert history.loss[-1] < history.start_loss


def test_a_slow_explosion_is_divergence_too():
    problem = make("linear")
    limit = 1 / np.linalg.eigvalsh(problem.design.T @ problem.design / 600).max()
    with pytest.raises(schuss.DivergenceError):
        problem.fit("gd", **fixed(1.05 * limit, 80))
    model = problem.model("gd", learning_rate=1.5 * limit)
    with pytest.raises(schuss.DivergenceError):
        for _ in range(100):
            model.partial_fit(problem.X, problem.y)
    assert np.isfinite(model.coef_).all()


def test_leaving_a_perfect_fit_is_no_divergence():
    X = make("linear").X
    model = schuss.LinearRegression(warm_start=True).fit(X, y := X @ [1, 2, 3, 4])
    model.set_params(optimizer="adam", learning_rate=1e-3).partial_fit(X, y)
    assert_allclose(model.coef_, [1, 2, 3, 4], atol=0.01)


@pytest.mark.parametrize("settings", [{"learning_rate": 0.01}, {}])
def test_validation_stops_early_and_keeps_the_best_epoch(settings):
    problem = make("linear", 260, 50)
    train, held = (problem.but(X=problem.X[rows], y=problem.y[rows]) for rows in (slice(60), slice(60, None)))
    model = train.model("adam", **settings).fit(train.X, train.y, validation=(held.X, held.y))
    history, best = model.history_, model.history_.validation_loss.argmin()
    assert history.status == "early_stopped" and len(history) == best + 11
    assert_array_equal(theta_of(model), history.coefficients[best])
    assert_allclose(history.validation_loss, [held.objective(theta) for theta in history.coefficients])


def test_validation_rows_take_the_class_weights():
    problem = make("logistic", lift=-2)
    model = problem.model(class_weight={1: 9}).fit(problem.X, problem.y, validation=(problem.X, problem.y))
    assert_allclose(model.history_.validation_loss, model.history_.loss)


@pytest.mark.parametrize("settings", [{}, {"optimizer": "sgd"}, {"optimizer": "gd", "learning_rate": 0.1}])
def test_a_warm_start_begins_where_the_last_fit_ended(settings):
    problem = make("linear")
    model = problem.fit(warm_start=True, **settings)
    ended = model.history_.loss[-1]
    assert model.fit(problem.X, problem.y).history_.start_loss == pytest.approx(ended)
    assert model.set_params(warm_start=False).fit(problem.X, problem.y).history_.start_loss > 2 * ended


def test_partial_fit_is_one_epoch_of_the_same_fit():
    problem = make("linear", 640)
    whole, passes = problem.fit("adam", **fixed()), problem.model("adam", learning_rate=0.01)
    for _ in range(3):
        passes = pickle.loads(pickle.dumps(passes.partial_fit(problem.X, problem.y)))
    assert_array_equal(theta_of(passes), theta_of(whole))
    assert_allclose(passes.history_.loss, whole.history_.loss, rtol=1e-13)


@pytest.mark.parametrize("chunk", [32, 160])
def test_chunks_of_whole_batches_change_nothing(chunk):
    problem = make("linear", 640)
    model = problem.model("adam", learning_rate=0.01, shuffle=False)
    for start in range(0, 640, chunk):
        model.partial_fit(problem.X[start : start + chunk], problem.y[start : start + chunk])
    assert_allclose(
        theta_of(model), theta_of(problem.fit("adam", **fixed(epochs=1, shuffle=False))), rtol=1e-10
    )


@pytest.mark.parametrize("chunk", [1, 50, 1000])
@pytest.mark.parametrize("family", ["linear", "logistic", "poisson"])
def test_a_stream_in_raw_units_needs_no_rate(family, chunk):
    problem = make(family, 700 if chunk == 1 else 10_000)
    problem = problem.but(
        X=problem.X * [1e4, 1, 1e-3, 1] + 100, y=problem.y * (1e-3 if family == "linear" else 1)
    )
    model, classes = problem.model(), {"classes": [0, 1]} if family == "logistic" else {}
    for start in range(0, len(problem.y), chunk):
        model.partial_fit(problem.X[start : start + chunk], problem.y[start : start + chunk], **classes)
    assert problem.gap(model) < 0.05


def test_partial_fit_needs_all_classes_at_first_and_keeps_them():
    X, model = make("linear").X, schuss.LogisticRegression()
    with pytest.raises(ValueError, match="classes="):
        model.partial_fit(X[:2], ["b", "b"])
    assert model.partial_fit(X[:2], ["b", "b"], classes=["b", "a"]).classes_.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="differs from the first call's"):
        model.partial_fit(X[:2], ["b", "b"], classes=["a", "b", "c"])


def test_verbose_shows_progress_on_standard_error(capsys):
    model = make("linear").fit("sgd", verbose=True, **fixed())
    printed = capsys.readouterr()
    assert not printed.out and "3/3" in printed.err and f"{model.history_.loss[-1]:.6g}" in printed.err
