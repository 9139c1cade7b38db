"""`model.summary`, against statsmodels and against exact arithmetic."""

import json
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import schuss
from schuss import LinearRegression, LogisticRegression, PoissonRegression
from schuss.estimators import Regressor
from schuss.losses import Loss

ROWS = 400
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(ROWS, 3)) * [1, 100, 0.01] + [0, 500, 0]
SCORES = (X - X.mean(axis=0)) @ [0.7, 0.004, -30]
TARGETS = {
    "linear": SCORES + RANDOM.normal(size=ROWS) * (1 + np.abs(X[:, 0])),
    "logistic": (SCORES + RANDOM.logistic(size=ROWS) > 0).astype(float),
    "poisson": RANDOM.poisson(np.exp(SCORES / 2)).astype(float),
    "softmax": (np.outer(SCORES, [0, 1, -1, 0.5]) + RANDOM.gumbel(size=(ROWS, 4))).argmax(axis=1),
}
MODELS = {
    "linear": LinearRegression,
    "logistic": LogisticRegression,
    "poisson": PoissonRegression,
    "softmax": LogisticRegression,
}
every_family = pytest.mark.parametrize("family", list(MODELS))


def summary_of(family, X=X, y=None, weight=None, offset=None, model=None, **options):
    y = TARGETS[family] if y is None else y
    model = (model or MODELS[family]()).fit(X, y, weight, offset=offset)
    return model.summary(X, y, weight, offset=offset, **options)


def peer_of(family, design, **options):
    y = TARGETS[family]
    if family == "linear":
        return sm.OLS(y, design)
    if family == "softmax":
        return sm.MNLogit(y, design)
    return sm.GLM(
        y, design, sm.families.Binomial() if family == "logistic" else sm.families.Poisson(), **options
    )


def by_class(values):
    return np.asarray(values).T.ravel()


@every_family
@pytest.mark.parametrize("intercept", [True, False])
def test_the_table_agrees_with_statsmodels(family, intercept):
    summary = summary_of(family, model=MODELS[family](fit_intercept=intercept), level=0.9)
    peer = peer_of(family, sm.add_constant(X) if intercept else X)
    settings = {} if family == "linear" else {"tol": 1e-12, "disp": 0}
    fitted, table = peer.fit(**settings), summary.table
    robust = peer.fit(cov_type="HC1" if family == "linear" else "HC0", **settings)
    assert_allclose(table.estimate, by_class(fitted.params), rtol=1e-6)
    assert_allclose(table.std_error, by_class(fitted.bse), rtol=1e-6)
    assert_allclose(table.robust_std_error, by_class(robust.bse), rtol=1e-6)
    assert_allclose(table.statistic, by_class(fitted.tvalues), rtol=1e-6)
    assert_allclose(table.p_value, by_class(fitted.pvalues), rtol=1e-4)
    assert_allclose(table[["ci_low", "ci_high"]], fitted.conf_int(0.1).reshape(-1, 2), rtol=1e-5)
    assert_allclose(summary.covariance(), fitted.cov_params(), rtol=1e-5)
    assert summary.log_likelihood == pytest.approx(fitted.llf)
    assert summary.aic == pytest.approx(fitted.aic)
    if family == "linear":
        assert (summary.deviance, summary.df_residual) == pytest.approx((fitted.ssr, fitted.df_resid))
        assert (summary.metrics["r_squared"], summary.bic) == pytest.approx((fitted.rsquared, fitted.bic))
        assert summary.model_statistic == pytest.approx(fitted.fvalue)
        assert summary.model_p_value == pytest.approx(fitted.f_pvalue, rel=1e-5, abs=0)
    elif family == "softmax" and intercept:
        assert summary.model_p_value == pytest.approx(fitted.llr_pvalue, rel=1e-3, abs=0)
    elif intercept:
        assert (summary.deviance, summary.null_deviance) == pytest.approx(
            (fitted.deviance, fitted.null_deviance)
        )


def test_a_rare_level_among_many_rows_gets_its_tests():
    random = np.random.default_rng(6)
    design = np.c_[random.normal(size=(30_000, 4)), np.arange(30_000) < 30]
    y = np.digitize(design @ [1, 0, 0, 0, 1.5] + random.logistic(size=30_000), [-1, 1])
    peer, table = sm.MNLogit(y, sm.add_constant(design)).fit(disp=0), summary_of("softmax", design, y).table
    assert (np.abs(table.estimate - by_class(peer.params)) < 0.01 * table.std_error).all()


def test_robust_tests_use_the_sandwich():
    table = summary_of("linear", robust=True).table
    peer = peer_of("linear", sm.add_constant(X)).fit(cov_type="HC1", use_t=True)
    assert_allclose(table.p_value, peer.pvalues, rtol=1e-6)


@pytest.mark.parametrize("family", ["logistic", "poisson"])
def test_an_offset_is_in_the_null_model_too(family):
    offset = np.resize([-0.5, 0.5], ROWS)
    summary = summary_of(family, offset=offset)
    peer = peer_of(family, sm.add_constant(X), offset=offset).fit(tol=1e-12)
    assert_allclose(summary.table.std_error, peer.bse, rtol=1e-6)
    assert (summary.null_deviance, summary.aic) == pytest.approx((peer.null_deviance, peer.aic))


@every_family
def test_whole_weights_are_repeated_rows(family):
    weight = np.random.default_rng(1).integers(0, 4, ROWS)
    weighted = summary_of(family, weight=weight)
    repeated = summary_of(family, X.repeat(weight, axis=0), TARGETS[family].repeat(weight))
    assert_allclose(weighted.table, repeated.table, rtol=1e-5)
    assert (weighted.aic, weighted.df_residual) == pytest.approx((repeated.aic, repeated.df_residual))


@pytest.mark.parametrize("whole", [False, True])
def test_other_weights_are_precisions(whole):
    weight = np.random.default_rng(1).integers(1, 9, ROWS) / (1 if whole else 100)
    summary = summary_of("linear", weight=weight, weights="precision" if whole else "auto")
    peer = sm.WLS(TARGETS["linear"], sm.add_constant(X), weight).fit()
    assert_allclose(summary.table[["std_error", "robust_std_error"]].T, [peer.bse, peer.HC1_se], rtol=1e-7)
    assert summary.aic == pytest.approx(peer.aic)


def test_class_weights_get_only_robust_errors_and_plain_metrics():
    y, model = TARGETS["logistic"], LogisticRegression(class_weight={1.0: 5})
    summary = summary_of("logistic", model=model)
    peer = peer_of("logistic", sm.add_constant(X), var_weights=1 + 4 * y).fit(cov_type="HC0", tol=1e-12)
    assert_allclose(summary.table.std_error, peer.bse, rtol=1e-6)
    assert summary.robust and summary.aic is None
    assert summary.metrics["accuracy"] == pytest.approx(model.score(X, y))


@pytest.mark.parametrize("family", ["linear", "poisson"])
def test_several_targets_are_separate_models(family):
    both = np.c_[TARGETS["poisson"], TARGETS["logistic"]]
    summary = summary_of(family, y=both)
    for target in range(2):
        alone = summary_of(family, y=both[:, target])
        assert_allclose(summary.table.loc[target], alone.table, rtol=1e-6)
        assert summary.aic[target] == pytest.approx(alone.aic)
    assert "target 1" in str(summary)


@every_family
@pytest.mark.parametrize("store", [sp.csr_array, np.asfortranarray])
def test_storage_changes_nothing(family, store):
    assert_allclose(summary_of(family, store(X)).table, summary_of(family).table, rtol=1e-5)


@every_family
def test_a_stream_gives_the_summary_of_a_table(family, tmp_path):
    frame = pd.DataFrame(X, columns=list("abc")).assign(twin=2 * X[:, 0], y=TARGETS[family])
    frame["w"] = np.r_[np.ones(ROWS - 1), 0.5]  # only the last block shows that these are no counts
    for number in range(4):
        frame[100 * number : 100 * number + 100].to_csv(tmp_path / f"{number}.csv", index=False)
    with schuss.scan(tmp_path / "*.csv", "y", weight="w", memory="10kB") as rows:
        streamed = MODELS[family]().fit(rows).summary(rows)
    whole = summary_of(family, frame.drop(columns=["y", "w"]), weight=frame.w)
    assert_allclose(streamed.table, whole.table, rtol=1e-5)
    assert streamed.collinear == whole.collinear == [["a", "twin"]]


def test_dask_arrays_give_the_same_summary():
    da = pytest.importorskip("dask.array")
    rows, y = da.from_array(X, chunks=(150, 3)), da.from_array(TARGETS["logistic"], chunks=150)
    assert_allclose(summary_of("logistic", rows, y).table, summary_of("logistic").table, rtol=1e-5)


def exact_inverse_diagonal(design):
    """The diagonal of (XᵀX)⁻¹, by elimination on fractions."""
    columns = np.array([[Fraction(value) for value in column] for column in design.T.tolist()])
    size = len(columns)
    both = np.hstack([columns @ columns.T, np.eye(size, dtype=int).astype(object)])
    for k in range(size):
        both[k] = both[k] / both[k, k]
        for other in set(range(size)) - {k}:
            both[other] = both[other] - both[other, k] * both[k]
    return both[:, size:].diagonal().astype(float)


def hard_designs():
    random = np.random.default_rng(2)
    x, times = random.uniform(size=80), 1.7e9 + random.uniform(0, 3e7, 80).round()
    return {
        "a minute of timestamps": np.c_[1.7e9 + 60 * x, random.normal(size=80)],
        "start and end times": np.c_[times, times + random.integers(1, 100, 80)],
        "powers of the year": (1990 + 30 * x[:, None]) ** np.arange(1, 5),
        "a polynomial of degree ten": (6 * x[:, None] - 9) ** np.arange(1, 11),
    }


@pytest.mark.parametrize("name", list(hard_designs()))
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_ill_conditioned_columns_keep_their_digits(name, store):
    design, y = hard_designs()[name], np.random.default_rng(3).normal(size=80)
    summary = summary_of("linear", store(design), y)
    exact = np.sqrt(summary.dispersion * exact_inverse_diagonal(sm.add_constant(design)))
    assert summary.collinear == []
    assert_allclose(summary.table.std_error, exact, rtol=1e-4)  # the columns are conditioned up to 1e11


@every_family
def test_the_sandwich_survives_nearly_collinear_columns(family):
    mixing = np.array([[1, 1, 0], [0, 1e-8, 0], [0, 0, 1]])
    close, plain = summary_of(family, X @ mixing), summary_of(family)
    errors = ["std_error", "robust_std_error"]
    mine, expected = (summary.table[errors].to_numpy().reshape(-1, 4, 2) for summary in (close, plain))
    assert_allclose(mine[:, 2:], expected[:, 2:] * [[1e8], [1]], rtol=1e-4)
    assert "Nearly collinear" in close.notes[-1]


@every_family
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_collinear_terms_are_named_and_the_others_keep_their_errors(family, store):
    other = np.random.default_rng(4).normal(size=ROWS)
    wide = np.c_[X, other, 0.1 * X[:, 0] + 3 * X[:, 1], -other, np.zeros(ROWS)]
    summary, plain = summary_of(family, store(wide)), summary_of(family, wide[:, :4])
    assert summary.collinear == [["x0", "x1", "x4"], ["x3", "x5"], ["x6"]]
    kept = summary.table.dropna()
    assert set(kept.index.get_level_values("term")) == {"intercept", "x2"}
    assert_allclose(kept, plain.table.loc[kept.index], rtol=1e-5)
    assert summary.aic == pytest.approx(plain.aic)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_constants_and_full_sets_of_dummies_are_collinear_with_the_intercept(store):
    dummies = np.eye(3)[np.arange(ROWS) % 3]
    summary = summary_of("linear", store(np.c_[X[:, :1], np.full(ROWS, 0.3), dummies]))
    assert summary.collinear == [["x1", "intercept"], ["x2", "x3", "x4", "intercept"]]
    assert summary.table.dropna().index.tolist() == ["x0"]


def withholds_tests(summary, why):
    return summary.table.p_value.isna().all() and any(why in note for note in summary.notes)


@pytest.mark.parametrize("penalty", [{"l2": 0.1}, {"l1": 0.1}, {"l2": [0, 0, 1]}])
def test_a_penalised_fit_has_no_p_values(penalty):
    model = LogisticRegression(**penalty)
    summary = summary_of("softmax", model=model)
    assert withholds_tests(summary, "penalty") and summary.aic is None
    assert summary.loss == pytest.approx(model.history_.loss[-1])
    assert_allclose(summary.table.estimate, np.c_[model.intercept_, model.coef_].ravel())


def test_coefficients_away_from_the_optimum_have_no_p_values():
    assert withholds_tests(
        summary_of("linear", model=LinearRegression(max_epochs=1, tol=None, optimizer="gd")), "optimum"
    )
    model = LinearRegression().fit(X[:200], TARGETS["linear"][:200])
    assert withholds_tests(model.summary(X[200:], TARGETS["linear"][200:]), "optimum of these rows")


def test_separable_classes_have_no_p_values():
    with pytest.warns(ConvergenceWarning):
        assert withholds_tests(summary_of("logistic", y=X[:, 0] > 0), "separable")


@pytest.mark.parametrize("family", ["logistic", "poisson"])
def test_a_separating_term_is_named_and_the_others_keep_their_errors(family):
    y = TARGETS[family]
    rare = (y == 0) & (np.arange(ROWS) < 30)
    with pytest.warns(ConvergenceWarning):
        summary = summary_of(family, np.c_[X, rare])
    assert "'x3'" in summary.notes[-1]
    assert_allclose(summary.table.dropna(), summary_of(family, X[~rare], y[~rare]).table, rtol=1e-3)


def test_a_perfect_fit_and_one_with_too_few_rows_have_no_p_values():
    assert withholds_tests(summary_of("linear", y=X @ [1, 2, 3]), "perfect")
    assert withholds_tests(summary_of("linear", y=np.full(ROWS, 0.1)), "perfect")
    assert withholds_tests(summary_of("linear", X[:3], TARGETS["linear"][:3]), "no more rows")


def test_a_wide_model_forms_no_matrix_and_prints_a_short_table():
    wide = sp.random_array((ROWS, 300_000), density=1e-4, format="csr", random_state=np.random.default_rng(0))
    summary = summary_of("linear", wide)
    assert withholds_tests(summary, "max_terms") and summary.table.index[[0, -1]].tolist() == [
        "intercept",
        "x299999",
    ]
    assert (summary.terms[:2], summary.terms[-1]) == (["intercept", "x0"], "x299999")
    assert len(str(summary).splitlines()) < 100


def test_overdispersed_counts_are_pointed_out():
    summary = summary_of("poisson", y=10 * TARGETS["poisson"])
    peer = sm.GLM(10 * TARGETS["poisson"], sm.add_constant(X), sm.families.Poisson()).fit()
    assert summary.dispersion == pytest.approx(peer.pearson_chi2 / peer.df_resid)
    assert "robust" in summary.notes[-1]


def test_huber_gets_the_sandwich_of_its_clipped_residuals():
    y, design, model = TARGETS["linear"], sm.add_constant(X), schuss.HuberRegression(delta=2)
    summary = summary_of("linear", model=model)
    residuals = y - model.predict(X)
    inner, pulls = design[np.abs(residuals) <= 2], design * residuals.clip(-2, 2)[:, None]
    bread = np.linalg.inv(inner.T @ inner)
    assert_allclose(summary.covariance(), bread @ pulls.T @ pulls @ bread, rtol=1e-6)


def test_huber_with_few_rows_inside_delta_has_no_errors():
    model = schuss.HuberRegression(delta=0.02)
    assert withholds_tests(summary_of("linear", model=model), "raise delta")


def test_a_term_on_which_the_loss_is_flat_is_not_called_empty():
    y, pair = TARGETS["linear"].copy(), np.arange(ROWS) < 2
    y[:2] = -100, 100  # any estimate between them fits alike
    summary = summary_of("linear", np.c_[X, pair], y, model=schuss.HuberRegression(delta=2))
    assert summary.collinear == [] and "'x3': a range of estimates" in " ".join(summary.notes)
    assert summary.table.std_error.isna().tolist() == [False] * 4 + [True]

    model = LogisticRegression().fit(np.c_[X, np.arange(ROWS) % 2], TARGETS["logistic"])
    model.coef_[0, -1] = 1e4
    summary = model.summary(np.c_[X, pair], TARGETS["logistic"])
    assert summary.collinear == [] and not any("Zero" in note for note in summary.notes)


def test_one_columns_levels_do_not_hide_what_they_are_collinear_with():
    grade = np.arange(ROWS) % 20
    frame = pd.DataFrame({"grade": [f"g{number}" for number in grade], "years": grade, "intercept": X[:, 0]})
    summary = summary_of("linear", frame)
    assert "Collinear: 'grade=...', 'years'" in summary.notes[-1] and summary.table.index.is_unique


def test_a_long_table_without_tests_shows_the_strongest_terms_whatever_their_units():
    noise = np.random.default_rng(5).normal(size=(ROWS, 210))
    y = noise[:, 7] + TARGETS["linear"] / 10
    noise[:, 7] *= 1e6
    assert "x7 " in str(summary_of("linear", noise, y, model=LinearRegression(l2=1e-3)))


def test_a_loss_with_no_likelihood_gets_the_sandwich():
    class Tripled(Loss):
        def value(self, y, z):
            return 3 * (z - y) * (z - y)

        def slope(self, y, z):
            return 6 * (z - y)

        def curvature(self, y, z):
            return 6.0 + 0.0 * z

    class TripledRegression(Regressor):
        _loss_kind = Tripled

    summary = summary_of("linear", model=TripledRegression())
    assert_allclose(summary.table.std_error, peer_of("linear", sm.add_constant(X)).fit().HC0_se, rtol=1e-6)
    assert (summary.family, summary.deviance, summary.aic) == ("tripled", None, None)


@pytest.mark.parametrize("family", ["linear", "logistic", "poisson"])
def test_held_out_metrics_are_the_models_score(family):
    y, model = TARGETS[family], MODELS[family]()
    summary = summary_of(family, X[:300], y[:300], model=model, holdout=(X[300:], y[300:]))
    name = {"linear": "r_squared", "logistic": "accuracy", "poisson": "deviance_explained"}[family]
    assert summary.holdout[name] == pytest.approx(model.score(X[300:], y[300:]))
    assert summary.holdout["rows"] == 100 and "held out" in str(summary)


def test_names_stay_text_in_a_terminal_and_in_a_page():
    summary = summary_of("softmax", pd.DataFrame(X, columns=["\x1b[31m", "<script>", "c"]))
    assert "\x1b" not in str(summary) and "<script>" not in summary._repr_html_()
    first = json.loads(json.dumps(summary.to_dict(), allow_nan=False))["coefficients"][1]
    assert (first["class"], first["term"]) == (1, "\x1b[31m")


def test_bad_calls_are_refused():
    y = TARGETS["linear"]
    with pytest.raises(NotFittedError):
        LinearRegression().summary(X, y)
    model = LinearRegression().fit(X, y)
    for arguments, options, words in [
        ((X, y), {"level": 95}, "level"),
        ((X, y), {"max_terms": -1}, "max_terms"),
        ((X, y), {"weights": "survey"}, "weights"),
        ((X, np.c_[y, y]), {}, "2 targets"),
        ((np.where(X[7, 1] == X, np.nan, X), y), {}, "row 7"),
    ]:
        with pytest.raises(ValueError, match=words):
            model.summary(*arguments, **options)
