import os
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from subjects import answers, assert_same, blobs, each, table, transferred

import fastbayes

dask, da, dd = map(pytest.importorskip, ["dask", "dask.array", "dask.dataframe"])
cloudpickle = pytest.importorskip("cloudpickle")
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")


def in_parts(X):
    if getattr(X, "ndim", 2) == 1:
        return dd.from_pandas(pd.Series(X), npartitions=3)
    if hasattr(X, "columns"):
        return dd.from_pandas(X, npartitions=3)
    return da.from_array(X, chunks=((70, 0, 1, len(X) - 71), 2))


def computed(lazy):
    assert all(isinstance(answer, da.Array) for answer in lazy.values())
    (found,) = dask.compute(lazy)
    assert all(
        (found[name].dtype, found[name].shape[1:]) == (it.dtype, it.shape[1:])
        for name, it in lazy.items()
    )
    return found


def check(subject):
    X, y = subject.data()
    weights, rows = {}, in_parts(X)
    if "zero" in subject.traits:
        weights = {"sample_weight": np.r_[np.zeros(71), np.arange(1, 130) % 3 + 0.5]}
    whole = subject.new().fit(X, y, **weights)
    lazy_weights = {name: da.from_array(values, chunks=90) for name, values in weights.items()}
    model = subject.new().fit(rows, da.from_array(y, chunks=33), **lazy_weights)
    found = answers(model, rows)
    assert_same(found if "local" in subject.traits else computed(found), answers(whole, X), 1e-7)


@each()
def test_the_default_scheduler_gives_the_answer_in_memory(subject):
    check(subject)


@each()
def test_a_cluster_gives_the_answer_in_memory(subject, cluster):
    check(subject)


def transfer(key, result, graph, state, worker):
    state["cache"][key] = transferred(result, cloudpickle.dumps)


@each()
def test_every_result_may_travel_and_arrive_unaligned(subject):
    with dask.config.set(scheduler="sync"), dask.callbacks.Callback(posttask=transfer):
        check(subject)


def test_chunks_of_unknown_size_and_labels_in_memory():
    X, y = blobs()
    rows, kept = da.from_array(X, chunks=(30, 3)), (X[:, 0] > 0) & (np.arange(200) > 40)
    rows = rows[da.from_array(kept, chunks=30)]
    model = fastbayes.GaussianNB().fit(rows, y[kept].astype(str).tolist())
    whole = fastbayes.GaussianNB().fit(X[kept], y[kept].astype(str))
    assert_same(computed(answers(model, rows)), answers(whole, X[kept]), 1e-9)


def test_parquet_with_labels_that_some_partitions_lack(tmp_path):
    X, y = table()
    frame = X.assign(label=np.where(np.arange(200) % 2, None, np.array(["a", "b", "c"])[y]))
    frame = frame.sort_values("label", ignore_index=True)
    dd.from_pandas(frame, npartitions=5).to_parquet(tmp_path)
    model = fastbayes.SemiSupervisedNB(fastbayes.MixedNB(), tol=0.01)
    stored = dd.read_parquet(tmp_path)
    fits = (clone(model).fit(rows.drop(columns="label"), rows.label) for rows in (stored, frame))
    assert_same(*(answers(fit, X) for fit in fits), 1e-9)


def test_every_partition_must_have_the_same_columns():
    frame = pd.DataFrame(blobs(d=2)[0], columns=["a", "b"])
    rows = dd.from_map(lambda names: frame[list(names)], ["ab", "ba"], enforce_metadata=False)
    with pytest.raises(ValueError, match="order"):
        fastbayes.KMeans(1).fit(rows)


def test_scores_labels_and_saving(tmp_path):
    X, _ = blobs()
    rows, weights = in_parts(X), np.arange(200.0)
    mixture, means = fastbayes.GaussianMixture(2).fit(rows), fastbayes.KMeans(3).fit(rows)
    assert mixture.bic(rows, weights) == pytest.approx(mixture.bic(X, weights))
    assert means.score(rows) == pytest.approx(-means.inertia_)
    lazy, expected = means.labels_, means.predict(X)
    fastbayes.save(means, tmp_path / "model")
    for twin in fastbayes.load(tmp_path / "model"), pickle.loads(pickle.dumps(means)):
        np.testing.assert_array_equal(twin.predict(X), expected)
    means.fit(-X)
    np.testing.assert_array_equal(computed({"labels": lazy})["labels"], expected)


def test_naive_bayes_reads_each_partition_once_besides_the_first():
    (X, y), reads = blobs(), []
    rows = da.from_array(X, chunks=(20, 5)).map_blocks(lambda x: reads.append(1) or x, meta=X[:0])
    fastbayes.GaussianNB().fit(rows, y)
    assert len(reads) <= 10 + 2


def test_seeding_finds_a_small_far_cluster_in_a_few_passes():
    X, reads = np.r_[blobs(150_000, 2, 20)[0], np.full((2, 2), 1e4)], []
    rows = da.from_array(X, chunks=(-1, 2)).map_blocks(lambda x: reads.append(1) or x, meta=X[:0])
    model = fastbayes.KMeans(40, max_iter=1, random_state=0).fit(rows)
    assert model.cluster_centers_.max() == 1e4
    assert len(reads) <= 10


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("on_cluster", [False, True])
def test_the_approximate_fit_on_partitions_that_are_sorted(client, on_cluster, metric):
    X, y = blobs(12_000, 200, 60)
    X, weights = X[y.argsort()].astype("f4"), 1.0 * (np.arange(12_000) >= 10)
    rows = da.from_array(X, chunks=((10, 0, 1, 5000, 6989), -1))
    model = fastbayes.KMeans(60, algorithm="approximate", metric=metric, random_state=0)
    best = clone(model).set_params(algorithm="lloyd", init=X[100::200]).fit(X, None, weights)
    with dask.config.set(scheduler=client if on_cluster else "threads"):
        model.fit(rows, sample_weight=weights)
        np.testing.assert_array_equal(model.labels_.compute(), model.predict(X))
    assert model.inertia_ == pytest.approx(-model.score(X, None, weights), rel=1e-5)
    assert model.inertia_ < 1.002 * best.inertia_


@pytest.mark.parametrize("model", [fastbayes.GaussianNB(), fastbayes.KMeans(2)], ids=repr)
@pytest.mark.parametrize(
    "fault", ["infinity", "negative weight", "no weight", "few weights", "no rows"]
)
def test_bad_data_raises_the_same_error(cluster, model, fault):
    X, y = blobs()
    X[-1, -1] = np.inf if fault == "infinity" else 0
    X, y = (X[:0], y[:0]) if fault == "no rows" else (X, y)
    weights = {
        "negative weight": np.arange(200.0) - 1,
        "no weight": np.zeros(200),
        "few weights": np.ones(9),
    }
    messages = []
    for rows in X, da.from_array(X, chunks=50):
        with pytest.raises(ValueError, match=r"infinity|sample_weight|0 sample") as caught:
            model.fit(rows, y, sample_weight=weights.get(fault))
        messages.append(str(caught.value))
    assert messages[0] == messages[1] or fault == "no rows"


def test_a_worker_dies_during_a_fit(cluster, monkeypatch):
    """It is last, because it leaves the cluster with one worker."""
    X, _ = blobs(60_000, 4, 30, spread=1)
    model, steps = fastbayes.KMeans(30, init=X[:30], max_iter=10, tol=0), []
    whole, step = clone(model).fit(X), fastbayes.cluster._exact.lloyd.lloyd_step
    victim = next(iter(cluster.run(os.getpid).values()))

    def kill_in_the_fourth_iteration(*arguments):
        steps.append(step(*arguments))
        if len(steps) == 4:
            os.kill(victim, 9)
        return steps[-1]

    monkeypatch.setattr(fastbayes.cluster._exact.lloyd, "lloyd_step", kill_in_the_fourth_iteration)
    model.fit(da.from_array(X, chunks=(15_000, 4)))
    np.testing.assert_allclose(model.cluster_centers_, whole.cluster_centers_, 1e-9)
