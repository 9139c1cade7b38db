"""The base of losses and rules: small classes whose methods run on arrays and inside kernels alike."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self, dataclass_transform


@dataclass_transform(frozen_default=True)
class Formula:
    """A frozen set of numeric settings with plain arithmetic methods.

    A subclass lists its settings as annotated fields, as a dataclass does. Kernels compile the methods
    that they call, where each setting reads as a float.
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclass(frozen=True)(cls)

    @classmethod
    def setting_names(cls) -> list[str]:
        """The names of the fields, in order."""
        return [field.name for field in fields(cls)]  # type: ignore[arg-type]

    @property
    def settings(self) -> dict[str, Any]:
        """The fields by name."""
        return {name: getattr(self, name) for name in self.setting_names()}

    @cached_property
    def numbers(self) -> tuple[float, ...]:
        """The settings as a kernel receives them; the last keeps the tuple from being empty."""
        return (*map(float, self.settings.values()), 0.0)

    @classmethod
    def kinds(cls) -> dict[str, type[Self]]:
        """Every class below this one, by its name in lower case. Schuss's own take precedence."""
        last_wins = sorted(cls._descendants(), key=lambda kind: kind.built_in())
        return {kind.__name__.lower(): kind for kind in last_wins}

    @classmethod
    def _descendants(cls) -> list[type[Self]]:
        return [below for kind in cls.__subclasses__() for below in (kind, *kind._descendants())]

    @classmethod
    def built_in(cls) -> bool:
        """Whether the class is part of Schuss."""
        return cls.__module__.startswith("schuss.")
