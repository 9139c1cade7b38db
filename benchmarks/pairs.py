"""One job done by Schuss and by its peers, as a row of a Markdown table."""

import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits


@dataclass(frozen=True)
class Pair:
    """`ours` and each of `peers` do the job. `figure` turns a result into a number that shows how well."""

    name: str
    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]
    figure: Callable[[Any], float] = float
    blas_threads: tuple[int | None, ...] = (1, None)  # a peer gets whichever suits it best


def best_time(job: Callable[[], Any], budget: float = 0.4) -> tuple[float, Any]:
    """The least time of two or more runs, the first of which pays for compiling, and the job's result."""
    times: list[float] = []
    while len(times) < 2 or (sum(times[1:]) < budget and len(times) < 2000):
        began = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - began)
    return min(times), result


def spelled(seconds: float) -> str:
    """A time in the unit that suits it."""
    unit, size = ("s", 1) if seconds >= 0.9995 else ("ms", 1e-3) if seconds >= 0.9995e-3 else ("µs", 1e-6)
    return f"{seconds / size:.3g} {unit}"


def _fastest_peer(pair: Pair) -> tuple[float, Any, str]:
    timed = []
    for name, job in pair.peers.items():
        for limit in pair.blas_threads:
            with threadpool_limits(limit):
                timed.append((*best_time(job, 0.2), name))
    return min(timed, key=lambda each: each[0])


def print_table(pairs: Iterable[Pair], words: Sequence[str]) -> None:
    """Time the jobs whose names hold any of these words, or all jobs."""
    print("| Job | Schuss | Fastest peer | Peer's time | Speed-up | Loss | Peer's loss |")
    print("|---|--:|---|--:|--:|--:|--:|")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for pair in pairs:
            if words and not any(word in pair.name for word in words):
                continue
            time.sleep(0.2)  # the last peer's BLAS threads spin for a while
            (own, result), (other, their_result, peer) = best_time(pair.ours), _fastest_peer(pair)
            times = f"{spelled(own)} | {peer} | {spelled(other)} | {other / own:.1f}x"
            figures = f"{pair.figure(result):.6g} | {pair.figure(their_result):.6g}"
            print(f"| {pair.name} | {times} | {figures} |", flush=True)
