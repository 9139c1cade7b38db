"""`schuss fit`, `show`, `compare` and `demo`."""

import io
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import schuss
from schuss.families import families

FIT = "fit loans.csv --target late --ignore calls"


def test_the_json_agrees_with_statsmodels(command, loans):
    done = command(f"{FIT} --categorical years --json")
    peer = smf.logit("y ~ debt + town + C(years)", loans.assign(y=1.0 * (loans.late == "yes"))).fit(disp=0)
    for term, theirs in {"intercept": "Intercept", "town=b": "town[T.b]", "years=4": "C(years)[T.4]"}.items():
        found = [done.terms[term][name] for name in ("estimate", "std_error", "p_value")]
        assert found == pytest.approx([peer.params[theirs], peer.bse[theirs], peer.pvalues[theirs]], rel=1e-5)
    assert (done.json["rows"], done.json["status"]) == (500, "converged")
    assert done.json["loss"] == pytest.approx(-peer.llf / 500)
    assert "family is logistic" in done.err


@pytest.mark.parametrize(
    ("options", "family"),
    [("", "linear"), (" --exposure years", "poisson")]
    + [
        (f" --family {name}", name)
        for name in sorted(families().keys() - {"logistic"})
        if families()[name].__module__.startswith("schuss.")
    ],
)
def test_the_family_is_named_or_guessed(command, options, family):
    done = command(f"fit loans.csv --target calls --json{options}")
    assert done.json["family"] == family and done.terms["debt"]["std_error"] > 0


def test_the_table_is_shown_again_from_the_file(command):
    fitted, shown = command(f"{FIT} --holdout 0.2 -o m.json"), command("show m.json")
    assert "Logistic regression of late: yes against no" in fitted.out and "held out" in fitted.out
    assert shown.out.startswith(fitted.out.rstrip()) and "LogisticRegression(" in shown.out
    assert command("show m.json --json").json == command(f"{FIT} --holdout 0.2 --json").json
    assert command("show m.json --json").terms["debt"]["estimate"] == schuss.load("m.json").coef_[0, 0]


def test_held_out_rows_are_not_fitted(command):
    report = command(f"{FIT} --holdout 0.3 --json").json
    assert report["rows"] + report["holdout"]["rows"] == 500 and 110 < report["holdout"]["rows"] < 190


def test_options_are_the_estimators_parameters(command, loans):
    options = "--optimizer adam --learning-rate 0.01 --batch-size 16 --max-epochs 3 --tol none --l2 1e-3"
    done = command(
        f"{FIT} {options} --set beta1=0.8 --class-weight yes=2 --no-shuffle --no-intercept -o m.json"
    )
    model = schuss.LogisticRegression(
        schuss.Adam(beta1=0.8), learning_rate=0.01, batch_size=16, max_epochs=3, tol=None, l2=1e-3,
        class_weight={"yes": 2}, shuffle=False, fit_intercept=False,
    ).fit(loans[["debt", "town", "years"]], loans.late)  # fmt: skip
    assert done.status == 0 and "a penalty" in done.out
    np.testing.assert_allclose(schuss.load("m.json").coef_, model.coef_, rtol=1e-9)


def test_a_warm_start_begins_at_the_saved_model(command):
    cold = command(f"{FIT} -o m.json --json").json
    assert command(f"{FIT} --warm-start m.json -o m.json --json").json["epochs"] == 1 < cold["epochs"]


def test_a_small_memory_gives_the_same_table(command):
    small, plain = command(f"{FIT} --memory 10kB --json"), command(f"{FIT} --json")
    assert small.terms["debt"] == pytest.approx(plain.terms["debt"])


def test_an_unconverged_fit_warns_and_has_no_p_values(command):
    done = command(f"{FIT} --optimizer gd --learning-rate 1e-4 --max-epochs 2 --json")
    assert done.json["status"] == "max_epochs" and done.terms["debt"]["p_value"] is None
    assert "warning: " in done.err


def test_a_diverged_fit_has_status_1_and_the_old_model_stays(command):
    Path("m.json").write_text("kept")
    done = command("fit loans.csv --target calls --optimizer gd --learning-rate 50 -o m.json")
    assert (done.status, done.out, Path("m.json").read_text()) == (
        1,
        "",
        "kept",
    ) and "learning_rate" in done.err


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "examples"),
        ("fitt", "Did you mean 'fit'"),
        ("fit", "FILE"),
        ("fit loans.csv", "Name the target"),
        ("fit lost.csv --target late", "lost.csv"),
        ("fit loans.csv --target latte", "'late'"),
        (f"{FIT} --learning_rate 1", "Did you mean '--learning-rate'"),
        (f"{FIT} --family poison", "Did you mean 'poisson'"),
        (f"{FIT} --family linear", "text"),
        (f"{FIT} --family logistic --exposure years", "--family poisson"),
        (f"{FIT} --optimizer adm", "adam"),
        (f"{FIT} --optimizer sgd --optimizer adam", "schuss compare"),
        (f"{FIT} --optimizer adam --set beta=0.5", "Did you mean 'beta"),
        (f"{FIT} --batch-size many", "batch_size"),
        (f"{FIT} --l2 -1", "l2"),
        (f"{FIT} --class-weight maybe=2", "'maybe=2'"),
        (f"{FIT} --holdout 20", "between 0 and 1"),
        (f"{FIT} --holdout 1e-9", "leaves no rows"),
        (f"{FIT} --memory lots", "500MB"),
        (f"{FIT} -o loans.csv", "also an input"),
        (f"{FIT} -o a.json --checkpoint a.json", "another output"),
        (f"{FIT} -o nowhere/m.json", "nowhere/m.json"),
        (f"{FIT} -o .", "directory"),
        ("fit loans.csv --target debt --family logistic", "continuous"),
        ("show loans.csv", "not a Schuss model"),
        ("compare loans.csv --target late --cv 3 --holdout 0.2", "not both"),
    ],
)
def test_bad_usage_has_status_2_and_names_the_cause(command, line, words):
    done = command(line)
    assert (done.status, done.out) == (2, "") and words in done.err
    assert [path.name for path in Path().iterdir()] == ["loans.csv"]


def test_an_identifier_is_refused_as_the_target(command, loans):
    loans.assign(name=[f"n{row}" for row in range(500)]).to_csv("named.csv", index=False)
    done = command("fit named.csv --target name")
    assert done.status == 2 and "identifier" in done.err


def test_thousands_of_classes_are_not_guessed_and_one_is_too_few(command):
    Path("ids.csv").write_text("x,id,same\n" + "".join(f"{row},n{row % 1500},a\n" for row in range(6000)))
    many, one = command("fit ids.csv --target id"), command("fit ids.csv --target same")
    assert (many.status, one.status) == (2, 2)
    assert "1,500 distinct" in many.err and "--family logistic" in many.err and "'a' in every row" in one.err


def test_one_word_does_not_turn_a_number_into_classes(command, loans):
    loans.assign(y=["oops" if row == 9 else row % 70 for row in range(500)]).to_csv("stray.csv", index=False)
    done = command("fit stray.csv --target y")
    assert done.status == 2 and "'oops'" in done.err and "line 11" in done.err


def test_no_control_code_reaches_the_terminal(command, loans):
    hostile = loans.rename(columns={"debt": "\x1b]0;x\x07"}).replace({"b": "b\x1b[2J", "yes": "y\x9b"})
    hostile.to_csv("odd.csv", index=False)
    for line in (
        "fit odd.csv --target late -o m.json",
        "show m.json",
        "fit odd.csv --target nil",
        "show m.json --json",
    ):
        done = command(line)
        assert (done.out + done.err).replace("\n", "").isprintable() and "1b" in done.out + done.err


def test_a_terminal_shows_progress(command, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    for options, shown in (("", True), (" --quiet", False)):
        monkeypatch.setattr(sys, "stderr", terminal := Terminal())
        assert command(FIT + options).status == 0
        assert ("summarising" in terminal.getvalue()) == shown


def test_compare_runs_the_grid_and_writes_a_report(command):
    done = command("compare loans.csv --target late --optimizer sgd --optimizer adam --l2 0.1 --l2 1 --json")
    assert [(row["optimizer"], row["l2"]) for row in done.json] == [
        ("sgd", 0.1),
        ("sgd", 1),
        ("adam", 0.1),
        ("adam", 1),
    ]
    done = command("compare loans.csv --target late --holdout 0.2 -o r.html")
    assert done.status == 0 and "rmsprop" in done.out and "<html" in Path("r.html").read_text("utf-8")


def test_a_model_saved_from_python_is_shown(command, loans):
    schuss.save(
        schuss.LinearRegression().fit(np.c_[loans.debt], pd.DataFrame(loans[["years", "calls"]])), "m.json"
    )
    assert command("show m.json").out.count("x0") == 2
