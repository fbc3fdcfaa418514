from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastbayes._kernels import cpu

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("level", cpu.supported_levels())
@pytest.mark.parametrize(("n", "d"), [(1, 1), (17, 3), (700, 1), (1000, 9), (300, 70)])
@pytest.mark.parametrize("form", ["spread", "tied", "tight and far"])
def test_the_search_is_exact(level, n, d, form):
    points, rows = np.split(RANDOM.normal(size=(n + 37, d)), [n])
    if form != "spread":
        points, rows = (it.round() if form == "tied" else 30 + it / 1e4 for it in (points, rows))
    rows[RANDOM.random(rows.shape) < 0.1] = np.nan
    search = import_module(f"fastbayes._kernels.{level}_float32").NeighbourSearch(points)
    numbers, distances = search.nearest(rows)
    expected = np.nansum((rows[:, None] - points) ** 2, axis=2)
    assert_array_equal(numbers[:, :n], np.argsort(expected, axis=1, kind="stable")[:, :18])
    assert_allclose(distances[:, :n], np.sort(expected)[:, :18])
    assert (numbers[:, n:] == -1).all()


@pytest.mark.parametrize("d", [1, 5, 40])
@pytest.mark.parametrize("k", [2, 16])
def test_the_local_gaussian(float64, d, k):
    points, rows = RANDOM.normal(size=(50, d + 1)), RANDOM.normal(size=(9, d + 1))
    rows[:, 0], numbers = np.nan, np.full((9, 16), -1, np.int32)
    numbers[:, :k] = RANDOM.random((9, 50)).argsort()[:, :k]
    found = float64.local_residuals(rows, points, numbers, 0.3)
    for row, near, own in zip(rows[:, 1:], points[numbers[:, :k], 1:], found, strict=True):
        g, Z = row - near.mean(axis=0), near - near.mean(axis=0)
        ridge = 0.3 * (Z**2).sum() / k
        assert_allclose(own, ridge * g @ np.linalg.solve(Z.T @ Z + ridge * np.eye(d), g), 1e-6)
    with pytest.raises(ValueError, match="out of range"):
        float64.local_residuals(rows, points[:1], numbers, 0.3)
