"""Data frames: what becomes a term, what is reported, and what prediction accepts."""

import copy
import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import schuss
from schuss.data.notes import DataWarning
from schuss.data.tables import profiles
from schuss.data.tables.encoding import Encoding

MIXED = {
    "size": [1.0, None, 3.0, 8.0],
    "kind": ["b", "a", None, "b"],
    "open": [True, False, False, True],
    "day": [pd.Timestamp(day).to_pydatetime() for day in ("1970-01-02", "1970-01-03 12:00", "1971", "1970")],
}
MIXED_TERMS = ["size", "size=(missing)", "kind=b", "kind=(missing)", "open=True", "day"]
MIXED_X = [[1, 0, 1, 0, 1, 1], [4, 1, 0, 0, 0, 2.5], [3, 0, 0, 1, 0, 365], [8, 0, 1, 0, 1, 0]]
LIBRARIES = {
    "pandas": pd.DataFrame,
    "objects": lambda columns: pd.DataFrame(columns).astype(object),
    "nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "arrow-backed": lambda columns: pd.DataFrame(columns).convert_dtypes(dtype_backend="pyarrow"),
    "categories": lambda columns: pd.DataFrame(columns).astype(
        {"kind": pd.CategoricalDtype(["z", "b", "a"])}
    ),
    "polars": pl.DataFrame,
    "polars-lazy": pl.LazyFrame,
    "polars-categories": lambda columns: pl.DataFrame(columns).cast({"kind": pl.Categorical}),
    "arrow": pa.table,
    "arrow-batch": pa.record_batch,
    "arrow-pieces": lambda columns: pa.Table.from_batches(pa.table(columns).to_batches(1)),
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_library_gives_the_same_terms(encoded, library):
    found = encoded(LIBRARIES[library](MIXED), [1, 2, 3, 4])
    assert found.terms == MIXED_TERMS
    np.testing.assert_array_equal(found.X, MIXED_X)
    assert "'size' has 1 missing value" in found.notes


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_frame_of_numbers_is_used_as_it_is(encoded, dtype):
    frame = pd.DataFrame(np.random.default_rng(0).random((50, 3), dtype), columns=list("cab")).assign()
    found = encoded(frame, np.arange(50))
    assert found.terms == list("cab") and np.shares_memory(found.X, frame.to_numpy())


def test_text_agrees_with_dummies_dense_or_sparse(encoded):
    random = np.random.default_rng(1)
    for levels, sparse in ((5, False), (150, True)):
        frame = pd.DataFrame(
            {"x": random.random(9000), "k": [f"k{k}" for k in random.integers(levels, size=9000)]}
        )
        dummies = pd.get_dummies(frame, drop_first=True, prefix_sep="=", dtype=float)
        found = encoded(frame, frame.x)
        assert found.block.sparse == sparse and found.terms == list(dummies)
        np.testing.assert_array_equal(found.X, dummies)


def test_without_an_intercept_the_first_text_column_keeps_its_baseline(encoded):
    frame = pd.DataFrame({"a": list("xyxy"), "b": list("ppqq")})
    assert encoded(frame, [1, 2, 3, 4], intercept=False).terms == ["a=x", "a=y", "b=q"]


def test_rare_levels_are_pooled_and_identifiers_left_out(encoded):
    town = ["big"] * 600 + ["mid"] * 370 + [f"hamlet{k % 10}" for k in range(30)]
    frame = pd.DataFrame({"name": [f"person {k}" for k in range(1000)], "town": town})
    found = encoded(frame, np.arange(1000) % 2, labelled=True)
    assert found.terms == ["town=mid", "town=(other)"] and found.X.sum(axis=0).tolist() == [370, 30]
    assert "10 rare levels in 30 rows" in found.notes and "1,000 distinct values" in found.notes
    kept = encoded(schuss.scan(frame.assign(y=1.0), "y", categorical="town", ignore="name"))
    assert len(kept.terms) == 11


@pytest.mark.parametrize(("labels", "terms"), [([1, 1], ["x"]), ([0, 1], ["x", "x=(missing)"])])
def test_a_few_gaps_get_a_term_only_if_it_has_a_finite_estimate(labels, terms):
    random = np.random.default_rng(2)
    x, y = np.r_[np.nan, np.nan, random.random(998)], np.r_[labels, random.integers(2, size=998)]
    model = schuss.LogisticRegression().fit(pd.DataFrame({"x": x}), y)
    assert (model.terms_, model.history_.status) == (terms, "converged")


def test_only_rows_with_no_target_are_left_out():
    frame = pd.DataFrame({"x": [1.0, 2, 3, 4, 5]})
    with pytest.warns(DataWarning, match="Left out 2 rows with no target"):
        model = schuss.LinearRegression().fit(frame, [2, None, 6, np.nan, 10], sample_weight=[1, 9, 1, 9, 1])
    assert model.coef_ == pytest.approx([2])


@pytest.mark.parametrize("levels", [3, 30])
def test_prediction_goes_by_name_and_an_unseen_level_is_the_average(levels):
    kinds = np.repeat(np.arange(levels), 10 + np.arange(levels))
    noise = {
        f"n{k}": np.random.default_rng(k).choice(list("abcdefgh"), len(kinds)) for k in range(levels // 30)
    }
    frame = pd.DataFrame({"Kind": [f"k{k}" for k in kinds], "x": np.cos(np.arange(len(kinds)))} | noise)
    model = schuss.LinearRegression().fit(frame, kinds + 2 * frame.x)
    new = pd.DataFrame({"extra": 0, "x": [1, 1, 1, None], "kind": ["k2", " K1", "new", "k0"], "n0": "a"})
    with pytest.warns(DataWarning) as caught:
        predicted = model.predict(new)
    np.testing.assert_allclose(predicted, [4, 3, kinds.mean() + 2, 2 * frame.x.mean()], atol=1e-8)
    assert sorted("did not see" in str(warning.message) for warning in caught) == [False, True]
    with pytest.raises(ValueError, match=r"no column 'Kind'\. Did you mean 'kinds'"):
        model.predict(new.rename(columns={"kind": "kinds"}))


def test_prediction_converts_between_codes_and_text_but_refuses_words():
    frame = pd.DataFrame({"rank": pd.Categorical([1, 2, 10] * 3), "x": np.arange(9.0) ** 2})
    model = schuss.LinearRegression().fit(frame, np.tile([1, 2, 10], 3) + frame.x)
    assert model.terms_ == ["rank=2", "rank=10", "x"]
    for new in ({"rank": [10.0], "x": ["1.5"]}, {"rank": ["10"], "x": [1.5]}):
        assert model.predict(pd.DataFrame(new)) == pytest.approx([11.5])
    assert model.predict([[10, 1.5]]) == pytest.approx([11.5])
    with pytest.raises(ValueError, match="'x' has 'tall' where the model expects a number, at row 1"):
        model.predict(pd.DataFrame({"rank": [1, 2], "x": ["1", "tall"]}))


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame({"x": [1.0, np.inf] * 20}), "'x' contains infinity at row 1"),
        (pd.DataFrame({"x": [*map(str, range(39)), "oops"]}), "'oops' at row 39"),
        (pd.DataFrame({"x": [f"{k}.5" for k in range(40)]}), "numbers as text"),
        (pd.DataFrame({"x": [f"${k}.50" for k in range(40)]}), "'.0.50' at row 0"),
        (pd.DataFrame({"x": ["1/2/2024", "1/3/2024"] * 20}), "whether the day or the month"),
        (pd.DataFrame({"x": [[1, 2]] * 40}), "not numbers, text or dates"),
        (pd.DataFrame(np.ones((40, 2)), columns=["x", "x"]), "more than one column named 'x'"),
        (pd.DataFrame({"x": [f"id{k}" for k in range(40)]}), "no column to fit on"),
    ],
)
def test_bad_tables_are_refused(encoded, frame, message):
    with pytest.raises(ValueError, match=message):
        encoded(frame, np.arange(40))


def test_dates_as_text_count_days_in_the_order_that_they_show():
    frame = pd.DataFrame({"day": ["2/1/1970", "2/13/1970", None, "3/1/1970"]})
    model = schuss.LinearRegression().fit(frame, [31, 43, 0, 59])
    assert model.terms_ == ["day", "day=(missing)"]
    assert model.predict(pd.DataFrame({"day": ["1/6/1970", "1970-01-08"]})) == pytest.approx([5, 7])


def test_the_limit_on_levels(encoded, monkeypatch):
    monkeypatch.setattr(profiles, "MAX_LEVELS", 50)
    frame = pd.DataFrame({"k": [f"k{k % 60}" for k in range(1200)], "x": 1.0, "y": 1.0})
    assert encoded(schuss.scan(frame, "y")).terms == ["x"]
    with pytest.raises(ValueError, match="cannot be categorical"):
        encoded(schuss.scan(frame, "y", categorical="k"))


def test_an_encoding_survives_json_and_pickle(encoded):
    encoding = encoded(pd.DataFrame(MIXED).assign(third=1 / 3), [1, 2, 3, 4]).schema.encoding
    assert Encoding.from_json(json.loads(json.dumps(encoding.to_json(), allow_nan=False))) == encoding
    assert pickle.loads(pickle.dumps(encoding)) == encoding


def _damaged(value):
    """Copies of a JSON value, each with one part replaced or dropped."""
    yield from (None, -1, "?", [], {}, [[]], float("nan"), True, [0, 10**12])
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for part in _damaged(value[key]):
            changed = copy.copy(value)
            changed[key] = part
            yield changed
        del (shorter := copy.copy(value))[key]
        yield shorter


def test_a_damaged_encoding_is_refused_or_still_works(encoded):
    frame = pd.DataFrame(MIXED)
    schema, refused = encoded(frame, [1, 2, 3, 4]).schema, 0
    for saved in _damaged(schema.encoding.to_json()):
        try:
            encoding = Encoding.from_json(saved)
        except ValueError as error:
            assert "damaged" in str(error)
            refused += 1
        else:
            found = encoded(frame, [1, 2, 3, 4], schema=type(schema)(4, encoding))
            assert found.X.shape == (4, len(encoding.terms)) and np.isfinite(found.X).all()
    assert refused > 300
