"""The kernels in a process of their own: their cache, threads, forks, signals and bounds."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import schuss

# Predicting compiles little, and fitting by `gd` brings in a loss and a rule.
ONE_STEP = """
import numpy as np, schuss
from numba.core import event
with event.install_recorder("numba:compile") as compiled:
    X = np.ones((50_000, 8))
    model = schuss.LinearRegression("gd", learning_rate=0.01, max_epochs=1, tol=None).fit(X, X[:, 0])
print(round(model.intercept_, 9), bool(compiled.buffer))
"""


def run(script, *arguments, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments],
        env=environment | {name: str(value) for name, value in variables.items()},
        capture_output=True,
        text=True,
        timeout=1800,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


@pytest.fixture
def package(tmp_path):
    """A copy of Schuss with no cache."""
    ignored = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(Path(schuss.__file__).parent, tmp_path / "schuss", ignore=ignored)


def test_kernels_are_cached_until_a_formula_is_edited(package):
    assert run(ONE_STEP, PYTHONPATH=package.parent) == "0.02 True"
    assert run(ONE_STEP, PYTHONPATH=package.parent) == "0.02 False"
    rules = package / "rules.py"
    rules.write_text(
        rules.read_text("utf-8").replace("return g, 1.0, state", "return g, 2.0, state"), "utf-8"
    )
    assert run(ONE_STEP, PYTHONPATH=package.parent) == "0.04 True"


def test_an_install_with_nowhere_to_write(package):
    # A file where a folder is wanted stops even a superuser, whom permissions would not.
    (blocked := package / "kernels" / "__pycache__").touch()
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "LOCALAPPDATA"], blocked)
    assert run(ONE_STEP, PYTHONPATH=package.parent, **homes) == "0.02 True"
    assert not list(package.parent.rglob("*.nbc"))


def test_fits_in_threads_and_after_a_fork():
    script = """
import multiprocessing, numpy as np, schuss
from concurrent.futures import ThreadPoolExecutor
X = np.random.default_rng(0).standard_normal((60_000, 20))
def fit(optimizer):
    return schuss.LinearRegression(optimizer, n_jobs=2).fit(X, X[:, 0] + np.cos(X[:, 1])).coef_.tolist()
jobs = ["auto", "sgd"] * 3
expected = list(map(fit, jobs))
assert list(ThreadPoolExecutor(6).map(fit, jobs)) == expected
if "fork" in multiprocessing.get_all_start_methods():
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map(fit, jobs) == expected
print("same")
"""
    assert run(script) == "same"


def test_ctrl_c_ends_an_endless_fit_and_the_next_one_works():
    script = """
import _thread, threading, numpy as np, schuss
X = np.random.default_rng(0).standard_normal((20_000, 200))
model = schuss.LinearRegression("sgd", learning_rate=1e-3, max_epochs=3, tol=None)
before = model.fit(X, X[:, 0]).coef_.copy()
threading.Timer(0.3, _thread.interrupt_main).start()
try:
    model.set_params(max_epochs=10**9).fit(X, X[:, 1])
except KeyboardInterrupt:
    print((model.coef_ == before).all(), end=" ")
print((model.set_params(max_epochs=3).fit(X, X[:, 0]).coef_ == before).all())
"""
    assert run(script) == "True True"


def test_kernels_stay_in_bounds():
    script = """
import warnings, numpy as np, scipy.sparse as sp, schuss
from problems import fixed, make
from schuss.solvers import feeding
warnings.simplefilter("ignore")
feeding.BUFFER_BYTES, fits = 2000, 0
for rows, columns in [(3, 1), (9, 7), (33, 8), (257, 9), (300, 33), (700, 400)]:
    dense, wide = make("linear", rows, columns), make("softmax", rows + 20, columns, density=0.05)
    wide = wide.but(X=sp.csr_array(wide.X), weight=np.arange(rows + 20.0) ** 3, offset=np.ones(rows + 20))
    for batch in (2, 257, 1000):
        for X in (dense.X, np.asfortranarray(dense.X)):
            dense.but(X=X).fit("adam", **fixed(batch_size=batch))
        wide.fit(schuss.Momentum(lazy=True), **fixed(None, batch_size=batch, l2=0.1))
        wide.fit("sgd", **fixed(batch_size=min(batch, 256), l1=0.01))
    for problem in (dense, wide):
        for l1 in (0.0, 0.01):
            fits += len(problem.fit(l2=0.01, l1=l1).predict(problem.X)) > 0
print(fits)
"""
    assert run(script, NUMBA_BOUNDSCHECK=1, PYTHONPATH=Path(__file__).parent) == "24"
