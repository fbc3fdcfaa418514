"""The n nearest centres, against SciPy's distances."""

import dask.array
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from subjects import blobs, peak_bytes

from fastbayes import KMeans, MiniBatchKMeans, SoftKMeans


def with_centres(centres, **arguments):
    model = KMeans(len(centres), **arguments)
    model.cluster_centers_ = centres
    return model


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("d", "k"), [(1, 3), (3, 70), (19, 17), (100, 333), (257, 150)])
@pytest.mark.parametrize("kind", ["plain", "ties", "scales", "far"])
def test_against_all_distances(dtype, d, k, kind):
    points = np.random.default_rng(d).normal(size=(131 + k, d))
    if kind == "ties":
        points = points.round()
        points[-k // 2 :] = points[0]
    elif kind == "scales":
        points[:, 0] *= 300
    elif kind == "far":
        points += 1000
        points[5] *= 1e14
    X, centres = np.split(points.astype(dtype), [131])
    expected = cdist(X, centres)
    model, tolerance = with_centres(centres), 30 * np.finfo(dtype).eps
    for n in {1, min(9, k), min(35, k), k}:
        distances, indices = model.nearest_centers(X, n)
        assert distances.dtype == dtype
        assert_allclose(distances, np.sort(expected)[:, :n], rtol=tolerance)
        assert_allclose(distances, np.take_along_axis(expected, indices, 1), rtol=tolerance)
        assert (np.diff(np.sort(indices)) > 0).all()
        if kind == "ties":
            assert_array_equal(indices, np.argsort(expected, kind="stable")[:, :n])
        assert_array_equal(model.nearest_centers(X[7:8], n)[0], distances[7:8])
    assert_array_equal(model.transform(X[:3]), model.transform(X)[:3])


@pytest.mark.parametrize("estimator", [KMeans, MiniBatchKMeans, SoftKMeans])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("layout", [np.asfortranarray, csr_array, dask.array.from_array])
def test_it_is_the_head_of_the_sorted_transform(estimator, metric, layout):
    X = blobs(200, 6, 9)[0]
    X[3] = 0
    model = estimator(9, metric=metric, random_state=0).fit(X)
    distances, indices = map(np.asarray, model.nearest_centers(layout(X), 4))
    assert_allclose(distances, np.sort(model.transform(X))[:, :4], atol=1e-9)
    assert_array_equal(indices[4:, 0], model.predict(X)[4:])


def test_no_matrix_of_all_distances():
    X = np.random.default_rng(0).normal(size=(100_000, 16))
    model = with_centres(X[:2000])
    assert peak_bytes(lambda: model.nearest_centers(X, 3)) < 100_000 * 2000 * 8 / 50


def test_squares_beyond_float32():
    model = with_centres(np.array([[0], [1e3]], "f4"))
    distances, _ = model.nearest_centers(np.array([[1e30]], "f4"), 2)
    assert_allclose(distances, [[1e30, 1e30]], rtol=1e-6)


@pytest.mark.parametrize("d", [2, 200])
@pytest.mark.parametrize(
    ("value", "n", "message"),
    [
        (np.nan, 2, "NaN"),
        (np.inf, 2, "infinity"),
        (1e200, 2, "large"),
        (0, 0, "'n'"),
        (0, 301, "300"),
    ],
)
def test_bad_input(d, value, n, message):
    X = np.random.default_rng(0).normal(size=(300, d))
    model = with_centres(X)
    X[200, 1] = value
    with pytest.raises(ValueError, match=message):
        model.nearest_centers(X, n)
