"""`schuss.scan`: files as the X and y of a model."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from schuss.aliases import Array, Matrix
from schuss.data.datasets import Dataset, Schema
from schuss.data.files.layout import check_separator
from schuss.data.files.parsed import Options, ParsedFiles
from schuss.data.files.reading import Progress
from schuss.data.files.streams import find_inputs
from schuss.data.inputs import Scanned, is_table
from schuss.data.large.partitioned import Encoder, Partitioned, check_weights
from schuss.data.large.spill import memory_budget
from schuss.data.notes import listed, warn
from schuss.data.tables.chunks import Chunk
from schuss.data.tables.encoders import Surprises
from schuss.data.tables.encoding import describe
from schuss.data.tables.frames import native
from schuss.data.tables.targets import Target
from schuss.kernels.threads import thread_count


def scan(
    paths: Any,
    target: str | None = None,
    *,
    ignore: str | Iterable[str] = (),
    categorical: str | Iterable[str] = (),
    weight: str | None = None,
    exposure: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    header: bool = True,
    decimal: str | None = None,
    day_first: bool | None = None,
    sheet: str | None = None,
    memory: int | str | None = None,
    scheduler: Any = None,
    n_jobs: int | None = None,
    progress: Progress | None = None,
) -> "Scan":
    """A table in files, to pass to `fit`, `predict`, `score`, `summary` or `compare` in place of X and y.

    Parameters
    ----------
    paths : a path, a pattern, a folder, an open file or "-" for standard input; or a list of them
        CSV, TSV and white-space tables (also compressed), Parquet, spreadsheets and LIBSVM. A data frame
        may stand in for a file, which is the way to name its `categorical` columns.
    target : the column to predict. LIBSVM files need none, and nor does prediction.
    ignore : columns to leave out.
    categorical : columns whose values are levels, each of which is kept, however rare.
    weight : the column of row weights.
    exposure : a column whose logarithm is the offset, such as years at risk.
    separator : the character between cells, or "tab" or "space". By default the first rows decide.
    encoding : of the text. The default is UTF-8.
    header : False if the first row is data. Columns are then column1, column2, ... or simply 1, 2, ...
    decimal, day_first : "." or ","; True or False. Needed only where no cell of the file shows it.
    sheet : of a spreadsheet. The default is the first that has the target.
    memory : bytes, or a size such as "500MB". Rows beyond it are kept in a temporary file.
        The default follows the memory that is available.
    scheduler : the address of a Dask scheduler, or a Client, whose workers are to read and hold the rows.
    n_jobs : threads that parse; all usable cores by default.
    progress : called with the bytes read so far and the bytes in all.
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}.")
    options = Options(
        target=None if target is None else str(target),
        weight=None if weight is None else str(weight),
        exposure=None if exposure is None else str(exposure),
        ignore=_as_names(ignore),
        categorical=_as_names(categorical),
        separator=check_separator(separator),
        header=bool(header),
        decimal=decimal,
        day_first=day_first,
        sheet=sheet,
    )
    tables = ParsedFiles(options, memory_budget(memory), thread_count(n_jobs), scheduler, progress)
    if is_table(paths):
        tables.frame = native(paths)
    else:
        one = isinstance(paths, str | bytes | os.PathLike) or hasattr(paths, "read")
        tables.inputs = find_inputs([paths] if one else list(paths), encoding)
        if not tables.inputs:
            raise ValueError("scan needs at least one file.")
    return Scan(tables)


def _as_names(names: Any) -> tuple[str, ...]:
    return tuple(map(str, [names] if isinstance(names, str | int) else names or ()))


class Scan(Scanned):
    """Files that are parsed when first needed, and only then. Make one with `scan`.

    Its temporary files go when it is closed or dropped, or when the process ends in any way.
    """

    def __init__(self, tables: ParsedFiles, shares: tuple[tuple[float, int, bool], ...] = ()) -> None:
        self._tables, self._shares = tables, shares
        self._view: tuple[Partitioned, Partitioned] | None = None
        self._opened: tuple[Partitioned, Any, Dataset] | None = None
        self.notes: list[str] = []
        """The decisions made, with their counts, when the rows were last used."""

    def __enter__(self) -> "Scan":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return Scan, (self._tables, self._shares)

    def __repr__(self) -> str:
        files = listed([source.name for source in self._tables.inputs], 3)
        return f"scan({files or 'a table'}, target={self.options.target!r})"

    def close(self) -> None:
        """Free the rows, in memory, on disk and on a cluster."""
        self._view = self._opened = None
        self._tables.close()

    @property
    def options(self) -> Options:
        """The settings that it was made with."""
        return self._tables.options

    @property
    def target(self) -> Target:
        """A look at the target: `is_text`, `is_labels`, `values`, `least`, `rows` and `missing`."""
        return self._table(None, needs_target=True).target

    def split(self, holdout: float, seed: int = 0) -> tuple["Scan", "Scan"]:
        """The training rows and about this share of held-out ones. The files are still parsed once."""
        if not 0 < holdout < 1:
            raise ValueError(f"holdout must be a share between 0 and 1, not {holdout!r}.")
        training, held = (Scan(self._tables, (*self._shares, (holdout, seed, out))) for out in (False, True))
        return training, held

    def fingerprint(self) -> str:
        """A hash of the files' bytes and of the settings that affect the rows."""
        encodings = [source.encoding for source in self._tables.inputs]
        digest = hashlib.sha256(repr((self.options, self._shares, encodings)).encode())
        for part in self._tables.digests:
            digest.update(part)
        return digest.hexdigest()

    def _table(self, schema: Schema | None, needs_target: bool) -> Partitioned:
        whole = self._tables.table(schema, needs_target)
        if not self._shares:
            return whole
        if self._view is None or self._view[0] is not whole:
            self._view = whole, replace(whole, chunks=whole.chunks.map(partial(_share_of, self._shares)))
        return self._view[1]

    @contextmanager
    def dataset(
        self, labelled: bool, schema: Schema | None, classes: Array | None, intercept: bool
    ) -> Iterator[Dataset]:
        with self._tables.lock:
            table = self._table(schema, needs_target=True)
            key = labelled, None if classes is None else classes.tolist(), intercept
            if not (self._opened and self._opened[0] is table and _serves(*self._opened[1:], key, schema)):
                self._opened = None  # its blocks make room for the new ones
                self._opened = (
                    table,
                    None if schema else key,
                    table.dataset(labelled, schema, classes, intercept),
                )
            dataset = self._opened[2]
        self.notes = list(dataset.notes)
        try:
            yield replace(dataset, schema=schema or dataset.schema)
        except ValueError as error:  # a loss sees only blocks, and cannot know a row's line
            reason, negative, _ = str(error).partition("y is negative")
            if not (negative and table.target.least < 0):
                raise
            raise ValueError(
                f"{reason}the target is negative ({table.target.least:g}) at {table.target.least_at()}."
            ) from None
        self._tables.check_unchanged()

    def map_chunks(self, schema: Schema, work: Callable[[Matrix, Array | None], Any]) -> Iterator[Any]:
        """`work(matrix, offset)` on the encoded rows, a chunk at a time, in order and with every row kept.

        `offset` is None or has the shape (1, rows). Values that training did not prepare for are
        reported at the end, as DataWarnings.
        """
        with self._tables.lock:
            table = self._table(schema, needs_target=False)
        total: Surprises = Surprises()
        for result, surprises in table.chunks.results(partial(_worked, table.encoder(schema), work)):
            total += surprises
            yield result
        self.notes = [*table.notes, *describe(total)]
        warn(describe(total))


def _serves(learned_for: Any, dataset: Dataset, key: Any, schema: Schema | None) -> bool:
    """Whether a dataset that is already encoded is the one that is asked for."""
    if schema is None:
        return bool(learned_for == key)
    own = dataset.schema
    return own is schema or (
        (own.features, own.encoding) == (schema.features, schema.encoding)
        and np.array_equal(own.classes, schema.classes)  # type: ignore[arg-type]
    )


def _worked(
    encoder: Encoder, work: Callable[[Matrix, Array | None], Any], chunk: Chunk
) -> tuple[Any, Surprises]:
    check_weights(chunk, weights=False)
    matrix, surprises = encoder(chunk)
    return work(matrix, None if chunk.offset is None else chunk.offset[None]), surprises


def _share_of(shares: Sequence[tuple[float, int, bool]], chunk: Chunk) -> Chunk:
    """Each row draws the number at its own place in the seed's stream, so chunk sizes do not matter."""
    keep = np.ones(chunk.rows, bool)
    for depth, (holdout, seed, held_out) in enumerate(shares):
        stream = np.random.PCG64([seed, depth]).advance(chunk.first_row)
        keep &= (np.random.Generator(stream).random(chunk.rows) < holdout) == held_out
    return chunk.where(keep)
