"""Checks on the estimators' parameters, with errors that name the parameter."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from schuss.rules import Rule, as_rule
from schuss.schedules import check_schedule

_WHOLE = (int, Integral)  # the plain type first, since it is far quicker to test
_NUMBER = (float, int, Real)


def check_positive(name: str, value: Any, *, whole: bool = False, optional: bool = False) -> None:
    """Refuse anything but a finite number above zero."""
    if value is None and optional:
        return
    kinds: Any = _WHOLE if whole else _NUMBER
    if isinstance(value, bool) or not isinstance(value, kinds) or not 0 < value < np.inf:
        wanted = "a whole number of at least 1" if whole else "a number above 0"
        raise ValueError(f"{name} must be {wanted}{', or None' * optional}, not {value!r}.")


def is_auto(value: Any) -> bool:
    """Whether a parameter is the word "auto"."""
    return isinstance(value, str) and value.lower() == "auto"


def check_parameters(model: Any) -> None:
    """Refuse an estimator's bad parameter. The penalties' sizes are checked once the data is known."""
    if not is_auto(model.optimizer):
        as_rule(model.optimizer)
    check_positive("learning_rate", model.learning_rate, optional=True)
    check_schedule(model.schedule)
    check_positive("batch_size", model.batch_size, whole=True)
    check_positive("max_epochs", model.max_epochs, whole=True, optional=True)
    check_positive("max_updates", model.max_updates, whole=True, optional=True)
    if not is_auto(model.tol):
        check_positive("tol", model.tol, optional=True)
    for name in ("fit_intercept", "shuffle", "warm_start"):
        if not isinstance(getattr(model, name), (bool, np.bool_)):
            raise ValueError(f"{name} must be True or False, not {getattr(model, name)!r}.")
    if model.n_jobs is not None and (not isinstance(model.n_jobs, _WHOLE) or model.n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {model.n_jobs!r}.")


def rule_for(optimizer: Any) -> Rule:
    """The rule that steps through chunks: `"auto"` cannot, and hands them to Adam."""
    return as_rule("adam" if is_auto(optimizer) else optimizer)


def seed_from(random_state: Any) -> int:
    """A whole-number seed: the one given, or one drawn from a generator (NumPy's global one for None)."""
    if isinstance(random_state, _WHOLE) and random_state >= 0:  # type: ignore[operator]
        return int(random_state) % 2**61
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int((random_state or np.random).randint(2**31 - 1))
    raise ValueError(
        f"random_state must be a whole number from 0, a generator or None, not {random_state!r}."
    )
