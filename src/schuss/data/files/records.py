"""The rows and cells of delimited text, for looking at a few rows and for finding faults.

Arrow reads the bulk. These patterns follow its rules: a quote opens a quoted cell only at the cell's start.
"""

import re
from collections.abc import Iterator
from functools import cache

import numpy as np

from schuss.data.files.streams import end_of_lines

WHITESPACE = " "
NO_SEPARATOR = "\x1f"  # for a table of one column
_CLOSED = rb'"(?:[^"]++|"")*+"'
_BLANK = b" \t\r\n"


class Dialect:
    """Text whose cells are split by one character, or by runs of white space."""

    def __init__(self, separator: str) -> None:
        self.separator = separator
        self.byte = separator.encode()
        mark = b" \\t" if separator == WHITESPACE else re.escape(self.byte)
        cell_start = rb"(?<![^%s\r\n])" % mark
        opening = cell_start + (b"" if separator == WHITESPACE else b" *+")
        cell = rb'(?:%s(%s)|(?!%s"))([^%s\r\n]*+)' % (opening, _CLOSED, opening, mark)
        self._cell = re.compile(rb"%s(?:([%s])|$)" % (cell, mark))
        self._record = re.compile(rb"(?:%s[%s]?)*+" % (re.sub(rb"\((?!\?)", b"(?:", cell), mark))
        self._quotes = re.compile(rb'%s(?:%s|("))' % (opening, _CLOSED))
        self._padded = re.compile(rb"%s(%s)" % (opening, _CLOSED))
        self.empty = _BLANK + self.byte

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return dialect_of, (self.separator,)

    def records(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        """Each row that is not just white space, with the byte at which it starts."""
        at = 0
        while at < len(data):
            end = self._record.match(data, at).end()  # type: ignore[union-attr]
            if data[end : end + 1] not in (b"", b"\r", b"\n"):  # a quote that is never closed
                end = len(data)
            if data[at:end].strip(_BLANK.replace(self.byte, b"") if self.separator != WHITESPACE else _BLANK):
                yield at, data[at:end]
            at = end + 1

    def cells(self, record: bytes) -> list[bytes]:
        """The cells of a row, without their quotes."""
        if b'"' not in record:
            return record.split() if self.separator == WHITESPACE else record.split(self.byte)
        cells, at = [], 0
        while found := self._cell.match(record, at):
            if found[1] or found[2] or self.separator != WHITESPACE:
                cells.append((found[1] or b"")[1:-1].replace(b'""', b'"') + found[2])
            if not found[3]:
                return cells
            at = found.end()
        return [*cells, record[at:]]

    def open_quote(self, data: bytes, stop: int) -> int | None:
        """Where the quoted cell starts that is still open at `stop`, if one is."""
        last = data.rfind(b'"', 0, stop)
        # A lone quote after an ordinary character closes a cell, or is itself ordinary.
        if last < 0 or (last > 0 and data[last - 1] not in self.empty + b'"'):
            return None
        return next((found.start() for found in self._quotes.finditer(data, 0, stop) if found[1]), None)

    def runaway_quote(self, data: bytes) -> int | None:
        """Where a quoted cell starts that runs over lines, and ends at a quote in the middle of a cell."""
        text = np.frombuffer(data, np.uint8)
        after_closing = np.flatnonzero(text[:-1] == ord('"'))[1::2] + 1
        if np.isin(text[after_closing], list(self.empty + b'"')).all():  # spares the slow search
            return None
        for found in self._padded.finditer(data):
            if data[found.end() : found.end() + 1] not in self.empty and end_of_lines(found[1]):
                return found.start()
        return None

    def find_row(self, data: bytes, row: bytes) -> int | None:
        """Where a row starts that is this very text, if there is one."""
        if row not in data:
            return None
        return next((at for at, record in self.records(data) if record == row), None)

    def end_of_rows(self, data: bytes) -> int:
        """How many bytes make whole rows. The last row and empty ones wait, as they may end the file."""
        end = end_of_lines(data)
        end = end_of_lines(data, self.end_of_content(data, end))
        while end and (opened := self.open_quote(data, end)) is not None:
            end = end_of_lines(data, opened)
        return end

    def end_of_content(self, data: bytes, stop: int) -> int:
        """Where the last cell before `stop` ends that is not empty."""
        start = max(0, stop - 4096)
        tail = len(data[start:stop].rstrip(self.empty))
        return start + tail if tail else len(data[:start].rstrip(self.empty))

    def unpadded(self, data: bytes) -> bytes:
        """The text without spaces before opening quotes, which Arrow would take for ordinary ones."""
        if (
            self.separator == WHITESPACE
            or b" " not in data
            or b'"' not in data
            or self.byte + b' "' not in data
        ):
            return data
        return self._padded.sub(rb"\1", data)


@cache
def dialect_of(separator: str) -> Dialect:
    """The dialect with this separator."""
    return Dialect(separator)
