"""What a fit did, epoch by epoch, and how it ended."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np

from schuss.aliases import Array

Status = Literal["converged", "early_stopped", "max_epochs", "oscillating", "separable", "diverged"]

# Coefficients are recorded only for models of at most this many.
MOST_RECORDED_COEFFICIENTS = 128


class _Stack:
    """Arrays that count as one, joined along their first axis only when they are read."""

    def __init__(self) -> None:
        self._parts: list[Array] = []
        self._length = 0

    def extend(self, values: Any) -> None:
        if len(values):
            self._parts.append(np.asarray(values))
            self._length += len(values)

    def __len__(self) -> int:
        return self._length

    def __eq__(self, other: object) -> bool:
        return np.array_equal(self, np.asarray(other), equal_nan=True)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.concatenate(self._parts or [np.empty(0)], dtype=dtype)


class History:
    """One entry for each epoch, taken on all training rows after that epoch.

    `status` says how the fit ended, and `message` says it in plain words, with what to try.
    `start_loss` is the objective where the fit began, and `start` the coefficients there, if they
    are recorded.
    """

    SERIES = ("loss", "score", "seconds", "validation_loss", "learning_rate", "coefficients")

    def __init__(self, status: Status = "max_epochs", message: str = "", start_loss: float = np.nan) -> None:
        self.status, self.message, self.start_loss = status, message, start_loss
        self.start: Array | None = None
        self.series: dict[str, Any] = {name: [] for name in self.SERIES} | {"coefficients": _Stack()}

    def extend(self, **series: Iterable[Any]) -> None:
        """Add epochs to the named series."""
        for name, values in series.items():
            self.series[name].extend(values)

    def continue_with(self, later: "History") -> None:
        """Add a later run's epochs, and take on its ending."""
        elapsed = self.series["seconds"][-1] if len(self) else 0.0
        self.extend(**later.series | {"seconds": [elapsed + s for s in later.series["seconds"]]})
        self.status, self.message = later.status, later.message

    @property
    def loss(self) -> Array:
        """The objective, penalty included. With several targets, the sum of theirs."""
        return np.array(self.series["loss"])

    @property
    def score(self) -> Array:
        """What the estimator's `score` would give."""
        return np.array(self.series["score"])

    @property
    def seconds(self) -> Array:
        """Time since the fit began, less that of testing it against the optimum.

        Epochs that ran in one compiled call share its time evenly.
        """
        return np.array(self.series["seconds"])

    @property
    def validation_loss(self) -> Array:
        """The mean loss on the validation rows, without the penalty. Empty if there were none."""
        return np.array(self.series["validation_loss"])

    @property
    def learning_rate(self) -> Array:
        """The rate in each epoch. Empty for `"auto"`, which has none."""
        return np.array(self.series["learning_rate"])

    @property
    def coefficients(self) -> Array:
        """(epochs, outputs, terms + 1), intercept last. Empty for a model of over 128 coefficients."""
        return np.array(self.series["coefficients"])

    def to_frame(self) -> Any:
        """A pandas DataFrame with one row for each epoch, counted from 1."""
        import pandas as pd

        columns = {
            name: self.series[name] for name in self.SERIES[:-1] if len(self.series[name]) == len(self)
        }
        return pd.DataFrame(columns, index=pd.RangeIndex(1, len(self) + 1, name="epoch"))

    def __len__(self) -> int:
        return len(self.series["loss"])

    def __repr__(self) -> str:
        return f"<History of {len(self)} epochs, {self.status}: {self.message}>"
