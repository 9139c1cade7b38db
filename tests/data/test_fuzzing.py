"""The parsers on random input: fuzzed under a cap on time and memory, and cut into chunks of any size."""

import contextlib
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

import schuss
from schuss.data.files import delimited, parsed

MOST_BYTES, MOST_CPU_SECONDS = 1_000_000_000, 120


@pytest.mark.parametrize(
    ("fuzzer", "rounds"),
    [("numbers", 150), ("libsvm", 600), ("tables", 400), ("splitting", 300), ("runs", 25)],
)
def test_fuzzed_input_gives_the_right_values_or_a_clear_error(fuzzer, rounds):
    child = psutil.Popen([sys.executable, Path(__file__).with_name("fuzzers.py"), fuzzer, "0", str(rounds)])
    try:
        while child.poll() is None:
            with contextlib.suppress(subprocess.TimeoutExpired, psutil.Error):
                assert child.memory_info().rss < MOST_BYTES and sum(child.cpu_times()[:2]) < MOST_CPU_SECONDS
                child.communicate(timeout=0.05)
    finally:
        with contextlib.suppress(psutil.Error):
            child.kill()
    assert child.returncode == 0


def drifting_table(dice):
    """A table whose columns change their look part of the way down."""
    looks = [
        lambda: str(dice.randint(0, 999)),
        lambda: f"{dice.uniform(-9, 9):.2f}",
        lambda: f"{dice.uniform(1, 9):.3f}",
        lambda: f"{dice.uniform(1, 9):.1f}".replace(".", ","),
        lambda: dice.choice(["", "NA", "-"]),
        lambda: dice.choice(["a", "A ", "b", '"c\nd"', "7", ""]),
        lambda: f"{dice.randint(1, 12)}/{dice.randint(1, 12)}/2020",
        lambda: f"{dice.randint(13, 28)}/{dice.randint(1, 12)}/2020",
    ]
    kin = [looks[:3], [looks[0], *looks[2:5]], looks[4:6], [looks[4], *looks[6:]], looks]
    columns = [(*dice.choices(dice.choice(kin), k=2), dice.choice([1, 300, 700, 1199])) for _ in range(2)]
    end = dice.choice(["\n", "\r\n", "\r", "\n\n"])
    rows = (";".join(column[row >= column[2]]() for column in columns) + f";{row % 9}" for row in range(1200))
    return end.join(["a;b;y", *rows, dice.choice(["", ";;", "Total;;1"])])


@pytest.mark.parametrize("seed", range(30))
def test_chunk_size_threads_and_memory_do_not_matter(encoded, write, monkeypatch, seed):
    path, results = write(drifting_table(random.Random(seed))), []
    for cells, options in [(10**6, {}), (300, {"memory": "10kB"}), (2500 + seed, {"n_jobs": 1})]:
        monkeypatch.setattr(parsed, "_FEWEST_CELLS", cells)
        monkeypatch.setattr(parsed, "_MOST_CELLS", cells)
        monkeypatch.setattr(delimited, "_WORTH_A_KERNEL", 0 if options else 10**9)
        try:
            found = encoded(schuss.scan(path, "y", **options))
            results.append(((found.terms, found.notes), np.c_[found.X, found.y]))
        except ValueError as error:
            results.append((str(error), 0))
    for words, numbers in results[1:]:
        assert words == results[0][0]
        np.testing.assert_allclose(numbers, results[0][1], rtol=1e-12)
