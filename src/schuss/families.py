"""The estimators by family name, found by themselves: `PoissonRegression` is "poisson"."""

from collections.abc import Iterator

from schuss import estimators
from schuss.fitting import LinearModel


def family_of(kind: type) -> str:
    """The class's name in lower case, without "regression"."""
    return kind.__name__.lower().removesuffix("regression") or "regression"


def families() -> dict[str, type[LinearModel]]:
    """Every estimator that is defined by now and has a loss. Schuss's own take precedence."""
    kinds = [kind for kind in _below(LinearModel) if hasattr(kind, "_loss_kind")]
    last_wins = sorted(kinds, key=lambda kind: kind.__module__ == estimators.__name__)
    return {family_of(kind): kind for kind in last_wins}


def _below(kind: type[LinearModel]) -> Iterator[type[LinearModel]]:
    for child in kind.__subclasses__():
        yield child
        yield from _below(child)
