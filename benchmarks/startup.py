"""A small fit and a prediction as a whole process, beside scikit-learn's: `python -m benchmarks.startup`."""

import os
import subprocess
import sys
import tempfile
import time

from benchmarks.pairs import spelled

SCRIPT = """
import numpy as np
from {module} import {name}
random = np.random.default_rng(0)
X = random.standard_normal((500, 10))
{model}.fit(X, 1 * (X[:, 0] + random.standard_normal(500) > 0)).predict(X)
"""
# Schuss's model, and scikit-learn's for the same job.
FITS = {
    "LogisticRegression()": "LogisticRegression()",
    "LinearRegression()": "LinearRegression()",
    "LogisticRegression('adam')": "SGDClassifier('log_loss')",
}


def _seconds(module: str, model: str, cache: str) -> float:
    script = SCRIPT.format(module=module, name=model.partition("(")[0], model=model)
    began = time.perf_counter()
    subprocess.run(
        [sys.executable, "-W", "ignore", "-c", script],
        env=os.environ | {"NUMBA_CACHE_DIR": cache},
        check=True,
    )
    return time.perf_counter() - began


def main() -> None:
    """Print a Markdown table. The first time starts from an empty folder for compiled kernels."""
    print("| Model | scikit-learn | Schuss, kernels cached | Ratio | Schuss, the very first time | Ratio |")
    print("|---|--:|--:|--:|--:|--:|")
    for ours, theirs in FITS.items():
        with tempfile.TemporaryDirectory() as cache:
            peer = min(_seconds("sklearn.linear_model", theirs, cache) for _ in range(3))
            first, *later = (_seconds("schuss", ours, cache) for _ in range(4))
        cells = (f"{spelled(seconds)} | {seconds / peer:.2f}" for seconds in (min(later), first))
        print(f"| `{ours}` | {spelled(peer)} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
