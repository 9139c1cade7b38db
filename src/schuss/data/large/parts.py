"""Chunks or blocks that are too many for one array, and the Source over them."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np

from schuss.data.blocks import Block, concatenate
from schuss.data.large.spill import Store, fetch
from schuss.data.sources import MemorySource, Source, add, visiting_order

T = TypeVar("T")
# Makes an item's block and some remarks. It is told `to_keep=False` if the block is soon dropped.
Encode = Callable[..., tuple[Block, Any]]
_MOST_HANDS = 128  # shares into which a spilled block is dealt in one round
_JOINED_BYTES = 128_000_000  # data up to this size becomes one block


class Parts(ABC):
    """Items with `rows`, in order, here or on a cluster. Those with no rows are passed over."""

    @abstractmethod
    def sum(self, work: Callable[[Any], Any]) -> Any:
        """The results of `work` on every item, joined by `add` in order. None if there are no items."""

    @abstractmethod
    def map(self, change: Callable[[Any], Any]) -> "Parts":
        """The changed items. The change is made each time that they are visited."""

    @abstractmethod
    def results(self, work: Callable[[Any], T]) -> Iterator[T]:
        """The result of `work` on each item, a few at a time."""

    @abstractmethod
    def source(self, encode: Encode, block_bytes: int) -> tuple[Source, Any]:
        """A Source of the blocks that `encode` makes, about this large in all, and the sum of its remarks."""


def in_threads(work: Callable[[Any], T], items: Iterable[Any], threads: int) -> Iterator[T]:
    """`map`, on threads that stay only a few items ahead of the caller."""
    pool = ThreadPoolExecutor(threads, "schuss-read")
    pending: deque[Future[T]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def changed(item: Any, changes: Sequence[Callable[[Any], Any]]) -> Any:
    """The item after each change in turn, or None as soon as it has no rows."""
    for change in changes:
        if item is None or not item.rows:
            return None
        item = change(item)
    return item if item is not None and item.rows else None


def sizes_of(block: Block) -> tuple[int, int, list[tuple[int, bool, int]]]:
    """What a Source must know of a block, for `add` to join."""
    return block.rows, block.entries, [(block.X.shape[1], block.sparse, len(block.y))]


def bytes_of(block: Block) -> int:
    """About how much memory a block takes."""
    return int(block.y.nbytes + (12 * block.entries if block.sparse else block.X.nbytes))


def deal(block: Block, hands: int, seed: Sequence[int]) -> list[Block]:
    """A block's rows in equal random shares."""
    random = np.random.default_rng(seed)
    shares = np.array_split(random.permutation(block.rows), hands)
    return [block.take(np.sort(shares[hand])) for hand in random.permutation(hands)]


def gather(shares: Sequence[Block], first_row: int, seed: Sequence[int]) -> Block:
    """Shares as one block, in random order."""
    block = concatenate(shares)
    return replace(block.take(np.random.default_rng(seed).permutation(block.rows)), first_row=first_row)


def dealing_plan(count: int, most_hands: int) -> tuple[int, int]:
    """Rounds and hands with which rows of `count` blocks reach every block.

    In a round, each block deals `hands` shares. With all shares in a row, block k gathers every
    `count`-th from the k-th on, so that its shares come from blocks evenly spread over the data.
    """
    rounds = max(1, math.ceil(math.log(count, most_hands) - 1e-9))
    return rounds, count if rounds == 1 else most_hands


class LocalParts(Parts):
    """Items that a Store keeps in this process's memory or on its disk, each with its first row."""

    def __init__(
        self, kept: list[Any], store: Store, threads: int, changes: Sequence[Callable[[Any], Any]] = ()
    ) -> None:
        self.kept, self.store, self.threads, self.changes = kept, store, threads, changes

    @classmethod
    def of(cls, chunks: Iterable[tuple[Any, int]], store: Store, threads: int) -> "LocalParts":
        """From chunks as the store kept them, each with its number of rows."""
        kept: list[tuple[Any, int]] = []
        first_row = spilled = 0
        for chunk, rows in chunks:
            kept += [(chunk, first_row)] * (rows > 0)
            first_row += rows
            while store.spilled and spilled < len(kept):  # the solver has better use for that memory
                kept[spilled] = store.keep(kept[spilled][0]), kept[spilled][1]
                spilled += 1
        return cls(kept, store, threads)

    def _visit(self, work: Callable[[Any], T], kept: tuple[Any, int]) -> list[T]:
        item = fetch(kept[0])
        if item.first_row != kept[1]:
            item.first_row = kept[1]
        item = changed(item, self.changes)
        return [] if item is None else [work(item)]

    def results(
        self, work: Callable[[Any], T], order: Iterable[int] | None = None, threads: int = 0
    ) -> Iterator[T]:
        kept = self.kept if order is None else (self.kept[number] for number in order)
        visit = partial(self._visit, work)
        for found in (
            map(visit, kept) if len(self.kept) == 1 else in_threads(visit, kept, threads or self.threads)
        ):
            yield from found

    def sum(self, work: Callable[[Any], Any]) -> Any:
        return reduce(add, self.results(work), None)

    def map(self, change: Callable[[Any], Any]) -> "LocalParts":
        return LocalParts(self.kept, self.store, self.threads, (*self.changes, change))

    def source(self, encode: Encode, block_bytes: int) -> tuple[Source, Any]:
        if self.store.bytes + block_bytes > self.store.room:
            return self._streamed(partial(encode, to_keep=False))
        blocks, remarks = zip(*self.results(encode), strict=True)
        size = self.store.bytes + block_bytes
        joined = size < self.store.room // 2 and (size < _JOINED_BYTES or blocks[0].sparse)
        return MemorySource([concatenate(blocks)] if joined else blocks), reduce(add, remarks)

    def _streamed(self, encode: Encode) -> tuple[Source, Any]:
        """Dense blocks are encoded anew at each visit, which costs no more than to spill their dummies.

        Sparse ones are spilled, and joined first: each costs a whole vector of coefficients in every pass.
        """
        store, totals = Store(self.store.room, self.store.bytes), []

        def sparse_blocks() -> Iterator[Block]:
            for block, remarks in self.results(encode):
                totals.append((sizes_of(block), remarks))
                yield from [block] * block.sparse

        runs = _in_runs(sparse_blocks(), min(store.room // (self.threads + 2), _JOINED_BYTES))
        kept = [(store.keep(block), block.first_row) for block in runs]
        blocks = LocalParts(kept, store, self.threads) if kept else self.map(lambda item: encode(item)[0])
        sizes, remarks = reduce(add, totals)
        return StreamedSource(blocks, sizes), remarks


def _in_runs(blocks: Iterator[Block], size: int) -> Iterator[Block]:
    """The blocks joined into ones of about this many bytes."""
    for first in blocks:
        run, taken = [first], bytes_of(first)
        while taken < size and (block := next(blocks, None)):
            run.append(block)
            taken += bytes_of(block)
        yield replace(concatenate(run), first_row=first.first_row)


class StreamedSource(Source):
    """Blocks that are read at each visit, on other threads while the last one is worked on."""

    visit_cost = 3.0

    def __init__(self, blocks: LocalParts, sizes: Any) -> None:
        self._blocks, self._sizes = blocks, sizes
        self.rows, self.entries, [(self.columns, self.sparse, self.targets), *_] = sizes
        self.sample_bytes = max(blocks.store.room // 3, 4_000_000)

    def sum(self, work: Callable[[Block], T]) -> T:
        return self._blocks.sum(work)

    def fold(self, step: Callable[[Block, T], T], state: T, seed: int | None) -> T:
        for block in self._blocks.results(
            lambda block: block, visiting_order(len(self._blocks.kept), seed), 1
        ):
            state = step(block, state)
        return state

    def map(self, change: Callable[[Block], Block]) -> Source:
        blocks = self._blocks.map(change)
        return StreamedSource(blocks, blocks.sum(sizes_of))

    def mixed(self, seed: int) -> Source:
        blocks = self._blocks
        count = len(blocks.kept)
        rounds, hands = dealing_plan(count, _MOST_HANDS)
        for turn in range(rounds):
            blocks = self._dealt(blocks, hands, (seed, turn))
        return StreamedSource(blocks, self._sizes)

    def _dealt(self, blocks: LocalParts, hands: int, seed: tuple[int, int]) -> LocalParts:
        table, store = Store(0), Store(blocks.store.room, blocks.store.bytes)

        def dealt(block: Block) -> list[Any]:
            return [table.keep(share) for share in deal(block, hands, (*seed, 0, block.first_row))]

        shares = [share for hand in blocks.results(dealt) for share in hand]
        count = len(shares) // hands

        def gathered(number: int) -> Any:
            hand = [_copied(fetch(share)) for share in shares[number::count]]
            first_row = number * self.rows // count
            return store.keep(gather(hand, first_row, (*seed, 1, number))), first_row

        return LocalParts(list(in_threads(gathered, range(count), blocks.threads)), store, blocks.threads)


def _copied(block: Block) -> Block:
    """A spilled block in memory, so that its mapping of the file can close."""
    return block.take(np.arange(block.rows))
