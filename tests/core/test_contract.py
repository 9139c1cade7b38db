"""The estimators as scikit-learn and its users expect them."""

import inspect
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from problems import fixed, make, theta_of
from sklearn import linear_model, metrics
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import check_estimator

import schuss
from schuss.families import families

OWN = {name: kind for name, kind in families().items() if kind._loss_kind.built_in()}


@pytest.mark.filterwarnings("ignore")  # many of the checks' classes are separable
@pytest.mark.parametrize("family", OWN)
def test_scikit_learns_checks(family):
    results = check_estimator(OWN[family](), on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


def test_a_subclass_has_the_shared_parameters_and_its_own():
    model = clone(schuss.HuberRegression(schuss.Adam(beta1=0.5), delta=3, l2=2))
    assert model.get_params().keys() == {"delta", *inspect.signature(schuss.LinearRegression).parameters}
    assert (model.optimizer.beta1, model.delta, model.l2) == (0.5, 3, 2)
    with pytest.raises(TypeError, match="alpha"):
        schuss.HuberRegression(alpha=1)


def test_in_a_pipeline_and_a_search():
    X = make("linear").X
    y = np.where(X[:, 0] * X[:, 1] + np.random.default_rng(0).normal(0, 0.1, 600) > 0, "same", "opposite")
    pipeline = make_pipeline(PolynomialFeatures(include_bias=False), schuss.LogisticRegression())
    grid = {"polynomialfeatures__degree": [1, 2], "logisticregression__l2": [1e-3, 100]}
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=3).fit(X, y)
    assert list(search.best_params_.values()) == [1e-3, 2]
    assert cross_val_score(search.best_estimator_, X, y).min() > 0.8


@pytest.mark.parametrize(
    ("family", "penalty", "peer"),
    [
        ("linear", {"l2": 0.2}, linear_model.Ridge(60)),
        ("linear", {"l2": 0.2, "l1": 0.2}, linear_model.ElasticNet(0.2, tol=1e-12)),
        ("poisson", {"l2": 0.2}, linear_model.PoissonRegressor(alpha=0.2, tol=1e-12)),
        ("logistic", {"l2": 1 / 600}, linear_model.LogisticRegression(tol=1e-12)),
        ("softmax", {"l2": 1 / 600}, linear_model.LogisticRegression(tol=1e-12)),
    ],
)
def test_results_have_scikit_learns_values_and_shapes(family, penalty, peer):
    problem = make(family)
    ours, theirs = problem.fit(**penalty), clone(peer).fit(problem.X, problem.y)
    for name in ("coef_", "intercept_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-6, strict=True)
    for name in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        if hasattr(theirs, name):
            assert_allclose(
                getattr(ours, name)(problem.X), getattr(theirs, name)(problem.X), atol=1e-5, strict=True
            )
    scored = problem.X[:99], problem.y[:99], np.arange(99.0)
    assert ours.score(*scored) == pytest.approx(theirs.score(*scored), abs=1e-6)


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [-1, 1], [0.5, 2.5], ["a", "b", "c"]])
def test_labels_are_any_values(labels):
    problem = make("softmax" if len(labels) > 2 else "logistic")
    model = problem.model().fit(problem.X, np.take(labels, problem.y))
    assert model.classes_.tolist() == labels
    assert_array_equal(model.predict(problem.X), np.take(labels, problem.fit().predict(problem.X)))


@pytest.mark.parametrize("store", [np.asarray, pd.DataFrame])
@pytest.mark.parametrize("family", ["logistic", "softmax"])
def test_a_label_that_the_fit_never_saw_counts_as_wrong(family, store):
    problem = make(family)
    X, y, weight = store(problem.X), np.where(np.arange(600) % 7, problem.y, 99), np.arange(600.0)
    model = problem.model().fit(X, problem.y)
    expected = metrics.accuracy_score(y, model.predict(X), sample_weight=weight)
    assert model.score(X, y, weight) == pytest.approx(expected)
    with pytest.raises(ValueError, match="not among the model's classes"):
        model.score(X, y.astype(str))


def test_class_weights_are_sample_weights():
    problem = make("logistic", lift=-2).but(weight=np.arange(600.0))
    totals = np.bincount(problem.y, problem.weight)
    for class_weight, each in [({1: 5}, np.array([1, 5])), ("balanced", 1 / totals)]:
        weighted = problem.but(weight=problem.weight * each[problem.y])
        assert_allclose(theta_of(problem.fit(class_weight=class_weight)), theta_of(weighted.fit()), rtol=1e-6)


def test_an_offset_is_an_exposure():
    problem, exposure = make("poisson"), np.random.default_rng(0).uniform(0.1, 3, 600)
    counts, rates = (
        problem.but(offset=np.log(exposure)).fit(),
        problem.but(y=problem.y / exposure, weight=exposure).fit(),
    )
    assert_allclose(
        counts.predict(problem.X, offset=np.log(exposure)), exposure * rates.predict(problem.X), rtol=1e-6
    )


@pytest.mark.parametrize("optimizer", ["auto", "gd", "adam"])
def test_no_intercept(optimizer):
    problem = make("linear")
    model = problem.but(X=problem.X + 1).fit(optimizer, fit_intercept=False)
    exact = np.linalg.lstsq(problem.X + 1, problem.y)[0]
    assert model.intercept_ == 0
    assert_allclose(model.coef_, exact, atol=1e-9 if optimizer == "auto" else 0.1)


def test_only_named_columns_give_feature_names(tmp_path):
    problem = make("linear")
    model = problem.but(X=pd.DataFrame(problem.X, columns=list("abcd"))).fit()
    assert model.feature_names_in_.tolist() == list("abcd")
    assert not hasattr(model.fit(problem.X, problem.y), "feature_names_in_")
    (path := tmp_path / "rows.libsvm").write_text("1 1:2 3:1\n2 2:1\n4 1:1\n3 3:5\n5 1:1 2:2\n")
    assert not hasattr(model.fit(schuss.scan(path)), "feature_names_in_")


@pytest.mark.parametrize("settings", [{}, {"optimizer": "sgd", **fixed(1e-4, 2)}], ids=["auto", "sgd"])
@pytest.mark.parametrize("store", ["C", "F", "mapped", "sparse"])
def test_input_is_neither_copied_nor_changed(store, settings, tmp_path):
    random = np.random.default_rng(0)
    X, y = random.standard_normal((100_000, 80)), random.standard_normal(100_000)
    size, X = X.nbytes, X.copy("F") if store == "F" else X
    if store == "mapped":
        np.save(tmp_path / "X.npy", X)
        X = np.load(tmp_path / "X.npy", mmap_mode="r")
    elif store == "sparse":  # 80 GB if it were dense
        X = sp.csr_array(
            (X.ravel(), random.integers(0, 100_000, X.size, np.int32), np.arange(0, X.size + 1, 80, np.int32))
        )
    values = X.data if store == "sparse" else X
    before, model = (values.sum(), y.sum()), schuss.LinearRegression(l2=0.1, n_jobs=2, **settings).fit(X, y)
    tracemalloc.start()
    try:
        model.fit(X, y).predict(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < size / 2 and (values.sum(), y.sum()) == before
