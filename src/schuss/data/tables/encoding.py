"""How a table's columns become a model's terms. It is learned once, and saved with the model."""

import math
import types
import typing
from collections import Counter
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from schuss.aliases import Array, Matrix
from schuss.data.notes import counted, quoted
from schuss.data.tables.chunks import Chunk
from schuss.data.tables.encoders import NEUTRAL, LevelEncoder, NumberEncoder, Surprises
from schuss.limits import MAX_TERMS


@dataclass(frozen=True)
class Encoding:
    """The columns that a model takes, the terms that it makes of them, and why.

    `names` are the input's columns, those that were left out included. `terms` name the coefficients.
    `notes` are the decisions of the fit as sentences. A LIBSVM file has no table of columns: its names
    and terms are its `indices`.
    """

    columns: list[str]
    encoders: list[NumberEncoder | LevelEncoder]
    notes: list[str] = field(default_factory=list)
    single_precision: bool = False
    indices: range | None = None

    @cached_property
    def names(self) -> list[str]:
        return self.columns if self.indices is None else list(map(str, self.indices))

    @cached_property
    def terms(self) -> list[str]:
        if self.indices is not None:
            return self.names
        return [term for encoder in self.encoders for term in encoder.terms]

    @cached_property
    def used(self) -> list[str]:
        """The columns that prediction needs."""
        return [encoder.name for encoder in self.encoders]

    @cached_property
    def text_columns(self) -> frozenset[str]:
        """The columns whose values are levels."""
        return frozenset(encoder.name for encoder in self.encoders if isinstance(encoder, LevelEncoder))

    @cached_property
    def width(self) -> int:
        """The number of terms."""
        return sum(encoder.width for encoder in self.encoders) if self.indices is None else len(self.indices)

    @cached_property
    def plain(self) -> bool:
        """Whether each column is one term as it stands, so that an array can take the table's place."""
        numbers = all(isinstance(e, NumberEncoder) and not e.indicator for e in self.encoders)
        return numbers and len(self.encoders) == len(self.columns)

    @property
    def sparse(self) -> bool:
        """Whether most terms of a row are zero, so that the matrix is CSR."""
        return self.width > max(32, 4 * len(self.encoders))

    def transform(self, chunk: Chunk) -> tuple[Matrix, Surprises]:
        """The terms of a chunk's rows, and a count of the values that training did not prepare for."""
        surprises: Surprises = Counter()
        if chunk.matrix is not None and self._takes_as_it_is(chunk):
            return chunk.matrix, surprises
        return (self._to_sparse if self.sparse else self._to_dense)(chunk, surprises), surprises

    def _takes_as_it_is(self, chunk: Chunk) -> bool:
        matrix: Any = chunk.matrix
        if not self.plain or list(chunk.columns) != self.used or self._has_dates:
            return False
        with np.errstate(invalid="ignore", over="ignore"):
            return math.isfinite(matrix.sum())

    @cached_property
    def _has_dates(self) -> bool:
        return any(isinstance(e, NumberEncoder) and e.kind == "date" for e in self.encoders)

    def _to_dense(self, chunk: Chunk, surprises: Surprises) -> Array:
        narrow = self.single_precision and all(c[0].itemsize == 4 for c in chunk.columns.values())
        terms = np.empty((self.width, chunk.rows), np.float32 if narrow else np.float64)
        at = 0
        for encoder in self.encoders:
            if isinstance(encoder, NumberEncoder):
                for values in encoder.values(chunk, surprises):
                    terms[at] = values
                    at += 1
                continue
            slots = encoder.places(chunk, surprises)
            own = np.arange(encoder.baseline, len(encoder.counts), dtype=np.int32)
            ones = terms[at : at + len(own)]
            ones[:] = slots == own[:, None]
            if chunk.rows and slots.min() == NEUTRAL:
                shares = np.bincount(*encoder.neutral, minlength=len(encoder.counts))
                ones[:, slots == NEUTRAL] = shares[own, None]
            at += len(own)
        return terms.T

    def _to_sparse(self, chunk: Chunk, surprises: Surprises) -> Matrix:
        places: list[Any] = []
        values: list[Array] = []
        neutral = []
        at = 0
        for encoder in self.encoders:
            if isinstance(encoder, NumberEncoder):
                found = encoder.values(chunk, surprises)
                places += range(at, at + len(found))
                values += found
                at += len(found)
                continue
            slots = encoder.places(chunk, surprises)
            places.append(slots + (at - encoder.baseline))
            values.append(slots >= encoder.baseline)
            if chunk.rows and slots.min() == NEUTRAL:
                neutral.append(self._neutral_rows(encoder, slots == NEUTRAL, at))
            at += encoder.width
        return sum(neutral, _compress(places, values, (chunk.rows, self.width)))

    def _neutral_rows(self, encoder: LevelEncoder, rows: Array, at: int) -> Matrix:
        slots, shares = encoder.neutral
        own = slots >= encoder.baseline
        places, count = (slots[own] + at - encoder.baseline).astype(np.int32), int(rows.sum())
        starts = np.append(0, rows.cumsum() * len(places)).astype(np.int32)
        return sp.csr_array(
            (np.tile(shares[own], count), np.tile(places, count), starts), (len(rows), self.width)
        )

    def to_json(self) -> dict[str, Any]:
        """Plain JSON values, from which `from_json` makes an equal encoding."""
        encoders = [
            {"type": _TYPE_NAMES[type(encoder)]} | {f.name: getattr(encoder, f.name) for f in fields(encoder)}
            for encoder in self.encoders
        ]
        return {
            "columns": self.columns,
            "encoders": encoders,
            "notes": self.notes,
            "single_precision": self.single_precision,
            "indices": None if self.indices is None else [self.indices.start, self.indices.stop],
        }

    @classmethod
    def from_json(cls, saved: Any) -> "Encoding":
        """The encoding that `to_json` wrote. Anything else is a ValueError."""
        kinds = {"columns": list[str], "encoders": list[dict], "notes": list[str], "single_precision": bool}
        _check_fields(saved, kinds | {"indices": list[int] | None})
        encoders, columns, ends = (
            list(map(_load_encoder, saved["encoders"])),
            saved["columns"],
            saved["indices"],
        )
        used = {encoder.name for encoder in encoders}
        _require(len(set(columns)) == len(columns) and len(used) == len(encoders), "a column is listed twice")
        _require(used <= set(columns), "an encoder names an unknown column")
        if ends is not None:
            fits = len(ends) == 2 and ends[0] in (0, 1) and ends[0] < ends[1] <= MAX_TERMS + 1
            _require(fits and not columns, "its indices are out of range")
        indices = None if ends is None else range(*ends)
        encoding = cls(columns, encoders, saved["notes"], saved["single_precision"], indices)
        _require(encoding.width > 0, "it has no terms")
        return encoding


def describe(surprises: Surprises) -> list[str]:
    """Surprises as sentences."""
    return [
        f"Column {quoted(name)} has {counted(rows, 'row')} with {phrase}."
        if name
        else f"{counted(rows, 'value')} {phrase}."
        for (name, phrase), rows in surprises.items()
    ]


def _compress(places: list[Any], values: list[Array], shape: tuple[int, int]) -> Matrix:
    """CSR from entries that each give every row one place and one value, which may be zero."""
    index_type = np.int32 if shape[0] * len(values) < 2**31 else np.int64
    data, indices = (np.empty((len(values), shape[0]), kind) for kind in (np.float64, index_type))
    for entry, (place, value) in enumerate(zip(places, values, strict=True)):
        data[entry], indices[entry] = value, place
    stored = data != 0
    starts = np.zeros(shape[0] + 1, index_type)
    np.cumsum(stored.sum(axis=0, dtype=index_type), out=starts[1:])
    return sp.csr_array((data.T[stored.T], indices.T[stored.T], starts), shape)


_TYPE_NAMES = {NumberEncoder: "number", LevelEncoder: "levels"}


def _load_encoder(saved: dict[str, Any]) -> NumberEncoder | LevelEncoder:
    kind: Any = next((kind for kind, name in _TYPE_NAMES.items() if name == saved.get("type")), None)
    _require(kind is not None, "an encoder has an unknown type")
    _check_fields(saved, {"type": str} | {f.name: f.type for f in fields(kind)})
    encoder = kind(**{name: value for name, value in saved.items() if name != "type"})
    if isinstance(encoder, NumberEncoder):
        sound = encoder.kind in ("number", "date", "boolean") and math.isfinite(encoder.fill)
    else:
        levels, counts = encoder.levels + encoder.rare, encoder.counts
        sound = encoder.missing in ("level", "rare", "unseen") and len(set(levels)) == len(levels)
        sound = sound and len(counts) == len(encoder.slots) > encoder.baseline
        sound = sound and all(0 < count < 2**63 for count in counts)
    _require(sound, f"the encoder of {quoted(encoder.name)} contradicts itself")
    return encoder


def _check_fields(saved: Any, kinds: dict[str, Any]) -> None:
    _require(type(saved) is dict and saved.keys() == kinds.keys(), f"expected the fields {', '.join(kinds)}")
    for name, kind in kinds.items():
        _require(_is_a(saved[name], kind), f"{name!r} has the wrong type")


def _is_a(value: Any, kind: Any) -> bool:
    if isinstance(kind, types.UnionType):
        return any(_is_a(value, option) for option in typing.get_args(kind))
    if typing.get_origin(kind) is list:
        return type(value) is list and set(map(type, value)) <= set(typing.get_args(kind))
    return type(value) is kind


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise ValueError(f"The saved encoding is damaged: {problem}.")
