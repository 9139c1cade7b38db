"""The fits of a comparison: on threads, along chains, and with a blown-up run as a result like any other."""

import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from schuss.aliases import Array
from schuss.data.blocks import Block
from schuss.data.datasets import Dataset
from schuss.data.sources import MemorySource
from schuss.errors import DivergenceError
from schuss.fitting import LinearModel
from schuss.kernels import threads
from schuss.lab.grid import with_settings
from schuss.lab.results import TROUBLED
from schuss.objective import Objective
from schuss.parameters import is_auto
from schuss.penalties import Penalty
from schuss.solvers.driver import Run

# A Newton step on fewer numbers than this is mostly Python, which threads would only fight over.
_WORTH_THREADS = 150_000
_MOST_STACKED = 4_000_000  # coefficients that are measured in one pass


class Runner:
    """Runs jobs on `n_jobs` threads, counts their fits, and stops them all on an error or Ctrl-C."""

    def __init__(self, n_jobs: int | None, total: int, progress: Callable[[int, int], Any] | None) -> None:
        self._threads, self._total, self._progress = threads.thread_count(n_jobs), total, progress
        self._done, self._lock, self._stopped = 0, threading.Lock(), threading.Event()

    def run_all(self, jobs: list[Callable[[], None]], side_by_side: bool) -> None:
        """Empty the list of jobs. Each is dropped once it is done, and with it the rows that it holds."""
        workers = min(self._threads, len(jobs)) if side_by_side else 1
        if workers <= 1:
            jobs.reverse()
            while jobs:
                jobs.pop()()
            return

        def work(job: Callable[[], None]) -> None:
            with threads.allowing(self._threads // workers):
                job()

        pool = ThreadPoolExecutor(workers, "schuss-compare")
        try:
            futures = [pool.submit(work, job) for job in jobs]
            jobs.clear()
            for future in as_completed(futures):
                future.result()
        except BaseException:
            self._stopped.set()
            raise
        finally:
            pool.shutdown(cancel_futures=True)

    def fit(self, model: LinearModel, dataset: Dataset, start: Array | None = None) -> Run:
        """One fit. A run that blew up has its history, and no coefficients."""
        warm = (
            {} if start is None else {"warm_start": True, "coef_": start[:, :-1], "intercept_": start[:, -1]}
        )
        self._check_stopped()
        try:
            quiet = with_settings(model, verbose=False, **warm)
            return quiet._fit_dataset(dataset, observers=[self._check_stopped])
        except DivergenceError as error:
            return Run(np.empty(0), error.history, "")

    def fit_chain(self, models: Iterable[LinearModel], dataset: Dataset) -> list[Run]:
        """Fits that each start where the last sound one ended."""
        runs, start = [], None
        for model in models:
            runs.append(run := self.fit(model, dataset, start))
            if run.history.status not in TROUBLED:
                start = run.theta
            with self._lock:
                self._done += 1
                if self._progress:
                    self._progress(self._done, self._total)
        return runs

    def warm_up(self, pairs: Iterable[tuple[LinearModel, Dataset]]) -> None:
        """Load or compile the kernels on a few rows, so that no run's seconds include that."""
        for model, dataset in {_kernel_needs(*pair): pair for pair in pairs}.values():
            few = replace(dataset, source=MemorySource([_few_rows(dataset)]))
            with suppress(ValueError):  # the real fit says so too, and of the right row
                self.fit(with_settings(model, max_epochs=2), few)

    def _check_stopped(self, run: Run | None = None) -> None:
        if self._stopped.is_set():
            raise CancelledError


def _kernel_needs(model: LinearModel, dataset: Dataset) -> tuple[Any, ...]:
    penalties = ((np.ndim(strength), bool(np.any(strength))) for strength in (model.l1, model.l2))
    stepping = model.optimizer, model.learning_rate is None, model.batch_size > 256
    return type(model), id(dataset), *stepping, *penalties


def _few_rows(dataset: Dataset) -> Block:
    """A few rows, in the memory order of all."""
    whole, block = dataset.source.whole, dataset.source.sample(300)
    by_column = not block.sparse and (whole.X.flags.fnc if whole else dataset.schema.encoding is not None)
    return replace(block, X=np.asfortranarray(block.X)) if by_column else block


def suits_threads(models: Sequence[LinearModel], dataset: Dataset) -> bool:
    """Whether fits gain from running side by side. Streamed rows are read on all cores, within a budget."""
    source = dataset.source
    rules = not all(is_auto(model.optimizer) for model in models)
    return not source.visit_cost and source.entries * (30 if rules else 1) > _WORTH_THREADS


def held_out_objective(model: LinearModel, dataset: Dataset, outputs: int) -> Objective:
    """The plain mean loss, with no penalty and no class weights, which is the same for all runs."""
    return Objective(dataset.source, model._loss(dataset.schema), Penalty(), outputs, True)


def measure(objective: Objective, thetas: Sequence[Array] | Array) -> Array:
    """The (loss, score) of each set of coefficients, in few passes. It is (inf, NaN) for a missing one."""
    found = np.tile([np.inf, np.nan], (len(thetas), 1))
    present = [number for number, theta in enumerate(thetas) if theta.size]
    stack = max(1, min(512 // objective.outputs, _MOST_STACKED // objective.size))
    for first in range(0, len(present), stack):
        numbers = present[first : first + stack]
        with np.errstate(all="ignore"):
            values, errors = objective.measure(np.array([thetas[number] for number in numbers]))
            found[numbers, 0], found[numbers, 1] = values.sum(axis=1), objective.scores(errors)
    found[np.isnan(found[:, 0]), 0] = np.inf
    return found
