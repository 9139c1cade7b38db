import base64
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy.optimize import rosen, rosen_der
from sklearn.datasets import make_blobs

import schuss
from schuss import LinearRegression, LogisticRegression, compare, plot


@pytest.fixture
def race(regression):
    """Its last run explodes."""
    return compare(
        LinearRegression("gd", max_epochs=30, tol=None), *regression, learning_rate=[0.01, 0.1, 50]
    )


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("draw", [plot.loss, plot.gap, plot.score, plot.fit, plot.path])
def test_a_plot_draws_on_the_axes_that_it_is_given(race, draw):
    ax = pyplot.figure().add_subplot()
    assert draw(race, ax=ax) is ax and ax.get_xlabel() and ax.get_ylabel()
    assert {"rate 0.01", "rate 0.1"} <= set(legend_of(ax))
    ax.figure.canvas.draw()


def test_the_lines_are_the_histories(race):
    history = race.models[0].history_
    loss, gap = plot.loss(race).lines[0], plot.gap(race, x="seconds", xscale="log").lines[0]
    np.testing.assert_array_equal(loss.get_xydata(), np.c_[range(31), [history.start_loss, *history.loss]])
    np.testing.assert_allclose(gap.get_xydata(), np.c_[history.seconds, history.loss - race.optima[0]])
    assert (gap.axes.get_xscale(), gap.axes.get_yscale()) == ("log", "log")


@pytest.mark.parametrize("scale", ["linear", "log"])
def test_an_exploding_run_leaves_the_others_readable(race, scale):
    ax = plot.loss(race, yscale=scale)
    low, high = ax.get_ylim()
    assert low < race.table.loss.min() and high < 3 * race.models[0].history_.start_loss
    [arrow] = [line for line in ax.lines if line.get_marker() == "^"]
    assert arrow.get_ydata()[0] == pytest.approx(high) and "rate 50 (diverged)" in legend_of(ax)
    assert np.abs(plot.path(race).axis()).max() < 10


def test_fit_follows_the_powers_of_a_term_and_shows_the_start():
    x = np.random.default_rng(0).standard_normal(300)
    X, y = np.c_[x, x**2], pd.Series(2 * x**2 - x, name="height")
    ax = plot.fit(LinearRegression("gd", learning_rate=0.1, max_epochs=300, tol=None).fit(X, y), X, y)
    before, after = ax.lines
    np.testing.assert_allclose(after.get_ydata(), 2 * np.sort(x) ** 2 - np.sort(x), atol=1e-6)
    assert not before.get_ydata().any() and ax.get_ylabel() == "height"


@pytest.mark.parametrize("classes", [2, 4])
def test_a_boundary_lies_where_the_two_likeliest_classes_tie(classes):
    X, y = make_blobs(200, centers=classes, cluster_std=3, random_state=0)
    model = LogisticRegression(l2=0.1).fit(X, y)
    ax = plot.boundary(model, X, y)
    contours = [each for each in ax.collections if getattr(each, "filled", True) is False]
    points = np.concatenate([each.get_paths()[0].vertices for each in contours])
    second, first = np.sort(model.predict_proba(points))[:, -2:].T
    assert len(points) > 100 and np.max(first - second) < 0.02
    assert legend_of(ax)[:classes] == [f"class {k}" for k in range(classes)]


def test_a_path_runs_from_the_start_through_each_epoch(race):
    line = plot.path(race, terms=("x1", "intercept")).lines[1]
    np.testing.assert_array_equal(line.get_xydata()[1:], race.models[1].history_.coefficients[:, 0, 1:])
    assert not line.get_xydata()[0].any()
    found = schuss.minimize(rosen, [-1.2, 1], jac=rosen_der, max_steps=50)
    np.testing.assert_array_equal(plot.path(found, rosen).lines[0].get_xydata(), found.path)


def test_a_heat_map_has_each_run_in_its_cell(regression):
    model = LinearRegression("sgd", max_epochs=5, tol=None)
    result = compare(model, *regression, batch_size=[4, 50], learning_rate=[0.001, 0.01, 50])
    ax = plot.heatmap(result)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("learning rate", "batch size")
    np.testing.assert_array_equal(ax.collections[0].get_array().filled(np.inf).ravel(), result.table.loss)
    assert [text.get_text() for text in ax.texts].count("diverged") == 2


def test_a_regularisation_path(regression):
    result = compare(LinearRegression(), *regression, l1=[1, 0, 10], cv=3)
    ax, order = plot.coefficients(result), [1, 0, 2]
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), [result.models[n].coef_[1] for n in order])
    assert legend_of(ax) == ["x1", "x0", "least held-out loss"]
    curve = plot.validation(result).lines[0]
    np.testing.assert_array_equal(curve.get_xydata(), result.table[["l1", "validation_loss"]].iloc[order])


def test_of_many_runs_the_best_few_are_named(regression):
    rates = np.geomspace(1e-4, 0.1, 30)
    result = compare(LinearRegression("gd", max_epochs=5, tol=None), *regression, learning_rate=rates)
    assert legend_of(plot.loss(result)) == [*result.labels[-6:], "other runs"]


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda race: plot.boundary(race), "needs a classifier"),
        (lambda race: plot.fit(race, term="age"), "no term 'age'"),
        (lambda race: plot.fit(race.best), "needs X and y"),
        (lambda race: plot.gap(race.best), "optimum="),
        (lambda race: plot.loss(race, xscale="cubic"), "xscale must be"),
        (lambda race: plot.loss(LinearRegression()), "Fit it first"),
        (lambda race: plot.heatmap(race), "two settings"),
        (lambda race: plot.coefficients(race), "l2 or l1"),
    ],
)
def test_a_plot_that_cannot_be_drawn_says_why(race, draw, message):
    with pytest.raises(ValueError, match=message):
        draw(race)


def test_the_overview_has_the_plots_that_suit_the_runs(race, regression):
    assert [ax.get_ylabel() for ax in race.plot().axes][:2] == ["loss", "loss above the optimum"]
    path = compare(LinearRegression(), *regression, l2=[1, 2], cv=2)
    assert [ax.get_ylabel() for ax in path.plot().axes] == ["held-out loss", "coefficient"]
    wrecks = compare(LinearRegression("gd"), *regression, learning_rate=[50, 1e200])
    assert [ax.get_ylabel() for ax in wrecks.plot().axes] == ["loss"]


def test_the_report_stands_alone_and_keeps_names_as_text(tmp_path, classification):
    X, y = classification
    columns, labels = ["<script>alert(1)</script>", "$x^{2$ \\alpha"], np.array(["_名前", "$a$ & <b>"])
    models = {"<i>exact</i>": LogisticRegression(), "_wild": LogisticRegression("gd", learning_rate=500)}
    compare(models, pd.DataFrame(X, columns=columns), labels[y]).save(tmp_path / "r.html", "<u>Title</u>")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert not re.search(r"<(script|b|i|u)>", page) and "&lt;i&gt;exact" in page
    assert "<dt>_wild</dt>" in page and "learning_rate=500" in page
    addresses = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert addresses and all(address.startswith("data:image/svg+xml;base64,") for address in addresses)
    pictures = [ElementTree.fromstring(base64.b64decode(address.partition(",")[2])) for address in addresses]
    texts = {text.text for picture in pictures for text in picture.iterfind(".//{*}text")}
    assert {*columns, "class _名前", "class $a$ & <b>", "<i>exact</i>"} <= texts
    assert not pyplot.get_fignums()
