"""Where the table lies in a text file: its separator, its header and its first row."""

import codecs
from collections import Counter
from collections.abc import Collection
from itertools import islice
from typing import NamedTuple

from schuss.data.files.records import NO_SEPARATOR, WHITESPACE, Dialect, dialect_of
from schuss.data.tables.levels import is_number
from schuss.data.tables.spelling import name_key

_SEPARATORS = ("\t", ";", "|", ",", WHITESPACE)  # the earlier wins a tie
_NAMED = {"tab": "\t", "\\t": "\t", "space": WHITESPACE, "whitespace": WHITESPACE}
_ROWS_TO_LOOK_AT = 200


class Layout(NamedTuple):
    """`names` has one entry for each cell of a row; it is empty for a column with no name."""

    dialect: Dialect
    names: list[bytes]
    start: int  # the byte at which the data begins
    lines_above: int
    row_bytes: float
    header: bytes = b""  # as it is written, if no row of data could be the same


class _Reading(NamedTuple):
    dialect: Dialect
    rows: list[tuple[int, int, list[bytes]]]  # start, end and cells
    width: int
    fit: float  # the share of rows that have this width


def check_separator(separator: str | None) -> str | None:
    """The character that the user's `separator` stands for."""
    separator = _NAMED.get(separator or "", separator)
    if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
        raise ValueError(f"separator must be one ASCII character, 'tab' or 'space', not {separator!r}.")
    return separator


def find_layout(head: bytes, separator: str | None, header: bool, known: Collection[str]) -> Layout | None:
    """The layout that the first rows show, or None if there are none. The header has a `known` name."""
    skipped = len(codecs.BOM_UTF8) * head.startswith(codecs.BOM_UTF8)
    if (
        head[skipped : skipped + 4].lower() == b"sep=" and head[skipped + 5 : skipped + 6] in b"\r\n"
    ):  # Excel's hint
        separator = separator or head[skipped + 4 : skipped + 5].decode("latin-1")
        skipped += 5
    head = head[skipped:]
    readings = [_read(head, dialect_of(mark)) for mark in ([separator] if separator else _SEPARATORS)]
    if not separator:
        readings = sorted((r for r in readings if _is_plausible(r)), key=lambda reading: -reading.fit)
        readings.append(_read(head, dialect_of(NO_SEPARATOR)))
    if not readings[0].rows:
        return None
    reading, row = _find_header(readings, {name_key(name) for name in known} if header else set())
    while not header and row and _is_data(reading, row - 1):  # first rows with many gaps are no title
        row -= 1
    start, end, cells = reading.rows[row]
    row_bytes = (reading.rows[-1][1] - start + 1) / (len(reading.rows) - row)
    if not header:
        names = [b"column%d" % (number + 1) for number in range(len(cells))]
        return Layout(reading.dialect, names, skipped + start, row, row_bytes)
    written = head[start:end] if len(cells) > 1 else b""
    return Layout(reading.dialect, _names(reading, row), skipped + end, row, row_bytes, written)


def _read(head: bytes, dialect: Dialect) -> _Reading:
    records = ((at, record) for at, record in dialect.records(head) if record.strip(dialect.empty))
    rows = [(at, at + len(record), dialect.cells(record)) for at, record in islice(records, _ROWS_TO_LOOK_AT)]
    widths = Counter(len(cells) for _, _, cells in rows)
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    return _Reading(dialect, rows, width, widths[width] / max(1, len(rows)))


def _is_plausible(reading: _Reading) -> bool:
    if reading.dialect.separator == WHITESPACE and reading.width > 1:
        return not any(cell.endswith((b",", b";")) for cell in reading.rows[-1][2][:-1])
    return reading.width > 1


def _find_header(readings: list[_Reading], known: set[str]) -> tuple[_Reading, int]:
    """The fullest row that has a known name, or else the first full row under the best separator."""
    for reading in readings if known else []:
        scores = [_header_score(cells, known) for _, _, cells in reading.rows]
        named = [row for row, score in enumerate(scores) if score[0] and not _is_in_body(reading, row)]
        if named and (reading.width == 1 or max(scores)[1] > 1):
            full = [
                row
                for row in named
                if scores[row][1] >= reading.width - 1 and scores[row][0] == max(scores)[0]
            ]
            full = [row for row in full if scores[row][1] > 1 or reading.width == 1]
            best = full[0] if full else max(named, key=scores.__getitem__)
            later = (
                best + 1 < len(scores) and scores[best + 1] > scores[best] and scores[best][1] < reading.width
            )
            return reading, best + later
    reading = readings[0]
    filled = [sum(bool(cell.strip()) for cell in cells) for _, _, cells in reading.rows]
    enough = min(max(filled), max(2, 0.6 * max(filled)))
    full_rows = [row for row, (_, _, cells) in enumerate(reading.rows) if len(cells) >= reading.width - 1]
    return reading, next((row for row in full_rows if filled[row] >= enough), 0)


def _is_data(reading: _Reading, row: int) -> bool:
    """Whether a row has the table's width, and a number where the next row has one."""
    cells, below = (reading.rows[at][2] for at in (row, min(row + 1, len(reading.rows) - 1)))
    pairs = zip(cells, below, strict=False)
    return len(cells) == reading.width and any(
        _is_number(cell) and _is_number(other) for cell, other in pairs
    )


def _is_in_body(reading: _Reading, row: int) -> bool:
    """Whether this is data under a full row, though one of its cells equals a column's name."""
    above = reading.rows[row - 1][2] if row else []
    return sum(bool(cell.strip()) for cell in above) > max(1, 0.6 * reading.width) and _is_data(reading, row)


def _is_number(cell: bytes) -> bool:
    return is_number(cell.decode(errors="replace").replace(",", "."))


def _header_score(cells: list[bytes], known: set[str]) -> tuple[int, int]:
    """How many known names a row has, and how many cells that are not empty."""
    texts = [cell.decode(errors="replace") for cell in cells if cell.strip()]
    return len(known.intersection(map(name_key, texts))), len(texts)


def _names(reading: _Reading, row: int) -> list[bytes]:
    """The header's cells, padded to the width of the rows where that is safe."""
    names, data = (
        [cell.strip() for cell in reading.rows[row][2]],
        [cells for _, _, cells in reading.rows[row + 1 :]],
    )
    if reading.dialect.separator == WHITESPACE and names[0] == b"#":
        names = names[1:]
    names[0] = names[0].removeprefix(b"# ")
    width = Counter(map(len, data)).most_common(1)[0][0] if data else len(names)
    if width < len(names):
        return names[:width] if not any(names[width:]) else names
    if not any(cell.strip() for cells in data for cell in cells[len(names) :]):
        return names + [b""] * (width - len(names))
    row_names = (
        reading.dialect.separator in (WHITESPACE, "\t") and width == len(names) + 1
    )  # as R writes them
    distinct = len({cells[0] for cells in data}) == len(data) and all(len(cells) == width for cells in data)
    return (
        [b"", *names] if row_names and distinct and all(_is_row_name(cells[0]) for cells in data) else names
    )


def _is_row_name(cell: bytes) -> bool:
    return cell.isdigit() or not _is_number(cell)
