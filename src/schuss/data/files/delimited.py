"""CSV, TSV and other tables of text."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from schuss.data.files.cells import Cells, RawColumn
from schuss.data.files.formats import Findings, Job, Request, StoredFile
from schuss.data.files.layout import Layout, find_layout
from schuss.data.files.records import WHITESPACE, Dialect
from schuss.data.files.streams import Input, Piece, Span, cut, spans, squeeze
from schuss.data.notes import counted, quoted
from schuss.data.tables.chunks import Chunk
from schuss.data.tables.frames import check_width
from schuss.data.tables.levels import is_number
from schuss.data.tables.spelling import check_unique, tidy_name

NO_HEADER = "If its first row is data, say --no-header (header=False in Python)."
_TOTAL = re.compile(rb"(?i)\s*((grand |sub)?totals?|sum|summe|gesamt):?\s*")
_WORTH_A_KERNEL = 10_000_000  # bytes; a smaller file is read before a kernel could be compiled
_WORD = re.compile(rb"[A-Za-z]{3}")


class RowError(ValueError):
    """The text does not split into rows of the table's width."""


@dataclass(frozen=True)
class _Lines:
    """Finds the line of a chunk's row by reading its piece again."""

    source: Input
    dialect: Dialect
    offset: int
    size: int

    def __call__(self, row: int) -> str:
        records = self.dialect.records(self.source.text_at(self.offset, self.size))
        return self.source.place(self.offset + next(islice(records, row, None), (0,))[0])


class TextFile(StoredFile):
    """A table of delimited text."""

    def __init__(
        self, source: Input, head: bytes, separator: str | None, header: bool, known: Collection[str]
    ) -> None:
        super().__init__(source)
        layout = find_layout(head, separator, header, known)
        if layout is None:
            raise ValueError(f"{self.name} is empty.")
        self.layout: Layout = layout
        self.separator = layout.dialect.separator
        check_width(len(layout.names), self.name)
        try:
            names = [tidy_name(name.decode()) for name in layout.names]
        except UnicodeDecodeError:
            raise source.undecodable(f"The header of {self.name}") from None
        self._places = {name: place for place, name in enumerate(names) if name}
        self.names = [name for name in names if name]
        check_unique(self.names, self.name, NO_HEADER)
        if all(map(is_number, self.names)) and self.names != sorted(self.names, key=float):
            raise ValueError(f"The header of {self.name} holds only numbers. {NO_HEADER}")
        self.notes = [
            f"Skipped {counted(layout.lines_above, 'line')} above the table in {self.name}."
        ] * bool(layout.lines_above)
        if unnamed := [
            str(place + 1) for place, name in enumerate(names) if not name and self._has_values(head, place)
        ]:
            self.notes.append(
                f"Left out {counted(len(unnamed), 'column')} with no name in {self.name} "
                f"(number {', '.join(unnamed)})."
            )

    def _has_values(self, head: bytes, place: int) -> bool:
        dialect = self.layout.dialect
        rows = (dialect.cells(record) for _, record in islice(dialect.records(head[self.layout.start :]), 20))
        return any(cell.strip() for cells in rows for cell in cells[place : place + 1])

    def spans(self, size: int) -> list[Any]:
        return spans(self.source, self.layout.start, size)

    def jobs(self, request: Request, span: Any = None) -> Iterator[Job]:
        size = int(min(request.rows * self.layout.row_bytes, 8 * request.cells))
        for piece in cut(self.source, span or Span(self.layout.start), size, self.layout.dialect.end_of_rows):
            yield partial(self._chunk, piece, request), piece.progress

    def _chunk(self, piece: Piece, request: Request) -> Chunk:
        dialect, data = self.layout.dialect, piece.data
        notes: list[str] = []
        if (opened := dialect.open_quote(data, len(data))) is not None:
            raise RowError(f"The quote at {self.source.place(piece.offset + opened)} is never closed.")
        if piece.last:
            data, notes = self._without_footer(piece)
        origin = _Lines(self.source, dialect, piece.offset, len(data))
        raw = self._columns(data, piece.offset, [self._places[name] for name in request.columns.values()])
        self._refuse_repeated_header(data, piece.offset)
        styles, is_text = request.styles, request.text_columns
        try:
            pairs = zip(request.columns, raw, strict=True)
            cells = {name: Cells(column, origin, name in is_text) for name, column in pairs}
            evidence = {name: column.evidence for name, column in cells.items()}
            styles = styles or request.rules.decide(evidence, self.separator, final=False)
            columns = {name: column.column(styles[name]) for name, column in cells.items()}
        except (pa.ArrowInvalid, UnicodeDecodeError):
            self._check_utf8(piece)
            raise
        return Chunk(
            raw[0].rows,
            columns,
            origin=origin,
            findings=Findings(evidence, notes),
        )

    def _columns(self, data: bytes, offset: int, places: list[int]) -> list[RawColumn]:
        """The cells of the columns at these places."""
        width = len(self.layout.names)
        if self.size >= _WORTH_A_KERNEL and width > 1:
            from schuss.data.files.splitting import split

            if columns := split(
                squeeze(data) if self.separator == WHITESPACE else data, self.separator, width, places
            ):
                return columns
        table = self._table(data, offset, places)
        self._refuse_runaway_quote(data, offset, len(table))
        return list(map(RawColumn, table.columns))

    def _refuse_runaway_quote(self, data: bytes, offset: int, rows: int) -> None:
        dialect = self.layout.dialect
        lines = np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n" if b"\n" in data else "\r"))
        if lines >= rows + data.endswith((b"\n", b"\r")) and (at := dialect.runaway_quote(data)) is not None:
            raise RowError(
                f"The quote at {self.source.place(offset + at)} is not closed at the end of its cell, so it "
                "takes in the lines below. Close it, or remove it."
            )

    def _refuse_repeated_header(self, data: bytes, offset: int) -> None:
        if self.layout.header and (at := self.layout.dialect.find_row(data, self.layout.header)) is not None:
            raise ValueError(
                f"The header is repeated at {self.source.place(offset + at)}. Remove that line, or give "
                "the files one by one in place of joining them."
            )

    def _check_utf8(self, piece: Piece) -> None:
        try:
            piece.data.decode()
        except UnicodeDecodeError as bad:
            place = self.source.place(piece.offset + bad.start)
            raise self.source.undecodable(f"The text at {place}") from None

    def _without_footer(self, piece: Piece) -> tuple[bytes, list[str]]:
        """The file's last rows, less the empty ones and the row of totals that spreadsheets add."""
        dialect, data = self.layout.dialect, piece.data.removesuffix(b"\x1a")
        end = dialect.end_of_content(data, len(data))
        data = data[: end + len(re.match(rb"[^\r\n]*", data[end:])[0])] if end else b""  # type: ignore[index]
        start = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        label = next(filter(_WORD.search, dialect.cells(data[start:])), b"")
        if not _TOTAL.fullmatch(label) or dialect.open_quote(data, start) is not None:
            return data, []
        earlier = self.source.text_at(
            self.layout.start, min(1 << 20, piece.offset + start - self.layout.start)
        )
        if (
            label in earlier or label in data[:start] or not earlier.strip()
        ):  # an ordinary level, or the only row
            return data, []
        rest, notes = self._without_footer(piece._replace(data=data[:start]))
        notes.append(f"Left out 1 row of totals ({quoted(label.decode())}) at the end of {self.name}.")
        return rest, notes

    def _table(self, data: bytes, offset: int, places: list[int]) -> Any:
        dialect = self.layout.dialect
        try:
            if len(self.layout.names) > 1:  # otherwise a line of spaces would pass for a row
                return self._parse(
                    squeeze(data) if self.separator == WHITESPACE else dialect.unpadded(data), places
                )
        except pa.ArrowInvalid:
            pass
        try:
            return self._parse(b"\n".join(self._mended_rows(data, offset)), places)
        except pa.ArrowInvalid as error:
            raise ValueError(f"Cannot read the rows from {self.source.place(offset)}: {error}") from None

    def _parse(self, data: bytes, places: list[int]) -> Any:
        names = list(map(str, range(len(self.layout.names))))
        wanted = [names[place] for place in places]
        if not data:
            return pa.table({name: pa.array([], pa.string()) for name in wanted})
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(delimiter=self.separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(wanted, pa.string()), include_columns=wanted, check_utf8=False
            ),
        )

    def _mended_rows(self, data: bytes, offset: int) -> Iterator[bytes]:
        """The rows, with empty cells added or dropped where that loses nothing."""
        dialect, width = self.layout.dialect, len(self.layout.names)
        named = max(self._places.values(), default=0) + 1
        for at, record in dialect.records(data):
            cells = dialect.cells(record)
            if any(cell.strip() for cell in (cells if len(cells) < named else cells[width:])):
                advice = " A cell that holds the separator needs quotes." * (len(cells) > width)
                raise RowError(
                    f"The row at {self.source.place(offset + at)} has {counted(len(cells), 'cell')}, "
                    f"but the table has {counted(named, 'column')}.{advice}"
                )
            cells = cells[:width] + [b""] * (width - len(cells))
            yield dialect.byte.join(b'"%s"' % cell.replace(b'"', b'""') for cell in cells)
