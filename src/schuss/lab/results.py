"""What `compare` returns."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from schuss.aliases import Array
from schuss.data.datasets import Dataset
from schuss.data.notes import counted
from schuss.fitting import LinearModel
from schuss.lab.grid import Plan, distinct, loss_of, spelled

MOST_DRAWN_ROWS = 2000
TROUBLED = ("diverged", "oscillating")
TEXT_COLUMNS = ("model", "optimizer", "schedule", "status")
_FORMATS = {
    "epochs": ",.0f",
    "epochs_to_near": ",.0f",
    "score": ".4f",
    "validation_score": ".4f",
    "validation_std": ".2g",
    "gap": ".2g",
    "seconds": ".4f",
    "seconds_to_near": ".4f",
}


@dataclass(frozen=True)
class Outcome:
    """A finished run, with the least value of its objective and the value that counts as near it."""

    plan: Plan
    optimum: float
    near: float
    held_out: Array  # the loss and score on each fold

    def figures(self) -> dict[str, Any]:
        """Its row of the table, after the settings."""
        history = self.plan.model.history_
        losses, seconds, sound = history.loss, history.seconds, history.status != "diverged"
        loss, near = losses[-1] if sound else np.inf, np.flatnonzero(losses <= self.near)
        row = {"status": history.status, "loss": loss, "score": history.score[-1] if sound else np.nan}
        if len(self.held_out):
            row["validation_loss"], row["validation_score"] = self.held_out.mean(axis=0)
        if len(self.held_out) > 1:
            finite = np.isfinite(row["validation_loss"])
            with np.errstate(over="ignore"):
                row["validation_std"] = self.held_out[:, 0].std(ddof=1) if finite else np.nan
        return row | {
            "epochs": len(losses),
            "seconds": seconds[-1],
            "gap": loss - self.optimum,
            "epochs_to_near": near[0] + 1.0 if len(near) else np.nan,
            "seconds_to_near": seconds[near[0]] if len(near) else np.nan,
        }


class Comparison:
    """The runs of `compare`, in grid order. Print it, or show it in a notebook, to see the table.

    Attributes
    ----------
    table : pandas.DataFrame
        A row for each run: its settings, `status`, `loss`, `score`, `epochs`, `seconds`, the `gap` from its
        loss down to the least possible, `epochs_to_near` and `seconds_to_near` (within 1% of that least
        loss), and `message`. With held-out rows it has `validation_loss` and `validation_score`, and with
        folds `validation_std`.
    models, labels, optima : lists
        Each run's estimator, name and least possible loss. A diverged one has `history_`, and is not fitted.
    notes : list of str
        What was decided about a table's columns and rows.
    """

    def __init__(
        self, outcomes: list[Outcome], varied: list[str], held_out: str | None, rows: int, sample: Dataset
    ) -> None:
        self._outcomes, self._varied, self._held_out = outcomes, varied, held_out
        self._rows, self._sample = rows, sample
        self._figures = [outcome.figures() for outcome in outcomes]
        self.models = [outcome.plan.model for outcome in outcomes]
        self.labels = distinct([outcome.plan.label for outcome in outcomes])
        self.optima = [outcome.optimum for outcome in outcomes]
        self.notes = list(sample.notes)

    def _column(self, name: str) -> list[Any]:
        if name in self._figures[0]:
            return [figures[name] for figures in self._figures]
        return [outcome.plan.settings[name] for outcome in self._outcomes]

    @cached_property
    def table(self) -> Any:
        """A pandas DataFrame with a row for each run."""
        import pandas as pd

        columns: dict[str, Any] = {}
        for name in (*self._outcomes[0].plan.settings, *self._figures[0]):
            values = self._column(name)
            mixed = any(value is None for value in values)  # pandas would turn None into NaN
            columns[name] = pd.Series(values, dtype=object) if mixed else values
        return pd.DataFrame(columns | {"message": [model.history_.message for model in self.models]})

    @property
    def _criterion(self) -> str:
        return "validation_loss" if self._held_out else "loss"

    @cached_property
    def _unranked(self) -> str:
        """Why no run is best, if none is."""
        if len(set(map(loss_of, self.models))) > 1:
            return "These models minimise different losses, so none is ranked best. Compare their scores."
        if not any(
            figures["status"] != "diverged" and figures[self._criterion] < np.inf for figures in self._figures
        ):
            return "Every run diverged, so none is best. Try smaller learning rates."
        return ""

    @cached_property
    def best_index(self) -> int | None:
        """The row with the least held-out loss, or with no held-out rows the least loss. None if none has."""
        sound = np.isfinite(self._column("loss"))
        return (
            None if self._unranked else int(np.where(sound, self._column(self._criterion), np.inf).argmin())
        )

    @property
    def best(self) -> LinearModel:
        """The model in the row `best_index`, fitted on all rows."""
        if self.best_index is None:
            raise ValueError(self._unranked)
        return self.models[self.best_index]

    @property
    def finding(self) -> str:
        """The result in a sentence or two."""
        if (best := self.best_index) is None:
            return self._unranked
        kind = {"cv": "cross-validated loss", "validation": "validation loss", None: "loss"}[self._held_out]
        text = f"Least {kind}: {self.labels[best]}, at {self._figures[best][self._criterion]:.6g}."
        if self._held_out or len(self) == 1:
            return text
        if len(set(self.optima)) > 1:
            return f"{text} These runs minimise different objectives: choose among them on held-out rows."
        stayed = np.array(self._column("loss")) <= self._outcomes[0].near
        if not stayed.any():
            return f"{text} No run ended near the optimum, {self.optima[0]:.6g}."
        seconds = np.where(stayed, self._column("seconds_to_near"), np.nan)
        first = int(np.nanargmin(seconds))
        epochs = counted(int(self._figures[first]["epochs_to_near"]), "epoch")
        return f"{text} Soonest near the optimum: {self.labels[first]}, after {epochs}."

    @property
    def diagnoses(self) -> list[tuple[str, str]]:
        """The label and the message of each run that did not converge."""
        found = []
        for label, outcome in zip(self.labels, self._outcomes, strict=True):
            history, blown = outcome.plan.model.history_, int(np.isinf(outcome.held_out[:, 0]).sum())
            if history.status != "converged":
                found.append((label, history.message))
            if blown and history.status != "diverged":
                found.append((label, f"The held-out loss blew up in {counted(blown, 'fold')}."))
        return found

    def _cells(self) -> dict[str, list[str]]:
        """The table as text, by column."""
        settings = {name: list(map(spelled, self._column(name))) for name in self._outcomes[0].plan.settings}
        return settings | {name: [_cell(name, v) for v in self._column(name)] for name in self._figures[0]}

    def plot(self) -> Any:
        """A matplotlib Figure with the plots that suit these runs. `schuss.plot` draws each by itself."""
        from schuss.lab.report import overview

        return overview(self)

    def save(self, path: str | os.PathLike[str], title: str = "Comparison") -> None:
        """Write one HTML file with the table, the plots and the diagnoses. It opens offline."""
        from schuss.lab.report import section_of, write_report

        write_report(path, title, [section_of(self)])

    def __len__(self) -> int:
        return len(self.models)

    def __repr__(self) -> str:
        columns = [["", "", *("*" if number == self.best_index else "" for number in range(len(self)))]]
        for name, cells in self._cells().items():
            above, _, below = name.partition("_") if "_" in name else ("", "", name)
            lines = [above, below.replace("_", " "), *cells]
            align = str.ljust if name in TEXT_COLUMNS else str.rjust
            columns.append([align(line, max(map(len, lines))) for line in lines])
        return "\n".join(f"{mark:1} {'  '.join(row)}".rstrip() for mark, *row in zip(*columns, strict=True))

    def _repr_html_(self) -> str:
        from schuss.lab.page import table_html

        return table_html(self)


def _cell(name: str, value: Any) -> str:
    if isinstance(value, str):
        return value
    return "-" if np.isnan(value) else format(value, _FORMATS.get(name, ".6g"))
