"""A summary as plain text."""

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from schuss.aliases import Array
from schuss.data.notes import counted
from schuss.terminal import number, on_the_point, printable, table

if TYPE_CHECKING:
    from schuss.inference.summary import Summary

MOST_SHOWN = 200
_WIDTH, _LONGEST_LABEL = 100, 60
_METRICS = {"r_squared": "R-squared", "rmse": "RMS error"}


def as_text(summary: "Summary", most_terms: int | None) -> str:
    """The heading, the coefficients, the measures of fit and the notes."""
    notes = [line for note in summary.notes for line in _wrapped(f"- {note}", "  ")]
    parts = _heading(summary), _coefficients(summary, most_terms), _fit(summary), _metrics(summary), notes
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def _wrapped(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(printable(text), _WIDTH, subsequent_indent=indent, break_on_hyphens=False)


def _short(label: Any) -> str:
    text = str(label)
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 23]}...{text[-20:]}"


def _heading(summary: "Summary") -> list[str]:
    title, classes = f"{summary.family.capitalize()} regression", summary.classes
    if summary.target is not None:
        title += f" of {_short(summary.target)}"
    if classes is not None and summary.outputs is None:
        title += f": {_short(classes[1])} against {_short(classes[0])}"
    elif classes is not None and summary.outputs is not None:
        against = f", each against {_short(classes[0])}" * (len(summary.outputs) < len(classes))
        title += f": {len(classes):,} classes{against}"
    rows = "" if summary.rows is None else f"{counted(summary.rows, 'row')}. "
    ending = f"{rows}Status: {summary.status}, after {counted(summary.epochs, 'epoch')} of {summary.method}."
    return [*_wrapped(title), *_wrapped(ending), *_wrapped(summary.message * (summary.status != "converged"))]


def _coefficients(summary: "Summary", most: int | None) -> list[str]:
    columns, width = summary.columns, len(summary.terms)
    count = len(columns["estimate"])
    shown, footer = np.arange(count), []
    if most is not None and count > most:
        sizes, by = _notability(summary)
        shown = np.sort(np.argpartition(-np.nan_to_num(np.abs(sizes)), most // 4)[: most // 4])
        footer = [f"These are the {len(shown):,} of {count:,} coefficients with the largest {by}."]
    cells = [("term", [_short(summary.terms[place % width]) for place in shown.tolist()])]
    if summary.outputs is not None:
        cells.insert(0, (summary.output_kind, [_short(summary.outputs[place // width]) for place in shown]))
    labels, tail = range(len(cells)), 50 * (1 - summary.level)
    headings = {
        "estimate": "estimate",
        "std_error": "std error",
        "robust_std_error": "robust SE",
        "statistic": summary.test,
        "p_value": "p",
        "ci_low": f"{tail:.4g}%",
        "ci_high": f"{100 - tail:.4g}%",
    }
    if np.array_equal(columns.get("std_error", []), columns.get("robust_std_error", []), equal_nan=True):
        del headings["std_error" if summary.robust else "robust_std_error"]
    given = [name for name in headings if name in columns and not np.isnan(columns[name][shown]).all()]
    cells += [(headings[name], _cells(name, columns[name][shown])) for name in given]
    return table(cells, labels) + footer


def _notability(summary: "Summary") -> tuple[Array, str]:
    """What ranks the rows of a long table, if possible whatever the columns' units, and its name."""
    columns = summary.columns
    if np.isfinite(columns.get("statistic", np.nan)).any():
        return columns["statistic"], f"|{summary.test}|"
    if summary._spreads is None:
        return columns["estimate"], "|estimate|"
    effects = columns["estimate"].reshape(-1, len(summary.terms)) * summary._spreads
    return effects.ravel(), "effect of one standard deviation"


def _cells(name: str, values: Array) -> list[str]:
    if name == "p_value":
        return list(map(_p_value, values.tolist()))
    if name == "statistic":
        return [f"{value:.2f}" if abs(value) < 1e6 else number(value, 3) for value in values.tolist()]
    return on_the_point([number(value, 5 if name == "estimate" else 4) for value in values.tolist()])


def _p_value(p: Any) -> str:
    if p is None or np.isnan(p):
        return ""
    return "<1e-16" if p < 1e-16 else f"{p:.1e}" if p < 1e-4 else f"{p:.4f}"


def _measure(value: float) -> str:
    """People compare these by their differences, so large ones keep their decimals."""
    return f"{value:,.2f}" if 100 <= abs(value) < 1e7 else number(value)


def _fit(summary: "Summary") -> list[str]:
    """One line for each measure, with a column for each target."""
    is_linear, freedom, terms = summary.test == "t", summary.df_residual, summary.df_model
    on = "" if freedom is None else f"on {counted(round(freedom), 'degree')} of freedom"
    against = "" if terms is None else f"on {counted(terms, 'term')}"
    measures = [
        ("deviance", summary.deviance, on),
        ("null deviance", summary.null_deviance, ""),
        ("residual variance" if is_linear else "Pearson dispersion", summary.dispersion, ""),
        ("log-likelihood", summary.log_likelihood, ""),
        ("AIC", summary.aic, ""),
        ("BIC", summary.bic, ""),
        ("F" if is_linear else "likelihood ratio", summary.model_statistic, against),
    ]
    given = [
        (name, np.atleast_1d(value).tolist(), remark) for name, value, remark in measures if value is not None
    ]
    if not given:
        return []
    names, values, remarks = map(list, zip(*given, strict=True))
    if summary.model_statistic is not None:
        chances = map(_p_value, np.atleast_1d(summary.model_p_value).tolist())
        remarks[-1] += "".join(f", p {p.replace('<', '< ') if '<' in p else f'= {p}'}" for p in chances)
    targets = list(zip(*values, strict=True))
    cells = [(f"target {k}", on_the_point(list(map(_measure, own)))) for k, own in enumerate(targets)]
    if len(cells) == 1:
        cells = [("", cells[0][1])]
    return table([("", names), *cells, ("", remarks)], (0, len(cells) + 1))[len(cells) == 1 :]


def _metrics(summary: "Summary") -> list[str]:
    if not summary.metrics:
        return []
    cells = [("", [_METRICS.get(name, name.replace("_", " ")) for name in summary.metrics])]
    for heading, metrics in (("fitted", summary.metrics), ("held out", summary.holdout)):
        if metrics is not None:
            texts = [", ".join(map(number, np.atleast_1d(value).tolist())) for value in metrics.values()]
            cells.append((heading, texts))
    return table(cells)
