"""One target's standard errors, and the reasons to withhold them."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from schuss.aliases import Array
from schuss.data.notes import listed
from schuss.inference.covariance import Covariance

# Tests are given only if every coefficient is within this many standard errors of the optimum.
_FARTHEST = 0.1
_NEARLY_COLLINEAR = 1e7
_MOST_SETS = 20
SEPARABLE = "No standard errors or p-values: the classes are separable, so no finite estimates exist."


@dataclass
class Errors:
    """Standard errors for each coefficient, NaN where they would mislead, with notes that say why.

    `factors` turn the inverse Hessian and the sandwich into covariances. A classical factor of None says
    that the model gives no likelihood to trust, so that the robust errors stand for both.
    """

    covariance: Covariance
    factors: tuple[float | None, float]
    names: list[str]
    notes: list[str] = field(default_factory=list)
    at_optimum: bool = True
    testable: bool = True

    def __post_init__(self) -> None:
        inverse, sandwich = self.covariance.variances()
        classical, robust = self.factors
        self.robust = np.sqrt(robust * sandwich)
        self.classical = self.robust.copy() if classical is None else np.sqrt(classical * inverse)
        self._withhold(~self.covariance.determined)

    def _withhold(self, where: Array | slice) -> None:
        self.classical[where] = self.robust[where] = np.nan

    def _named(self, where: Array) -> str:
        return _by_column([self.names[term] for term in np.unique(np.flatnonzero(where) % len(self.names))])

    def check(self, theta: Array, gradient: Array, may_recede: bool) -> None:
        """Withhold the errors of coefficients that are not at a finite optimum of these rows."""
        step = np.abs(self.covariance.step(gradient))
        # On the way to infinity Newton's steps keep their length, while the curvature dies away.
        receding = may_recede & (self.classical > 10 * self.robust) & (step > 1e-3 * np.abs(theta.ravel()))
        far = (step > _FARTHEST * self.classical) & ~receding
        if far.any():
            self.at_optimum = False
            self.notes.append(
                "No standard errors or p-values: the coefficients are up to "
                f"{np.max(step[far] / self.classical[far].clip(1e-300)):.2g} standard errors from the "
                'optimum of these rows. Fit them with optimizer="auto".'
            )
            return self._withhold(slice(None))
        if receding.any():
            self.notes.append(
                f"No standard errors for {self._named(receding)}: some rows are predicted perfectly, so "
                "there is no finite estimate. Pool the rare levels, or set l2."
            )
            self._withhold(receding)
        inflated = (self.covariance.inflation > _NEARLY_COLLINEAR) & ~np.isnan(self.classical)
        inflated[len(self.names) - 1 :: len(self.names)] = False
        if inflated.any():
            self.notes.append(
                f"Nearly collinear, so each one's own effect is uncertain: {self._named(inflated)}."
            )

    def explain_flat(self, collinear: list[list[int]]) -> None:
        """Name the terms along which the loss is flat here, though they are not collinear."""
        flat = ~self.covariance.determined
        flat[[term for terms in collinear for term in terms]] = False
        if self.at_optimum and flat.any():
            self.notes.append(
                f"No standard errors for {self._named(flat)}: a range of estimates fits equally well."
            )

    def matrix(self, robust: bool) -> Array:
        """The covariances that go with the standard errors."""
        classical, sandwich = self.factors
        if robust or classical is None:
            matrix = sandwich * self.covariance.matrix(True)
        else:
            matrix = classical * self.covariance.matrix(False)
        matrix[np.isnan(self.classical)] = matrix[:, np.isnan(self.classical)] = np.nan
        return matrix


def _by_column(terms: list[str]) -> str:
    """A short list in which one column's many levels, as 'town=…', cannot crowd out the other columns."""
    columns = [term.partition("=")[0] for term in terms]
    levels = Counter(columns)
    names = (
        f"{column}=..." if levels[column] > 4 else term for term, column in zip(terms, columns, strict=True)
    )
    return listed(dict.fromkeys(names))


def collinear_notes(sets: list[list[str]]) -> list[str]:
    """What to say of these sets of terms."""
    empty, joint = (
        [terms[0] for terms in sets if len(terms) == 1],
        [terms for terms in sets if len(terms) > 1],
    )
    notes = [f"Zero in every row, and so with no estimate: {_by_column(empty)}."] if empty else []
    notes += [f"Collinear: {_by_column(terms)}." for terms in joint[:_MOST_SETS]]
    if len(joint) > _MOST_SETS:
        notes.append(f"{len(joint) - _MOST_SETS:,} more sets of terms are collinear.")
    if joint:
        notes[-1] += (
            " The rows cannot tell such terms' effects apart, so they have no standard errors. "
            "The other terms and the predictions are not affected."
        )
    return notes
