"""Fill values and sentinels, whose squares overflow or swallow the other rows' digits."""

import warnings

import numpy as np
import pytest
from scipy import sparse
from subjects import answers, assert_same, blobs, each

import fastbayes

FILL = 9.97e36  # netCDF's
WILD = pytest.mark.parametrize(
    ("dtype", "value"),
    [("f4", 1e9), ("f4", 1e17), ("f4", 1e30), ("f4", 3e38), ("f8", 1e30), ("f8", 1e200)],
)


def with_wild_rows(X, y, value):
    """Before, among and after the others. Their weight is 0."""
    places = [0, 50, len(X)]
    weights = np.insert(np.ones(len(X)), places, 0)
    return np.insert(X, places, value, axis=0), np.insert(y, places, y[0]), weights


@each("zero array")
@WILD
@pytest.mark.unpatched
def test_a_wild_row_of_weight_zero_changes_nothing(subject, dtype, value):
    X, y = subject.data()
    X = X.astype(dtype)
    spoiled, labels, weights = with_wild_rows(X, y, value)
    tolerance, clean = 2e-3 if dtype == "f4" else 1e-8, subject.new().fit(X, y)
    expected = answers(clean, X)
    for rows in [spoiled] + [sparse.csr_array(spoiled)] * ("sparse" in subject.traits):
        found = answers(subject.new().fit(rows, labels, sample_weight=weights), X)
        assert_same(found, expected, tolerance)
        assert all(found[name].dtype == it.dtype for name, it in expected.items())
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        score = clean.score(spoiled, labels, sample_weight=weights)
    assert score == pytest.approx(clean.score(X, y), tolerance)


@each("zero array streams", without="bayes")
@WILD
def test_nor_does_it_in_a_batch(subject, dtype, value):
    X, y = subject.data()
    spoiled, _, weights = with_wild_rows(X.astype(dtype), y, value)
    model, clean = subject.new(), subject.new()
    for _ in range(2):
        model.partial_fit(spoiled, sample_weight=weights)
        clean.partial_fit(X.astype(dtype))
    assert_same(answers(model, X), answers(clean, X), 2e-3)


@WILD
def test_nor_in_seeding_or_in_a_mixture_of_tables(dtype, value):
    X, y = blobs()
    X = X.astype(dtype)
    spoiled, _, weights = with_wild_rows(X, y, value)
    found, _ = fastbayes.kmeans_plusplus(spoiled, 4, sample_weight=weights, random_state=0)
    np.testing.assert_array_equal(found, fastbayes.kmeans_plusplus(X, 4, random_state=0)[0])
    model, clean = (fastbayes.Mixture(3, n_init=2, random_state=0) for _ in range(2))
    assert_same(answers(model.fit(spoiled, None, weights), X), answers(clean.fit(X), X), 1e-8)


@pytest.mark.parametrize("kind", ["KMeans", "MiniBatchKMeans", "GaussianMixture"])
def test_float32_has_the_range_of_float64(kind):
    X = np.r_[blobs()[0], np.full((2, 5), FILL)].astype("f4")
    model, wide = (getattr(fastbayes, kind)(4, random_state=0) for _ in range(2))
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        np.testing.assert_array_equal(model.fit_predict(X), wide.fit_predict(X.astype("f8")))
    assert getattr(model, "means_" if "Mixture" in kind else "cluster_centers_").dtype == X.dtype


def test_a_wild_row_that_leaves_a_cluster_takes_no_digits_with_it():
    X = np.c_[[1, 2, 3, -20, -21, FILL]]
    model = fastbayes.KMeans(3, init=[[2], [-20], [-100]], tol=0).fit(X)
    assert model.cluster_centers_.ravel().tolist() == [2, -20.5, FILL]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("strays", [[FILL], [FILL, -FILL], [1e17, -1e12]], ids=str)
@pytest.mark.parametrize(
    ("n", "d", "k"), [(60, 3, 4), (40_000, 1, 6), (40_000, 3, 20), (60_000, 12, 5), (8000, 96, 40)]
)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
def test_centres_are_the_means_of_their_rows(form, n, d, k, strays, dtype):
    """The far centres start empty, and the strays move to them."""
    X = blobs(n, d, k, spread=30)[0].astype(dtype)
    start = np.r_[X[:k], np.full((len(strays), d), 1e4)]
    X[-len(strays) :, 0] = strays
    model = fastbayes.KMeans(len(start), init=start, tol=0, max_iter=1000).fit(form(X))
    means = [X[model.labels_ == at].mean(axis=0, dtype="f8") for at in range(len(start))]
    np.testing.assert_allclose(
        model.cluster_centers_, means, *[1e-4 if dtype == "f4" else 1e-9] * 2
    )
