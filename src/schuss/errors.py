"""Schuss's own exceptions. Bad input is a plain ValueError."""

from typing import Any


class DivergenceError(ArithmeticError):
    """The loss blew up. `history` holds the epochs up to then."""

    def __init__(self, message: str, history: Any = None) -> None:
        super().__init__(message)
        self.history = history
