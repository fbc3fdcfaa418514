"""`KMeans` gives scikit-learn's fit from the same seed, and copes with awkward input."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning
from subjects import answers, assert_same, blobs, fitted_attributes

from fastbayes import KMeans, kmeans_plusplus

LAYOUTS = pytest.mark.parametrize("layout", [np.asarray, csr_array])
SHAPES = pytest.mark.parametrize(("n", "d", "k"), [(300, 2, 5), (1000, 17, 12), (30_000, 6, 20)])


def some_weights(n, weighted):
    return np.random.default_rng(0).uniform(0.1, 2, n) if weighted else None


@SHAPES
@LAYOUTS
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("arguments", [{}, {"init": "random", "n_init": 3}, {"max_iter": 2}])
def test_a_seed_gives_scikit_learns_fit(n, d, k, layout, weighted, arguments):
    X, weights = layout(blobs(n, d, k, spread=1)[0]), some_weights(n, weighted)
    ours = KMeans(k, random_state=n, **arguments).fit(X, sample_weight=weights)
    theirs = cluster.KMeans(k, random_state=n, **arguments).fit(X, sample_weight=weights)
    for name, expected in fitted_attributes(theirs).items():
        assert_allclose(getattr(ours, name), expected, 1e-9, 1e-9, err_msg=name)
    assert_same(answers(ours, X), answers(theirs, X), 1e-6)
    assert_allclose(ours.score(X, None, weights), theirs.score(X, None, weights))


@SHAPES
@LAYOUTS
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_local_trials", [None, 1])
def test_seeding_draws_scikit_learns_rows(n, d, k, layout, weighted, n_local_trials):
    X, _ = blobs(n, d, k)
    arguments = {"sample_weight": some_weights(n, weighted), "n_local_trials": n_local_trials}
    centres, rows = kmeans_plusplus(layout(X), k, random_state=3, **arguments)
    assert_array_equal(rows, cluster.kmeans_plusplus(X, k, random_state=3, **arguments)[1])
    assert_array_equal(centres, X[rows])


def test_defaults_are_scikit_learns():
    assert KMeans().get_params().items() >= cluster.KMeans().get_params().items()


def test_weights_equal_repeats_from_one_start():
    X, _ = blobs(500, 3, 6, spread=1)
    weights = np.random.default_rng(0).integers(4, size=500)
    ours = KMeans(6, init=X[:6], tol=0).fit(X, sample_weight=weights)
    theirs = cluster.KMeans(6, init=X[:6], tol=0).fit(np.repeat(X, weights, axis=0))
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_)
    assert_allclose(ours.inertia_, theirs.inertia_)


def test_an_empty_cluster_takes_the_worst_row():
    model = KMeans(2, init=[[0], [1000]]).fit([[0], [1], [2], [9]])
    assert_allclose(model.cluster_centers_, [[1], [9]])


def test_too_few_distinct_rows():
    with pytest.warns(ConvergenceWarning, match="distinct"):
        assert KMeans(3, random_state=0).fit([[1], [1], [5], [5]]).inertia_ == 0


def test_sparse_with_wide_indices():
    X = csr_array(([1.0, 2, 10, 11], np.zeros(4, np.int64), np.arange(5, dtype=np.int64)))
    assert sorted(KMeans(2, random_state=0).fit(X).cluster_centers_.ravel()) == [1.5, 10.5]


@pytest.mark.parametrize(("scale", "offset"), [(1, 20_000), (1e-25, 0), (1e25, 0)])
def test_float32_at_any_place_and_scale(scale, offset):
    X = (np.repeat([[0], [1], [10], [11]], 8, axis=1) * scale + offset).astype("f4")
    model = KMeans(2, random_state=0).fit(X)
    assert_allclose(np.sort(model.cluster_centers_[:, 0]), np.r_[0.5, 10.5] * scale + offset, 1e-6)
    assert_allclose(model.inertia_, 8 * scale**2, 1e-5)


def test_squares_that_overflow_are_refused():
    with pytest.raises(ValueError, match="overflow"):
        KMeans(2, random_state=0).fit([[1e200], [-1e200], [0]])


@pytest.mark.parametrize("fitted", [False, True])
def test_centres_can_be_assigned(fitted):
    X, _ = blobs()
    model = KMeans(3).fit(X[:, :2]) if fitted else KMeans(3)
    model.cluster_centers_ = X[:3]
    assert_array_equal(model.predict(X), cdist(X, X[:3]).argmin(axis=1))
    assert_allclose(model.transform(X), cdist(X, X[:3]))


def test_verbose_shows_a_bar(capsys):
    KMeans(3, verbose=1).fit(blobs()[0])
    assert "100%" in capsys.readouterr().err


def test_a_column_that_is_not_numeric_is_named():
    with pytest.raises(ValueError, match="drop .'when'."):
        KMeans(2).fit(pd.DataFrame({"a": range(9), "when": pd.date_range("2024", periods=9)}))
