"""The rows of a scan: which columns to read for a fit or for a model, and keeping them once read."""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from schuss.data.datasets import Schema
from schuss.data.files.delimited import NO_HEADER
from schuss.data.files.formats import File, Request, TableInMemory
from schuss.data.files.libsvm import LABEL, LibsvmFile
from schuss.data.files.reading import Progress, Reader, Roles, open_file
from schuss.data.files.streams import Input
from schuss.data.files.styles import StyleRules
from schuss.data.large.partitioned import Partitioned
from schuss.data.notes import listed, quoted
from schuss.data.tables.encoders import NumberEncoder
from schuss.data.tables.levels import is_number
from schuss.data.tables.spelling import find_columns, name_key

_FEWEST_CELLS, _MOST_CELLS = 100_000, 1_200_000  # in a chunk; each takes some 100 bytes while it is parsed
_PREDICTION_ROOM = 64_000_000  # rows that are read once gain nothing from staying in memory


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


@dataclass
class ParsedFiles:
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
        return ParsedFiles, (self.options, self.memory, self.threads, address, None, self.inputs, self.frame)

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
                    else all(parsed.get(name) in (kind, "any") for name, kind in kinds.items())
                )
                exposed = table.roles[1] or not (schema and schema.exposure)
                if suits and exposed and (has_target or not needs_target):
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
        target = (options.target or (schema.target if schema else None)) if needs_target else None
        target = options.target if kinds is None and not needs_target else target
        weight = options.weight if needs_target or kinds is None else None
        named = [target, weight, options.exposure or (schema.exposure if schema else None)]
        files = self._files([*filter(None, named), *(kinds or [*options.ignore, *options.categorical])])
        first, libsvm = files[0], isinstance(files[0], LibsvmFile)
        if libsvm:
            self._check_libsvm(first, schema)
            named[0] = named[0] or LABEL
        elif needs_target and target is None:
            raise ValueError(
                f"Name the target column. The columns of {first.name} are {listed(first.names)}."
            )
        target, weight, exposure = (name and self._find([name], first)[0] for name in named)
        roles = Roles(target, weight, exposure, kinds or ())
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
        cells = min(_MOST_CELLS, max(_FEWEST_CELLS, self.memory // (128 * (threads + 1))))
        requests = [Request(self._columns(names, special, file), rules, cells) for file in files]
        room = self.memory // 2 if needs_target else min(self.memory // 2, _PREDICTION_ROOM)
        chunks, findings, styles = Reader(files, room, threads, self._connect(), self.progress).read(
            requests, roles
        )
        notes = [note for file in files for note in file.notes] + findings.notes
        if kinds is None:
            notes += _extra_columns(files)
        table = Partitioned(chunks, notes, self.frame is None, categorical)
        table.roles = None if libsvm else target, exposure
        if libsvm:
            table.indices = range(findings.indices[0], findings.indices[1] + 1)
        table.day_first = {
            name: bool(style.detail)
            for name, style in styles.items()
            if style.kind == "date" and {"one way", "two ways"} & findings.evidence[name].examples.keys()
        }
        parsed = {
            name: styles[name].kind if name in styles else fixed.get(name, "any")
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
            from schuss.data.large.cluster import connect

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
