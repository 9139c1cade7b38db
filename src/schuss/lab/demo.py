"""`schuss demo`: the optimisers on two real tables, and the classic experiments, in one report."""

import ast
from pathlib import Path
from typing import Any

from matplotlib import pyplot
from sklearn.datasets import load_breast_cancer, load_diabetes

from schuss.atomic import check_writable
from schuss.estimators import LinearRegression, LogisticRegression
from schuss.lab import plot
from schuss.lab.comparison import compare
from schuss.lab.page import Picture, Section
from schuss.lab.report import picture_of, write_report

_OPTIMIZERS = ["gd", "sgd", "momentum", "rmsprop", "adam", "auto"]
_TABLES = [
    (
        "Breast cancer",
        "Logistic regression on the Wisconsin diagnostic table: 569 tumours and 30 unscaled measurements. "
        "The classes are separable, so l2=0.001 gives the loss an optimum. Each rule picks its own rate. "
        "Many columns are near copies of each other, which slows the rules, but not Newton's method in auto.",
        LogisticRegression(l2=0.001, max_epochs=2000),
        lambda: load_breast_cancer(return_X_y=True),
    ),
    (
        "Diabetes",
        "Least squares on the table of Efron, Hastie, Johnstone and Tibshirani: 442 patients and 10 unscaled "
        "measurements.",
        LinearRegression(),
        lambda: load_diabetes(return_X_y=True, scaled=False),
    ),
]


def run_demo(output: Path | None) -> None:
    """Print the results, and write the report to `output`, or else to report.html."""
    output = Path("report.html") if output is None else output
    check_writable(output)
    pyplot.switch_backend("agg")  # no windows
    sections = []
    for title, introduction, model, load in _TABLES:
        result = compare(model, *load(), optimizer=_OPTIMIZERS)
        print(f"{title}: {type(model).__name__} on unscaled columns\n{result}\n", flush=True)
        plot.gap(result), plot.gap(result, x="seconds")
        sections.append(Section(title, introduction, result.finding, _take_pictures(), result))
    for script in experiment_scripts():
        sections.append(section := _run_script(script))
        print(f"{section.title}\n  {section.finding}", flush=True)
    write_report(output, "What the optimisers did", sections)
    print(f"\nThe report is in {output}.")


def experiment_scripts() -> list[Path]:
    """The numbered scripts of examples/. A wheel carries that folder here; a checkout has it at its root."""
    here = Path(__file__).resolve().parent
    folder = here / "examples" if (here / "examples").is_dir() else here.parents[2] / "examples"
    if not (scripts := sorted(folder.glob("[0-9]*.py"))):
        raise FileNotFoundError(f"The example scripts are missing from {here}. Install Schuss again.")
    return scripts


def _run_script(script: Path) -> Section:
    """A script's docstring names it. It leaves its figures open, a `finding`, and perhaps a `result`."""
    code = script.read_text(encoding="utf-8")
    names: dict[str, Any] = {"__name__": script.stem}
    exec(compile(code, script, "exec"), names)
    title, _, introduction = str(ast.get_docstring(ast.parse(code))).partition("\n\n")
    return Section(
        title.rstrip("."), introduction, names["finding"], _take_pictures(), names.get("result"), code
    )


def _take_pictures() -> list[Picture]:
    pictures = [picture_of(pyplot.figure(number)) for number in pyplot.get_fignums()]
    pyplot.close("all")
    return pictures
