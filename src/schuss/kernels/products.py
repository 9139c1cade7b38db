"""The two matrix products behind all dense work, with their sums held in vector registers.

Both read a window of a C-ordered matrix A: `count` rows from the `first` (through the list `order`, unless
that is None), and `length` columns from `left`. `several` is None where the result has one row, which
compiles to less. With `ahead`, the rows that many further on are prefetched.

BLAS would copy A before it multiplied, takes no list of rows, and has threads that fight ours.
"""

from collections.abc import Callable
from copy import copy
from functools import reduce
from operator import add
from typing import Any

from numba.core import types
from numba.extending import intrinsic

from schuss.kernels.emit import LANES, Cursor, Memory, Value, Variable, constant, wrap

# `combine` writes whole vectors, so its result needs room for a multiple of this many columns.
PADDING = 8


def padded(width: int, single: bool = False) -> int:
    """The width rounded up to whole vectors, of doubles or in single precision."""
    step = 2 * LANES if single else PADDING
    return -(-width // step) * step


class _Window:
    def __init__(
        self, A: Memory, order: Memory | None, first: Value, count: Value, left: Value, length: Value
    ):
        self.A, self.order, self.first, self.count = A, order, first, count
        self.left, self.length = left, length
        self.builder, self.zero = A.builder, constant(first, 0)
        self.skipped = self.zero  # the columns of a whole window that lie before this panel of it
        self.lanes = A.vector_type.count
        self.vectors_in_line = max(1, 512 // (A.kind.dtype.bitwidth * self.lanes))

    def panel(self, start: Value, width: Value) -> "_Window":
        """The same rows in at most `width` columns from `start`."""
        part, rest = copy(self), self.length - start
        part.skipped, part.left, part.length = start, self.left + start, (rest < width).choose(rest, width)
        return part

    def row(self, i: Value) -> Value:
        return self.first + i if self.order is None else self.order.item(self.first + i)

    def later_row(self, i: Value) -> Value:
        if self.order is None:
            return self.row(i)
        last = self.order.shape[0] - 1 - self.first
        return self.row((i < last).choose(i, last))

    def coming_rows(self, i: Value, ahead: Value, height: int) -> list[Value]:
        """Four rows to prefetch while `height` rows from the i-th are read.

        Memory serves four streams far faster than one. So rows that lie in order are read in runs of
        `ahead`, a power of two, while the four quarters of the next run are fetched side by side.
        """
        if self.order is not None or height == 1:
            return [self.later_row(i + ahead + r) for r in range(4)]
        done = self.row(i) & (ahead - 1)
        return [self.row(i) - done + ahead + (ahead * r + done) / 4 for r in range(4)]

    def read(self, row: Value, column: Value, lanes: Value | None = None) -> Value:
        return self.A.vector(row, self.left + column, lanes=lanes)


def _lowered(emit: Callable[..., None], *argument_types: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values = wrap(context, builder, signature, arguments)
        emit(_Window(*values[:6]), *values[6:])

    widened = [types.intp if isinstance(kind, types.Integer) else kind for kind in argument_types]
    return types.void(*widened), lower


@intrinsic
def dots(
    typing: Any, A: Any, order: Any, first: Any, count: Any, left: Any, length: Any,
    V: Any, out: Any, several: Any, ahead: Any,
) -> Any:  # fmt: skip
    """out[k, i] += Σⱼ window[i, j] · V[k, j]"""
    return _lowered(_emit_dots, A, order, first, count, left, length, V, out, several, ahead)


def _emit_dots(window: _Window, V: Memory, out: Memory, several: Any, ahead: Value | None) -> None:
    if several is None:
        rows = Cursor(window.zero, window.count)
        for height in (4, 1):
            with rows.steps(height) as i:
                _dot_block(window, V, out, i, height, window.zero, 1, ahead)
        return
    panels = V.shape[0] * window.length / 2400 + 1  # so that a panel of V stays in the first cache
    width = window.length / panels / 32 * 32 + 32
    with Cursor(window.zero, (window.length + width - 1) / width).steps(1) as number:
        panel, rows = window.panel(number * width, width), Cursor(window.zero, window.count)
        for height in (4, 1):
            with rows.steps(height) as i:
                outputs = Cursor(window.zero, V.shape[0])
                for depth in (3, 1):
                    with outputs.steps(depth) as k:
                        _dot_block(panel, V, out, i, height, k, depth, ahead)


def _dot_block(
    window: _Window, V: Memory, out: Memory, i: Value, height: int, k: Value, depth: int, ahead: Value | None
) -> None:
    rows = [window.row(i + r) for r in range(height)]
    coming = [] if ahead is None else window.coming_rows(i, ahead, height)
    # A lone sum waits on itself at every step, so it is split into several chains.
    chains = 4 if height * depth == 1 else 2 if depth == 1 else 1
    sums = [[[Variable(window.builder) for _ in range(chains)] for _ in rows] for _ in range(depth)]

    def multiply(column: Value, chain: int, lanes: Value | None = None, long: bool = False) -> None:
        factors = [V.vector(k + d, window.skipped + column, lanes=lanes) for d in range(depth)]
        for r, row in enumerate(rows):
            entries = window.read(row, column, lanes)
            for d, factor in enumerate(factors):
                sums[d][r][chain].add(entries * factor)
        # A lone row keeps four streams going with a quarter of four others.
        staggered = long and height == 1
        for r, row in enumerate(coming[: 4 if staggered else height] * (chain % window.vectors_in_line == 0)):
            place = (column + window.length * (3 - r)) / 4 if staggered else column
            window.A.prefetch(row, window.left + place, level=2 if window.order is None else 1)

    columns = Cursor(window.zero, window.length)
    for run in sorted({chains, 1}, reverse=True):
        with columns.steps(run * LANES) as column:
            for chain in range(run):
                multiply(column + chain * LANES, chain, long=run > 1)
    with window.builder.if_then((columns.left > 0).ir):
        multiply(columns.position, 0, columns.left)
    for d in range(depth):
        out.add(_sum_lanes([reduce(add, [chain.value for chain in row]) for row in sums[d]]), k + d, i)


def _sum_lanes(vectors: list[Value]) -> Value:
    """One vector of the sums of one vector or of four."""
    width = LANES
    while width > len(vectors):
        width //= 2
        low, high = list(range(width)), list(range(width, 2 * width))
        vectors = [v.shuffle(v, low) + v.shuffle(v, high) for v in vectors]
    if width == 1:
        return vectors[0]
    ab, cd = (p.shuffle(q, [0, 4, 2, 6]) + p.shuffle(q, [1, 5, 3, 7]) for p, q in (vectors[:2], vectors[2:]))
    return ab.shuffle(cd, [0, 1, 4, 5]) + ab.shuffle(cd, [2, 3, 6, 7])


@intrinsic
def combine(
    typing: Any, A: Any, order: Any, first: Any, count: Any, left: Any, length: Any,
    R: Any, out: Any, several: Any, ahead: Any,
) -> Any:  # fmt: skip
    """out[k, j] += Σᵢ R[k, i] · window[i, j]"""
    return _lowered(_emit_combine, A, order, first, count, left, length, R, out, several, ahead)


def _emit_combine(window: _Window, R: Memory, out: Memory, several: Any, ahead: Value | None) -> None:
    def panel(column: Value, width: int, last_lanes: Value | None) -> None:
        def block(k: Value, depth: int) -> None:
            _combine_block(
                window, lambda d, i: R.item(k + d, i), out, k, [width] * depth, column, last_lanes, ahead
            )

        if several is None:
            return block(window.zero, 1)
        outputs = Cursor(window.zero, R.shape[0])
        for depth in (4, 2, 1):
            with outputs.steps(depth) as k:
                block(k, depth)

    widest = 6 if several is None else 3
    columns = Cursor(window.zero, window.length)
    with columns.steps(widest * LANES) as column:
        panel(column, widest, None)
    for width in range(1, widest + 1):
        last_lanes = columns.left - (width - 1) * LANES
        with window.builder.if_then(((last_lanes > 0) & (last_lanes < LANES + 1)).ir):
            panel(columns.position, width, last_lanes)


def _combine_block(
    window: _Window, factor: Callable[[int, Value], Value], out: Memory, k: Value, widths: list[int],
    column: Value, last_lanes: Value | None = None, ahead: Value | None = None,
) -> None:  # fmt: skip
    """Line k + d of `out` gets `widths[d]` vectors, from `column` on."""
    sums = [[Variable(window.builder, window.A.vector_type) for _ in range(width)] for width in widths]
    places, depth = [column + v * window.lanes for v in range(max(widths))], len(widths)
    with Cursor(window.zero, window.count).steps(1) as i:
        row = window.row(i)
        entries = [window.read(row, place, last_lanes if place is places[-1] else None) for place in places]
        for d in range(depth):
            spread = factor(d, i).spread()
            for total, entry in zip(sums[d], entries, strict=False):
                total.add(spread * entry)
        if ahead is not None:
            coming = window.later_row(i + ahead)
            for place in places[:: window.vectors_in_line]:
                window.A.prefetch(coming, window.left + place)
    for d in range(depth):
        for total, place in zip(sums[d], places, strict=False):
            out.add(total.value, k + d, place)


@intrinsic
def add_gram(typing: Any, A: Any, count: Any, out: Any, coming: Any) -> Any:
    """Add AᵀA over A's first `count` rows to the lower triangle of `out`, whose size is padded.

    The products have A's precision, and a few entries above the diagonal change too. `coming` is
    prefetched bit by bit, if it is in C order.
    """

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        tile, rows, total, later = wrap(context, builder, signature, arguments)
        tile, zero, size = tile.as_stored(), constant(rows, 0), total.shape[0]
        window, columns = _Window(tile, None, zero, rows, zero, size), Cursor(zero, size)
        lanes = window.lanes
        items, in_line = (
            later.shape[0] * later.shape[1] * int(coming.layout == "C"),
            512 // coming.dtype.bitwidth,
        )
        share, fetched = items * (24 * lanes) / (size * size) + in_line, Variable(builder, zero.ir.type)

        def block(k: Value, widths: list[int], column: Value) -> None:
            start = fetched.value
            lines = Cursor(start, (start + share < items).choose(start + share, items))
            with lines.steps(in_line) as place:
                later.prefetch(zero, place)
            fetched.add(lines.position - start)
            _combine_block(window, lambda d, i: tile.item(i, k + d), total, k, widths, column)

        for width in (3, 2, 1):
            with columns.steps(width * lanes) as column:
                # The first lines of a panel end at the diagonal, so more of them fit in the registers.
                head = min(width, 2) * lanes // 8 * 8
                for first in range(0, head, 8):
                    widths = [(first + d) // lanes + 1 for d in range(8)]
                    depth = 8 if sum(widths) <= 3 * LANES else 4
                    for line in range(0, 8, depth):
                        block(column + first + line, widths[line : line + depth], column)
                with Cursor(column + head, size).steps(4) as k:
                    block(k, [width] * 4, column)

    return types.void(A, types.intp, out, coming), lower


@intrinsic
def shifted_rows(
    typing: Any, A: Any, order: Any, first: Any, count: Any, left: Any, length: Any,
    h: Any, shift: Any, out: Any,
) -> Any:  # fmt: skip
    """out[i] = √h[i] · (window[i] − shift), where the window reads as zero in one more column."""
    return _lowered(_emit_shifted_rows, A, order, first, count, left, length, h, shift, out)


def _emit_shifted_rows(window: _Window, h: Memory, shift: Memory, out: Memory) -> None:
    with Cursor(window.zero, window.count).steps(1) as i:
        row, coming, root = window.row(i), window.later_row(i + 16), h.item(i).root().spread()
        columns = Cursor(window.zero, window.length)
        with columns.steps(LANES) as column:
            out.store((window.read(row, column) - shift.vector(column)) * root, i, column)
            window.A.prefetch(coming, column)
        column = columns.position
        out.store((window.read(row, column, columns.left) - shift.vector(column)) * root, i, column)


@intrinsic
def add_row(typing: Any, out: Any, to: Any, factor: Any, A: Any, row: Any) -> Any:
    """out[to] += factor · A[row], where both have the same padded width."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        total, target, scale, rows, source = wrap(context, builder, signature, arguments)
        spread = scale.spread()
        with Cursor(constant(target, 0), total.shape[1]).steps(LANES) as column:
            total.add(spread * rows.vector(source, column), target, column)

    return types.void(out, types.intp, types.float64, A, types.intp), lower


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Ask early for an item of a vector, or of a matrix's first row."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        memory, place = wrap(context, builder, signature, arguments)
        memory.prefetch(*[constant(place, 0)] * (array.ndim - 1), place)

    return types.void(array, types.intp), lower
