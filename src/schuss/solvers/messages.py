"""The verdicts, in plain words."""

from schuss.solvers.driver import Verdict

AT_OPTIMUM = Verdict("converged", "The fit reached the optimum.")

SEPARATED = Verdict(
    "separable",
    "The classes are separable, so the loss has no finite optimum. These coefficients separate them, but "
    "their size is arbitrary. Set l2 (say 0.001) for a model with a definite answer.",
)

PARTLY_SEPARATED = Verdict(
    "separable",
    "Some rows are separable: a term predicts their outcome perfectly, so its coefficient has no finite "
    "optimum and its size is arbitrary. Set l2 (say 0.001), or pool the rare level behind it.",
)

PARTIAL = Verdict(
    "max_epochs", "partial_fit ran one epoch over its rows. It does not test how near the optimum is."
)

_EASIER = 'Leave learning_rate=None, or use optimizer="auto", to have the steps chosen for you.'


def _count(epochs: int) -> str:
    return "1 epoch" if epochs == 1 else f"{epochs:,} epochs"


def _distance(gap: float | None) -> str:
    if gap is None:
        return ""
    if gap > 10:
        return f" It is {gap + 1:.3g} times the least possible."
    return f" It is {100 * gap:.2g}% above the least possible."


def stalled(gap: float) -> Verdict:
    """Newton's method could not go on."""
    return Verdict(
        "max_epochs",
        f"No step lowers the loss any more.{_distance(gap)} The columns are too nearly collinear for "
        "double precision: set l2, or drop some.",
    )


def out_of_steps(epochs: int, gap: float) -> Verdict:
    """Newton's method was stopped."""
    return Verdict(
        "max_epochs", f"The loss was still falling after {_count(epochs)}.{_distance(gap)} Raise max_epochs."
    )


def near_optimum(epochs: int, tol: float) -> Verdict:
    """A rule came within `tol`."""
    return Verdict(
        "converged", f"After {_count(epochs)} the loss is within {100 * tol:g}% of the least possible."
    )


def still_falling(epochs: int, gap: float | None, limit: str, rate_given: bool) -> Verdict:
    """A rule was stopped by the parameter named `limit`."""
    advice = (
        f"Raise {limit} or learning_rate. {_EASIER}"
        if rate_given
        else f'Raise {limit}, or use optimizer="auto".'
    )
    state = "had not been tested against its optimum" if gap is None else "was still falling"
    return Verdict("max_epochs", f"After {_count(epochs)} the loss {state}.{_distance(gap)} {advice}")


def oscillating(gap: float | None, rate: float, smaller: float) -> Verdict:
    """A rule bounces."""
    return Verdict(
        "oscillating",
        f"The loss bounces and no longer falls.{_distance(gap)} learning_rate={rate:g} is too large: "
        f'try learning_rate={smaller:g}, or schedule="plateau". {_EASIER}',
    )


def diverged(epoch: int, rate: float, smaller: float) -> Verdict:
    """A rule blew up."""
    return Verdict(
        "diverged",
        f"The loss blew up by epoch {epoch}: learning_rate={rate:g} is too large for this data. "
        f"Try learning_rate={smaller:g}. {_EASIER}",
    )
