"""Bringing shuffled rows to a sweep as fast as it can use them."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from schuss.aliases import Array
from schuss.block_sums import kernel_view
from schuss.data.blocks import Block
from schuss.kernels import sweeps
from schuss.kernels.threads import Task, over_rows, parts_for

# Rows that are stored by column are laid out by row in a buffer of this size.
BUFFER_BYTES = 1 << 24
_LEAD_BYTES = 1 << 20


def _is_by_column(X: Any) -> bool:
    """Whether a kernel's X is in Fortran order, where each entry of a row is a cache miss of its own."""
    return isinstance(X, np.ndarray) and X.flags.fnc


def view(block: Block) -> tuple[Any, Any]:
    """`kernel_view`, with X laid out by row if the buffer can hold it all."""
    X, rows = kernel_view(block)
    if _is_by_column(X) and X.nbytes <= BUFFER_BYTES:
        X = np.ascontiguousarray(X)
    return X, rows


def buffer_for(X: Any, batch: int) -> Array | None:
    """Room for whole batches of rows, if X needs it."""
    if not _is_by_column(X):
        return None
    return np.empty((batch * max(1, BUFFER_BYTES // (batch * X[0].nbytes)), X.shape[1]), X.dtype)


def pieces(X: Any, rows: Any, order: Array, stride: int, buffer: Array | None) -> Iterator[tuple[Any, ...]]:
    """An epoch as (X, rows, order, start, stop), in runs of whole batches of at most `stride` rows."""
    if buffer is None:
        for start in range(0, len(order), stride):
            yield X, rows, order, start, min(len(order), start + stride)
        return
    stride = min(stride, len(buffer))
    for start in range(0, len(order), stride):
        rising, places = _sorted_with_places(order[start : start + stride])
        _gather(X, rising, buffer)
        yield buffer, tuple(v.take(rising, axis=-1) if v.size else v for v in rows), places, 0, len(places)


def _sorted_with_places(wanted: Array) -> tuple[Array, Array]:
    """The numbers sorted, and where each one went. One sort of both as a word beats `argsort`."""
    count = np.arange(len(wanted), dtype=np.uint32)
    words = np.sort(wanted.astype(np.uint64) << np.uint64(32) | count)
    places = np.empty_like(count)
    places[words.astype(np.uint32)] = count
    return words >> np.uint64(32), places


def _gather(X: Array, rows: Array, out: Array) -> None:
    cost = 10 * len(rows) * X.shape[1]
    over_rows(
        lambda _, start, stop: sweeps.gather(X, rows, start, stop, out), len(rows), cost, parts_for(cost)
    )


@contextmanager
def scouted(block: Block, order: Array, batch: int, progress: Array) -> Iterator[None]:
    """Have an idle thread fetch rows ahead of a sweep, if they are wide and too many for the caches.

    That helps only where the two cores share a cache, so epochs are timed with and without it.
    """
    X = block.X
    wide = not block.sparse and X.flags.c_contiguous and X.strides[0] >= 1024 and X.nbytes > 16 * _LEAD_BYTES
    if not wide or batch * X.strides[0] > 2 * _LEAD_BYTES or parts_for(X.size) == 1:
        yield
        return
    seconds = block.cache.setdefault("epoch seconds", [0.0, 0.0])
    scouting, began = seconds[True] < seconds[False], time.perf_counter()
    progress[0], lead = 0, max(2 * batch, _LEAD_BYTES // X.strides[0])
    scratch = np.zeros((1, X.shape[1])), np.zeros((1, 8))
    scout = Task(sweeps.scout, X, order, progress, lead, *scratch) if scouting else None
    try:
        yield
    finally:
        progress[0], seconds[scouting] = len(order), time.perf_counter() - began
        if scout:
            scout.result()
