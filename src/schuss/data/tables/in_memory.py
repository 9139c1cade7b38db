"""A data frame in memory, on its way into a fit or a prediction."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from schuss.aliases import Array, Matrix
from schuss.data.arrays import check_length, per_row
from schuss.data.notes import counted, warn
from schuss.data.tables.chunks import Chunk
from schuss.data.tables.encoders import NumberEncoder
from schuss.data.tables.encoding import Encoding, describe
from schuss.data.tables.frames import chunk_of, native
from schuss.data.tables.learning import Learner, find_text
from schuss.data.tables.profiles import profile_of


def read_table(X: Any, encoding: Encoding | None) -> Chunk:
    """The columns of X that an encoding uses, or all of them if there is none yet."""
    table = native(X) if encoding is None or hasattr(X, "columns") else _named(X, encoding)
    if not len(table) or not table.shape[1]:
        raise ValueError(f"X must have rows and columns, but its shape is {tuple(table.shape)}.")
    return chunk_of(table) if encoding is None else chunk_of(table, encoding.used, encoding.text_columns)


def _named(X: Any, encoding: Encoding) -> Any:
    """Records, or rows in the order of the training table's columns, as a table."""
    if hasattr(X, "read_next_batch"):
        return native(X)
    if isinstance(X, dict) or (isinstance(X, list) and X and isinstance(X[0], dict)):
        return pd.DataFrame(X)
    table = pd.DataFrame(X.toarray() if hasattr(X, "toarray") else X)
    if table.shape[1] != len(encoding.names):
        raise ValueError(
            f"X has {table.shape[1]} features, but the model is expecting {len(encoding.names)} features "
            "as input. It was fitted on a table: give it one with the same columns."
        )
    return table.set_axis(encoding.names, axis=1)


def log_exposure(X: Any, name: str) -> Array:
    """The offsets that a table's exposure column stands for."""
    chunk = chunk_of(native(X), [name])
    [exposure] = NumberEncoder(name, "number", 0.0).values(chunk, Counter())
    chunk.refuse(exposure <= 0, name, "is the exposure, and is missing or not above zero")
    return np.log(exposure, dtype=float)


def encode(chunk: Chunk, encoding: Encoding) -> Matrix:
    """The terms of new rows, with a warning for each kind of value that training did not prepare for."""
    matrix, surprises = encoding.transform(chunk)
    warn(describe(surprises))
    return matrix


def drop_missing_targets(
    chunk: Chunk, y: Array, weight: Any, offset: Any
) -> tuple[Chunk, Array, Any, Any, list[str]]:
    """The rows that have a target, and a note if some do not."""
    missing = pd.isna(y).reshape(len(y), -1).any(axis=1)
    if not missing.any():
        return chunk, y, weight, offset, []
    if missing.all():
        raise ValueError("No row has a target: y is NaN or None throughout.")
    kept = []
    for name, values in (("sample_weight", weight), ("offset", offset)):
        if values is not None and not np.isscalar(values):
            check_length(values := np.asarray(values), name, chunk.rows)
            values = values[~missing]
        kept.append(values)
    warn(notes := no_target_note(int(missing.sum())))
    return chunk.where(~missing), y[~missing], kept[0], kept[1], notes


def no_target_note(rows: int) -> list[str]:
    """The note on rows that were left out, if any were."""
    return [f"Left out {counted(rows, 'row')} with no target."] if rows else []


def learn_table(chunk: Chunk, y: Array, classes: int, intercept: bool, notes: list[str]) -> Encoding:
    """The encoding of a table whose rows have these targets. Its decisions are added to `notes`."""

    def locate(name: str, text: str) -> str:
        column: Any = chunk.columns[name]
        return find_text(column, text, chunk)[0]

    target = per_row(y, "y", chunk.rows)[0]
    learner = Learner(locate, classes, not classes and target.min() == 0, intercept, notes=notes)
    encoding = learner.learn(profile_of(chunk, target))
    warn(learner.left_out)
    return encoding
