"""The silhouette has scikit-learn's values, for every kind of input."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn import metrics
from subjects import blobs, peak_bytes

import fastbayes
from fastbayes.cluster import _silhouette
from fastbayes.metrics import silhouette_samples, silhouette_score

METRICS = ["euclidean", "cosine"]


@pytest.mark.parametrize(("n", "d", "k"), [(3, 1, 2), (65, 3, 40), (700, 9, 5), (2500, 70, 300)])
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("form", [np.array, np.asfortranarray, csr_array, pd.DataFrame])
def test_the_values_are_scikit_learns(n, d, k, metric, form):
    X, y = blobs(n, d + (metric == "cosine"), k)
    X[(np.abs(X) < 1) & (np.arange(X.shape[1]) > 1)] = 0
    expected = metrics.silhouette_samples(X, y, metric=metric)
    assert_allclose(silhouette_samples(form(X), y, metric=metric), expected, 0, 1e-9)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dtype", ["f4", "f2", "i2", "u1", "?", ">f8"])
@pytest.mark.parametrize("d", [5, 30])
def test_other_dtypes(metric, dtype, d):
    X, y = blobs(400, d, 4)
    X = X.clip(0).astype(dtype)
    actual = silhouette_samples(X, y, metric=metric)
    expected = metrics.silhouette_samples(X.astype(float), y, metric=metric)
    assert_allclose(actual, expected, 0, 1e-5 if dtype == "f4" else 1e-7)
    assert actual.dtype == ("f4" if dtype == "f4" else "f8")


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("form", [np.array, csr_array])
def test_zero_rows_lone_rows_and_named_clusters(metric, form):
    X, y = blobs(200, 6, 4)
    X[::9], y[5] = 0, 4
    names = np.array(["e", "b", "a", "d", "c"])[y]
    actual = silhouette_samples(form(X), names, metric=metric)
    assert_allclose(actual, metrics.silhouette_samples(X, names, metric=metric), 0, 1e-9)
    assert actual[5] == 0


@pytest.mark.parametrize("metric", METRICS)
def test_sparse_entries_that_share_a_cell_are_added(metric):
    X, y = blobs(100, 6, 3)
    halves = np.hstack([X, X[:, ::-1]]).ravel() / 2, np.tile([*range(6), *range(6)[::-1]], 100)
    twice = csr_array((*halves, 12 * np.arange(101)), X.shape)
    expected = metrics.silhouette_samples(X, y, metric=metric)
    assert_allclose(silhouette_samples(twice, y, metric=metric), expected, 0, 1e-9)


@pytest.mark.parametrize("form", [np.array, csr_array])
@pytest.mark.parametrize("d", [3, 20])
def test_tight_clusters_far_from_the_origin_keep_their_digits(form, d):
    X, y = blobs(300, d, 6, spread=1)
    X[:, 0] += 1e8 * (y // 2)
    means = np.array([cdist(X, X[y == c]).sum(axis=1) / (50 - (y == c)) for c in range(6)]).T
    own, other = means[np.arange(300), y], np.where(np.eye(6)[y], np.inf, means).min(axis=1)
    assert_allclose(silhouette_samples(form(X), y), (other - own) / np.maximum(own, other), 0, 1e-9)


@pytest.mark.parametrize(("k", "spread", "offset"), [(3, 9, 0), (12, 3, 1e3), (64, 5, 0)])
def test_far_clusters_are_passed_over(k, spread, offset, calls):
    X, y = blobs(11_001, 9, k, spread=spread)
    found = calls(_silhouette, "_rival_clusters")
    X[y == 1] *= 3  # a wide cluster is further than its mean suggests
    assert_allclose(silhouette_samples(X + offset, y), metrics.silhouette_samples(X, y), 0, 1e-9)
    marked = found[0][-1][:, None] >> np.arange(k, dtype=np.uint64) & np.uint64(1)
    assert marked.mean() < 0.5


def test_sparse_columns_may_be_common_rare_or_unused():
    random = np.random.default_rng(0)
    X = random.random((1500, 400)) * (random.random((1500, 400)) < 1 / np.arange(1, 401))
    X[::7], X[:, ::9], y = X[3], 0, random.integers(5, size=1500)
    expected = metrics.silhouette_samples(cdist(X, X), y, metric="precomputed")
    assert_allclose(silhouette_samples(csr_array(X), y), expected, 0, 1e-9)


def test_cosine_takes_many_wide_clusters_a_few_at_a_time(monkeypatch, calls):
    monkeypatch.setattr(_silhouette, "_MAX_MEAN_CELLS", 70)
    comparisons = calls(_silhouette, "_compare_with_clusters")
    X, y = blobs(300, 10, 25)
    expected = metrics.silhouette_samples(X, y, metric="cosine")
    assert_allclose(silhouette_samples(X, y, metric="cosine"), expected, 0, 1e-9)
    assert len(comparisons) == 4  # of 7 clusters at most


def test_a_sample_is_the_one_that_scikit_learn_draws():
    X, y = blobs(900, 4, 200)
    arguments = {"sample_size": 150, "random_state": 3, "n_jobs": 1}
    expected = metrics.silhouette_score(X, y, **arguments)
    assert fastbayes.silhouette_score(X, y, **arguments) == pytest.approx(expected, 1e-9)


@pytest.mark.parametrize("metric", METRICS)
def test_threads_change_no_bit_and_memory_goes_with_the_rows(metric):
    X, y = blobs(12_000, 12, 3000)
    one, three = (silhouette_samples(X, y, metric=metric, n_threads=n) for n in (1, 3))
    assert_array_equal(one, three)
    assert peak_bytes(lambda: silhouette_score(X, y, metric=metric, n_threads=1)) < 30 * X.nbytes


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("form", [np.array, csr_array])
def test_bad_input(metric, form):
    X, y = blobs(50, 12, 3)
    cases = [
        (X, np.zeros(50), "Number of labels is 1"),
        (X, np.arange(50), "Number of labels is 50"),
        (X, y[1:], "inconsistent"),
        (X, None, "None"),
        (np.where(X > 5, np.nan, X), y, "NaN"),
        (np.where(X > 5, np.inf, X), y, "infinity"),
    ]
    for rows, labels, message in cases:
        with pytest.raises(ValueError, match=message):
            silhouette_score(form(rows), labels, metric=metric)


def test_bad_arguments():
    X, y = blobs(50, 4, 3)
    with pytest.raises(ValueError, match="'euclidean' or 'l2' or 'cosine'. Got 'manhattan'"):
        silhouette_score(X, y, metric="manhattan")
    with pytest.raises(TypeError, match="'squared'"):
        silhouette_samples(X, y, squared=True)
    with pytest.raises(ValueError, match="overflow"):
        silhouette_samples(X * 1e200, y)
