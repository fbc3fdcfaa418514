"""The 8-bit filter changes no bit of a fit, and steps aside where it prunes nothing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from subjects import blobs, peak_bytes

from fastbayes import GaussianMixture, KMeans
from fastbayes._families.centroids import Centroids
from fastbayes._kernels import float32
from fastbayes.cluster._exact import passes
from fastbayes.cluster._exact.bounds import GroupBounds
from fastbayes.cluster._seeding.potentials import FilteredPotentials, Potentials

N, D, K = 5000, 256, 280


def rows(kind):
    """Return wide rows with some kind of difficulty."""
    random = np.random.default_rng(0)
    X, _ = blobs(N, D, 60, spread=0.4)
    if kind == "ties":
        X = (X > 1.5)[random.integers(N // 3, size=N)].astype(float)
    elif kind == "outliers":
        X[::500] *= 1e5
    elif kind == "scales":
        X[:, 0] = 1e4 * (X[:, 0] > 0)
    return X + {"far": 3e4, "very far": 1e12}.get(kind, 0)


def fit(X, **arguments):
    model = KMeans(K, max_iter=8, random_state=0, **arguments).fit(X)
    return model.labels_, model.cluster_centers_, model.inertia_, model.predict(X[::-1])


@pytest.fixture
def check(calls, monkeypatch):
    """A function that fits and predicts with the filter and without, and compares the results."""

    def compare(X, is_filtered=True, **arguments):
        searches = calls(Centroids, "_nearest_by_quantising")
        filtered = fit(X, **arguments)
        assert bool(searches) == is_filtered

        searches.clear()
        monkeypatch.setattr(float32, "most_rounded_columns", 0)
        monkeypatch.setattr(passes, "shortcuts_for", lambda *_: [])
        direct = fit(X, **arguments)
        assert not searches
        for actual, expected in zip(filtered, direct, strict=True):
            assert_array_equal(actual, expected)

    return compare


@pytest.mark.parametrize("kind", ["plain", "ties", "outliers", "scales", "far"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_fit_is_that_of_the_direct_search(kind, dtype, metric, check):
    check(rows(kind).astype(dtype), metric=metric)


@pytest.mark.parametrize("dtype", ["f2", "i1", "u1", ">f4"])
def test_other_dtypes(dtype, check):
    check((10 * rows("plain") + 64).astype(dtype))


def test_rows_that_float32_cannot_tell_apart(check):
    check(rows("very far"), is_filtered=False)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_it_serves_every_stage(metric, calls):
    watched = [
        calls(FilteredPotentials, "_try_candidate"),
        calls(Centroids, "_nearest_by_quantising"),
        calls(GroupBounds, "_update_bounds"),
    ]
    decisions = calls(Centroids, "resolve_doubts")
    fit(rows("plain").astype("f4"), metric=metric)
    assert all(watched)
    n_doubtful = sum(len(doubtful) for _, _, doubtful, *_ in decisions)
    n_searched = sum(X.shape[0] for _, X, *_ in decisions)
    assert n_doubtful < 0.01 * n_searched


def test_it_serves_the_start_of_a_mixture(calls):
    tries = calls(FilteredPotentials, "_try_candidate")
    GaussianMixture(30, covariance_type="diag", tol=1e9, random_state=0).fit(rows("plain"))
    assert tries


def test_it_steps_aside(calls):
    direct_passes = calls(Potentials, "_add_best_directly")
    decisions = calls(Centroids, "resolve_doubts")
    groups = calls(GroupBounds, "_update_bounds")
    fit(rows("scales"))
    assert decisions
    assert len(direct_passes) > 0.8 * K
    assert [call[-1] for call in groups] == [None]
    assert all(len(call[2]) == len(call[1]) for call in decisions)


def test_ties_go_to_the_first_centre(calls):
    searches = calls(Centroids, "_nearest_by_quantising")
    X = rows("ties")
    model = KMeans(K)
    model.cluster_centers_ = X[:K]
    assert_array_equal(model.predict(X), cdist(X, X[:K], "sqeuclidean").argmin(axis=1))
    assert searches


@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (np.inf, "inf"), (1e200, "over")])
def test_faults_are_reported(value, message):
    X = rows("plain")
    model = KMeans(K, init=X[:K].copy(), max_iter=1).fit(X)
    X[-7, 5] = value
    fits = (KMeans(K, algorithm=name, random_state=0).fit for name in ("lloyd", "approximate"))
    for call in model.predict, *fits:
        with pytest.raises(ValueError, match=message):
            call(X)


@pytest.mark.parametrize("dtype", ["f2", "i1", "u1"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_narrow_dtypes_are_read_in_place(dtype, metric):
    X = (10 * blobs(60_000, 128, 40)[0]).clip(0, 99).astype(dtype)
    model = KMeans(100, max_iter=4, metric=metric, n_threads=1, random_state=0)
    assert peak_bytes(lambda: model.fit(X).predict(X)) < X.nbytes + 80 * len(X)
    assert_allclose(model.score(X), model.score(X.astype(float)), 1e-12)
