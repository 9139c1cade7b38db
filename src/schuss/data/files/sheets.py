"""Excel and OpenDocument spreadsheets, turned into text so that one set of rules reads all cells."""

import csv
import datetime
import io
import zipfile
from collections.abc import Collection
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from schuss.data.files.streams import Input
from schuss.data.large.spill import TemporaryBytes, disk_errors
from schuss.data.notes import listed, quoted
from schuss.data.tables.spelling import name_key
from schuss.limits import MAX_SHEET_BYTES, MAX_SHEET_CELLS


def sheet_as_text(source: Input, sheet: str | None, known: Collection[str]) -> tuple[Input, list[str]]:
    """A spreadsheet as CSV with a line for each row, and a note if other sheets were passed over."""
    try:
        with source.raw() as raw:
            if (
                zipfile.is_zipfile(raw)
                and sum(m.file_size for m in zipfile.ZipFile(raw).infolist()) > MAX_SHEET_BYTES
            ):
                raise ValueError(
                    f"{source.name} unpacks to over {MAX_SHEET_BYTES // 10**9} GB. Save it as CSV."
                )
            raw.seek(0)
            book = CalamineWorkbook.from_filelike(raw)
        if sheet is not None and sheet not in book.sheet_names:
            raise ValueError(
                f"{source.name} has no sheet {quoted(sheet)}. Its sheets are {listed(book.sheet_names)}."
            )
        chosen = _first_sheet(book, known) if sheet is None else _sheet(book, sheet)
        if chosen and (chosen.total_height + 1) * (chosen.total_width + 1) > MAX_SHEET_CELLS:
            raise ValueError(
                f"The sheet in {source.name} spans over {MAX_SHEET_CELLS:,} cells. Save it as CSV."
            )
        rows = chosen.to_python(skip_empty_area=False) if chosen else []
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(
            f"{source.name} is damaged, or is no spreadsheet that Schuss reads: {error}"
        ) from None
    text = io.StringIO()
    csv.writer(text).writerows([_cell_text(cell) for cell in row] for row in rows)
    content = TemporaryBytes()
    with disk_errors():
        content.write(text.getvalue().encode())
    several = chosen and sheet is None and len(book.sheet_names) > 1
    notes = (
        [f"Read the sheet {quoted(chosen.name)}, of {len(book.sheet_names)} in {source.name}."]
        if chosen and several
        else []
    )
    return Input(source.name, None, content, None, (content.size, 0)), notes


def _sheet(book: Any, name: str) -> Any:
    return book.get_sheet_by_name(name, load_merged_cells=False)


def _first_sheet(book: Any, known: Collection[str]) -> Any:
    """The first sheet with a known name near its top, or else the first that has cells."""
    keys, fallback = set(map(name_key, known)), None
    for found in (_sheet(book, name) for name in book.sheet_names):
        if any(name_key(str(cell)) in keys for row in found.to_python(nrows=50) for cell in row):
            return found
        fallback = fallback or (found if found.height else None)
    return fallback


def _cell_text(cell: Any) -> Any:
    if isinstance(cell, float):
        return f"{cell:.0f}" if cell.is_integer() else repr(cell)
    if isinstance(cell, datetime.timedelta):
        return repr(cell / datetime.timedelta(days=1))
    return cell.replace("\r", " ").replace("\n", " ") if isinstance(cell, str) else cell
