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
    is_core = RANDOM.random(n) < 0.8
    search = import_module(f"fastbayes._kernels.{level}_float32").NeighbourSearch(points, is_core)
    squares = np.nansum((rows[:, None] - points) ** 2, axis=2)
    for numbers, distances, allowed in zip(*search.nearest(rows), (True, is_core), strict=True):
        expected, count = np.where(allowed, squares, np.inf), min(np.sum(allowed * np.ones(n)), 18)
        count = int(count)
        assert_allclose(distances[:, :count], np.sort(expected)[:, :count])
        assert_allclose(np.take_along_axis(expected, numbers[:, :count], 1), distances[:, :count])
        assert all(len(set(own[:count])) == count for own in numbers)
        assert (numbers[:, count:] == -1).all()
    all_core = import_module(f"fastbayes._kernels.{level}_float32").NeighbourSearch(points)
    in_order = np.argsort(squares, axis=1, kind="stable")[:, :18]
    assert_array_equal(all_core.nearest(rows)[0][0, :, :n], in_order)


def test_normal_scores(float64):
    knots = np.sort(RANDOM.lognormal(size=(2, float64.n_knots)).round(1) + 1)
    scores, widths = np.log(knots), np.array([[2.0, 3.0], [-0.5, 3.0]])
    rows = RANDOM.uniform(knots[:, 0], knots[:, -1], (50, 2))
    expected = [np.interp(*it) for it in zip(rows.T, knots, scores, strict=True)]
    assert_allclose(float64.normal_scores(rows, knots, scores, widths).T, expected)

    rows = np.array([knots[:, -1] + 3, [knots[0, 0] - 2, knots[1, 0] / np.e], [np.nan, 0]])
    beyond = 2 * np.log([[3, 3], [1 / 3, 1 / 5]])
    expected = [scores[:, -1] + beyond[0], scores[:, 0] + beyond[1], [np.nan, scores[1, 0] - 20]]
    assert_allclose(float64.normal_scores(rows, knots, scores, widths), expected)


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
