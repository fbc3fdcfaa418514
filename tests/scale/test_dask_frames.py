"""Frames whose partitions Dask reorders, merges, or cannot measure in advance."""

import gc
import weakref

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from subjects import answers, assert_same, blobs

import fastbayes

dask, da, dd = map(pytest.importorskip, ["dask", "dask.array", "dask.dataframe"])
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")

COLUMNS = ["a", "b", "chunks"]  # an array has an attribute of that name
ROWS = np.random.default_rng(0).random((3000, 3))
FRAME = pd.DataFrame(ROWS, columns=COLUMNS).assign(
    key=np.arange(3000) % 97, y=(3 * ROWS[:, 0]).astype(int), w=1 + (ROWS[:, 1] > 0.5)
)
START = ROWS[:5]
MODELS = [
    fastbayes.GaussianNB(),
    fastbayes.MixedNB(),
    fastbayes.SemiSupervisedNB(fastbayes.GaussianNB()),
    fastbayes.AdaBoostClassifier(n_estimators=4),
    fastbayes.KMeans(5, init=START, max_iter=8),
    fastbayes.SoftKMeans(5, init=START, max_iter=3),
    fastbayes.GaussianMixture(
        5, tol=0.05, weights_init=[0.2] * 5, means_init=START, precisions_init=[30 * np.eye(3)] * 5
    ),
    fastbayes.MixtureRegressor(),
]


def joined(frame, folder):
    other = dd.from_pandas(pd.DataFrame({"key": range(97), "more": 1}), npartitions=4)
    return frame.merge(other, on="key", broadcast=False)


def from_parquet(frame, folder):
    frame.repartition(npartitions=16).to_parquet(folder)
    return dd.read_parquet(folder)


FORMS = {
    "shuffled": lambda frame, folder: frame.shuffle("key"),
    "joined": joined,
    "re-indexed": lambda frame, folder: frame.set_index("key"),
    "Parquet": from_parquet,
}


@pytest.fixture(params=["default", "cluster"])
def scheduler(request):
    return request.param == "cluster" and request.getfixturevalue("cluster")


@pytest.mark.parametrize("model", MODELS, ids=lambda it: type(it).__name__)
@pytest.mark.parametrize("form", FORMS)
def test_fit_and_score_are_those_in_memory(scheduler, form, model, tmp_path):
    frame = FORMS[form](dd.from_pandas(FRAME, npartitions=4), tmp_path)
    lazy, held = ((it[COLUMNS], it["y"], it["w"]) for it in (frame, FRAME))
    fitted, whole = clone(model).fit(*lazy), clone(model).fit(*held)
    assert_same(answers(fitted, held[0]), answers(whole, held[0]), 1e-8)
    assert whole.score(*lazy) == pytest.approx(whole.score(*held), 1e-9)


def test_rows_stay_on_the_workers_of_a_client_that_is_not_the_default(cluster):
    from distributed import futures_of

    from fastbayes._data.dask.parts import aligned_parts

    frame = dd.from_pandas(FRAME, npartitions=4).shuffle("key")
    parts = aligned_parts(frame[COLUMNS], frame["y"], None, keep=True)
    assert [len(futures_of([it.X, it.y])) for it in parts] == [2] * 4


def test_k_means_converges_on_rows_that_change_their_order():
    frame = dd.from_pandas(FRAME, npartitions=6).shuffle("key")[COLUMNS]
    model = fastbayes.KMeans(5, init=START, tol=0)
    fitted, whole = clone(model).fit(frame), model.fit(FRAME[COLUMNS])
    np.testing.assert_allclose(fitted.cluster_centers_, whole.cluster_centers_, 1e-9)
    assert fitted.n_iter_ == whole.n_iter_


def test_the_optimiser_may_merge_the_partitions_of_x_alone(scheduler, tmp_path):
    frame = from_parquet(dd.from_pandas(FRAME, npartitions=4), tmp_path)
    X = FRAME.drop(columns="y")
    model = fastbayes.GaussianNB().fit(frame.drop(columns="y").persist(), frame["y"])
    assert_same(answers(model, X), answers(fastbayes.GaussianNB().fit(X, FRAME.y), X), 1e-9)


def test_labels_in_another_order_are_refused():
    X, y = (dd.from_pandas(it, 1, sort=False) for it in (FRAME[COLUMNS], FRAME.y[::-1]))
    with pytest.raises(ValueError, match="another order"):
        fastbayes.GaussianNB().fit(X, y)


@pytest.mark.parametrize("has_sizes", [True, False])
def test_what_reads_its_rows_on_the_client(has_sizes):
    X, y = blobs(120_000, 9)
    rows = da.from_array(X, chunks=(50_000, 4))
    rows = rows if has_sizes else rows[rows[:, 0] < np.inf]
    fits = (fastbayes.AdaBoostClassifier(n_estimators=2).fit(it, y) for it in (rows, X))
    assert_same(*(answers(fit, X[:100]) for fit in fits))
    draws = (fastbayes.kmeans_plusplus(it, 3, random_state=0)[1] for it in (rows, X))
    np.testing.assert_array_equal(*draws)


@pytest.mark.parametrize("n", [200, 120_000])
def test_an_xarray_over_dask(n):
    (X, y), xarray = blobs(n, 9), pytest.importorskip("xarray")
    rows = xarray.DataArray(da.from_array(X, chunks=(n // 3, 4)))
    for model in fastbayes.GaussianNB(), fastbayes.KMeans(3, init=X[:3], max_iter=2):
        found = clone(model).fit(rows, y).predict(rows)
        np.testing.assert_array_equal(found, model.fit(X, y).predict(X))


def test_a_subclass_of_client_keeps_the_rows_on_its_workers(client):
    class OwnClient(type(client)):
        pass

    with (
        OwnClient(client.scheduler.address, set_as_default=False) as own,
        dask.config.set(scheduler=own),
    ):
        assert fastbayes._parallel.tasks.has_cluster()
        model = fastbayes.KMeans(5, init=START, max_iter=3).fit(da.from_array(ROWS, (1000, 3)))
    np.testing.assert_allclose(model.cluster_centers_, clone(model).fit(ROWS).cluster_centers_)


def test_one_machine_does_not_keep_the_partitions():
    made, alive = [], []

    def make(block):
        gc.collect(0)
        alive.append(sum(it() is not None for it in made))
        made.append(weakref.ref(block := block.copy()))
        return block

    X, _ = blobs(80_000, 6, 20, spread=1)
    rows = da.from_array(X, chunks=(5000, 6)).map_blocks(make, meta=X[:0])
    with dask.config.set(scheduler="synchronous"):
        fastbayes.KMeans(20, init=X[:20], max_iter=4).fit(rows)
    assert max(alive) <= 2


def test_a_slice_whose_middle_partitions_are_whole():
    X = pd.DataFrame(blobs(600, 2)[0], columns=["a", "b"])
    model, lazy = fastbayes.KMeans(3, random_state=0).fit(X), dd.from_pandas(X, 4).loc[100:400]
    np.testing.assert_array_equal(model.predict(lazy).compute(), model.predict(X.loc[100:400]))
