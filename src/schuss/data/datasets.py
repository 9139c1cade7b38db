"""What a fit learns of its input, and the rows that it is handed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from schuss.aliases import Array
from schuss.data.sources import Source


@dataclass(frozen=True)
class Schema:
    """What a fit learns of its input, and what later input must follow."""

    features: int  # columns of the user's X, before any encoding
    encoding: Any = None  # how a table's columns become terms; None for an array
    classes: Array | None = None
    flat_target: bool = True  # y was a vector, not a matrix
    target: str | None = None  # the columns that a scan named; later tables must bring the exposure too
    exposure: str | None = None


@dataclass(frozen=True)
class Dataset:
    """Rows for a solver, and how they were read."""

    source: Source
    schema: Schema
    notes: Sequence[str] = ()  # the decisions on these rows; after a fit they are the encoding's too


def check_features(columns: int, schema: Schema) -> None:
    """Refuse a matrix of another width than the model's."""
    if columns != schema.features:
        raise ValueError(
            f"X has {columns} features, but the model is expecting {schema.features} features as input."
        )
