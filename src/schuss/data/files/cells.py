"""One column of cells from a text file: what they could be, and their values once that is decided."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from schuss.aliases import Array
from schuss.data.tables.chunks import Column, Numbers, Text, flags, floats, single, text_of
from schuss.data.tables.dates import read_dates
from schuss.data.tables.spelling import MISSING_NUMBER, MISSING_TEXT

_OTHER_MARK = {".": ",", ",": "."}
_EITHER_WAY = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234 is one and a bit, or over a thousand
_DECORATION = r"([$€£¥₹%()−]|\d-$)"
_MISSING_NUMBER, _MISSING_TEXT = (sorted(words) for words in (MISSING_NUMBER, MISSING_TEXT))
_COMMON_GAPS = pa.array(["", "NA", "N/A", "n/a", "null", "NULL", "?"])


class Style(NamedTuple):
    """How a column is read: as "text", a "number" with its decimal mark, or a "date" day first or not.

    The detail is None where the cells read the same either way.
    """

    kind: str
    detail: str | bool | None = None


class Example(NamedTuple):
    """A cell for a message. Its place is worked out only if the message is shown."""

    text: str
    origin: Callable[[int], str]
    row: int

    @property
    def place(self) -> str:
        return self.origin(self.row)


@dataclass
class Evidence:
    """What a column's cells could be. The evidence of chunks adds up to that of the file.

    `examples` holds the first cell of each sort: a "word" (no number), "undated", a number that needs the
    decimal mark "." or ",", one that could have either ("1.234" or "1,234"), a "whole" one with neither,
    and a date that reads "two ways", or "one way": "day first" or "month first".
    """

    present: int = 0
    numbers: int = 0
    dates: tuple[int, int] = (0, 0)  # read day first, and read month first
    examples: dict[str, Example] = field(default_factory=dict)
    read_as: frozenset[Style] = frozenset()

    def __add__(self, other: "Evidence") -> "Evidence":
        return Evidence(
            self.present + other.present,
            self.numbers + other.numbers,
            (self.dates[0] + other.dates[0], self.dates[1] + other.dates[1]),
            other.examples | self.examples,
            self.read_as | other.read_as,
        )


class Plain(NamedTuple):
    """The usual column: numbers with one decimal mark or none, and nothing else but gaps."""

    values: Array
    mark: str | None


class RawColumn:
    """The cells of one column of one chunk, as Arrow strings."""

    strings: Any

    def __init__(self, strings: Any) -> None:
        self.strings, self.rows = single(strings), len(strings)

    def cell(self, row: int) -> str:
        """The text of one cell."""
        return self.strings[row].as_py()

    def plain(self) -> Plain | None:
        """The cells as plain numbers, if they are."""
        content = _content(self.strings)
        marks = [mark for mark in ".," if (content == ord(mark)).any()]
        if len(marks) > 1:
            return None
        values = _cast(_with_points(self.strings) if marks == [","] else self.strings)
        return None if values is None else Plain(values, marks[0] if marks else None)


class Cells:
    """A column's cells, with the evidence of what they are."""

    def __init__(self, raw: RawColumn, origin: Callable[[int], str], is_text: bool = False) -> None:
        self._raw, self._origin = raw, origin
        self._plain = None if is_text else raw.plain()
        self.evidence = Evidence()
        if self._plain:
            self._weigh_plain_numbers(*self._plain)
        elif not is_text:
            self._weigh_distinct_cells()

    def column(self, style: Style) -> Column:
        """The values in this style. A cell that does not fit it is missing."""
        self._record(style)
        if style.kind == "text":
            return _with_gaps(self._distinct)
        if style.kind == "date":
            return Numbers(self._distinct.spread(self._dates[style.detail is False], np.nan), "date")
        if self._plain and self._plain.mark in (None, style.detail):
            return Numbers(self._plain.values)
        return Numbers(self._distinct.spread(_numbers(self._bare, str(style.detail)), np.nan))

    def _record(self, style: Style) -> None:
        depends_on = {"number": (".", ",", "1.234", "1,234"), "date": ("two ways", "one way"), "text": ()}
        if self.evidence.present or (style.kind != "text" and not self._is_blank()):
            matters = any(sort in self.evidence.examples for sort in depends_on[style.kind])
            self.evidence.read_as = frozenset({style if matters else Style(style.kind)})

    def _is_blank(self) -> bool:
        return bool(_with_gaps(self._distinct).missing().all())

    def _weigh_plain_numbers(self, values: Array, mark: str | None) -> None:
        present = values == values
        self.evidence.present = self.evidence.numbers = int(np.count_nonzero(present))
        if self.evidence.present:
            self._example("undated", int(present.argmax()))
        if mark:
            self._weigh_mark(mark, present)
        elif self.evidence.present:
            self.evidence.examples["whole"] = self.evidence.examples["undated"]

    def _weigh_mark(self, mark: str, present: Array) -> None:
        for row in range(min(64, len(present))):
            whole, found, fraction = self._raw.cell(row).strip().lstrip("+-").partition(mark)
            if found and (len(fraction) != 3 or len(whole) > 3 or whole[:1] in ("", "0")):
                self._example(mark, row)
                return
        marked = flags(pc.match_substring(self._raw.strings, mark))
        sure = marked & ~flags(
            pc.match_substring_regex(pc.utf8_trim_whitespace(self._raw.strings), _EITHER_WAY)
        )
        self._example(mark if sure.any() else f"1{mark}234", int((sure if sure.any() else marked).argmax()))
        if (bare := present & ~marked).any():
            self._example("whole", int(bare.argmax()))

    def _example(self, sort: str, row: int) -> None:
        self.evidence.examples[sort] = Example(self._raw.cell(row).strip(), self._origin, row)

    @cached_property
    def _distinct(self) -> Text:
        distinct = text_of(self._raw.strings)
        distinct.levels.validate(full=True)  # as UTF-8; plain numbers need no such check
        return distinct

    @cached_property
    def _trimmed(self) -> Any:
        return pc.utf8_trim_whitespace(self._distinct.levels)

    @cached_property
    def _bare(self) -> Any:
        return _undecorated(self._trimmed)

    @cached_property
    def _dates(self) -> tuple[Array, Array]:
        return read_dates(self._trimmed)

    def _weigh_distinct_cells(self) -> None:
        counts, evidence = self._distinct.counts(), self.evidence
        present = ~_is_in(self._trimmed, _MISSING_NUMBER)
        # Compiling the patterns takes longer than a column of a few words does.
        hopeful = bool(pc.any(pc.match_substring_regex(self._trimmed, r"(?i)\d|inf")).as_py())
        point, comma = (
            flags(pc.match_substring_regex(self._bare, _number_pattern(mark))) if hopeful else present & False
            for mark in ".,"
        )
        sorts = {
            "word": present & ~point & ~comma,
            ".": point & ~comma,
            ",": comma & ~point,
            "undated": present,
        }
        if (point & comma).any():
            sorts |= {
                f"1{mark}234": point & comma & flags(pc.match_substring(self._bare, mark)) for mark in ".,"
            }
            sorts["whole"] = point & comma & ~sorts["1.234"] & ~sorts["1,234"]
        evidence.present, evidence.numbers = int(counts[present].sum()), int(counts[point | comma].sum())
        if hopeful and sorts["word"].any():
            day_first, month_first = (~np.isnan(dates) for dates in self._dates)
            evidence.dates = int(counts[day_first].sum()), int(counts[month_first].sum())
            sorts["undated"] = present & ~day_first & ~month_first
            sorts["one way"] = day_first != month_first
            sorts["two ways"] = day_first & month_first & (self._dates[0] != self._dates[1])
            sorts |= {"day first": day_first & ~month_first, "month first": month_first & ~day_first}
        for sort, marked in sorts.items():
            if marked.any():  # levels come in the order of their first rows
                self._example(sort, int((self._distinct.codes == marked.argmax()).argmax()))


def _with_gaps(distinct: Text) -> Text:
    """Cells as levels, with NA and the like as missing."""
    gaps = _is_in(pc.utf8_trim_whitespace(distinct.levels), _MISSING_TEXT)
    return (
        Text(np.where(gaps[distinct.codes], -1, distinct.codes), distinct.levels) if gaps.any() else distinct
    )


def _is_in(texts: Any, words: list[str]) -> Array:
    return flags(pc.is_in(pc.ascii_lower(texts), pa.array(words, texts.type)))


def _content(strings: Any) -> Array:
    """The bytes of all the cells, end to end."""
    data = strings.buffers()[2]
    return np.frombuffer(data, np.uint8) if data else np.zeros(0, np.uint8)


def _with_points(strings: Any) -> Any:
    content = _content(strings)
    swapped = content + (content == ord(",")) * np.uint8(ord(".") - ord(","))
    buffers = [*strings.buffers()[:2], pa.py_buffer(swapped)]
    return pa.Array.from_buffers(strings.type, len(strings), buffers, offset=strings.offset)


def _cast(strings: Any) -> Array | None:
    """Plain numbers, perhaps with spaces and gaps. A cast that fails is slow, so a few cells go first."""
    for prepare in (lambda cells: cells, _without_gaps):
        try:
            if len(strings) > 2000:
                prepare(strings[:200]).cast(pa.float64())
            return floats(prepare(strings))
        except pa.ArrowInvalid:
            continue
    return None


def _without_gaps(strings: Any) -> Any:
    strings = pc.ascii_trim_whitespace(strings)
    return pc.if_else(pc.is_in(strings, _COMMON_GAPS), None, strings)


def _undecorated(texts: Any) -> Any:
    """Numbers as spreadsheets format them, made plain: $5, $- for 0, (5) and 5- for -5, and 5% for 0.05."""
    if not pc.any(pc.match_substring_regex(texts, rf"^[^a-z]*{_DECORATION}[^a-z]*$")).as_py():
        return texts
    for pattern, plain in (
        ("−", "-"),
        (r"^([$€£¥₹] *-|- *[$€£¥₹])$", "0"),
        (r"^([(+-]?)[$€£¥₹][ \x{a0}\x{202f}]*", r"\1"),
        (r"[ \x{a0}\x{202f}]*[$€£¥₹](\)?)$", r"\1"),
        (r"^\((\d[^()]*)\)$|^(\d[^-]*)-$", r"-\1\2"),
        (r"[ \x{a0}\x{202f}]*%$", "e-2"),
    ):
        texts = pc.replace_substring_regex(texts, pattern, plain)
    return texts


def _grouping(mark: str) -> str:
    return rf"[{_OTHER_MARK[mark]}'’ \x{{a0}}\x{{2009}}\x{{202f}}]"


def _number_pattern(mark: str) -> str:
    lakhs = r"|[1-9]\d?(,\d\d)+,\d{3}" if mark == "." else ""
    whole = rf"\d+|[1-9]\d{{0,2}}({_grouping(mark)}\d{{3}})+{lakhs}"
    return rf"(?i)^[+-]?((({whole})([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?|inf|infinity)$"


def _numbers(texts: Any, mark: str) -> Array:
    texts = pc.if_else(pc.match_substring_regex(texts, _number_pattern(mark)), texts, None)
    return floats(pc.replace_substring(pc.replace_substring_regex(texts, _grouping(mark), ""), ",", "."))
