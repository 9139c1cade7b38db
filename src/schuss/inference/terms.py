"""The names of a summary's rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from schuss.fitting import LinearModel

_MOST_LISTED = 100_000


@dataclass(frozen=True)
class _Numbered(Sequence[str]):
    """The names of very many numbered terms, made when asked for. As a list they outweigh the model."""

    first: list[str]
    prefix: str
    numbers: range

    def __len__(self) -> int:
        return len(self.first) + len(self.numbers)

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, slice):
            return [self[each] for each in range(len(self))[place]]
        place = range(len(self))[place] - len(self.first)
        return self.first[place] if place < 0 else f"{self.prefix}{self.numbers[place]}"

    def __iter__(self) -> Iterator[str]:
        yield from self.first
        yield from (f"{self.prefix}{number}" for number in self.numbers)


def table_terms(model: LinearModel) -> Sequence[str]:
    """The intercept, if the model has one, and then its terms."""
    schema, first = model._fitted_schema, ["intercept"] * bool(model.fit_intercept)
    prefix, numbers = ("", schema.encoding.indices) if schema.encoding else ("x", range(schema.features))
    if numbers is not None and len(numbers) > _MOST_LISTED:
        return _Numbered(first, prefix, numbers)
    return first + [f"{term} (the column)" if term in first else term for term in model.terms_]
