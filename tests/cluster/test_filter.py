"""The 8-bit filter changes no bit of a fit, and steps aside where it prunes nothing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from subjects import blobs, peak_bytes

from fastbayes import GaussianMixture, KMeans
from fastbayes._families.centroids import Centroids
from fastbayes._kernels import float32
from fastbayes.cluster._exact import bounds as _bounds
from fastbayes.cluster._exact import passes as _passes
from fastbayes.cluster._seeding import potentials as _potentials

N, D, K = 5000, 256, 280


def rows(kind):
    random, X = np.random.default_rng(0), blobs(N, D, 60, spread=0.4)[0]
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


def check(X, monkeypatch, **arguments):
    filtered = fit(X, **arguments)
    monkeypatch.setattr(float32, "most_rounded_columns", 0)
    monkeypatch.setattr(_passes, "shortcuts_for", lambda *_: [])
    for actual, expected in zip(filtered, fit(X, **arguments), strict=True):
        assert_array_equal(actual, expected)


@pytest.mark.parametrize("kind", ["plain", "ties", "outliers", "scales", "far"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_fit_is_that_of_the_direct_search(kind, dtype, metric, monkeypatch):
    check(rows(kind).astype(dtype), monkeypatch, metric=metric)


@pytest.mark.parametrize("dtype", ["f2", "i1", "u1", ">f4"])
def test_other_dtypes(dtype, monkeypatch):
    check((10 * rows("plain") + 64).astype(dtype), monkeypatch)


def test_rows_that_float32_cannot_tell_apart(monkeypatch):
    check(rows("very far"), monkeypatch)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_it_serves_every_stage(metric, calls):
    watched = [
        calls(_potentials.FilteredPotentials, "_try"),
        calls(Centroids, "_filter"),
        calls(_bounds.GroupBounds, "_renew"),
    ]
    decisions = calls(Centroids, "decide")
    fit(rows("plain").astype("f4"), metric=metric)
    assert all(watched)
    assert sum(len(call[2]) for call in decisions) < 0.01 * sum(
        call[1].shape[0] for call in decisions
    )


def test_it_serves_the_start_of_a_mixture(calls):
    tries = calls(_potentials.FilteredPotentials, "_try")
    GaussianMixture(30, covariance_type="diag", tol=1e9, random_state=0).fit(rows("plain"))
    assert tries


def test_it_steps_aside(calls):
    X, passes = rows("scales"), calls(_potentials.Potentials, "_pass")
    decisions, groups = calls(Centroids, "decide"), calls(_bounds.GroupBounds, "_renew")
    fit(X)
    assert len(passes) > 0.8 * K
    assert [call[-1] for call in groups] == [None]
    assert all(len(call[2]) == len(call[1]) for call in decisions)


def test_ties_go_to_the_first_centre():
    X = rows("ties")
    model = KMeans(K)
    model.cluster_centers_ = X[:K]
    assert_array_equal(model.predict(X), cdist(X, X[:K], "sqeuclidean").argmin(axis=1))


@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (np.inf, "inf"), (1e200, "over")])
def test_faults_are_reported(value, message):
    X = rows("plain")
    model, X[-7, 5] = KMeans(K, init=X[:K].copy(), max_iter=1).fit(X), value
    fits = (KMeans(K, algorithm=it, random_state=0).fit for it in ("lloyd", "approximate"))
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
