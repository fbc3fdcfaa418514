import numpy as np
import pytest
from edges import assert_near, laid_out, shapes
from scipy.spatial.distance import cdist


def nearest(kernels, X, centres):
    labels = np.empty(len(X), np.int32)
    kernels.Centres(centres).nearest(X, labels)
    return labels


@pytest.mark.parametrize("offset", [0, 20_000])
def test_exact_ties_go_to_the_first_centre(kernels, offset):
    for random, n, d, k in shapes():
        X, centres = (
            random.integers(3, size=(m, d)).astype(kernels.dtype) + offset for m in (n, k)
        )
        squares = cdist(X, centres, "sqeuclidean")
        labels = nearest(kernels, laid_out(random, X), centres)
        np.testing.assert_array_equal(labels, squares.argmin(axis=1))
        actual = kernels.Centres(centres).squared_distances(X, labels)
        assert_near(kernels, actual, squares.min(axis=1))


def test_close_centres_far_from_the_others(kernels):
    random = np.random.default_rng(0)
    centres = (random.normal(size=(12, 30)) + 1e4 * (np.arange(12) % 3)[:, None]).astype("f4")
    X = (centres[random.integers(12, size=500)] + random.normal(size=(500, 30))).astype("f4")
    expected = cdist(X, centres).argmin(axis=1)
    np.testing.assert_array_equal(nearest(kernels, X, centres.astype(kernels.dtype)), expected)
