"""Saving and loading, and atomic writes."""

import copy
import datetime
import errno
import json
import os
import random
import stat
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import schuss
from schuss import Adam, LinearRegression, LogisticRegression, PoissonRegression, atomic
from schuss.families import families
from schuss.rules import Rule

FIXTURE = Path(__file__).parent / "fixtures" / "model-v1.json"
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(120, 3))
COUNTS = RANDOM.poisson(np.exp(X[:, 0] / 2)).clip(0, 2)
BUILT_IN = {name: kind for name, kind in families().items() if kind.__module__.startswith("schuss.")}
RULES = [name for name, kind in Rule.kinds().items() if kind.built_in()]


def small_table():
    """The rows of the fixture, by arithmetic that no release of NumPy can change."""
    i = np.arange(90)
    frame = pd.DataFrame(
        {
            "size": np.where(i % 9 == 0, np.nan, i * 37 % 23 / 4),
            "town": np.array(["Bern", "Genève", "Zürich"])[i * i % 7 % 3],
            "owner": i % 4 == 0,
            "since": pd.Timestamp("2020-01-01") + pd.to_timedelta(i * 53 % 400, "D"),
        }
    )
    return frame, np.array(["buy", "rent", "wait"])[(i * 37 % 23 // 9 + i % 5 // 3) % 3]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def reloaded(model, path):
    schuss.save(model, path)
    json.loads(path.read_bytes(), parse_constant=pytest.fail)
    return schuss.load(path)


@pytest.mark.parametrize("family", list(BUILT_IN))
def test_every_family_predicts_the_same_bits(family, path):
    model = BUILT_IN[family](l2=[0.1, 0, 0.2]).fit(X, COUNTS)
    loaded = reloaded(model, path)
    assert type(loaded) is type(model)
    assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
    np.testing.assert_equal(loaded.get_params(), model.get_params())
    np.testing.assert_equal(vars(loaded.history_), vars(model.history_))
    assert vars(loaded).keys() == vars(model).keys()


def test_a_table_keeps_its_encoding(path):
    frame, y = small_table()
    model = LogisticRegression().fit(frame, y)
    loaded = reloaded(model, path)
    assert_array_equal(loaded.predict_proba(frame[frame.columns[::-1]]), model.predict_proba(frame))
    assert (loaded.terms_, loaded.notes_) == (model.terms_, model.notes_)
    assert '"town=Zürich"' in path.read_text("utf-8")


@pytest.mark.parametrize("targets", [1, 2])
def test_a_matrix_of_targets_keeps_its_shape(targets, path):
    model = LinearRegression().fit(X, np.c_[COUNTS, X[:, 1] ** 2][:, :targets])
    assert_array_equal(reloaded(model, path).predict(X), model.predict(X), strict=True)


def test_a_wide_model_is_packed(path):
    wide = sp.random_array((120, 30_000), density=1e-3, format="csr", random_state=np.random.default_rng(0))
    model = LinearRegression(l2=0.1).fit(wide, COUNTS)
    assert_array_equal(reloaded(model, path).coef_, model.coef_)
    assert path.stat().st_size < 11 * 30_000 + 5000


@pytest.mark.parametrize(
    "labels",
    [
        np.array([False, True]),
        np.array([0.1, 2.5], np.float32),
        np.array([3, 2**63 + 1], np.uint64),
        np.array(["=a", 'b"\n\ud800']),
        np.array(["no", "yes"], object),
        np.array([b"a", b"\xff"]),
    ],
    ids=lambda labels: labels.dtype.name,
)
def test_labels_keep_their_type(labels, path):
    model = LogisticRegression(class_weight={labels[0]: 2} if labels.dtype.kind != "S" else None)
    model.fit(X, labels[COUNTS % 2])
    loaded = reloaded(model, path)
    assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
    assert loaded.class_weight == model.class_weight


@pytest.mark.parametrize(
    "settings",
    [
        *({"optimizer": rule} for rule in RULES),
        {},
        {"optimizer": Adam(beta1=0.7), "learning_rate": 0.01, "schedule": "inverse", "l1": 0.01},
        {"optimizer": "sgd", "random_state": np.random.RandomState(1)},
        {"optimizer": "sgd", "random_state": np.random.default_rng(1)},
    ],
    ids=lambda settings: "-".join(str(value)[:9] for value in settings.values()),
)
def test_partial_fit_goes_on_as_if_never_stopped(settings, path):
    model = LinearRegression(**settings).partial_fit(X[:70], COUNTS[:70])
    loaded = reloaded(model, path)
    for each in (model, loaded):
        each.partial_fit(X[70:], COUNTS[70:]).partial_fit(X, COUNTS)
    assert_array_equal(loaded.coef_, model.coef_)
    assert_array_equal(loaded.history_.loss, model.history_.loss)


def test_a_users_code_is_not_saved_but_the_model_still_predicts(path):
    def halving(epoch):
        return 0.5**epoch

    model = LinearRegression("adam", schedule=halving).partial_fit(X, COUNTS)
    loaded = reloaded(reloaded(model, path), path)
    assert_array_equal(loaded.predict(X), model.predict(X))
    with pytest.raises(ValueError, match=r"halving.*set_params"):
        loaded.partial_fit(X, COUNTS)
    loaded.set_params(schedule=halving).partial_fit(X, COUNTS)
    assert_array_equal(loaded.coef_, model.partial_fit(X, COUNTS).coef_)


def test_a_model_of_an_unknown_rule_predicts_and_names_the_rule(path):
    model = LinearRegression(Adam()).partial_fit(X, COUNTS)
    schuss.save(model, path)
    path.write_text(path.read_text().replace('"adam"', '"lion"'))
    assert_array_equal(schuss.load(path).predict(X), model.predict(X))
    with pytest.raises(ValueError, match="lion"):
        schuss.load(path).partial_fit(X, COUNTS)


def test_what_cannot_be_saved_is_refused_and_the_old_file_stays(path):
    path.write_text("kept")
    days = np.array([datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)])
    with pytest.raises(ValueError, match="labels as text"):
        schuss.save(LogisticRegression().fit(X, days[COUNTS % 2]), path)
    with pytest.raises(NotFittedError):
        schuss.save(PoissonRegression(), path)
    with pytest.raises(ValueError, match="estimator and then a path"):
        schuss.save(path, LinearRegression())
    assert path.read_text() == "kept"


def test_the_version_1_file_opens_predicts_and_trains():
    model, (frame, y) = schuss.load(FIXTURE), small_table()
    saved = json.loads(FIXTURE.read_bytes())
    assert model.terms_ == ["size", "size=(missing)", "town=Genève", "town=Zürich", "owner=True", "since"]
    row = pd.DataFrame(
        {"size": [2.0], "town": ["Zürich"], "owner": [True], "since": [pd.Timestamp("2020-01-01")]}
    )
    scores = np.dot(saved["coefficients"], [2, 0, 0, 1, 1, 18262]) + saved["intercept"]
    assert_allclose(model.predict_proba(row)[0], np.exp(scores) / np.exp(scores).sum(), rtol=1e-9)
    assert model.optimizer == Adam(beta1=0.8) and model.class_weight == {"buy": 2.0}
    assert model.partial_fit(frame, y)._state.position.updates == saved["state"]["updates"] + 3


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: b"", "empty"),
        (lambda text: b"x,y\n1,2\n", "not a Schuss model"),
        (lambda text: b'{"a": 1}', "not a Schuss model"),
        (lambda text: b'{"a":' + b"[" * 100_000, "damaged"),
        (lambda text: text.replace(b'"version": 1', b'"version": 2'), "version 2.*Upgrade"),
        (lambda text: text.replace(b'"logistic"', b'"os.system"'), "family 'os.system'"),
        (lambda text: text.replace(b'"intercept": [', b'"intercept": [1, '), "intercept has the shape"),
        (lambda text: text.replace(b'"method": "adam"', b'"method": "momentum"'), "state.memory"),
        (lambda text: text.replace(b'"updates"', b'"steps"'), "state.updates is missing"),
    ],
)
def test_a_bad_file_gets_a_clear_message(change, words, path):
    path.write_bytes(change(FIXTURE.read_bytes()))
    with pytest.raises(ValueError, match=rf"model\.json.*{words}"):
        schuss.load(path)


def test_a_file_that_an_editor_saved_again_opens(path):
    path.write_bytes(b"\xef\xbb\xbf" + FIXTURE.read_bytes().replace(b"\n", b"\r\n"))
    assert_array_equal(schuss.load(path).coef_, schuss.load(FIXTURE).coef_)


def places(value):
    """Every (container, key) in a JSON value. Of a list, the first and the last item stand for all."""
    keys = (
        list(value)
        if isinstance(value, dict)
        else {0, len(value) - 1}
        if isinstance(value, list) and value
        else ()
    )
    for key in keys:
        yield value, key
        yield from places(value[key])


def load_within(most_bytes, path):
    tracemalloc.start()
    try:
        return schuss.load(path)
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < most_bytes


@pytest.mark.filterwarnings("ignore")
def test_any_damage_ends_in_a_working_model_or_a_clear_error(path):
    chance, (frame, y), text = random.Random(0), small_table(), FIXTURE.read_bytes()
    junk = [
        None,
        True,
        -1,
        0,
        2,
        10**7,
        10**12,
        10**400,
        0.5,
        1e308,
        float("nan"),
        "",
        "x",
        "inf",
        [],
        [[]],
        [None],
        {},
    ]
    junk += [
        {"shape": [10**9, 10**9], "base64": ""},
        {"generator": "Generator", "state": {}},
        {"weights": [1]},
    ]
    original, loaded = json.loads(text), 0
    schuss.load(FIXTURE)  # its imports are no part of the cap on memory
    for trial in range(600):
        if trial % 4:
            damaged = copy.deepcopy(original)
            container, key = chance.choice(list(places(damaged)))
            if trial % 4 == 1:
                del container[key]
            else:
                container[key] = chance.choice(junk)
            path.write_text(json.dumps(damaged))
        else:
            at = chance.randrange(len(text))
            path.write_bytes(
                text[:at] + chance.randbytes(chance.randrange(2)) + text[at + chance.randrange(1, 9) :]
            )
        try:
            model = load_within(20_000_000, path)
        except ValueError as error:
            assert path.name in str(error)
            continue
        loaded += 1
        try:
            assert model.predict_proba(frame).shape == (90, 3)
            model.partial_fit(frame, y)
        except (ValueError, schuss.DivergenceError) as error:
            assert len(str(error)) > 20
    assert 30 < loaded < 300


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file_and_no_other(fault, path, monkeypatch):
    def fail(descriptor):
        raise fault

    path.write_text("kept")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(fault)) as raised:
        atomic.write_text(path, "new")
    assert path.read_text() == "kept" and list(path.parent.iterdir()) == [path]
    assert getattr(raised.value, "filename", str(path)) == str(path)


@pytest.mark.skipif(os.name != "posix", reason="links, modes and pipes")
def test_links_permissions_and_pipes_survive_a_write(path, tmp_path):
    path.write_text("old")
    path.chmod(0o600)
    (link := tmp_path / "link").symlink_to(path)
    atomic.write_text(link, "new")
    assert link.is_symlink() and path.read_text() == "new" and stat.S_IMODE(path.stat().st_mode) == 0o600
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        atomic.write_text(pipe, "through")
        assert reader.read() == "through" and pipe.is_fifo()
