"""Plain text for a terminal: aligned tables, and users' words without control codes."""

import math
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

# Control characters, and those that break a line or reorder what follows them.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_WHOLE_PART = re.compile(r"[-<]?[\d,]*")


def printable(text: str) -> str:
    """The text with each control code spelled out, such as \\x1b."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def number(value: Any, digits: int = 5) -> str:
    """A number to this many digits, with whole ones in full. None and NaN are blank."""
    if value is None or math.isnan(value):
        return ""
    if isinstance(value, int) or value == 0 or 10 ** (digits - 1) - 0.5 <= abs(value) < 1e10:
        return f"{value + 0:,.0f}"
    return f"{value:#,.{digits}g}"


def on_the_point(cells: Sequence[str]) -> list[str]:
    """Numbers padded to one width, with their decimal points in line."""
    wholes = [_WHOLE_PART.match(cell).end() for cell in cells]  # type: ignore[union-attr]
    most = max(wholes, default=0)
    padded = [" " * (most - whole) + cell for whole, cell in zip(wholes, cells, strict=True)]
    width = max(map(len, padded), default=0)
    return [cell.ljust(width) for cell in padded]


def table(columns: Sequence[tuple[str, Sequence[str]]], left: Sequence[int] = (0,)) -> list[str]:
    """The lines of a table, from each column's heading and cells. Those numbered in `left` align left."""
    filled = []
    for place, (heading, cells) in enumerate(columns):
        texts = [printable(text) for text in (heading, *cells)]
        widths = list(map(_width, texts))
        widest = max(widths)
        pads = [" " * (widest - width) for width in widths]
        filled.append([t + pad if place in left else pad + t for t, pad in zip(texts, pads, strict=True)])
    return ["  ".join(row).rstrip() for row in zip(*filled, strict=True)]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c))
