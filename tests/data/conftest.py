"""Small tables, and ways to see what the data layer makes of them."""

import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from schuss.data.blocks import concatenate
from schuss.data.files import parsed
from schuss.data.inputs import open_dataset
from schuss.data.notes import DataWarning


def _as_list(block):
    return [block]


@pytest.fixture
def encoded():
    """The dense terms, targets and notes that a solver would be given."""

    def encode(X, y=None, labelled=False, **options):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DataWarning)
            with open_dataset(X, y, labelled=labelled, **options) as dataset:
                block = concatenate(dataset.source.sum(_as_list))
        encoding = dataset.schema.encoding
        return SimpleNamespace(
            X=block.X.toarray() if block.sparse else block.X,
            y=block.y[0],
            block=block,
            terms=encoding and encoding.terms,
            notes=" ".join(dataset.notes),
            schema=dataset.schema,
            source=dataset.source,
        )

    return encode


@pytest.fixture
def write(tmp_path):
    """Writes text or bytes to a file, and gives its path."""

    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def small_chunks(monkeypatch):
    """Chunks of a few hundred rows, so that small files have many."""
    monkeypatch.setattr(parsed, "_FEWEST_CELLS", 2000)
    monkeypatch.setattr(parsed, "_MOST_CELLS", 2000)


@pytest.fixture(scope="session")
def policies():
    """A table sorted by its label, with gaps, text, and a level that only the last rows have."""
    random, rows = np.random.default_rng(5), 6000
    table = pd.DataFrame(
        {
            "age": random.normal(45, 12, rows).round(1),
            "premium": random.lognormal(6, 1, rows).round(2),
            "region": random.choice(["north", "south", "west"], rows),
        }
    )
    score = (table.age - 45) / 15 + (table.region == "west") + random.logistic(size=rows)
    table["lapsed"] = np.where(score > 0, "yes", "no")
    table.loc[random.choice(rows, 200, replace=False), "age"] = np.nan
    table = table.sort_values("lapsed", ignore_index=True)
    table.loc[rows - 60 :, "region"] = "island"
    table.loc[rows - 15 :, "lapsed"] = "no"
    return table
