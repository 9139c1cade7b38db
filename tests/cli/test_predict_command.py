"""`schuss predict`."""

import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import schuss


def table_of(done):
    assert done.status == 0, done.err
    return pd.read_csv(io.StringIO(done.out))


@pytest.mark.parametrize("target", ["late", "town"])
def test_the_rows_are_the_models_own_predictions(command, loans, target):
    command(f"fit loans.csv --target {target} -o m.json")
    model, written = schuss.load("m.json"), table_of(command("predict m.json loans.csv loans.csv"))
    assert written.columns.tolist() == ["prediction", *(f"p_{label}" for label in model.classes_)]
    assert written.prediction.tolist() == 2 * model.predict(loans).tolist()
    assert_allclose(written.iloc[500:, 1:], model.predict_proba(loans), rtol=1e-12)


def test_every_row_is_kept_and_surprises_are_told(command):
    command("fit loans.csv --target debt --ignore calls --ignore late -o m.json")
    Path("new.csv").write_text("years,extra,town\n1,x,a\n,y,moon\n")
    done = command("predict m.json new.csv -o out.csv")
    assert (done.status, done.out) == (0, "") and "'town'" in done.err and "'years'" in done.err
    assert pd.read_csv("out.csv").prediction.notna().tolist() == [True, True]
    Path("new.csv").write_text("years,town\n")
    assert command("predict m.json new.csv").out == "prediction\n"


def test_the_exposure_of_a_fit_in_python_is_applied(command, loans):
    schuss.save(schuss.PoissonRegression().fit(schuss.scan("loans.csv", "calls", exposure="years")), "m.json")
    counts, rates = (
        table_of(command(f"predict m.json loans.csv{more}")).prediction for more in ("", " --rate")
    )
    assert counts.sum() == pytest.approx(loans.calls.sum())
    assert_allclose(counts, rates * loans.years)


def test_a_model_of_arrays_takes_columns_in_order(command, loans):
    X, y = loans[["debt", "years"]].to_numpy(), loans[["calls", "years"]].to_numpy()
    schuss.save(model := schuss.LinearRegression().fit(X, y), "m.json")
    np.savetxt("x.txt", X)
    written = table_of(command("predict m.json x.txt --no-header"))
    assert written.columns.tolist() == ["prediction_0", "prediction_1"]
    assert_allclose(written, model.predict(X), atol=1e-12)


def test_no_label_becomes_a_formula(command, loans):
    labels = {
        "=1+1": "'=1+1",
        "@SUM(A1)": "'@SUM(A1)",
        "-1": "-1",
        'a,"b"\nc': 'a,"b"\nc',
        "x;=2*3": "x;'=2*3",
    }
    y = np.array(list(labels))[np.digitize(loans.debt, [-1, -0.3, 0.3, 1])]
    schuss.save(model := schuss.LogisticRegression(l2=1e-4).fit(loans[["debt"]], y), "m.json")
    done = command("predict m.json loans.csv")
    rows = list(csv.reader(io.StringIO(done.out)))[1:]
    assert_array_equal([row[0] for row in rows], [labels[label] for label in model.predict(loans)])
    assert len({row[0] for row in rows}) == 5 and "apostrophe" in done.err


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("predict m.json short.csv -o out.csv", "'town'"),
        ("predict m.json word.csv -o out.csv", "'many'"),
        ("predict loans.csv m.json", "not a Schuss model"),
        ("predict m.json loans.csv -o m.json", "plain CSV"),
        ("predict m.json l*.csv -o loans.csv", "also an input"),
    ],
)
def test_bad_input_leaves_the_old_output(command, line, words):
    command("fit loans.csv --target late --ignore calls --ignore years -o m.json")
    Path("short.csv").write_text("debt,years\n1,2\n")
    Path("word.csv").write_text("debt,town\n1,a\nmany,b\n")
    Path("out.csv").write_text("kept")
    done = command(line)
    assert (done.status, done.out, Path("out.csv").read_text()) == (2, "", "kept") and words in done.err
