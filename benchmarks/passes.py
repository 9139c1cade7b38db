"""One pass against the memory's bandwidth, and how a whole fit grows with its rows.

python -m benchmarks.passes
"""

import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import scipy.sparse as sp

from benchmarks.pairs import best_time, spelled
from benchmarks.workloads import SYNTHETIC, Workload, counts, dense, with_targets
from schuss.data.arrays import make_block
from schuss.data.sources import MemorySource
from schuss.kernels import threads
from schuss.losses import Logistic
from schuss.objective import Objective
from schuss.penalties import Penalty


def bandwidth() -> float:
    """Bytes a second at which all cores can read: BLAS's dot product of a large array with itself."""
    parts = np.array_split(np.ones(60_000_000), threads.usable_cores())
    with threads.using(None), ThreadPoolExecutor(len(parts)) as pool:
        return 480e6 / best_time(lambda: list(pool.map(np.dot, parts, parts)), 1.0)[0]


def _bytes(job: Workload) -> int:
    X = job.X
    return (X.data.nbytes + X.indices.nbytes + X.indptr.nbytes if sp.issparse(X) else X.nbytes) + job.y.nbytes


def _pass_seconds(job: Workload) -> float:
    objective = Objective(MemorySource([make_block(job.X, job.y)]), Logistic(), Penalty(job.l2), 1, True)
    theta = np.full(objective.shape, 0.01)
    time.sleep(0.2)
    with threads.using(None):
        return best_time(lambda: objective.evaluate(theta))[0]


def _fit_row(name: str, job: Workload) -> str:
    time.sleep(0.2)
    seconds = best_time(lambda: job.model().fit(job.X, job.y))[0]
    tracemalloc.start()
    job.model().fit(job.X, job.y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    sizes = f"{_bytes(job) / 1e6:,.0f} MB | {peak / 1e6:,.0f} MB"
    return f"| {name} | {len(job.y):,} | {spelled(seconds)} | {sizes} |"


def main() -> None:
    most = bandwidth()
    print(f"Memory can be read at {most / 1e9:.1f} GB/s.\n")
    print("| Loss and gradient on | Time | GB/s | Share of bandwidth |\n|---|--:|--:|--:|")
    for name in ("tall", "float32", "Fortran order, no penalty", "broad", "text", "one-hot"):
        job = SYNTHETIC[name]()
        seconds = _pass_seconds(job)
        speed = _bytes(job) / seconds
        print(f"| {name} | {spelled(seconds)} | {speed / 1e9:.1f} | {speed / most:.0%} |", flush=True)
    print("\n| Fit | Rows | Time | Input | Peak memory beyond it |\n|---|--:|--:|--:|--:|")
    for rows in (200_000, 2_000_000):
        print(_fit_row("logistic, 40 columns", with_targets("logistic", dense(rows, 40))))
        print(_fit_row("softmax, 40 columns", with_targets("softmax", dense(rows, 40), classes=8)))
        print(
            _fit_row("one-hot, 100,000 columns", with_targets("logistic", counts(rows, 100_000, 15), l2=1e-5))
        )


if __name__ == "__main__":
    main()
