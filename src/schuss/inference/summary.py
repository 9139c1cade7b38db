"""The result of `model.summary`: as attributes, a data frame, JSON values and text."""

import html
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from schuss.aliases import Array
from schuss.inference.text import MOST_SHOWN, as_text

COLUMNS = ("estimate", "std_error", "robust_std_error", "statistic", "p_value", "ci_low", "ci_high")


@dataclass(repr=False, eq=False)
class Summary:
    """A fitted model's coefficients with their uncertainty, and how well it fits. Print it, or read `table`.

    What would mislead is NaN in the table and None elsewhere, and `notes` say why. With several targets,
    each measure of fit is a list with one entry for each.
    """

    family: str
    target: str | None
    classes: list[Any] | None
    status: str
    message: str
    method: str
    epochs: int
    terms: Sequence[str]
    # The class or target of each run of `terms` in the columns, if there are several.
    outputs: list[Any] | None
    columns: dict[str, Array]
    rows: int | None = None
    loss: float | None = None
    # `statistic` is "z" or "t". It, the p-values and the intervals use the robust errors if `robust`.
    test: str = "z"
    robust: bool = False
    level: float = 0.95
    df_model: int | None = None
    df_residual: float | None = None
    deviance: Any = None
    null_deviance: Any = None
    log_likelihood: Any = None
    aic: Any = None
    bic: Any = None
    dispersion: Any = None
    # The test of all terms against the null model: F with "t", and the likelihood ratio with "z".
    model_statistic: Any = None
    model_p_value: Any = None
    metrics: dict[str, Any] = field(default_factory=dict)
    holdout: dict[str, Any] | None = None
    collinear: list[list[str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    _covariance: Callable[[], Array] | None = None
    _spreads: Array | None = None  # each term's standard deviation, if the table is long and has no tests

    @property
    def output_kind(self) -> str:
        """What `outputs` are: "class" or "target"."""
        return "target" if self.classes is None else "class"

    def _column(self, name: str) -> Array:
        return self.columns.get(name, np.full(len(self.columns["estimate"]), np.nan))

    @property
    def table(self) -> Any:
        """A pandas DataFrame with one row for each coefficient, by term or by (output, term)."""
        import pandas as pd

        index = (
            pd.Index(list(self.terms), name="term")
            if self.outputs is None
            else pd.MultiIndex.from_product(
                [self.outputs, list(self.terms)], names=[self.output_kind, "term"]
            )
        )
        return pd.DataFrame({name: self._column(name) for name in COLUMNS}, index)

    def covariance(self) -> Array:
        """The covariances of the table's rows, robust if the tests are. Between targets they are NaN."""
        if self._covariance is None:
            raise ValueError(" ".join(["This summary has no standard errors.", *self.notes[-1:]]))
        return self._covariance()

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, with None for what is not given."""
        hidden = {"terms", "outputs", "columns", "_covariance", "_spreads"}
        plain = {f.name: _plain(getattr(self, f.name)) for f in fields(self) if f.name not in hidden}
        columns: dict[str, list[Any]] = {"term": list(self.terms) * len(self.outputs or [None])}
        if self.outputs is not None:
            columns[self.output_kind] = [
                output for output in _plain(self.outputs) for _ in range(len(self.terms))
            ]
        for name in COLUMNS:
            values = self._column(name)
            columns[name] = np.where(np.isfinite(values), values, np.array(None)).tolist()
        rows = zip(*columns.values(), strict=True)
        return plain | {"coefficients": [dict(zip(columns, row, strict=True)) for row in rows]}

    def to_text(self, most_terms: int | None = MOST_SHOWN) -> str:
        """The table and the measures of fit. Of a longer table, only the most notable rows are shown."""
        return as_text(self, most_terms)

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.to_text())}</pre>"


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)
