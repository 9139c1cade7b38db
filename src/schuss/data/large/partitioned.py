"""From chunks, wherever they live, to a dataset: look at all rows, decide, then encode."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from schuss.aliases import Array, Matrix
from schuss.data.arrays import make_block
from schuss.data.blocks import Block
from schuss.data.datasets import Dataset, Schema, check_features
from schuss.data.large.parts import Parts
from schuss.data.notes import warn
from schuss.data.tables.chunks import Chunk, Numbers, Text
from schuss.data.tables.disguises import refuse_numbers
from schuss.data.tables.encoders import Surprises
from schuss.data.tables.encoding import Encoding, describe
from schuss.data.tables.in_memory import no_target_note
from schuss.data.tables.learning import Learner, find_text
from schuss.data.tables.profiles import Profile, profile_of
from schuss.data.tables.targets import Target, TargetNumbers, look_at_target, with_target


@dataclass
class Partitioned:
    """A table in chunks, with what its reader knows of it."""

    chunks: Parts
    notes: Sequence[str] = ()
    loose: bool = False
    categorical: Collection[str] = ()
    day_first: Mapping[str, bool] = field(default_factory=dict)
    indices: range | None = None  # of a LIBSVM file
    width: int | None = None  # of a matrix that needs no encoding
    label_type: Any = None  # that the classes should have
    flat_target: bool = True
    roles: tuple[str | None, str | None] = (None, None)  # the names of the target and the exposure
    announce: bool = False  # no one will print the notes, so the gravest are warnings

    @cached_property
    def target(self) -> Target:
        """A look at the target."""
        target: Target | None = self.chunks.sum(look_at_target)
        if target is None or not target.rows:
            raise ValueError(
                "The table has no rows." if target is None or not target.missing else "No row has a target."
            )
        if self.loose:
            target.refuse_totals()
        target.loose = self.loose
        return target

    def dataset(
        self, labelled: bool, schema: Schema | None, classes: Array | None, intercept: bool
    ) -> Dataset:
        """The rows that have a target, encoded by `schema` or else by one that is learned from them."""
        target, chunks = self.target, self.chunks.map(with_target)
        if schema:
            classes = schema.classes
        elif labelled and classes is None:
            classes = (
                target.classes() if self.label_type is None else target.classes().astype(self.label_type)
            )
        numbers = TargetNumbers(classes if labelled else None)
        dropped = no_target_note(target.missing)
        notes = [*self.notes, *dropped]
        if learned := schema is None:
            encoding = self._learn(
                chunks, numbers, len(classes) if labelled and classes is not None else 0, intercept, notes
            )
            features = self.width or len(encoding.indices or encoding.columns)  # type: ignore[union-attr]
            schema = Schema(features, encoding, classes, self.flat_target, *self.roles)
        assert schema is not None
        encode = partial(_encode, self.encoder(schema), numbers)
        source, surprises = chunks.source(encode, self._block_bytes(schema))
        unexpected = [] if learned else describe(surprises)
        warn(dropped * self.announce + unexpected)
        return Dataset(source, schema, notes + unexpected)

    def _learn(
        self, chunks: Parts, numbers: TargetNumbers, classes: int, intercept: bool, notes: list[str]
    ) -> Encoding | None:
        if self.indices is not None:
            if not self.indices:
                raise ValueError("The file has labels, but no index:value pairs.")
            return Encoding([], [], notes, indices=self.indices)
        if self.width is not None:
            return None

        def locate(name: str | None, text: str) -> str:
            return str(chunks.sum(partial(_find, name, text))[0])

        if not classes and self.target.is_text and self.target.tally:
            refuse_numbers("the target", self.target.tally, lambda _, text: locate(None, text))
        has_zeros = not classes and self.target.least == 0
        learner = Learner(
            locate, classes, has_zeros, intercept, self.loose, self.categorical, self.day_first, notes
        )
        encoding = learner.learn(chunks.sum(partial(_profile, numbers)))
        warn(learner.left_out * self.announce)
        return encoding

    def encoder(self, schema: Schema) -> "Encoder":
        """What turns one of these chunks into the model's terms."""
        return Encoder(schema, self.indices)

    def _block_bytes(self, schema: Schema) -> int:
        encoding = schema.encoding
        if (
            self.width is not None
            or self.indices is not None
            or encoding is None
            or encoding.indices is not None
        ):
            return 0  # the blocks share the chunks' memory
        return self.target.rows * (
            8 + (24 * len(encoding.encoders) if encoding.sparse else 8 * encoding.width)
        )


@dataclass(frozen=True)
class Encoder:
    """Turns a chunk into the terms of a model."""

    schema: Schema
    indices: range | None = None

    def __call__(self, chunk: Chunk) -> tuple[Matrix, Surprises]:
        encoding = self.schema.encoding
        if self.indices is not None:
            first = (
                self.indices.start if encoding is None or encoding.indices is None else encoding.indices.start
            )
            return _from_indices(chunk.matrix, range(first, first + self.schema.features))
        if encoding is not None and encoding.indices is None and chunk.columns:
            return encoding.transform(chunk)
        matrix: Any = _as_numbers(chunk) if chunk.columns else chunk.matrix
        check_features(matrix.shape[1], self.schema)
        if encoding is not None and not encoding.plain:
            raise ValueError(
                "The model was fitted on a table with text or missing values, so X must be a table."
            )
        return matrix, Counter()


def _as_numbers(chunk: Chunk) -> Array:
    """A table for a model that was fitted on an array."""
    for name, column in chunk.columns.items():
        bad = np.ones(chunk.rows, bool) if isinstance(column, Text) else ~np.isfinite(column.values)
        chunk.refuse(bad, name, "has no finite number, which a model that was fitted on an array needs,")
    return np.array([column[0] for column in chunk.columns.values()]).T


def _from_indices(matrix: Any, indices: range) -> tuple[Matrix, Surprises]:
    surprises: Surprises = Counter()
    shape = matrix.shape[0], max(matrix.shape[1], indices.stop)
    if matrix.shape[1] <= indices.stop and matrix.indices.min(initial=1) >= indices.start:
        places = matrix.indices - indices.start if indices.start else matrix.indices
        return sp.csr_array((matrix.data, places, matrix.indptr), (shape[0], len(indices))), surprises
    known = sp.csr_array((matrix.data, matrix.indices, matrix.indptr), shape)[:, indices.start : indices.stop]
    surprises["", "had an index that training did not see, and had no effect"] = matrix.nnz - known.nnz
    return known, +surprises


def _encode(
    encoder: Encoder, numbers: TargetNumbers, chunk: Chunk, to_keep: bool = True
) -> tuple[Block, Surprises]:
    check_weights(chunk)
    matrix, surprises = encoder(chunk)
    if to_keep:
        _share_memory(chunk, matrix, encoder.schema.encoding)
    return make_block(matrix, numbers(chunk), chunk.weight, chunk.offset, chunk.first_row), surprises


def check_weights(chunk: Chunk, weights: bool = True) -> None:
    """Refuse weights and offsets that cannot be used, naming their place."""
    if weights and chunk.weight is not None and (bad := ~(chunk.weight >= 0) | np.isinf(chunk.weight)).any():
        raise ValueError(f"The weight is missing, negative or infinite at {chunk.place(int(bad.argmax()))}.")
    if chunk.offset is not None and not (finite := np.isfinite(chunk.offset)).all():
        row = np.nonzero(~finite)[0][0]
        raise ValueError(
            f"The exposure or offset at {chunk.place(row)} is missing or out of range. "
            "An exposure must be above zero."
        )


def _share_memory(chunk: Chunk, matrix: Matrix, encoding: Encoding | None) -> None:
    """Let the chunk's numbers be views of the matrix that repeats them, so that they are held once."""
    if encoding is None or chunk.matrix is not None or not isinstance(matrix, np.ndarray):
        return
    columns, at = {}, 0
    for encoder in encoding.encoders:
        column = chunk.columns[encoder.name]
        repeated = isinstance(column, Numbers) and encoder.name not in encoding.text_columns
        if repeated and column[0].dtype == matrix.dtype and not column.missing().any():
            columns[encoder.name] = Numbers(matrix[:, at], column.kind)
        at += encoder.width
    # The others are copied, or they would keep alive the allocation that all of them shared.
    chunk.columns = {name: columns.get(name) or column.copy() for name, column in chunk.columns.items()}


def _profile(numbers: TargetNumbers, chunk: Chunk) -> Profile:
    return profile_of(chunk, numbers(chunk).reshape(chunk.rows, -1)[:, 0])


def _find(name: str | None, text: str, chunk: Chunk) -> list[str]:
    column = chunk.target if name is None else chunk.columns[name]
    return find_text(column, text, chunk)[:1] if isinstance(column, Text) else []
