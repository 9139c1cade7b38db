"""Schedules: the factor on the learning rate in each epoch, counted from 0."""

from collections.abc import Callable
from typing import Any

import numpy as np

from schuss.aliases import Array

# "plateau" follows the loss and not the epoch, so `solvers.rates` applies it.
_NAMED: dict[str, Callable[[Array, int], Array]] = {
    "constant": lambda epochs, total: np.ones(len(epochs)),
    "inverse": lambda epochs, total: 1 / (1 + epochs),
    "cosine": lambda epochs, total: (1 + np.cos(np.pi * np.minimum(epochs / total, 1))) / 2,
    "plateau": lambda epochs, total: np.ones(len(epochs)),
}


def check_schedule(schedule: Any) -> None:
    """Refuse anything but None, a known name or a function."""
    if not (schedule is None or callable(schedule) or (isinstance(schedule, str) and schedule in _NAMED)):
        raise ValueError(
            f"Unknown schedule {schedule!r}. Choose {', '.join(map(repr, _NAMED))}, or a function from "
            "the epoch to a factor on the learning rate."
        )


def factors(schedule: Any, first: int, count: int, total: int) -> Array:
    """The factors of `count` epochs from the `first`, in a run of `total` epochs."""
    if not callable(schedule):
        return _NAMED[schedule or "constant"](np.arange(first, first + count), total)
    values = np.array([schedule(epoch) for epoch in range(first, first + count)], dtype=float)
    valid = np.isfinite(values) & (values >= 0)
    if not valid.all():
        place = int(valid.argmin())
        raise ValueError(f"schedule gave {values[place]} for epoch {first + place}; it must be at least 0.")
    return values
