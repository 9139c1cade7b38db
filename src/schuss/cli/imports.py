"""Modules that the libraries import as they load, and that a command seldom uses.

scikit-learn's base class alone brings in SciPy's distributions, which take longer than a small fit.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

_SELDOM_USED = ("numpy.f2py", "numpy.testing", "scipy.special", "scipy.stats")


class _Deferred(ModuleType):
    """Stands for a module, which is imported when anything is first asked of it."""

    __file__ = None  # `inspect` asks every module for it

    def __getattr__(self, name: str) -> Any:
        if sys.modules.get(self.__name__) is self:
            sys.modules.pop(self.__name__, None)
        return getattr(import_module(self.__name__), name)


def defer_unused() -> None:
    """Make importing these modules free until they are used. This is only for a process of Schuss's own."""
    for name in _SELDOM_USED:
        package, _, own_name = name.rpartition(".")
        parent = import_module(package)
        if name not in sys.modules:
            sys.modules[name] = _Deferred(name)
            setattr(parent, own_name, sys.modules[name])
