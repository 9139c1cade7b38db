"""Summaries, model files and each command, beside their nearest peers.

python -m benchmarks.commands [summary] [files] [commands]
"""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import scipy.sparse as sp
from sklearn import linear_model

import schuss
from benchmarks.pairs import best_time, spelled

READ = """
import joblib, pandas as pd
table = pd.read_csv("table.csv", engine="pyarrow")
X, y = pd.get_dummies(table.drop(columns="y"), drop_first=True, dtype=float), table["y"]
"""
# Each command, and a script that does the same job with pandas and scikit-learn.
SCRIPTS = {
    "fit table.csv --target y -o model.json": READ
    + """
from sklearn.linear_model import LogisticRegression
joblib.dump(LogisticRegression(C=float("inf"), solver="newton-cholesky", tol=1e-7).fit(X, y), "model.joblib")
""",
    "predict model.json table.csv -o out.csv": READ
    + """
model = joblib.load("model.joblib")
chances = pd.DataFrame(model.predict_proba(X), columns=model.classes_)
chances.assign(prediction=model.predict(X)).to_csv("out.csv", index=False)
""",
    "compare table.csv --target y --l2 0.1 --l2 0.01 --l2 0.001 --cv 3": READ
    + """
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
grid = {"C": [1 / (l2 * len(X)) for l2 in (0.1, 0.01, 0.001)]}
search = GridSearchCV(LogisticRegression(solver="newton-cholesky"), grid, cv=3, scoring="neg_log_loss")
print(search.fit(X, y).best_params_)
""",
    "show model.json": 'import joblib; print(joblib.load("model.joblib").coef_)',
}


def problem(family, rows, columns):
    """Columns of unlike scales, and a target of this family."""
    random = np.random.default_rng(rows)
    X = random.normal(size=(rows, columns))
    scores = X @ random.normal(size=(columns, 4)) / np.sqrt(columns)
    y = {
        "linear": lambda: scores[:, 0] + random.normal(size=rows),
        "logistic": lambda: 1.0 * (scores[:, 0] + random.logistic(size=rows) > 0),
        "poisson": lambda: random.poisson(np.exp(scores[:, 0] / 2)),
        "softmax": lambda: (scores + random.gumbel(size=scores.shape)).argmax(axis=1),
    }[family]()
    return X * 10.0 ** (np.arange(columns) % 3), y


def summaries(folder):
    """Fit and summary together, since statsmodels takes its covariances from the fit."""
    try:
        import statsmodels.api as sm
    except ImportError:
        print("statsmodels is not installed, so the summaries are skipped.", file=sys.stderr)
        return
    families = {
        "linear": (schuss.LinearRegression, lambda y, X: sm.OLS(y, X).fit()),
        "logistic": (schuss.LogisticRegression, lambda y, X: sm.Logit(y, X).fit(disp=0)),
        "poisson": (schuss.PoissonRegression, lambda y, X: sm.Poisson(y, X).fit(disp=0)),
        "softmax": (schuss.LogisticRegression, lambda y, X: sm.MNLogit(y, X).fit(disp=0)),
    }

    def ours(kind, X, y):
        return str(kind().fit(X, y).summary(X, y))

    def theirs(fit, X, y):
        return str(fit(y, X).summary())

    for family, (kind, fit) in families.items():
        for rows, columns in [(500, 5), (200_000, 30)] + [(10_000, 1000)] * (family == "linear"):
            X, y = problem(family, rows, columns)
            jobs = partial(ours, kind, X, y), partial(theirs, fit, sm.add_constant(X), y)
            yield f"fit and summary, {family}, {rows:,} × {columns:,}", "statsmodels", *jobs


def files(folder):
    """A small model and a wide one."""
    for columns in (20, 1_000_000):
        random = np.random.default_rng(0)
        X = sp.random_array((2000, columns), density=min(0.5, 500 / columns), random_state=random).tocsr()
        y = np.arange(2000) % 2
        ours, theirs = (
            schuss.LogisticRegression(l2=0.01).fit(X, y),
            linear_model.LogisticRegression().fit(X, y),
        )
        jobs = (
            partial(schuss.save, ours, folder / "a.json"),
            partial(joblib.dump, theirs, folder / "a.joblib"),
        )
        yield f"save, {columns:,} terms", "joblib", *jobs
        jobs = partial(schuss.load, folder / "a.json"), partial(joblib.load, folder / "a.joblib")
        yield f"load, {columns:,} terms", "joblib", *jobs


def commands(folder):
    """Whole processes, imports included."""

    def process(*arguments):
        return partial(
            subprocess.run, [sys.executable, *arguments], cwd=folder, check=True, capture_output=True
        )

    yield "schuss --help", "pip --help", process("-m", "schuss", "--help"), process("-m", "pip", "--help")
    for rows in (1000, 1_000_000):
        X, y = problem("logistic", rows, 12)
        table = pd.DataFrame(X.round(3)).add_prefix("x")
        table = table.assign(town=np.resize(list("abcdefg"), rows), y=np.where(y, "yes", "no"))
        pyarrow.csv.write_csv(pa.table(table), folder / "table.csv")
        for line, script in SCRIPTS.items():
            if rows == 1000 or "table.csv" in line:
                jobs = process("-m", "schuss", *line.split()), process("-c", script)
                yield f"schuss {line.split()[0]}, {rows:,} rows", "pandas + scikit-learn", *jobs


def main(words=()):
    """Print a Markdown table of the named parts, or of all."""
    parts = {"summary": summaries, "files": files, "commands": commands}
    print("| Job | Schuss | Peer | Peer's time | Speed-up |\n|---|--:|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for part in words or parts:
            for job, peer, *jobs in parts[part](Path(folder)):
                time.sleep(0.2)  # the last peer's BLAS threads spin for a while
                ours, theirs = (best_time(work)[0] for work in jobs)
                ratio = f"{theirs / ours:.{1 if theirs > ours else 2}f}x"
                print(f"| {job} | {spelled(ours)} | {peer} | {spelled(theirs)} | {ratio} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
