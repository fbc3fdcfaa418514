"""Tests of refining, of soft and mini-batch k-means, and of the cosine metric."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn import cluster
from sklearn.preprocessing import normalize
from subjects import blobs

from fastbayes import KMeans, MiniBatchKMeans, SoftKMeans

LAYOUTS = pytest.mark.parametrize("layout", [np.asarray, csr_array])


@LAYOUTS
@pytest.mark.parametrize("seed", range(4))
def test_refining_finds_the_true_centres(layout, seed):
    grid = 7.0 * np.argwhere(np.ones((7, 7)))
    X = np.repeat(grid, 40, axis=0) + np.random.default_rng(0).normal(size=(49 * 40, 2))
    lowest = cluster.KMeans(49, init=grid).fit(X).inertia_
    model = KMeans(49, refine=True, init="random", n_init=1, random_state=seed).fit(layout(X))
    assert model.inertia_ < 1.002 * lowest


@pytest.mark.parametrize("k", [1, 2, 4, 5])
def test_refining_with_few_rows_to_spare(k):
    X = [[0], [1], [10], [11], [30]]
    lowest = {1: 581.2, 2: 101, 4: 0.5, 5: 0}[k]
    assert KMeans(k, refine=True, random_state=0).fit(X).inertia_ == pytest.approx(lowest)


@LAYOUTS
@pytest.mark.parametrize("beta", [0.7, "auto"])
def test_soft_centres_are_the_means_under_the_softmax(layout, beta):
    X, weights = blobs(spread=1)[0], np.random.default_rng(0).uniform(1, 5, 200)
    model = SoftKMeans(3, beta=beta, tol=1e-20, max_iter=999, random_state=0)
    model.fit(layout(X), sample_weight=weights)
    squares = cdist(X, model.cluster_centers_, "sqeuclidean")
    shares = softmax(-model.beta_ * squares, axis=1)
    assert_allclose(model.predict_proba(layout(X)), shares, atol=1e-12)
    shares *= weights[:, None]
    assert_allclose(model.cluster_centers_, shares.T @ X / shares.sum(axis=0)[:, None], atol=1e-8)
    variance = (shares * squares).sum() / weights.sum() / 5
    assert model.beta_ == pytest.approx(0.5 / variance if beta == "auto" else beta)
    assert model.inertia_ == pytest.approx(weights @ squares.min(axis=1))


@pytest.mark.parametrize("beta", [1e6, 1e308])
def test_a_large_beta_gives_hard_k_means(beta):
    X, _ = blobs(spread=1)
    soft = SoftKMeans(4, beta=beta, init=X[:4], tol=0).fit(X)
    hard = cluster.KMeans(4, init=X[:4], tol=0).fit(X)
    assert_allclose(soft.cluster_centers_, hard.cluster_centers_)
    assert_array_equal(soft.predict_proba(X), np.eye(4)[hard.labels_])


def test_mini_batch_defaults_are_scikit_learns():
    assert MiniBatchKMeans().get_params().items() >= cluster.MiniBatchKMeans().get_params().items()


@LAYOUTS
def test_partial_fit_is_scikit_learns(layout):
    X, _ = blobs(900, spread=1)
    ours, theirs = (m(3, init=X[:3]) for m in (MiniBatchKMeans, cluster.MiniBatchKMeans))
    for batch in np.split(X, [100, 150, 500]):
        for model in ours, theirs:
            model.partial_fit(layout(batch), sample_weight=1 + batch[:, 0] ** 2)
    for name in "cluster_centers_", "labels_", "inertia_", "n_steps_":
        assert_allclose(getattr(ours, name), getattr(theirs, name), err_msg=name)


def test_mini_batches_cost_no_more_than_scikit_learns():
    X, _ = blobs(30_000, 6, 30, spread=1)
    ours, theirs = (
        sum(estimator(30, random_state=seed).fit(X).inertia_ for seed in range(5))
        for estimator in (MiniBatchKMeans, cluster.MiniBatchKMeans)
    )
    assert ours <= theirs


@pytest.mark.parametrize("compute_labels", [True, False])
def test_no_mini_batch_cluster_stays_empty(compute_labels):
    X = np.r_[np.zeros((50_000, 2)), np.arange(1, 15).reshape(7, 2)]
    model = MiniBatchKMeans(8, compute_labels=compute_labels, random_state=0).fit(X)
    assert len(set(model.predict(X))) == 8
    assert hasattr(model, "labels_") == compute_labels


def test_a_later_batch_fills_the_empty_clusters():
    model = (
        MiniBatchKMeans(3, random_state=0).partial_fit([[5]] * 4).partial_fit([[5], [6], [9], [9]])
    )
    assert sorted(model.predict([[5], [6], [9]])) == [0, 1, 2]


@LAYOUTS
@pytest.mark.parametrize("estimator", [KMeans, MiniBatchKMeans, SoftKMeans])
def test_cosine(layout, estimator):
    X, _ = blobs()
    X[::10] = 0
    lengths = 10.0 ** np.random.default_rng(0).uniform(-200, 200, (200, 1))
    model = estimator(3, metric="cosine", random_state=0).fit(layout(X * lengths))
    centres = model.cluster_centers_
    distances = 1 - normalize(X) @ centres.T
    assert_allclose(np.linalg.norm(centres, axis=1), 1)
    assert_allclose(model.transform(layout(X)), distances, atol=1e-12)
    assert_allclose([model.inertia_, -model.score(layout(X))], distances.min(axis=1).sum())
    means = normalize(np.eye(3)[distances.argmin(axis=1)].T @ normalize(X))
    assert_allclose(centres, means, atol=1e-12 if estimator is KMeans else 0.02)
