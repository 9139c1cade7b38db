"""What all kinds of file offer, and the kinds whose columns already have types."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pyarrow as pa

from schuss.data.files.cells import Evidence, Style
from schuss.data.files.streams import Input
from schuss.data.files.styles import StyleRules
from schuss.data.tables.chunks import Chunk
from schuss.data.tables.frames import chunk_of, names_of


@dataclass(frozen=True)
class Request:
    """Which columns to read from a file, and how."""

    columns: Mapping[str, str]  # the name that each is given, and its name in this file
    rules: StyleRules
    cells: int  # about how many a chunk should have
    styles: Mapping[str, Style] | None = None  # once they are known; until then each chunk decides

    @property
    def text_columns(self) -> set[str]:
        return {name for name, kind in self.rules.kinds.items() if kind == "text"}

    @property
    def rows(self) -> int:
        """About how many rows a chunk should have."""
        return max(256, self.cells // max(8, len(self.columns)))


@dataclass
class Findings:
    """What a reader noticed in a chunk. The findings of chunks add up to those of the files."""

    evidence: dict[str, Evidence] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    indices: tuple[int, int] = (1, 0)  # the least and greatest of a LIBSVM file, with 1 at most for the least

    def __add__(self, other: "Findings") -> "Findings":
        evidence = other.evidence | self.evidence
        evidence |= {
            name: mine + other.evidence[name]
            for name, mine in self.evidence.items()
            if name in other.evidence
        }
        indices = min(self.indices[0], other.indices[0]), max(self.indices[1], other.indices[1])
        return Findings(evidence, self.notes + other.notes, indices)


# Makes one chunk when it is called, on any thread; and how many of the file's bytes have been read by then.
Job = tuple[Callable[[], Chunk], int]


class File(ABC):
    """A table in one file."""

    name: str
    path: str | None = None  # where other processes can read it
    names: list[str]  # of its columns
    size: int
    notes: Sequence[str] = ()
    separator = ""

    @abstractmethod
    def spans(self, size: int) -> list[Any]:
        """Parts of about `size` bytes that different workers can read."""

    @abstractmethod
    def jobs(self, request: Request, span: Any = None) -> Iterator[Job]:
        """The work of reading a span, or the whole file."""


class StoredFile(File):
    """A table that is read from bytes."""

    def __init__(self, source: Input) -> None:
        self.source, self.name, self.path, self.size = source, source.name, source.path, source.stamp[0]


def _row_of(name: str, first_row: int, row: int) -> str:
    return f"row {first_row + row} of {name}"


class ParquetFile(StoredFile):
    """A Parquet file, whose spans are runs of row groups."""

    def __init__(self, source: Input) -> None:
        super().__init__(source)
        with self._open() as file:
            schema, metadata = file.schema_arrow, file.metadata
            self._group_rows = [
                metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)
            ]
        # pandas saves a frame's own index under such a name.
        self.names = [
            name
            for name in names_of(schema.empty_table(), self.name)
            if not name.startswith("__index_level_")
        ]

    def _open(self) -> Any:
        import pyarrow.parquet as pq

        try:
            return pq.ParquetFile(
                self.source.path or self.source.raw(), buffer_size=1 << 20, pre_buffer=False
            )
        except (pa.ArrowException, OSError) as error:
            raise self._damaged(error) from error

    def _damaged(self, error: Exception) -> ValueError:
        self.source.check_unchanged()
        return ValueError(f"{self.name} is damaged or cut short: {error}")

    def spans(self, size: int) -> list[Any]:
        groups = len(self._group_rows)
        step = max(1, groups * size // self.size)
        return [range(start, min(start + step, groups)) for start in range(0, groups, step)]

    def jobs(self, request: Request, span: Any = None) -> Iterator[Job]:
        groups = range(len(self._group_rows)) if span is None else span
        row, rows = sum(self._group_rows[: groups.start]), max(1, sum(self._group_rows))
        with self._open() as file:
            try:
                for batch in (
                    file.iter_batches(request.rows, groups, list(request.columns.values())) if groups else ()
                ):
                    origin = partial(_row_of, self.name, row + 1)
                    row += len(batch)
                    yield partial(_typed_chunk, pa.table(batch), request, origin), self.size * row // rows
            except (pa.ArrowException, OSError) as error:
                raise self._damaged(error) from error


class TableInMemory(File):
    """A data frame that stands in for a file."""

    def __init__(self, table: Any) -> None:
        self.table, self.name, self.names, self.size = (
            table,
            "the table",
            names_of(table, "The table"),
            len(table),
        )

    def spans(self, size: int) -> list[Any]:
        return [None]

    def jobs(self, request: Request, span: Any = None) -> Iterator[Job]:
        yield partial(_typed_chunk, self.table, request, partial(_row_of, self.name, 0)), self.size


def _typed_chunk(table: Any, request: Request, origin: Callable[[int], str]) -> Chunk:
    as_text = {request.columns[name] for name in request.text_columns if name in request.columns}
    chunk = chunk_of(table, list(request.columns.values()), as_text)
    columns = dict(zip(request.columns, chunk.columns.values(), strict=True))
    return Chunk(chunk.rows, columns, origin=origin, findings=Findings())
