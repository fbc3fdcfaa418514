"""The approximate fit finds good centres, and its labels and inertia are exact for them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize
from subjects import blobs, peak_bytes

from fastbayes import KMeans, SoftKMeans, to_sklearn
from fastbayes.cluster._stochastic import approximate
from fastbayes.cluster._stochastic.batches import Strata
from fastbayes.cluster._stochastic.search import CELL_SIZE, ApproximateSearch


def approximate_model(k, **arguments):
    return KMeans(k, algorithm="approximate", **({"random_state": 0} | arguments))


def true_cost(X, y, weights=1):
    means = np.array([X[y == label].mean(axis=0, dtype=float) for label in range(y.max() + 1)])
    return (weights * np.square(X - means[y]).sum(axis=1)).sum()


def assert_exact(model, X, weights=1):
    squares = cdist(X, model.cluster_centers_, "sqeuclidean")
    assert_allclose(squares[np.arange(len(X)), model.labels_], squares.min(axis=1), 1e-5)
    assert_array_equal(model.labels_, model.predict(X))
    assert_allclose(model.inertia_, (weights * squares.min(axis=1)).sum(), 1e-5)
    assert len(set(model.labels_)) == model.n_clusters


@pytest.fixture
def steps(calls):
    """The calls that sum a batch. The test fails if there were none."""
    seen = calls(approximate, "batch_sums")
    yield seen
    assert seen


ORDERS = {
    "shuffled": lambda y: np.arange(len(y)),
    "sorted": np.argsort,
    "periodic": lambda y: np.argsort(y).reshape(y.max() + 1, -1).T.ravel(),
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(("d", "dtype"), [(12, "f8"), (200, "f4"), (200, "f2"), (200, "f8")])
def test_it_finds_every_cluster(order, d, dtype, steps):
    X, y = blobs(24_000, d, 120, spread=4)
    X, y = X[ORDERS[order](y)].astype(dtype), y[ORDERS[order](y)]
    model = approximate_model(120).fit(X)
    assert_exact(model, X)
    assert model.inertia_ < 1.002 * true_cost(X, y)
    assert model.n_iter_ == 3
    assert sum(call[0].n_rows for call in steps) == pytest.approx(3 * len(X), rel=0.02)


def test_it_is_as_good_as_scikit_learn_on_shapeless_rows(steps):
    X = (np.random.default_rng(0).normal(size=(20_000, 100)) / np.arange(1, 101) ** 0.5).astype(
        "f4"
    )
    theirs = cluster.KMeans(100, random_state=0).fit(X)
    assert approximate_model(100, n_passes=5).fit(X).inertia_ < 1.003 * theirs.inertia_


def test_a_row_meets_few_of_many_centres(steps, calls):
    searches = calls(ApproximateSearch, "_search_quantised")
    X, _ = blobs(30_000, 64, 2000)
    model = approximate_model(2000, n_passes=5).fit(X.astype("f4"))
    assert_exact(model, X.astype("f4"))
    assert model.inertia_ < cluster.KMeans(2000, init=X[:2000]).fit(X).inertia_
    assert all(call[1].index.n_probes * CELL_SIZE < 1000 for call in steps)
    assert all(call[-1] is not None for call in searches)  # the direct search has no index


@pytest.mark.parametrize("layout", [np.asarray, csr_array, np.asfortranarray])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_weights_and_layouts(layout, metric, steps):
    X, y = blobs(12_000, 200, 60)
    X[X < 2] = 0
    weights = np.random.default_rng(0).integers(4, size=len(X)) * 1e30
    X[weights == 0] += 1000
    model = approximate_model(60, metric=metric).fit(layout(X), sample_weight=weights)
    rows, share = (normalize(X), 0.5) if metric == "cosine" else (X, 1)
    kept, squares = weights > 0, cdist(rows, model.cluster_centers_, "sqeuclidean")
    assert_array_equal(model.labels_, squares.argmin(axis=1))
    assert_allclose(model.inertia_, share * weights @ squares.min(axis=1))
    assert model.inertia_ < 1.1 * share * true_cost(rows[kept], y[kept], weights[kept])


@pytest.mark.parametrize("layout", [np.asarray, csr_array])
def test_any_thread_count_gives_the_same_bits(layout, steps):
    X = layout(blobs(20_000, 200, 30, spread=0.3)[0].astype("f4"))
    one, many = (approximate_model(150, n_threads=count, n_passes=1).fit(X) for count in (1, 5))
    assert_array_equal(one.cluster_centers_, many.cluster_centers_)
    assert one.inertia_ == many.inertia_


@pytest.mark.parametrize("by_weight", [False, True])
def test_rare_rows_that_cost_much_get_centres(by_weight, steps):
    X, weights = blobs(30_000, 40, 20)[0], np.ones(30_000)
    if by_weight:
        weights[::5000] = 1e7
    else:
        X[::5000] *= 1000
    model = approximate_model(40).fit(X, sample_weight=weights)
    assert model.inertia_ < 1.5 * 40 * len(X)  # without a centre, one such row costs 300 times that


@pytest.mark.parametrize(("scale", "offset"), [(1e-20, 0), (1e100, 0), (1, 1e9)])
def test_any_place_and_scale(scale, offset, steps):
    X, y = blobs(10_000, 200, 60)
    model = approximate_model(60).fit(X * scale + offset)
    assert model.inertia_ < 1.002 * true_cost(X, y) * scale**2


@pytest.mark.parametrize(("n_groups", "noise"), [(500, 0.05), (400, 0)])
def test_groups_of_near_copies_each_get_a_centre(n_groups, noise, steps):
    random = np.random.default_rng(0)
    groups = np.arange(8000) % n_groups
    X = random.normal(size=(n_groups, 64))[groups] + noise * random.normal(size=(8000, 64))
    model = KMeans(n_groups, algorithm="approximate", random_state=0).fit(X.astype("f4"))
    assert model.inertia_ < 1.5 * true_cost(X, groups) + 1e-3


def test_any_number_of_centres_serves_a_long_tail(steps):
    """399 centres are padded to fill a vector."""
    random = np.random.default_rng(0)
    X = (random.normal(size=(8000, 2)) * random.lognormal(0, 2, (8000, 1))).astype("f4")
    exact = cluster.KMeans(399, random_state=0).fit(X).inertia_
    assert KMeans(399, algorithm="approximate", random_state=1).fit(X).inertia_ < 1.5 * exact


def test_columns_that_rounding_would_drop(steps, calls):
    searches = calls(ApproximateSearch, "_search_quantised")
    X, y = blobs(10_000, 200, 60)
    X[:, 0] = 1e5 * (y % 2)
    assert approximate_model(60).fit(X).inertia_ < 1.002 * true_cost(X, y)
    assert any(call[-1] is None for call in searches)  # 8 bits were tried, and found too coarse


def test_no_cluster_is_empty_while_rows_differ(steps):
    X = np.r_[np.zeros((60_000, 10)), np.random.default_rng(0).normal(size=(19, 10))]
    model = approximate_model(20).fit(X)
    assert_exact(model, X)
    with pytest.warns(ConvergenceWarning, match="20 of the 25"):
        assert approximate_model(25).fit(X).inertia_ < 1e-12


@pytest.mark.parametrize("n_passes", [1e-9, 0.5, 1])
@pytest.mark.parametrize("k", [1, 2, 50])
def test_very_short_fits(n_passes, k, steps):
    X, _ = blobs(30_000, 30, 5)
    assert_exact(approximate_model(k, n_passes=n_passes).fit(X), X)


@pytest.mark.parametrize(("n", "k"), [(1, 1), (5, 5), (150, 3), (3000, 40)])
def test_small_input_gets_the_exact_fit(n, k):
    X, _ = blobs(n, 4, k)
    theirs = cluster.KMeans(k, random_state=0).fit(X)
    assert_allclose(approximate_model(k).fit(X).cluster_centers_, theirs.cluster_centers_)


def test_a_memmap_is_not_copied(tmp_path, calls):
    X = blobs(60_000, 200, 60)[0].astype("f4")
    np.save(tmp_path / "rows.npy", X)
    model, stored = (
        approximate_model(60, n_threads=2),
        np.load(tmp_path / "rows.npy", mmap_mode="r"),
    )
    assert peak_bytes(lambda: model.fit(stored)) < X.nbytes / 8
    steps = calls(approximate, "batch_sums")  # only now, because watching keeps the sums alive
    assert_array_equal(model.cluster_centers_, approximate_model(60).fit(X).cluster_centers_)
    assert steps


def test_verbose_refining_and_conversion(capsys, steps):
    X, _ = blobs(30_000, 30, 5)
    model = approximate_model(8, verbose=1, refine=True).fit(X)
    assert "100%" in capsys.readouterr().err
    assert model.inertia_ <= approximate_model(8).fit(X).inertia_
    assert_array_equal(to_sklearn(model).fit(X[:50]).n_features_in_, 30)
    assert_array_equal(to_sklearn(model).predict(X), model.labels_)


@pytest.mark.parametrize(
    "model", [approximate_model(2, n_passes=0), SoftKMeans(2, algorithm="approximate")], ids=repr
)
def test_bad_arguments(model):
    with pytest.raises(ValueError, match=r"n_passes|algorithm"):
        model.fit(blobs()[0])


@pytest.mark.parametrize(("n", "n_steps"), [(1000, 7), (1001, 7), (5, 9), (64, 2)])
def test_a_pass_has_every_row(n, n_steps):
    strata = Strata(n, -(-n // n_steps), 0)
    ranks = [strata.ranks(step / n_steps) for step in range(3, 3 + n_steps)]
    assert_array_equal(np.unique(ranks), np.arange(n))
