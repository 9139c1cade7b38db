"""`schuss.scan`: files as the X and y of a model."""

import hashlib
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from schuss.aliases import Array, Matrix
from schuss.data.chunks import Chunk
from schuss.data.datasets import Dataset, Schema
from schuss.data.delimited import NO_HEADER
from schuss.data.encoders import NumberEncoder, Surprises
from schuss.data.encoding import describe
from schuss.data.files import File, Request, TableInMemory
from schuss.data.frames import native
from schuss.data.inputs import Scanned, is_table
from schuss.data.layout import check_separator
from schuss.data.levels import is_number
from schuss.data.libsvm import LABEL, LibsvmFile
from schuss.data.notes import listed, quoted, warn
from schuss.data.partitioned import Encoder, Partitioned, check_weights
from schuss.data.reading import Progress, Reader, Roles, open_file
from schuss.data.spelling import find_columns, name_key
from schuss.data.spill import memory_budget
from schuss.data.streams import Input, find_inputs
from schuss.data.styles import StyleRules
from schuss.data.targets import Target
from schuss.kernels.threads import thread_count

_FEWEST_CELLS, _MOST_CELLS = 100_000, 1_200_000  # in a chunk; each takes some 64 bytes while it is parsed
_PREDICTION_ROOM = 64_000_000  # rows that are read once gain nothing from staying in memory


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
    sheet : of a spreadsheet. The default is the first that has cells.
    memory : bytes, or a size such as "500MB". Rows beyond it are kept in a temporary file.
        The default follows the memory that is available.
    scheduler : the address of a Dask scheduler, or a Client, whose workers are to read and hold the rows.
    n_jobs : threads that parse; all usable cores by default.
    progress : called with the bytes read so far and the bytes in all.
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}.")
    options = Options(
        *(None if name is None else str(name) for name in (target, weight, exposure)),
        ignore=_as_names(ignore),
        categorical=_as_names(categorical),
        separator=check_separator(separator),
        header=bool(header),
        decimal=decimal,
        day_first=day_first,
        sheet=sheet,
    )
    tables = _Tables(options, memory_budget(memory), thread_count(n_jobs), scheduler, progress)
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


@dataclass(frozen=True)
class Options:
    """The settings of a scan that affect which rows and columns it gives."""

    target: str | None
    weight: str | None
    exposure: str | None
    ignore: tuple[str, ...]
    categorical: tuple[str, ...]
    separator: str | None
    header: bool
    decimal: str | None
    day_first: bool | None
    sheet: str | None


class Scan(Scanned):
    """Files that are parsed when first needed, and only then. Make one with `scan`.

    Its temporary files go when it is closed or dropped, or when the process ends in any way.
    """

    def __init__(self, tables: "_Tables", shares: tuple[tuple[float, int, bool], ...] = ()) -> None:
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
        return f"scan({listed([source.name for source in self._tables.inputs], 3) or 'a table'}, target={self.options.target!r})"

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
        yield replace(dataset, schema=schema or dataset.schema)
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


@dataclass
class _Tables:
    """The parsed rows that a scan and its splits share."""

    options: Options
    memory: int
    threads: int
    scheduler: Any
    progress: Progress | None
    inputs: list[Input] = field(default_factory=list)
    frame: Any = None

    def __post_init__(self) -> None:
        self.lock = threading.RLock()
        self._client: Any = None
        self._parsed: dict[bool, tuple[Partitioned, dict[str, str], bool]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        address = self.scheduler if isinstance(self.scheduler, str) else None
        return _Tables, (self.options, self.memory, self.threads, address, None, self.inputs, self.frame)

    def close(self) -> None:
        self._parsed.clear()
        if self._client is not None:
            self._client.close()
            self._client = None

    def check_unchanged(self) -> None:
        for source in self.inputs:
            source.check_unchanged()

    @cached_property
    def digests(self) -> list[bytes]:
        if self.frame is not None:
            import joblib

            return [joblib.hash(self.frame).encode()]
        return [source.digest() for source in self.inputs]

    def table(self, schema: Schema | None, needs_target: bool) -> Partitioned:
        """The rows with all their columns, or with those that a model needs, typed as it needs them."""
        with self.lock:
            self.check_unchanged()
            kinds = _kinds_for(schema)
            for own_types, (table, parsed, has_target) in self._parsed.items():
                suits = (
                    own_types
                    if kinds is None
                    else all(parsed.get(name) == kind for name, kind in kinds.items())
                )
                if suits and (has_target or not needs_target):
                    return table
            try:
                self._parsed[kinds is None] = self._parse(schema, kinds, needs_target)
            finally:
                self.check_unchanged()  # which would be the cause of any other fault
            return self._parsed[kinds is None][0]

    def _files(self, known: list[str]) -> list[File]:
        if self.frame is not None:
            return [TableInMemory(self.frame)]
        files: list[File] = []
        for source in self.inputs:
            options = self.options
            files.append(
                open_file(
                    source,
                    options.separator,
                    options.header,
                    files[0].names if files else known,
                    options.sheet,
                )
            )
            if isinstance(files[0], LibsvmFile) != isinstance(files[-1], LibsvmFile):
                raise ValueError(f"Only one of {files[0].name} and {source.name} is a LIBSVM file.")
        return files

    def _find(self, wanted: Iterable[str], file: File) -> list[str]:
        if not self.options.header:
            wanted = [
                f"column{name}" if name.isdecimal() and name not in file.names else name for name in wanted
            ]
        numbers = sum(map(is_number, file.names))
        return find_columns(wanted, file.names, file.name, NO_HEADER if numbers > len(file.names) / 5 else "")

    def _parse(self, schema: Schema | None, kinds: dict[str, str] | None, needs_target: bool) -> Any:
        options = self.options
        target = options.target if needs_target or kinds is None else None
        named = [target, options.weight if needs_target or kinds is None else None, options.exposure]
        files = self._files([*filter(None, named), *(kinds or [*options.ignore, *options.categorical])])
        first, libsvm = files[0], isinstance(files[0], LibsvmFile)
        if libsvm:
            self._check_libsvm(first, schema)
            named[0] = named[0] or LABEL
        elif needs_target and target is None:
            raise ValueError(
                f"Name the target column. The columns of {first.name} are {listed(first.names)}."
            )
        roles = Roles(*(name and self._find([name], first)[0] for name in named), features=kinds or ())
        special = [name for name in (roles.target, roles.weight, roles.exposure) if name]
        categorical = self._find(options.categorical, first) if kinds is None else []
        if roles.target and kinds is None and roles.target in special[1:]:
            raise ValueError(
                f"Column {quoted(roles.target)} cannot be both the target and a weight or exposure."
            )
        if kinds is None:
            ignored = set(self._find(options.ignore, first)) - set(special)
            names = [name for name in first.names if name not in ignored]
            fixed = dict.fromkeys(categorical, "text")
        else:
            names, fixed = list(dict.fromkeys([*kinds, *special])), dict(kinds)
        fixed |= dict.fromkeys(filter(None, (roles.weight, roles.exposure)), "number")
        encoders = schema.encoding.encoders if schema and schema.encoding else []
        usual = {
            encoder.name: encoder.day_first for encoder in encoders if isinstance(encoder, NumberEncoder)
        }
        rules = StyleRules(fixed, options.decimal, options.day_first, usual, roles.target)
        threads = min(self.threads, max(2, self.memory // 80_000_000))
        cells = min(_MOST_CELLS, max(_FEWEST_CELLS, self.memory // (64 * (threads + 1))))
        requests = [Request(self._columns(names, special, file), rules, cells) for file in files]
        room = self.memory // 2 if needs_target else min(self.memory // 2, _PREDICTION_ROOM)
        chunks, findings, styles = Reader(files, room, threads, self._connect(), self.progress).read(
            requests, roles
        )
        notes = [note for file in files for note in file.notes] + findings.notes
        if kinds is None:
            notes += _extra_columns(files)
        table = Partitioned(chunks, notes, self.frame is None, categorical)
        if libsvm:
            table.indices = range(findings.indices[0], findings.indices[1] + 1)
        table.day_first = {
            name: bool(style.detail)
            for name, style in styles.items()
            if style.kind == "date" and {"one way", "two ways"} & findings.evidence[name].examples.keys()
        }
        parsed = {
            name: styles[name].kind if name in styles else fixed.get(name, "")
            for name in names
            if name not in special
        }
        return table, parsed, roles.target is not None

    def _columns(self, names: list[str], special: list[str], file: File) -> dict[str, str]:
        features = [name for name in names if name not in special]
        found = dict(zip(features, self._find(features, file), strict=True))
        return {name: found.get(name) or self._find([name], file)[0] for name in names}

    def _check_libsvm(self, file: File, schema: Schema | None) -> None:
        options = self.options
        if options.ignore or options.categorical or options.weight or options.exposure:
            raise ValueError(
                f"{file.name} is a LIBSVM file, which has no named columns to ignore, weigh or categorise."
            )
        if schema and schema.encoding and schema.encoding.indices is None:
            raise ValueError(
                f"{file.name} is a LIBSVM file, but the model was fitted on a table with named columns."
            )

    def _connect(self) -> Any:
        if not isinstance(self.scheduler, str):
            return self.scheduler
        if self._client is None:
            from schuss.data.cluster import connect

            self._client = connect(self.scheduler)
        return self._client


def _kinds_for(schema: Schema | None) -> dict[str, str] | None:
    """The columns that a model needs and the kind of each, or None if it takes them all as they are."""
    if schema is None or schema.encoding is None or schema.encoding.indices is not None:
        return None
    kinds = {encoder.name: getattr(encoder, "kind", "text") for encoder in schema.encoding.encoders}
    return {name: "text" if kind == "boolean" else kind for name, kind in kinds.items()}


def _extra_columns(files: Sequence[File]) -> list[str]:
    known = set(map(name_key, files[0].names))
    extras = ((file, [name for name in file.names if name_key(name) not in known]) for file in files[1:])
    return [
        f"Left out {listed(names)} of {file.name}, which {files[0].name} lacks."
        for file, names in extras
        if names
    ]
