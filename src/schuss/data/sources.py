"""The Source: blocks of rows that can be visited again and again, wherever they live."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial, reduce
from typing import Any, TypeVar

import numpy as np

from schuss.data.blocks import Block, concatenate

T = TypeVar("T")


def add(left: Any, right: Any) -> Any:
    """Join two blocks' results: tuples item by item, None as nothing, and all else with `+`."""
    if left is None or right is None:
        return right if left is None else left
    if isinstance(left, tuple):
        return tuple(add(a, b) for a, b in zip(left, right, strict=True))
    return left + right


class Source(ABC):
    """All that a solver knows of the data. No block is empty, and all are dense or all sparse.

    The functions that it is given may travel to other processes, so they must be picklable.
    """

    rows: int
    columns: int
    entries: int
    sparse: bool
    # What a visit costs beyond its arithmetic (disk, scheduler), counted in passes over rows in memory.
    visit_cost: float = 0.0
    # The most bytes that a solver may spend on a sample of the rows.
    sample_bytes: int = 1 << 62

    @abstractmethod
    def sum(self, work: Callable[[Block], T]) -> T:
        """The results of `work` on every block, joined by `add` in an order that never changes."""

    @abstractmethod
    def fold(self, step: Callable[[Block, T], T], state: T, seed: int | None) -> T:
        """Carry `state` through the blocks one by one: in order, or in an order drawn from `seed`."""

    @abstractmethod
    def map(self, change: Callable[[Block], Block]) -> "Source":
        """A source of the changed blocks. `change` keeps every row, and may drop columns."""

    @abstractmethod
    def mixed(self, seed: int) -> "Source":
        """The same rows, dealt so that each block is a random subset of them."""

    @cached_property
    def targets(self) -> int:
        """How many numbers y has for each row."""
        return len((self.whole or self.sample(1)).y)

    @property
    def whole(self) -> Block | None:
        """The block that holds all rows, if there is one in this process."""
        return None

    def sample(self, rows: int) -> Block:
        """About this many rows, spread evenly over the source, and the same ones at every call."""
        return concatenate(self.sum(partial(_draw, min(1.0, rows / self.rows))))


def _draw(share: float, block: Block) -> list[Block]:
    """One random row from each equal stretch of the block: sorted and periodic data are both safe."""
    random = np.random.default_rng(block.first_row)
    count = min(block.rows, int(share * block.rows + random.random()))
    edges = np.arange(count + 1) * block.rows // max(count, 1)
    return [block.take(edges[:-1] + (random.random(count) * np.diff(edges)).astype(np.intp))]


class LocalSource(Source):
    """A source whose blocks this process reads itself."""

    count: int

    @abstractmethod
    def read(self, order: Iterable[int]) -> Iterator[Block]:
        """The blocks with these numbers."""

    def sum(self, work: Callable[[Block], T]) -> T:
        return reduce(add, map(work, self.read(range(self.count))))

    def fold(self, step: Callable[[Block, T], T], state: T, seed: int | None) -> T:
        for block in self.read(visiting_order(self.count, seed)):
            state = step(block, state)
        return state


def visiting_order(count: int, seed: int | None) -> list[int]:
    """The numbers of `count` blocks, shuffled unless `seed` is None."""
    if seed is None or count == 1:
        return list(range(count))
    return np.random.default_rng(seed).permutation(count).tolist()


class MemorySource(LocalSource):
    """Blocks in this process's memory."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = list(blocks)
        self.count = len(blocks)
        self.rows = sum(block.rows for block in blocks)
        self.entries = sum(block.entries for block in blocks)
        self.columns = blocks[0].X.shape[1]
        self.sparse = blocks[0].sparse

    def sum(self, work: Callable[[Block], T]) -> T:
        return work(self.blocks[0]) if self.count == 1 else super().sum(work)

    def read(self, order: Iterable[int]) -> Iterator[Block]:
        return (self.blocks[number] for number in order)

    def map(self, change: Callable[[Block], Block]) -> Source:
        return MemorySource([change(block) for block in self.blocks])

    def mixed(self, seed: int) -> Source:
        return self if self.count == 1 else MemorySource([concatenate(self.blocks)])

    @property
    def whole(self) -> Block | None:
        return self.blocks[0] if self.count == 1 else None
