"""The quick way through a large text file: one compiled pass that finds the cells and reads plain numbers.

It takes only tidy rows, and only numbers that one division rounds correctly. All else is left to Arrow.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from schuss.aliases import Array
from schuss.data.files.cells import Plain, RawColumn
from schuss.kernels.bridge import helper, kernel

_FEED, _RETURN, _QUOTE, _MINUS, _POINT, _COMMA, _ZERO = b'\n\r"-.,0'
_HAS_POINT, _HAS_COMMA, _HAS_MORE = 1, 2, 4  # what a column holds besides signs and digits
_MARKS = {0: None, _HAS_POINT: ".", _HAS_COMMA: ","}
_MOST_DIGITS = 15  # so many make a whole number that a double holds exactly
# Signs are looked up: a test would become a branch, which the processor guesses wrong half the time.
_IS_MINUS = (np.arange(256) == _MINUS).astype(np.uint64)
_DIVISORS = np.array([(10**power, -(10**power)) for power in range(_MOST_DIGITS + 1)], float)
_ONE = np.uint64(1)


@helper
def _ends_cell(byte: int, separator: int) -> bool:
    return (byte == separator) | (byte == _FEED) | (byte == _RETURN)


@helper
def _digits(text: Array, at: Any, number: Any) -> tuple[Any, int]:
    """Where the digits from `at` end, and `number` with them appended."""
    while np.uint8(text[at] - _ZERO) < 10:
        number = 10 * number + (np.int64(text[at]) - _ZERO)
        at += _ONE
    return at, number


@helper
def _number(text: Array, start: Any, separator: int) -> tuple[Any, float, int]:
    """How far a cell reads as a number, that number, and what the cell holds. An empty one is NaN."""
    negative = _IS_MINUS[text[start]]
    first = start + negative
    at, number = _digits(text, first, 0)
    digits, decimals, holds = np.int64(at - first), np.int64(0), 0
    if text[at] != separator and (text[at] == _POINT or text[at] == _COMMA):
        holds, fraction = _HAS_POINT if text[at] == _POINT else _HAS_COMMA, at + _ONE
        at, number = _digits(text, fraction, number)
        decimals = np.int64(at - fraction)
    if not _ends_cell(text[at], separator) or not 0 < digits + decimals <= _MOST_DIGITS:
        return at, np.nan, 0 if at == start and _ends_cell(text[at], separator) else _HAS_MORE
    return at, number / _DIVISORS[np.uint64(decimals), negative], holds


@kernel
def _split(text: Array, separator: int, slots: Array, spans: Array, values: Array, holds: Array) -> int:
    """The number of rows, or -1 if one is not tidy. `text` ends with a line feed, which stops every loop."""
    at, row = np.uint64(0), 0
    while at < len(text):
        if text[at] == _FEED or text[at] == _RETURN:
            at += _ONE
            continue
        if row == len(spans):
            return -1
        for place in range(len(slots)):
            slot, start, quoted = slots[place], at, text[at] == _QUOTE
            if slot >= 0 and holds[slot] < _HAS_MORE:
                at, values[slot, row], found = _number(text, at, separator)
                holds[slot] |= found
            if quoted:
                start = at = at + _ONE
                while text[at] != _QUOTE and text[at] != _FEED and text[at] != _RETURN:
                    at += _ONE
                if text[at] != _QUOTE:
                    return -1
            while text[at] != _QUOTE and not _ends_cell(text[at], separator):
                at += _ONE
            if slot >= 0:
                spans[row, slot, 0], spans[row, slot, 1] = start, at
            at += np.uint64(quoted)
            if not _ends_cell(text[at], separator) or (text[at] == separator) == (place == len(slots) - 1):
                return -1
            at += _ONE
        row += 1
    return row


@kernel
def _gather(text: Array, starts: Array, offsets: Array, content: Array) -> None:
    for row in range(len(starts)):
        source, target = np.uint64(starts[row]), np.uint64(offsets[row])
        for step in range(np.uint64(offsets[row + 1] - offsets[row])):
            content[target + step] = text[source + step]


class SplitColumn(RawColumn):
    """One column's cells, as places in the text. They become strings only if they are no plain numbers."""

    def __init__(self, text: Array, spans: Array, plain: Plain | None) -> None:
        self._text, self._spans, self._plain, self.rows = text, spans, plain, len(spans)

    @cached_property
    def strings(self) -> Any:
        starts, offsets = self._spans[:, 0].copy(), np.zeros(len(self._spans) + 1, np.int32)
        np.cumsum(self._spans[:, 1] - starts, out=offsets[1:])
        content = np.empty(offsets[-1], np.uint8)
        _gather(self._text, starts, offsets, content)
        return pa.StringArray.from_buffers(len(starts), pa.py_buffer(offsets), pa.py_buffer(content))

    def cell(self, row: int) -> str:
        return self._text[slice(*self._spans[row])].tobytes().decode()

    def plain(self) -> Plain | None:
        return self._plain or super().plain()


def split(data: bytes, separator: str, width: int, places: Sequence[int]) -> list[RawColumn] | None:
    """The columns at these places of a table this wide, or None if a row is not tidy."""
    text = np.frombuffer(data if data.endswith(b"\n") else data + b"\n", np.uint8)
    most_rows, slots = min(int(np.count_nonzero(text == _FEED)), len(text) // width), np.full(width, -1)
    slots[places] = range(len(places))
    spans, values = np.empty((most_rows, len(places), 2), np.int32), np.empty((len(places), most_rows))
    holds = np.zeros(len(places), np.int64)
    if (rows := _split(text, ord(separator), slots, spans, values, holds)) < 0:
        return None
    return [
        SplitColumn(
            text, spans[:rows, slot], Plain(values[slot, :rows], _MARKS[held]) if held in _MARKS else None
        )
        for slot, held in enumerate(holds.tolist())
    ]
