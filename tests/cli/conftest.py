"""A small table, and the command run inside this process."""

import json
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from schuss.cli import main


class Done(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def terms(self):
        return {row["term"]: row for row in self.json["coefficients"]}


@pytest.fixture
def loans(tmp_path, monkeypatch):
    """The frame that `loans.csv` in the current folder holds."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    debt, town, years = (
        random.normal(size=500).round(3),
        random.choice(list("abc"), 500),
        random.integers(1, 5, 500),
    )
    frame = pd.DataFrame({"debt": debt, "town": town, "years": years})
    frame["late"] = np.where(debt + (town == "b") + random.logistic(size=500) > 0, "yes", "no")
    frame["calls"] = random.poisson(years * np.exp(debt / 2))
    frame.to_csv("loans.csv", index=False)
    return frame


@pytest.fixture
def command(loans, capsys):
    """Runs a command line, given as text that is split at spaces."""

    def run(line):
        status = main(line.split(" ") if line else [])
        return Done(status, *capsys.readouterr())

    return run
