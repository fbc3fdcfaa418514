"""Limits on the clusters' sizes, against SciPy's exact assignment."""

import dask.array
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from subjects import blobs

from fastbayes import KMeans
from fastbayes._families.centroids import Centroids
from fastbayes._parallel import Block
from fastbayes.cluster import _sizes


def lowest_cost(costs, least, most):
    """A cluster has `most` seats. Stand-ins fill the spare ones, but not its first `least`."""
    n, k = costs.shape
    stand_in = np.where(np.arange(k * most) % most < least, np.inf, 0)
    table = np.vstack([np.repeat(costs, most, axis=1), np.tile(stand_in, (k * most - n, 1))])
    return table[linear_sum_assignment(table)].sum()


def assert_best(labels, costs, least, most):
    sizes = np.bincount(labels, minlength=costs.shape[1])
    assert least <= sizes.min() <= sizes.max() <= most
    cost = costs[np.arange(len(labels)), labels].sum()
    assert_allclose(cost, lowest_cost(costs, least, most), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("kind", ["plain", "ties", "crowded", "copies", "wide"])
@pytest.mark.parametrize("seed", range(12))
def test_the_assignment_is_the_best_from_any_prices(kind, seed):
    random = np.random.default_rng(seed)
    n, k, d = random.integers(100, 240), random.integers(2, 70), 70 if kind == "wide" else 2
    X, centres = random.normal(size=(n, d)), random.normal(size=(k, d))
    if kind == "ties":
        X, centres = X.round(), centres.round()
    elif kind == "crowded":
        X = X / 10 + 2
    elif kind == "copies":
        X[: n // 2] = X[0]
    least = random.choice([0, n // k // 2, n // k])
    most = -(-n // k) + random.choice([0, 1, 8])
    prices = random.normal(size=k) * random.choice([0, 1, 30])
    limits = _sizes.SizeLimits(least, most)
    labels, _ = _sizes.best_assignment(Block(X), Centroids(centres), limits, prices)
    assert_best(labels, cdist(X, centres, "sqeuclidean"), least, most)


def test_prices_from_a_sample_lead_to_the_best_too(calls):
    samples = calls(_sizes, "_prices_from_sample")
    X = np.random.default_rng(0).exponential(size=(1200, 2))
    centres = np.arange(12.0).reshape(6, 2)
    limits = _sizes.SizeLimits(200, 200)
    labels, _ = _sizes.best_assignment(Block(X), Centroids(centres), limits, np.zeros(6))
    assert samples
    assert_best(labels, cdist(X, centres, "sqeuclidean"), 200, 200)


@pytest.mark.parametrize("layout", [np.asarray, csr_array, dask.array.from_array])
@pytest.mark.parametrize(("least", "most"), [(20, 20), (None, 23), (17, None)])
def test_a_fit_ends_at_a_fixed_point(layout, least, most):
    X = np.random.default_rng(0).lognormal(size=(160, 3))
    model = KMeans(8, size_min=least, size_max=most, tol=0, random_state=0).fit(layout(X))
    costs = cdist(X, model.cluster_centers_, "sqeuclidean")
    assert_best(model.labels_, costs, least or 0, most or 41)
    assert_allclose(model.cluster_centers_, [X[model.labels_ == c].mean(0) for c in range(8)])
    assert_allclose(model.inertia_, costs[np.arange(160), model.labels_].sum())
    assert_array_equal(model.predict(X), costs.argmin(axis=1))


def test_loose_limits_change_nothing():
    X = blobs(500, 4, 6, spread=1)[0]
    free, limited = (KMeans(6, n_init=1, size_max=it, random_state=0).fit(X) for it in (None, 499))
    assert_array_equal(free.labels_, limited.labels_)


def test_cosine_counts_zero_rows_too():
    X = np.abs(blobs(60, 4)[0])
    X[:5] = 0
    model = KMeans(3, metric="cosine", size_max=20, random_state=0)
    assert np.bincount(model.fit_predict(X)).tolist() == [20, 20, 20]
    assert_allclose(model.inertia_, model.transform(X)[np.arange(60), model.labels_].sum())


def test_the_approximate_fit_keeps_the_limits_on_any_threads():
    X = blobs(6000, 64, 20, spread=0.5)[0].astype("f4")
    arguments = {"algorithm": "approximate", "size_min": 20, "size_max": 32, "random_state": 0}
    one, many = (KMeans(200, n_threads=count, **arguments).fit(X) for count in (1, 4))
    sizes = np.bincount(one.labels_)
    assert 20 <= sizes.min() <= sizes.max() <= 32
    assert_array_equal(one.labels_, many.labels_)
    assert one.inertia_ < 1.03 * KMeans(200, random_state=0).fit(X).inertia_


@pytest.mark.parametrize(
    ("arguments", "weights", "message"),
    [
        ({"size_max": 33}, None, "hold 99 rows, but X has 100. size_max must be at least 34"),
        ({"size_min": 34}, None, "need 102 rows, but X has 100. size_min can be at most 33"),
        ({"size_max": 50}, np.ones(100), "count rows"),
        ({"size_max": 50, "refine": True}, None, "refine"),
    ],
)
def test_what_cannot_be_met_is_refused(arguments, weights, message):
    with pytest.raises(ValueError, match=message):
        KMeans(3, **arguments).fit(blobs(100)[0], sample_weight=weights)
