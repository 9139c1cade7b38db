"""Chunks and blocks that stay on the workers of a Dask cluster.

Every result is a task's, never scattered data, so the scheduler makes it again if its worker dies.
"""

import copy
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import accumulate
from typing import Any, TypeVar

from schuss.data.blocks import Block, concatenate
from schuss.data.large.parts import Encode, Parts, bytes_of, changed, deal, dealing_plan, gather, sizes_of
from schuss.data.sources import Source, add, visiting_order

try:
    import distributed
except ImportError as error:
    raise ImportError("A cluster needs Dask: pip install 'schuss[dask]'") from error

T = TypeVar("T")
_BRANCHES = 16  # results that one task adds, and blocks among which one is dealt in a round


def connect(address: str) -> Any:
    """A client of the scheduler at this address."""
    try:
        return distributed.Client(address, set_as_default=False, timeout=15)
    except OSError as error:
        raise OSError(f"Cannot reach a Dask scheduler at {address}: {error}") from error


class _Call:
    """A function with its settings, hidden from Dask, which would search and hash its arguments."""

    def __init__(self, function: Callable[..., Any], *settings: Any) -> None:
        self.function, self.settings = function, settings

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*self.settings, *arguments)


def _submit(client: Any, name: str, call: _Call, *arguments: Sequence[Any]) -> list[Any]:
    token = uuid.uuid4().hex
    keys = [f"schuss-{name}-{token}-{number}" for number in range(len(arguments[0]))]
    return list(client.map(call, *arguments, key=keys))


def _items(changes: Sequence[Callable[[Any], Any]], partition: list[Any]) -> Iterator[Any]:
    return (item for kept in partition if (item := changed(kept, changes)) is not None)


def _each(changes: Sequence[Callable[[Any], Any]], work: Callable[[Any], T], partition: list[Any]) -> list[T]:
    return list(map(work, _items(changes, partition)))


def _total(changes: Sequence[Callable[[Any], Any]], work: Callable[[Any], Any], partition: list[Any]) -> Any:
    return reduce(add, map(work, _items(changes, partition)), None)


def _joined(results: list[Any]) -> Any:
    return reduce(add, results, None)


def _run(task: Callable[[], list[Any]]) -> list[Any]:
    return task()


def _counted(chunk: Any) -> tuple[int, Any]:
    return chunk.rows, chunk.findings


def _survey(partition: list[Any]) -> tuple[int, Any]:
    return _joined([(0, None), *map(_counted, partition)])


def _numbered(partition: list[Any], first_row: int) -> list[Any]:
    starts = accumulate((chunk.rows for chunk in partition), initial=first_row)
    return [chunk.starting_at(start) for chunk, start in zip(partition, starts, strict=False)]


class ClusterParts(Parts):
    """Futures that each hold a list of items."""

    def __init__(
        self, client: Any, partitions: list[Any], changes: Sequence[Callable[[Any], Any]] = ()
    ) -> None:
        self.client, self.partitions, self.changes = client, partitions, changes

    @classmethod
    def load(cls, client: Any, tasks: Sequence[Callable[[], list[Any]]]) -> tuple["ClusterParts", Any]:
        """The chunks that these tasks read on the workers, and the sum of their findings."""
        return cls.of(client, _submit(client, "read", _Call(_run), list(map(_Call, tasks))) if tasks else [])

    @classmethod
    def of(cls, client: Any, partitions: list[Any]) -> tuple["ClusterParts", Any]:
        """The chunks that these futures hold, with their rows numbered, and the sum of their findings."""
        surveys = _results(client, _submit(client, "count", _Call(_survey), partitions))
        starts = list(accumulate((rows for rows, _ in surveys), initial=0))[:-1]
        numbered = _submit(client, "number", _Call(_numbered), partitions, starts)
        return cls(client, numbered), _joined([findings for _, findings in surveys])

    def sum(self, work: Callable[[Any], Any]) -> Any:
        return self.joined(_submit(self.client, "work", _Call(_total, self.changes, work), self.partitions))

    def joined(self, futures: list[Any]) -> Any:
        """The sum of these results, added on the workers in a tree until few are left."""
        while len(futures) > _BRANCHES:
            groups = [futures[start : start + _BRANCHES] for start in range(0, len(futures), _BRANCHES)]
            futures = _submit(self.client, "add", _Call(_joined), groups)
        return _joined(_results(self.client, futures))

    def map(self, change: Callable[[Any], Any]) -> "ClusterParts":
        return ClusterParts(self.client, self.partitions, (*self.changes, change))

    def results(self, work: Callable[[Any], T]) -> Iterator[T]:
        ahead: deque[Any] = deque()
        for partition in self.partitions:
            ahead += _submit(self.client, "work", _Call(_each, self.changes, work), [partition])
            if len(ahead) > _BRANCHES:
                yield from ahead.popleft().result()
        while ahead:
            yield from ahead.popleft().result()

    def source(self, encode: Encode, block_bytes: int) -> tuple[Source, Any]:
        encoded = _submit(self.client, "encode", _Call(_encoded, self.changes, encode), self.partitions)
        sizes, remarks = self.joined(_submit(self.client, "measure", _Call(_remarks), encoded))
        return ClusterSource(ClusterParts(self.client, encoded), sizes), remarks


def _results(client: Any, futures: list[Any]) -> list[Any]:
    """The results; of several errors, the one that comes first in the data."""
    try:
        return list(client.gather(futures))
    except ValueError:
        return [future.result() for future in futures]


class _Blocks(list[Block]):
    """A partition's blocks, and what was remarked while they were encoded."""

    remarks: Any = None

    def __sizeof__(self) -> int:  # Dask moves the smaller of two inputs, and must not take these for small
        return sum(map(bytes_of, self))


def _encoded(changes: Sequence[Callable[[Any], Any]], encode: Any, partition: list[Any]) -> _Blocks:
    pairs = _each(changes, encode, partition)
    blocks = _Blocks(block for block, _ in pairs)
    blocks.remarks = _joined([(sizes_of(block), remarks) for block, remarks in pairs])
    return blocks


def _remarks(blocks: _Blocks) -> Any:
    return blocks.remarks


def _folded(step: Callable[[Block, T], T], seed: int | None, blocks: list[Block], state: Any) -> "_Boxed":
    carried = copy.deepcopy(state.value)  # a step may work in place, and a task may be run twice
    for number in visiting_order(len(blocks), seed) if blocks else ():
        carried = step(blocks[number], carried)
    return _Boxed(carried)


class _Boxed:
    """A value that Dask does not look into."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _changed_blocks(change: Callable[[Block], Block], blocks: list[Block]) -> _Blocks:
    return _Blocks(map(change, blocks))


def _dealt(hands: int, seed: tuple[int, int], blocks: list[Block], number: int) -> _Blocks:
    return _Blocks(deal(concatenate(blocks), hands, (*seed, 0, number)) if blocks else ())


def _share(shares: list[Block], hand: int) -> _Blocks:
    return _Blocks(shares[hand : hand + 1])


def _gathered(seed: tuple[int, int], shares: list[list[Block]], first_row: int, number: int) -> _Blocks:
    blocks = [block for share in shares for block in share if block.rows]
    return _Blocks([gather(blocks, first_row, (*seed, 1, number))] if blocks else ())


class ClusterSource(Source):
    """Blocks in the workers' memory. Functions go to them, and only their results come back."""

    visit_cost = 5.0
    sample_bytes = 64_000_000

    def __init__(self, blocks: ClusterParts, sizes: Any) -> None:
        self._blocks, self._sizes, self._client = blocks, sizes, blocks.client
        self.rows, self.entries, [(self.columns, self.sparse, self.targets), *_] = sizes

    def sum(self, work: Callable[[Block], T]) -> T:
        return self._blocks.sum(work)

    def fold(self, step: Callable[[Block, T], T], state: T, seed: int | None) -> T:
        partitions, carried = self._blocks.partitions, _Boxed(state)
        for number in visiting_order(len(partitions), seed):
            [carried] = _submit(
                self._client, "fold", _Call(_folded, step, seed), [partitions[number]], [carried]
            )
        return carried.result().value  # type: ignore[attr-defined]

    def map(self, change: Callable[[Block], Block]) -> Source:
        futures = _submit(self._client, "change", _Call(_changed_blocks, change), self._blocks.partitions)
        blocks = ClusterParts(self._client, futures)
        return ClusterSource(blocks, blocks.sum(sizes_of))

    def mixed(self, seed: int) -> Source:
        client, partitions = self._client, self._blocks.partitions
        count = len(partitions)
        rounds, hands = dealing_plan(count, _BRANCHES)
        starts = [number * self.rows // count for number in range(count)]
        for turn in range(rounds):
            dealt = _submit(client, "deal", _Call(_dealt, hands, (seed, turn)), partitions, range(count))
            shares = _submit(
                client,
                "share",
                _Call(_share),
                [d for d in dealt for _ in range(hands)],
                [*range(hands)] * count,
            )
            hand_of = [shares[number::count] for number in range(count)]
            partitions = _submit(
                client, "gather", _Call(_gathered, (seed, turn)), hand_of, starts, range(count)
            )
        return ClusterSource(ClusterParts(client, partitions), self._sizes)
