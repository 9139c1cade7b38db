"""Schuss: fast linear, logistic, softmax and Poisson regression that shows what the optimiser did.

Names load on first use, so that importing the package, and `schuss --help`, cost next to nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from schuss.errors import DivergenceError as DivergenceError
    from schuss.estimators import HuberRegression as HuberRegression
    from schuss.estimators import LinearRegression as LinearRegression
    from schuss.estimators import LogisticRegression as LogisticRegression
    from schuss.estimators import PoissonRegression as PoissonRegression

__version__ = "0.1.0"

_HOMES = {
    "checkpoint": ("Checkpoint",),
    "data.notes": ("DataWarning",),
    "data.scan": ("scan",),
    "errors": ("DivergenceError",),
    "estimators": ("HuberRegression", "LinearRegression", "LogisticRegression", "PoissonRegression"),
    "history": ("History",),
    "lab.comparison": ("compare",),
    "lab.results": ("Comparison",),
    "minimization": ("minimize",),
    "model_file": ("load", "save"),
    "rules": ("GD", "SGD", "AdaGrad", "Adam", "Momentum", "Nesterov", "RMSprop", "Rule"),
}
_MODULES = {"classroom": "classroom", "plot": "lab.plot"}

__all__ = sorted([name for names in _HOMES.values() for name in names] + list(_MODULES))


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"schuss.{_MODULES[name]}")
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = found = getattr(import_module(f"schuss.{home}"), name)
            return found
    raise AttributeError(f"module 'schuss' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
