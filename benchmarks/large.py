"""Tables, files beyond memory, and a Dask cluster: `python -m benchmarks.large [SECTION...]`.

The sections are frames, files, memory, cluster and rounds.
"""

import contextlib
import pickle
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import schuss
from benchmarks.pairs import Pair, best_time, print_table, spelled

SAME_LOSS = 1.001  # a peer has arrived when its loss is within this factor of Schuss's
PATIENCE = 6  # times Schuss's seconds, after which a peer's ladder of settings is climbed no further
RACE_HEADER = "| Data | Schuss | Loss | Peer's best setting | Peer's time | Peer's loss | Speed-up |"


def numbers(rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Twenty correlated columns, and labels of 0 and 1 from a model that every seed shares."""
    model, random = np.random.default_rng(0), np.random.default_rng([1, seed])
    mixing, truth = np.eye(20) + model.normal(0, 0.1, (20, 20)), model.normal(0, 0.3, 20)
    X = (random.standard_normal((rows, 20)) @ mixing).round(3)
    return X, (X @ truth + random.logistic(size=rows) > 0).astype(int)


def customers(rows: int, levels: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Eight numbers, one with gaps, and four text columns of which the last has this many levels."""
    random = np.random.default_rng(2)
    table = pd.DataFrame({f"x{j}": random.normal(size=rows) * 10 ** (j % 4) for j in range(8)})
    score = (table / table.std()) @ random.normal(0, 0.3, 8) + random.logistic(size=rows)
    for j, count in enumerate((3, 8, 12, levels)):
        codes = random.integers(count, size=rows)
        table[f"text{j}"] = np.array([f"level {k}" for k in range(count)])[codes]
        score += random.normal(0, 0.3, count)[codes]
    table["x0"] = table.x0.where(random.random(rows) > 0.05)
    return table, (score > 0).to_numpy(int)


def pipeline(table: pd.DataFrame, solver: str, dense: bool) -> Any:
    """What a scikit-learn user writes for the same terms."""
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), list(table.columns[:8])),
        (OneHotEncoder(drop="first", sparse_output=not dense), list(table.columns[8:])),
        sparse_threshold=0.0 if dense else 1.0,
    )
    return make_pipeline(columns, linear_model.LogisticRegression(C=np.inf, solver=solver))


def frame_jobs() -> Iterator[Pair]:
    """Fits and predictions on data frames with text columns."""
    for rows, levels in ((2000, 10), (300_000, 10), (300_000, 1000)):
        X, y = customers(rows, levels)
        name, ours = f"{rows:,} rows, {levels:,} levels", schuss.LogisticRegression()
        peers = {solver: pipeline(X, solver, levels <= 100) for solver in ("lbfgs", "newton-cholesky")}
        yield Pair(
            f"fit, {name}",
            partial(ours.fit, X, y),
            {f"pipeline, {solver}": partial(peer.fit, X, y) for solver, peer in peers.items()},
            lambda model, X=X, y=y: log_loss(y, model.predict_proba(X)),
            (1,),
        )
        for what, count in (("one row", 1), ("all rows", rows)) if rows > 2000 else ():
            yield Pair(
                f"predict_proba on {what}, {name}",
                partial(ours.predict_proba, X[:count]),
                {"pipeline": partial(peers["lbfgs"].predict_proba, X[:count])},
                partial(log_loss, y[:count], labels=[0, 1]),
                (1,),
            )


def frames(_: Path) -> None:
    """Data frames against a ColumnTransformer pipeline."""
    print_table(frame_jobs(), ())


def race(name: str, ours: Callable[[], Any], loss: Callable[[Any], float], ladders: Iterable[Any]) -> None:
    """Print Schuss against the peer's quickest arrival. A ladder is (setting, fit, loss) by rising effort."""
    seconds, model = best_time(ours)
    goal, tried = loss(model), []
    for ladder in ladders:
        for setting, fit, their_loss in ladder:
            began = time.perf_counter()
            result = fit()
            tried.append((time.perf_counter() - began, their_loss(result), setting))
            best = min((run[0] for run in tried if run[1] <= SAME_LOSS * goal), default=PATIENCE * seconds)
            if tried[-1][0] >= best or tried[-1][1] <= SAME_LOSS * goal:
                break
    arrived = [run for run in tried if run[1] <= SAME_LOSS * goal]
    other, reached, setting = min(arrived) if arrived else min(tried, key=lambda run: run[1])
    ratio = f"{other / seconds:.1f}x" if arrived else "did not arrive"
    cells = name, spelled(seconds), f"{goal:.5f}", setting, spelled(other), f"{reached:.5f}", ratio
    print("|", " | ".join(cells), "|", flush=True)


def write_lines(path: Path, parts: Sequence[Any]) -> Path:
    """A line for each row, of these texts and arrays end to end."""
    texts = [part if isinstance(part, str) else pa.array(part).cast(pa.string()) for part in parts]
    lines = pc.binary_join_element_wise(*texts, "\n", "")
    path.write_bytes(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])
    return path


def write_pairs(path: Path, y: np.ndarray, indices: Any, values: np.ndarray) -> Path:
    """A LIBSVM file, or with the suffix .vw one for Vowpal Wabbit."""
    pairs = [part for pair in zip(indices, values.T, strict=True) for part in (" ", pair[0], ":", pair[1])]
    return write_lines(path, [2 * y - 1, " |" * (path.suffix == ".vw"), *pairs])


def write_csv(path: Path, tables: Iterable[tuple[np.ndarray, np.ndarray]]) -> Path:
    """The rows of all these (X, y) under one header."""
    with path.open("wb") as file:
        for X, y in tables:
            table = pa.table({f"x{j}": x for j, x in enumerate(X.T)} | {"y": y})
            pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=not file.tell()))
    return path


def words(rows: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Labels, and the indices and values of 20 entries a row among 100,000 columns, few of them common."""
    truth, random = np.random.default_rng(0).normal(0, 0.5, 100_001), np.random.default_rng([3, seed])
    indices = 1 + 5000 * np.arange(20)[:, None] + (5000 * random.random((20, rows)) ** 3).astype(int)
    values = random.random((rows, 20)).round(3)
    return ((truth[indices.T] * values).sum(axis=1) + random.logistic(size=rows) > 0) * 1, indices, values


def wabbit_ladders(training: Path, held_out: Path, y: np.ndarray, l2: float) -> list[list[Any]]:
    """Vowpal Wabbit's default learner at three rates, then with more passes, and its L-BFGS."""
    from vowpalwabbit import Workspace

    model, scores = training.with_suffix(".model"), training.with_suffix(".scores")

    def run(*options: Any) -> None:
        Workspace(arg_list=["--quiet", "--predict_only_model", *map(str, options)]).finish()

    def loss(_: None) -> float:
        run("-t", "-i", model, "-d", held_out, "-r", scores)
        return float(np.logaddexp(0, (1 - 2 * y) * np.loadtxt(scores)).mean())

    def rung(setting: str) -> tuple[str, Any, Any]:
        cache = ["-k", "--cache_file", training.with_suffix(".cache"), "--holdout_off"] * (
            "passes" in setting
        )
        given = [
            "-d",
            training,
            "-f",
            model,
            "--loss_function",
            "logistic",
            *cache,
            *setting.split(),
        ]
        return f"`{setting}`", partial(run, *given), loss

    single = [[rung(f"-l {rate}")] for rate in (0.5, 0.1, 2)]
    # With no penalty at all, its L-BFGS gives up after one step.
    bfgs = [rung(f"--bfgs --termination 0 --l2 {max(l2, 1):g} --passes {passes}") for passes in (6, 12, 24)]
    return [*single, [rung(f"--passes {passes}") for passes in (2, 4, 8)], bfgs]


def files(folder: Path) -> None:
    """From a text file to the same held-out loss, within 100 MB of rows, against Vowpal Wabbit."""
    if not find_spec("vowpalwabbit"):
        return print("Skipped, as it is not installed: vowpalwabbit")
    print(f"{RACE_HEADER}\n|---|--:|--:|---|--:|--:|--:|")

    def run(name: str, path: Path, held_out: Path, y: np.ndarray, l2: float, rows: int) -> None:
        race(
            name,
            lambda: schuss.LogisticRegression(l2=l2).fit(schuss.scan(path, target, memory="100MB")),
            lambda model: log_loss(y, model.predict_proba(schuss.scan(held_out))),
            wabbit_ladders(folder / "rows.vw", folder / "held.vw", y, l2 * rows),
        )

    (X, y), (held_X, held_y), target = numbers(1_000_000, 0), numbers(100_000, 1), "y"
    names, held_out = [str(j + 1) for j in range(20)], write_csv(folder / "held.csv", [(held_X, held_y)])
    write_pairs(folder / "held.vw", held_y, names, held_X)
    for order, rows in (("shuffled", slice(None)), ("sorted by label", np.argsort(y, kind="stable"))):
        write_pairs(folder / "rows.vw", y[rows], names, X[rows])
        path = write_csv(folder / "rows.csv", [(X[rows], y[rows])])
        run(f"CSV, 1,000,000 × 20, {order}", path, held_out, held_y, 0.0, len(y))
    training, held, target = words(1_000_000, 0), words(100_000, 1), None
    for suffix in (".vw", ".svm"):
        path, held_out = write_pairs(folder / f"rows{suffix}", *training), folder / f"held{suffix}"
        write_pairs(held_out, *held)
    run("LIBSVM, 1,000,000 × 100,000, shuffled", path, held_out, held[0], 4e-6, len(training[0]))


def memory(folder: Path) -> None:
    """The whole process's peak memory under one budget, at one and ten times the rows."""
    print("| Rows | File | `--memory` | Peak memory | Time |\n|--:|--:|--:|--:|--:|")
    for parts in (4, 40):
        path = write_csv(folder / "rows.csv", (numbers(250_000, seed) for seed in range(parts)))
        command = [sys.executable, "-m", "schuss", "fit", path, "--target", "y", "--memory", "100MB"]
        began, peak = time.perf_counter(), 0
        child = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        while child.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, child.memory_info().rss)
            time.sleep(0.005)
        if child.returncode:
            raise RuntimeError(child.stderr.read().decode())
        sizes = f"{path.stat().st_size / 1e6:,.0f} MB | 100 MB | {peak / 1e6:,.0f} MB"
        print(f"| {250_000 * parts:,} | {sizes} | {spelled(time.perf_counter() - began)} |", flush=True)


@contextlib.contextmanager
def two_workers() -> Iterator[Any]:
    """A client of two worker processes on this machine."""
    from distributed import Client, LocalCluster

    local = dict.fromkeys(("dashboard_address", "worker_dashboard_address"), "127.0.0.1:0")
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **local) as own,
        Client(own) as client,
    ):
        yield client


def _table(rows: int, seed: int) -> np.ndarray:
    return np.column_stack(numbers(rows, seed))


def on_workers(rows: int, partitions: int) -> tuple[Any, Any]:
    """Dask arrays of X and y that the workers make and hold."""
    import dask
    import dask.array as da
    from distributed import wait

    each = rows // partitions
    parts = [
        da.from_delayed(dask.delayed(_table)(each, seed), (each, 21), float) for seed in range(partitions)
    ]
    table = da.concatenate(parts)
    arrays = dask.persist(table[:, :20].map_blocks(np.ascontiguousarray), table[:, 20])
    wait(arrays)
    return arrays


def cluster(_: Path) -> None:
    """Arrays that are on the workers already, to the same loss, against dask-ml."""
    if not find_spec("dask_ml"):
        return print("Skipped, as it is not installed: dask-ml")
    from dask_ml.linear_model import LogisticRegression

    print(f"{RACE_HEADER}\n|---|--:|--:|---|--:|--:|--:|")
    held_X, held_y = numbers(100_000, 1000)

    def loss(model: Any) -> float:
        scores = held_X @ model.coef_.ravel() + model.intercept_
        return float(np.logaddexp(0, (1 - 2 * held_y) * scores).mean())

    with two_workers():
        for rows, partitions in ((4_000_000, 8), (1_000_000, 32)):
            X, y = on_workers(rows, partitions)
            ladders = [
                [
                    (f"`{solver}`, `max_iter={steps}`", partial(peer.fit, X, y), loss)
                    for steps in efforts
                    for peer in [LogisticRegression(solver=solver, C=1e9, max_iter=steps)]
                ]
                for solver, efforts in (("lbfgs", (4, 6, 10)), ("newton", (1, 2, 3)), ("admm", (1, 3)))
            ]
            name = f"{rows:,} × 20 in {partitions} partitions"
            race(name, partial(schuss.LogisticRegression().fit, X, y), loss, ladders)


def rounds(_: Path) -> None:
    """What a fit on a cluster costs, and from that a projection to a billion rows."""
    if not find_spec("distributed"):
        return print("Skipped, as it is not installed: dask")
    from schuss.data.large.cluster import ClusterSource

    sizes, visit, model = [], ClusterSource.sum, schuss.LogisticRegression()

    def watched(source: ClusterSource, work: Any) -> Any:
        result = visit(source, work)
        sizes.append((len(pickle.dumps(work)), len(pickle.dumps(result))))
        return result

    with two_workers():
        tall, rows = on_workers(8_000_000, 8), 8_000_000
        row_seconds = 2 * best_time(partial(model.fit, *tall))[0] / rows
        with mock.patch.object(ClusterSource, "sum", watched):
            model.fit(*tall)
        del tall
        partition_seconds = best_time(partial(model.fit, *on_workers(256 * 1000, 256)))[0] / 256
    (_, sample), *_ = sizes = sorted(sizes, key=lambda size: -size[1])
    sent, returned = np.max(sizes[1:], axis=0)
    working, scheduling = 1e9 * row_seconds / 100, 1000 * partition_seconds
    print("| Quantity | Value |\n|---|--:|")
    for quantity, value in {
        "Rounds in a fit of 8,000,000 × 20": len(sizes),
        "Most bytes to a partition in a round": f"{sent:,}",
        "Most bytes from a partition in a round, the sample aside": f"{returned:,}",
        "The sample, once": f"{sample / 1e6:.1f} MB",
        "A worker's time for a million rows, over the whole fit": spelled(1e6 * row_seconds),
        "Scheduling for one partition, over the whole fit": spelled(partition_seconds),
        "Projection for a billion rows, 1,000 partitions, 100 workers: work": spelled(working),
        "Projection: scheduling": spelled(scheduling),
        "Projection: in all": spelled(working + scheduling),
    }.items():
        print(f"| {quantity} | {value} |")


def main(names: Sequence[str] = ()) -> None:
    """Print a table for each of these sections, or for all."""
    for section in (frames, files, memory, cluster, rounds):
        if not names or section.__name__ in names:
            print(f"\n{section.__doc__}\n")
            with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
                warnings.simplefilter("ignore")
                section(Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:])
