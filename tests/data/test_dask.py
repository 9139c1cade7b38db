"""Dask collections, alone and on a real cluster of worker processes."""

import functools
import io

import dask.array as da
import dask.dataframe as dd
import numpy as np
import psutil
import pytest
import scipy.sparse as sp
from distributed import Client, LocalCluster

import schuss
from schuss.data.large import cluster as clusters
from schuss.data.large.cluster import ClusterSource

LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "worker_dashboard_address": "127.0.0.1:0",
}
exact = functools.partial(schuss.LogisticRegression, tol=1e-12)


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        yield client


@pytest.fixture(params=["alone", "client"])
def anywhere(request):
    if request.param == "client":
        request.getfixturevalue("client")


@pytest.fixture(scope="module")
def expected(policies):
    return exact().fit(policies.drop(columns="lapsed"), policies.lapsed)


def uneven(table):
    edges = [0, 0, 1, 900, 900, 4000, 5990, len(table)]
    return dd.from_map(lambda start, stop: table.iloc[start:stop], edges[:-1], edges[1:], meta=table.iloc[:0])


def assert_same(model, expected):
    assert model.terms_ == expected.terms_
    np.testing.assert_allclose(model.coef_, expected.coef_, rtol=1e-5, atol=1e-9)


def test_nothing_listens_without_a_cluster(policies):
    table = uneven(policies)
    before = len(psutil.Process().net_connections())
    schuss.LogisticRegression().fit(table.drop(columns="lapsed"), table.lapsed)
    assert len(psutil.Process().net_connections()) <= before


def test_empty_uneven_and_one_class_partitions_change_nothing(anywhere, policies, expected):
    table = uneven(policies)
    X = table.drop(columns="lapsed")
    for y in (table.lapsed, policies.lapsed, dd.from_pandas(policies.lapsed, npartitions=3)):
        assert_same(model := exact().fit(X, y), expected)
    np.testing.assert_array_equal(model.predict(X).compute(), model.predict(policies))
    np.testing.assert_allclose(model.predict_proba(X).compute(), model.predict_proba(policies))
    assert model.score(X, table.lapsed) == pytest.approx(model.score(policies, policies.lapsed))


def test_parquet_columns_stay_with_their_rows(anywhere, policies, expected, tmp_path):
    policies.to_parquet(tmp_path / "t.parquet", row_group_size=250)
    table = dd.read_parquet(tmp_path / "t.parquet", split_row_groups=1)
    assert_same(exact().fit(table.drop(columns="lapsed"), table.lapsed), expected)


@pytest.mark.parametrize("sparse", [False, True])
def test_arrays_with_weights_offsets_and_several_targets(anywhere, sparse):
    random = np.random.default_rng(0)
    X, Y, weight = random.normal(size=(900, 4)), random.poisson(2, (900, 2)), random.random(900)
    parts = da.from_array(X, chunks=((0, 500, 1, 399), 4 if sparse else 3))
    parts = parts.map_blocks(sp.csr_matrix) if sparse else parts
    model = schuss.PoissonRegression(tol=1e-12)
    wanted = model.fit(X, Y, weight, offset=weight).coef_
    model.fit(parts, da.from_array(Y, chunks=200), weight, offset=da.from_array(weight))
    np.testing.assert_allclose(model.coef_, wanted, atol=1e-6)
    np.testing.assert_allclose(model.predict(parts, offset=weight).compute(), model.predict(X, offset=weight))


def test_bad_values_are_located(anywhere):
    X = np.ones((100, 2))
    X[57, 1] = np.nan
    with pytest.raises(ValueError, match="partition 1, X contains NaN at row 7, column 1"):
        schuss.LinearRegression().fit(da.from_array(X, chunks=50), np.arange(100))
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        schuss.LinearRegression().fit(da.ones((100, 2)), np.arange(99))


@pytest.mark.parametrize(
    "note", ["plain", "\n".join(["1,2,3,4,5"] * 30)], ids=["lines", "line breaks in cells"]
)
def test_workers_read_the_files(cluster, encoded, policies, expected, tmp_path, small_chunks, note):
    policies[:4000].assign(note=note).to_csv(tmp_path / "a.csv", index=False)
    policies[4000:].to_parquet(tmp_path / "b.parquet", row_group_size=500)
    with schuss.scan(tmp_path, "lapsed", ignore="note", scheduler=cluster.scheduler_address) as rows:
        assert_same(model := exact().fit(rows), expected)
        np.testing.assert_allclose(model.predict_proba(rows), model.predict_proba(policies))
        held = encoded(rows.split(0.3)[1], labelled=True)
        assert isinstance(held.source, ClusterSource)
    np.testing.assert_allclose(
        held.X, encoded(schuss.scan(policies, "lapsed").split(0.3)[1], labelled=True).X
    )


def test_a_worker_names_the_bad_line(client, write, small_chunks):
    path = write("x,y\n" + "1.5,2\n" * 9000 + "1.5\n" + "1.5,2\n" * 10)
    with pytest.raises(ValueError, match="line 9002"):
        schuss.LinearRegression().fit(schuss.scan(path, "y", scheduler=client))


def test_what_workers_cannot_open_is_refused(client):
    with pytest.raises(ValueError, match="cannot read the input"):
        schuss.LinearRegression().fit(schuss.scan(io.BytesIO(b"x,y\n1,2\n"), "y", scheduler=client))


def test_a_shuffled_frame_gives_the_same_summary(anywhere, policies, expected):
    table = dd.from_pandas(policies, npartitions=4).shuffle("premium")
    X = table.drop(columns="lapsed")
    assert_same(model := exact().fit(X, table.lapsed), expected)
    found, wanted = (
        [row["std_error"] for row in summary.to_dict()["coefficients"]]
        for summary in (model.summary(X, table.lapsed), expected.summary(policies, policies.lapsed))
    )
    np.testing.assert_allclose(found, wanted, rtol=1e-5)


def test_minibatch_rules_mix_sorted_partitions(client, policies, expected, monkeypatch):
    monkeypatch.setattr(clusters, "_BRANCHES", 3)
    table = uneven(policies)
    model = schuss.LogisticRegression("adam", max_epochs=3, tol=None).fit(
        table.drop(columns="lapsed"), table.lapsed
    )
    assert model.history_.loss[-1] < 1.03 * expected.history_.loss[-1]


@pytest.mark.parametrize(
    "settings", [{}, {"optimizer": "sgd", "max_epochs": 3, "tol": None}], ids=["auto", "sgd"]
)
def test_killing_a_worker_changes_no_bit(client, policies, monkeypatch, settings):
    table = dd.from_pandas(policies, npartitions=6)
    X, model = table.drop(columns="lapsed"), schuss.LogisticRegression(**settings)
    undisturbed = model.fit(X, table.lapsed).coef_
    visits, visit, killed = [], ClusterSource.sum, []

    def kill_one(source, work):
        visits.append(work)
        if len(visits) == 4:
            address = next(iter(client.who_has(source._blocks.partitions[:1]).values()))[0]
            killed.append(
                psutil.Process(client.run(lambda: psutil.Process().pid, workers=[address])[address])
            )
            killed[0].kill()
        return visit(source, work)

    monkeypatch.setattr(ClusterSource, "sum", kill_one)
    np.testing.assert_array_equal(model.fit(X, table.lapsed).coef_, undisturbed)
    assert killed
    client.wait_for_workers(2)
