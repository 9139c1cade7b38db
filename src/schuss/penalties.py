"""The penalty l2/2 · ‖w‖² + l1 · ‖w‖₁, on coefficients without their intercept."""

from typing import Any

import numpy as np

from schuss.aliases import Array, Real
from schuss.elementary import choose


def shrink(w: Real, threshold: Real) -> Real:
    """The proximal step of L1: move w toward zero by `threshold`, and stop there."""
    return choose(abs(w) <= threshold, 0.0, w - np.copysign(threshold, w))


def charge(w: Real, l2: Real, l1: Real) -> Real:
    """The penalty on one coefficient."""
    return 0.5 * l2 * w * w + l1 * abs(w)


class Penalty:
    """Each strength is a float, or an array with one for each feature."""

    def __init__(self, l2: Any = 0.0, l1: Any = 0.0) -> None:
        self.l2, self.l1 = l2, l1
        self.has_l2, self.has_l1 = isinstance(l2, np.ndarray) or l2 > 0, isinstance(l1, np.ndarray) or l1 > 0
        self.absent = not (self.has_l1 or self.has_l2)

    @classmethod
    def checked(cls, l2: Any, l1: Any, features: int) -> "Penalty":
        """The penalty with the user's strengths."""
        return cls(_strength(l2, "l2", features), _strength(l1, "l1", features))

    @property
    def total(self) -> bool:
        """Whether every coefficient is penalised, so that none can grow without end."""
        strength = self.l1 + self.l2
        return bool(strength.all() if isinstance(strength, np.ndarray) else strength)

    def value(self, w: Array) -> Any:
        """The penalty on each row of w."""
        return 0.0 if self.absent else np.sum(charge(w, self.l2, self.l1), axis=-1)

    def steepest(self, w: Array, gradient: Array) -> Array:
        """The smallest subgradient at w, given the smooth part's gradient. It is zero at the optimum."""
        return np.where(w == 0, shrink(gradient, self.l1), gradient + self.l1 * np.sign(w))

    def with_intercept(self, features: int) -> "Penalty":
        """The same penalty for coefficients that end in their intercept."""
        both = np.zeros((2, features + 1))
        both[0, :-1], both[1, :-1] = self.l2, self.l1
        return Penalty(both[0] if self.has_l2 else 0.0, both[1] if self.has_l1 else 0.0)

    def on(self, columns: Array) -> "Penalty":
        """The penalty of these features alone."""
        return Penalty(*(s[columns] if isinstance(s, np.ndarray) else s for s in (self.l2, self.l1)))


def _strength(given: Any, name: str, features: int) -> Any:
    if type(given) in (float, int) and 0 <= given < np.inf:
        return float(given)
    try:
        strength = np.array(given, dtype=float)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be a number, or one for each feature, not {given!r}.") from None
    if strength.shape not in ((), (features,)):
        raise ValueError(f"{name} has the shape {strength.shape}, but there are {features} features.")
    valid = np.isfinite(strength) & (strength >= 0)
    if not valid.all():
        place = f" for feature {valid.argmin()}" if strength.ndim else ""
        raise ValueError(f"{name} must be finite and at least 0, not {strength[~valid][0]}{place}.")
    return strength if np.ptp(strength) else float(strength.flat[0])
