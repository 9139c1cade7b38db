"""Rows beyond the memory budget give the answer of rows in memory."""

import errno
import pickle
import tempfile

import numpy as np
import psutil
import pytest
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file

import schuss
from schuss.data.files.delimited import TextFile
from schuss.data.large import parts, spill
from schuss.data.large.parts import StreamedSource

pytestmark = pytest.mark.usefixtures("small_chunks")
TINY = "20kB"


@pytest.fixture
def path(policies, tmp_path):
    policies.to_csv(tmp_path / "policies.csv", index=False)
    return tmp_path / "policies.csv"


@pytest.mark.parametrize("memory", [None, "400kB", TINY])
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_storage_and_budget_do_not_change_the_answer(policies, path, kind, memory):
    if kind == "parquet":
        policies.to_parquet(path, row_group_size=700)
    X, y, rows = policies.drop(columns="lapsed"), policies.lapsed, schuss.scan(path, "lapsed", memory=memory)
    expected, model = (schuss.LogisticRegression(class_weight="balanced", tol=1e-12) for _ in range(2))
    expected.fit(X, y), model.fit(rows, validation=None)
    assert model.terms_ == expected.terms_ and model.notes_ == expected.notes_
    np.testing.assert_allclose(model.coef_, expected.coef_, rtol=1e-5, atol=1e-9)
    np.testing.assert_allclose(model.predict_proba(rows), model.predict_proba(X), rtol=1e-12)
    assert model.score(rows) == pytest.approx(model.score(X, y))


def test_text_is_parsed_once_whatever_is_asked(path, monkeypatch):
    reads, progress, jobs = [], [], TextFile.jobs
    monkeypatch.setattr(TextFile, "jobs", lambda *arguments: reads.append(1) or jobs(*arguments))
    rows = schuss.scan(path, "lapsed", memory=TINY, progress=lambda *sizes: progress.append(sizes))
    assert rows.target.is_labels and rows.target.values.tolist() == ["no", "yes"]
    training, held = rows.split(0.2)
    model = schuss.LogisticRegression().fit(training, validation=held)
    assert len(model.predict(held)) + len(model.predict(training)) == 6000 and model.score(rows) > 0.6
    assert reads == [1] and progress[-1] == (path.stat().st_size,) * 2


@pytest.mark.parametrize("memory", [None, TINY])
def test_rows_that_are_parsed_already_go_to_another_model_by_name(write, memory):
    rows = schuss.scan(write("a,b,y\n" + "1,0,1\n0,1,10\n1,1,11\n" * 400), "y", memory=memory)
    own = schuss.LinearRegression().fit(rows)
    other = schuss.LinearRegression().fit(schuss.scan(write("b,a,y\n0,1,1\n1,0,10\n1,1,11\n", "b.csv"), "y"))
    np.testing.assert_allclose(other.predict(rows), own.predict(rows))


def test_a_split_depends_on_its_seed_alone(encoded, path, policies):
    def held_out(source, seed):
        return encoded(schuss.scan(source, "premium").split(0.25, seed)[1]).y.tolist()

    assert held_out(path, 1) == held_out(policies, 1) != held_out(path, 2)
    assert 1400 < len(held_out(path, 1)) < 1600


@pytest.mark.parametrize("most_hands", [128, 5])
def test_mixing_keeps_every_row_and_undoes_sorting(encoded, path, monkeypatch, most_hands):
    monkeypatch.setattr(parts, "_MOST_HANDS", most_hands)
    found = encoded(schuss.scan(path, "lapsed", memory=TINY), labelled=True)
    assert isinstance(found.source, StreamedSource)
    blocks = found.source.mixed(0).sum(lambda block: [block])
    assert len(blocks) > 10 and all(abs(block.y.mean() - found.y.mean()) < 0.2 for block in blocks)
    rows = np.concatenate([np.c_[block.X, block.y[0]] for block in blocks])
    assert sorted(rows.tolist()) == sorted(np.c_[found.X, found.y].tolist())


def test_a_minibatch_rule_ends_well_on_sorted_rows(path):
    rows = schuss.scan(path, "lapsed", memory=TINY)
    best = schuss.LogisticRegression().fit(rows).history_.loss[-1]
    assert schuss.LogisticRegression("adam", max_epochs=3, tol=None).fit(rows).history_.loss[-1] < 1.03 * best


def test_the_spill_has_no_name_and_is_closed_with_the_scan(path, tmp_path, monkeypatch):
    (tmp_path / "spill").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "spill"))

    def open_spills():
        return [file for file in spill._OPEN_FILES.values() if file not in before]

    before = list(spill._OPEN_FILES.values())
    with schuss.scan(path, "lapsed", memory=TINY) as rows:
        schuss.LogisticRegression().fit(rows)
        assert open_spills() and (psutil.WINDOWS or not list((tmp_path / "spill").iterdir()))
    assert not open_spills()


def test_a_full_disk_is_explained(path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(spill.TemporaryBytes, "write", full)
    with pytest.raises(OSError, match=r"No space left on device.* TMPDIR"):
        schuss.LogisticRegression().fit(schuss.scan(path, "lapsed", memory=TINY))


def test_a_file_that_changes_is_an_error_and_the_old_model_stays(path):
    def append(*_):
        with path.open("a") as file:
            file.write("1,1,west,no\n")
        return 1.0

    model = schuss.LogisticRegression("sgd", learning_rate=1e-7, max_epochs=1, tol=None)
    before = model.fit(schuss.scan(path, "lapsed")).coef_
    with pytest.raises(ValueError, match="changed while it was in use"):
        model.fit(schuss.scan(path, "lapsed", progress=append))
    with pytest.raises(ValueError, match="changed while it was in use"):
        model.set_params(schedule=append).fit(schuss.scan(path, "lapsed"))
    assert model.coef_ is before


def test_a_negative_count_is_named_with_its_line(write):
    path = write("x,y\n1,\n" + "1,2\n" * 900 + "3,-1\n4,5\n")
    with pytest.raises(ValueError, match=r"negative \(-1\) at line 903 of .*table\.csv"):
        schuss.PoissonRegression().fit(schuss.scan(path, "y", memory=TINY))


@pytest.mark.parametrize("penalty", [{"l2": 1e-3}, {"l1": 1e-3}])
def test_sparse_rows_stream_in_joined_blocks(encoded, tmp_path, penalty):
    X = sp.csr_matrix(sp.random_array((6000, 400), density=0.02, random_state=0).toarray().round(3))
    y = np.random.default_rng(0).poisson(np.exp(X[:, :40].sum(axis=1).A1))
    dump_svmlight_file(X, y, str(tmp_path / "t.svm"))
    rows = schuss.scan(tmp_path / "t.svm", memory="800kB")
    source = encoded(rows).source
    assert isinstance(source, StreamedSource) and 1 < source.sum(lambda block: 1) < 10
    expected, model = (schuss.PoissonRegression(tol=1e-12, **penalty) for _ in range(2))
    np.testing.assert_allclose(model.fit(rows).coef_, expected.fit(X, y).coef_, atol=1e-5)


def test_the_fingerprint_follows_content_and_settings(path, write):
    rows = schuss.scan(path, "lapsed")
    same = [schuss.scan(write(path.read_bytes()), "lapsed", memory=TINY), pickle.loads(pickle.dumps(rows))]
    assert {other.fingerprint() for other in same} == {rows.fingerprint()}
    edited = write(path.read_bytes().replace(b"west", b"east", 1), "edited.csv")
    others = [
        rows,
        schuss.scan(edited, "lapsed"),
        schuss.scan(path, "lapsed", ignore="age"),
        *rows.split(0.1),
    ]
    assert len({other.fingerprint() for other in others}) == 5


def test_budgets(tmp_path):
    assert [spill.memory_budget(size) for size in ("250MB", "1.5 GiB", "2g", 10**6)] == [
        25e7,
        1.5 * 2**30,
        2e9,
        1e6,
    ]
    with pytest.raises(ValueError, match="such as 500MB"):
        spill.memory_budget("500")
    (tmp_path / "job").mkdir()
    (tmp_path / "groups").write_text("0::/job/step\n")
    for folder, limit in ((tmp_path, "max"), (tmp_path / "job", "3000000")):
        (folder / "memory.max").write_text(limit)
        (folder / "memory.stat").write_text("anon 1000000\nfile 5\n")
    assert spill.available_memory(tmp_path, tmp_path / "groups") == 2_000_000
