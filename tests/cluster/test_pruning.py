"""Skipping work changes no answer."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import cluster
from subjects import blobs, peak_bytes

from fastbayes import KMeans, kmeans_plusplus
from fastbayes.cluster._exact import choice
from fastbayes.cluster._exact.bounds import Bounds, GroupBounds
from fastbayes.cluster._exact.sums import ClusterSums
from fastbayes.cluster._seeding.potentials import FilteredPotentials


def flat_rows(n, d, dtype=np.float64):
    """Return wide rows near a plane of 8 dimensions."""
    random = np.random.default_rng(0)
    X = blobs(n, 8, 30, spread=1)[0] @ random.normal(size=(8, d)) + random.normal(size=(n, d))
    return X.astype(dtype)


@pytest.mark.parametrize(("n", "d", "k"), [(40_000, 2, 60), (20_000, 12, 40), (9000, 70, 150)])
@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
def test_bounds_skip_work_and_give_lloyds_labels(n, d, k, dtype, monkeypatch):
    """Each pass is checked by itself, because in float32 two whole fits may drift apart."""
    X = (flat_rows(n, d) * 10).astype(dtype)
    monkeypatch.setattr(choice, "_TREE_MAX_COLUMNS", 0)
    monkeypatch.setattr(choice, "_SMALL_MAX_COST", 0)
    monkeypatch.setattr(choice, "_INT16_MAX_CENTRES", 0)
    relabel, shares = Bounds.relabel, []

    def checked(bounds, centroids):
        if served := relabel(bounds, centroids):
            distances = cdist(X, centroids.centres)
            own = distances[np.arange(n), bounds.labels]
            np.testing.assert_allclose(own, distances.min(axis=1), 1e-5 if dtype == "f4" else 1e-13)
            shares.append(bounds.work_share)
        return served

    monkeypatch.setattr(Bounds, "relabel", checked)
    model = KMeans(k, init=X[:k], tol=0, max_iter=25).fit(X)
    assert len(shares) >= 15
    assert min(shares) < 0.6
    peer = cluster.KMeans(k, init=X[:k], tol=0, max_iter=25).fit(X.astype(float))
    assert model.inertia_ == pytest.approx(peer.inertia_, 1e-9 if dtype == "f8" else 2e-3)


@pytest.mark.parametrize("in_one_kernel_call", [True, False])
def test_updated_sums_stay_the_means(in_one_kernel_call, calls, monkeypatch):
    if not in_one_kernel_call:
        monkeypatch.setattr(choice, "_SMALL_MAX_COST", 0)
    updates = calls(ClusterSums, "apply_changes")
    X = flat_rows(20_000, 6) + 1e6
    model = KMeans(50, tol=0, max_iter=1000, random_state=0).fit(X)
    means = [X[model.labels_ == c].mean(axis=0) for c in range(50)]
    np.testing.assert_allclose(model.cluster_centers_, means, 1e-13)
    assert not updates if in_one_kernel_call else sum(call[-1] for call in updates) >= 20


def test_bounds_take_no_more_memory_than_the_rows(calls):
    X = flat_rows(40_000, 64, np.float32)
    model = KMeans(300, init=X[:300], max_iter=5, n_threads=1)
    assert peak_bytes(lambda: model.fit(X)) < 1.1 * X.nbytes
    updates = calls(GroupBounds, "_update_bounds")  # only now, because watching keeps objects alive
    model.fit(X)
    assert any(call[-1] is not None for call in updates)


@pytest.mark.parametrize("offset", [0, 1000])
def test_filtered_seeding_draws_scikit_learns_rows(offset, calls):
    X, weights = flat_rows(9000, 130) + offset, np.random.default_rng(0).integers(3, size=9000)
    arguments = {"sample_weight": weights, "random_state": 0}
    tries = calls(FilteredPotentials, "_try_candidate")
    expected = cluster.kmeans_plusplus(X - offset, 40, **arguments)[1]
    np.testing.assert_array_equal(kmeans_plusplus(X, 40, **arguments)[1], expected)
    assert len(tries) >= 39
