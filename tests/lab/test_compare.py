import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import linear_model
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold

import schuss
from schuss import HuberRegression, LinearRegression, LogisticRegression, compare

TIMES = ["seconds", "seconds_to_near"]


def test_each_row_is_the_fit_that_it_names(regression):
    base = LinearRegression(max_epochs=7, tol=None, random_state=5)
    result = compare(base, *regression, optimizer=["sgd", "gd"], learning_rate=[0.01, 0.1])
    settings = [("sgd", 0.01), ("sgd", 0.1), ("gd", 0.01), ("gd", 0.1)]
    assert list(zip(result.table.optimizer, result.table.learning_rate, strict=True)) == settings
    for (rule, rate), model, row in zip(settings, result.models, result.table.itertuples(), strict=True):
        alone = clone(base).set_params(optimizer=rule, learning_rate=rate).fit(*regression)
        np.testing.assert_array_equal(model.coef_, alone.coef_)
        assert (row.loss, row.epochs) == (alone.history_.loss[-1], 7)
        assert row.score == pytest.approx(alone.score(*regression))
    assert result.best is result.models[result.table.loss.argmin()]
    assert base.optimizer == "auto" and not hasattr(base, "coef_")


def test_the_gap_and_the_way_to_near_use_the_true_optimum(regression):
    X, y = regression
    least = np.linalg.lstsq(np.c_[X, np.ones(len(X))], y)[1][0] / len(y)
    result = compare(LinearRegression("gd", max_epochs=60, tol=None), X, y, learning_rate=[0.001, 0.05])
    np.testing.assert_allclose(result.table.gap, result.table.loss - least, atol=1e-12)
    slow, quick = result.table.itertuples()
    history = result.models[1].history_
    epoch = np.flatnonzero(history.loss <= 1.01 * least)[0]
    assert (quick.epochs_to_near, quick.seconds_to_near) == (epoch + 1, history.seconds[epoch])
    assert np.isnan([slow.epochs_to_near, slow.seconds_to_near]).all()


def test_separable_classes_have_an_optimum_of_zero(regression):
    X, _ = regression
    result = compare(LogisticRegression("gd", learning_rate=1, max_epochs=20), X, X[:, 0] > 0)
    assert result.optima == [0] and result.table.gap[0] == result.table.loss[0]


def test_a_blown_up_run_is_a_row_with_its_diagnosis(regression):
    result = compare(LinearRegression("gd"), *regression, learning_rate=[50, 0.1], cv=3)
    assert list(result.table.status) == ["diverged", "converged"]
    assert result.table.loss[0] == result.table.validation_loss[0] == np.inf and result.best_index == 1
    [(label, message)] = result.diagnoses
    assert label == "rate 50" and "learning_rate" in message


@pytest.mark.parametrize(
    ("models", "grid", "reason"),
    [
        (LinearRegression("gd"), {"learning_rate": [50, 500]}, "Every run diverged"),
        ([LinearRegression(), HuberRegression()], {"cv": 2}, "different losses"),
        (HuberRegression(), {"delta": [1, 3], "cv": 2}, "different losses"),
    ],
)
def test_none_is_best_where_a_ranking_would_mislead(regression, models, grid, reason):
    result = compare(models, *regression, **grid)
    assert result.best_index is None and reason in result.finding
    with pytest.raises(ValueError, match=reason):
        _ = result.best


def test_runs_with_no_fixed_seed_share_one(regression):
    model = LinearRegression("sgd", learning_rate=0.01, max_epochs=2, tol=None, random_state=None)
    first, second = compare({"a": model, "b": model}, *regression).models
    np.testing.assert_array_equal(first.coef_, second.coef_)


def test_threads_do_not_change_the_table():
    X = np.random.default_rng(0).standard_normal((3000, 2))
    model = LinearRegression("sgd", max_epochs=3, tol=None)
    one, three = (
        compare(model, X, X[:, 0] ** 3, learning_rate=[0.001, 0.01, 0.1], cv=2, n_jobs=n).table
        for n in (1, 3)
    )
    pd.testing.assert_frame_equal(one.drop(columns=TIMES), three.drop(columns=TIMES), rtol=1e-10)


def test_models_without_names_are_told_apart_by_what_differs(regression):
    def labels(*models):
        return compare(models, *regression).labels

    assert labels(LinearRegression(l2=1), LinearRegression(l2=0.5)) == ["l2 1", "l2 0.5"]
    assert labels(LinearRegression(), LinearRegression("gd", learning_rate=0.1)) == ["auto", "gd, rate 0.1"]
    assert labels(LinearRegression(), HuberRegression()) == ["LinearRegression", "HuberRegression"]
    assert labels(("a", LinearRegression()), ("a", LinearRegression())) == ["0: a", "1: a"]


def test_folds_agree_with_scikit_learn(classification):
    (X, y), strengths = classification, [0.001, 1.0, 0.03]
    weight = np.random.default_rng(2).uniform(0.5, 2, len(y))
    table = compare(LogisticRegression(), X, y, weight, l2=strengths, cv=4).table
    for row in table.itertuples():
        losses = []
        for train, test in StratifiedKFold(4).split(X, y):
            peer = linear_model.LogisticRegression(C=1 / (row.l2 * weight[train].sum()), tol=1e-10)
            peer.fit(X[train], y[train], weight[train])
            losses.append(log_loss(y[test], peer.predict_proba(X[test]), sample_weight=weight[test]))
        assert row.validation_loss == pytest.approx(np.mean(losses), rel=1e-5)
        assert row.validation_std == pytest.approx(np.std(losses, ddof=1), rel=1e-3)


def test_groups_stay_together(regression):
    (X, y), groups = regression, np.arange(200) % 7
    grouped = compare(LinearRegression(), X, y, cv=GroupKFold(3), groups=groups)
    listed = compare(LinearRegression(), X, y, cv=list(GroupKFold(3).split(X, y, groups)))
    assert grouped.table.validation_loss[0] == listed.table.validation_loss[0]


def test_held_out_rows_rank_the_runs_and_stop_none():
    random = np.random.default_rng(0)
    X, y = random.standard_normal((230, 25)), random.standard_normal(230)
    model = LinearRegression("gd", learning_rate=0.05, max_epochs=80, tol=None)
    result = compare(model, X[:30], y[:30], validation=(X[30:], y[30:]), l2=[0, 10])
    assert result.table.loss.argmin() == 0 and result.best.l2 == 10 and set(result.table.epochs) == {80}
    for model, loss in zip(result.models, result.table.validation_loss, strict=True):
        assert loss == pytest.approx(np.mean((model.predict(X[30:]) - y[30:]) ** 2))
        assert model.history_.validation_loss[-1] == pytest.approx(loss)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_a_path_starts_each_fit_from_the_last_and_ends_at_the_optimum(classification, penalty):
    grid = {penalty: [0.01, 0.1, 0.0101]}
    warm, cold = (compare(LogisticRegression(), *classification, warm_start=w, **grid) for w in (True, False))
    default = compare(LogisticRegression(), *classification, **grid)
    assert default.models[0].history_.start_loss == pytest.approx(default.table.loss[0], rel=1e-4)
    assert cold.models[0].history_.start_loss > 1.2 * cold.table.loss[0]
    for ours, theirs in zip(default.models + warm.models, cold.models * 2, strict=True):
        np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)


def test_storage_does_not_change_a_cross_validated_path(tmp_path):
    random, rows = np.random.default_rng(0), 30_000
    frame = pd.DataFrame({"age": random.normal(size=rows), "town": random.choice(["a", "b", "c"], rows)})
    y = np.where(frame.age + (frame.town == "b") + random.logistic(size=rows) > 0, "yes", "no")
    frame.assign(y=y).to_csv(tmp_path / "t.csv", index=False)
    array = np.c_[frame.age, frame.town == "b", frame.town == "c"]
    forms = [(frame, y), (sp.csc_array(array), y), (schuss.scan(tmp_path / "t.csv", "y", memory="1MB"),)]
    expected = compare(LogisticRegression(), array, y, l2=[0.001, 0.1], cv=KFold(3)).table
    for form in forms:
        result = compare(LogisticRegression(), *form, l2=[0.001, 0.1], cv=KFold(3))
        for column in ("loss", "validation_loss"):
            np.testing.assert_allclose(result.table[column], expected[column], rtol=1e-4)
    assert result.best.terms_ == ["age", "town=b", "town=c"] and set(result.best.predict(frame)) == set(y)


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"learning_rat": [1]}, "no parameter 'learning_rat'. Did you mean 'learning_rate'"),
        ({"l2": []}, "grid for l2 is empty"),
        ({"optimizer": ["sgd", "adm"]}, "Unknown optimizer 'adm'"),
        ({"learning_rate": [0.1, -1]}, "learning_rate must be"),
        ({"l2": [1, -1]}, "l2 must be"),
        ({"l1": range(1000), "l2": range(1000)}, "1,000,000 runs"),
        ({"cv": 1}, "cv must be"),
        ({"cv": [([0, 1], [999])]}, "cv must number the 200 rows"),
        ({"cv": 2, "validation": ()}, "not both"),
        ({"cv": GroupKFold(2), "groups": [1, 2]}, "one entry for each of the 200 rows"),
    ],
)
def test_a_bad_grid_is_refused_before_any_run(regression, grid, message):
    with pytest.raises(ValueError, match=message):
        compare(LinearRegression(), *regression, progress=lambda *_: pytest.fail("a run started"), **grid)


@pytest.mark.parametrize("models", [[], LinearRegression, linear_model.Ridge()])
def test_only_schuss_estimators_are_compared(regression, models):
    with pytest.raises(ValueError, match=r"empty|takes Schuss estimators"):
        compare(models, *regression)


def test_a_rate_that_no_run_uses_is_pointed_out(regression):
    with pytest.warns(UserWarning, match="ignores learning_rate"):
        compare(LinearRegression(), *regression, learning_rate=[0.1, 1])


def test_a_bad_value_is_named_by_its_place_among_all_rows(regression):
    X, y = regression
    X[150, 1] = np.nan
    with pytest.raises(ValueError, match=r"^X contains NaN at row 150, column 1"):
        compare(LinearRegression(), X, y, l2=[1, 2], cv=3)


def test_progress_counts_every_fit_and_may_interrupt(regression):
    seen = []
    compare(LinearRegression(), *regression, l2=[1, 2], cv=3, progress=lambda *counts: seen.append(counts))
    assert seen == [(done, 8) for done in range(1, 9)]

    def interrupt(*counts):
        raise KeyboardInterrupt

    X = np.random.default_rng(0).standard_normal((5000, 2))
    model = LinearRegression("sgd", learning_rate=0.01, tol=None)
    with pytest.raises(KeyboardInterrupt):  # the second run would take days
        compare(model, X, X[:, 0], max_epochs=[1, 10**9], n_jobs=2, progress=interrupt)


def test_the_result_shows_as_a_table_and_survives_pickling(regression):
    result = pickle.loads(pickle.dumps(compare(LinearRegression(), *regression, l2=[np.array(1), 0.25])))
    _, header, first, best = repr(result).splitlines()
    assert header.split()[:3] == ["l2", "status", "loss"] and first.split()[:2] == ["1", "converged"]
    assert best.split()[:4] == ["*", "0.25", "converged", f"{result.table.loss[1]:.6g}"]
    assert result._repr_html_().count("<tr") == 3
