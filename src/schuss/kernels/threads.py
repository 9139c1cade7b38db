"""The threads that kernels run on, and the truce with BLAS's.

Numba's own `parallel=True` is not safe under both `fork` and concurrent callers. Here, each part of a
job writes to its own output, and callers add the parts in order, so timing never changes a result.
"""

import ctypes
import os
import threading
import time
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from queue import SimpleQueue
from typing import Any

# Costs count multiply-adds of the vectorised kind, of which a core does some 5e9 a second.
_WORTH_A_THREAD = 400_000
# No call to a kernel costs more, so that Ctrl-C is answered soon.
LONGEST_CALL = 400_000_000

_allowed: ContextVar[int] = ContextVar("threads", default=1)
_current_core = ctypes.PyDLL(None).sched_getcpu if hasattr(os, "sched_setaffinity") else None


@cache
def usable_cores() -> int:
    """The cores that this process may use, given its affinity, its container and OMP_NUM_THREADS."""
    from joblib import cpu_count

    # joblib sets this variable in its workers, so that searches do not oversubscribe the machine.
    hint = os.environ.get("OMP_NUM_THREADS", "")
    return min(cpu_count(), int(hint)) if hint.isdecimal() and int(hint) else cpu_count()


def thread_count(n_jobs: int | None) -> int:
    """The threads that `n_jobs` asks for: all for None or -1, all but one for -2, and so on."""
    if n_jobs is None:
        return usable_cores()
    return int(n_jobs) if n_jobs > 0 else max(1, usable_cores() + 1 + int(n_jobs))


class _Pool:
    """Idle threads, and the count of callers who hold BLAS to one thread."""

    def __init__(self) -> None:
        self.reset()
        self.blas_counts: list[tuple[Any, int]] = []

    def reset(self) -> None:
        self.queue: SimpleQueue[Task] = SimpleQueue()
        self.lock = threading.Lock()
        self.threads: list[Any] = []
        self.blas_holders, self.avoided_core = 0, -1

    def offer(self, task: "Task", threads: int) -> None:
        if len(self.threads) < threads:
            self._grow(threads)
        if _current_core is not None and (core := _current_core()) != self.avoided_core:
            self._avoid(core)
        self.queue.put(task)

    def _grow(self, size: int) -> None:
        with self.lock:
            while len(self.threads) < size:
                thread = threading.Thread(target=self._serve, args=(self.queue,), name="schuss", daemon=True)
                thread.start()
                self.threads.append(thread)
            self.avoided_core = -1

    def _avoid(self, core: int) -> None:
        """In a virtual machine, Linux wakes a thread on the waker's own core, where it must wait its turn."""
        self.avoided_core = core
        with suppress(OSError):  # there is no other core, or a sandbox forbids the call
            others = os.sched_getaffinity(os.getpid()) - {core}
            for thread in self.threads:
                os.sched_setaffinity(thread.native_id, others)

    def lend_core(self, thread: int) -> None:
        """Move a late thread, which may be sharing its core, onto that of a caller who only waits for it."""
        if _current_core is not None and any(own.native_id == thread for own in self.threads):
            self.avoided_core = -1
            with suppress(OSError):
                os.sched_setaffinity(thread, {_current_core()})

    @staticmethod
    def _serve(queue: "SimpleQueue[Task]") -> None:
        while True:
            queue.get().run()

    def hold_blas(self) -> None:
        with self.lock:
            if not self.blas_holders:
                self.blas_counts = [(library, library.get_num_threads()) for library in _blas_libraries()]
                for library, _ in self.blas_counts:
                    library.set_num_threads(1)
            self.blas_holders += 1

    def release_blas(self) -> None:
        with self.lock:
            self.blas_holders -= 1
            if not self.blas_holders:
                for library, count in self.blas_counts:
                    library.set_num_threads(count)


@cache
def _blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  SciPy's own BLAS must be loaded to be found
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)


@contextmanager
def allowing(n_jobs: int | None) -> Iterator[None]:
    """Let kernels use this many threads."""
    token = _allowed.set(thread_count(n_jobs))
    try:
        yield
    finally:
        _allowed.reset(token)


@contextmanager
def using(n_jobs: int | None) -> Iterator[None]:
    """Let kernels use this many threads, and hold BLAS to one: its idle threads spin on our cores."""
    _pool.hold_blas()
    try:
        with allowing(n_jobs):
            yield
    finally:
        _pool.release_blas()


def parts_for(cost: float, sums: int = 0) -> int:
    """Into how many parts a job of this cost is worth splitting, if each part needs this many sums.

    A long job has several parts to a thread, so that a core that is busy elsewhere takes fewer.
    """
    threads = _allowed.get()
    if threads == 1 or cost < 2 * _WORTH_A_THREAD:
        return 1
    each = min(6, int(cost / threads // (10 * _WORTH_A_THREAD + 2000 * sums)))
    return threads * each if each else min(threads, int(cost // _WORTH_A_THREAD))


class Task:
    """Work offered to the pool. Whoever asks for the result first does it, if no thread has begun."""

    def __init__(self, work: Callable[..., Any], *arguments: Any, offer: bool = True) -> None:
        self._job: Any = (work, arguments)
        self._claimed, self._running = threading.Lock(), threading.Lock()
        self._running.acquire()
        self._result: Any = None
        self._thread = 0
        self._error: BaseException | None = None
        if offer and _allowed.get() > 1:
            _pool.offer(self, _allowed.get() - 1)

    def run(self) -> None:
        if not self._claimed.acquire(blocking=False):
            return
        (work, arguments), self._job, self._thread = self._job, None, threading.get_native_id()
        try:
            self._result = work(*arguments)
        except BaseException as error:
            self._error = error
            if not isinstance(error, Exception) and threading.current_thread() is threading.main_thread():
                raise  # Ctrl-C must not wait for the other parts
        finally:
            self._running.release()

    def result(self, patience: float = -1) -> Any:
        """Wait for the work, and return what it returned. After `patience` seconds, lend it this core."""
        self.run()
        if self._running.acquire(timeout=patience):
            self._running.release()
        else:
            _pool.lend_core(self._thread)
        with self._running:
            if self._error is not None:
                raise self._error
            return self._result


def in_parallel(work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """`work` on each item, with one thread to an item."""

    def alone(item: Any) -> Any:
        with allowing(1):
            return work(item)

    return _finish([Task(alone, item) for item in items])


def _finish(tasks: list[Task], patience: float = -1) -> list[Any]:
    for task in reversed(tasks):
        task.run()
    return [task.result(patience) for task in tasks]


def over_rows(
    work: Callable[[int, int, int], Any], rows: int, cost: float, parts: int, starts: Any = None
) -> None:
    """Call `work(part, start, stop)` on ranges that cover the rows, with all parts at once.

    The ranges have equal numbers of rows or, given the `starts` of sparse rows, of entries.
    """
    if parts == 1 and cost <= LONGEST_CALL:
        work(0, 0, rows)
        return
    ranges = parts * (1 + int(cost // (parts * LONGEST_CALL)))
    edges = [rows * number // ranges for number in range(ranges + 1)]
    if starts is not None:
        shares = [int(starts[-1]) * number // ranges for number in range(1, ranges)]
        edges[1:-1] = [bisect_left(starts, share) for share in shares]
    for first in range(0, ranges, parts):
        began = time.perf_counter()
        others = [Task(work, part, edges[first + part], edges[first + part + 1]) for part in range(1, parts)]
        work(0, edges[first], edges[first + 1])
        _finish(others, patience=(time.perf_counter() - began) / 8 + 1e-4)
