import numpy as np
import pytest
from edges import assert_near, laid_out, shapes
from scipy.sparse import csr_array

from fastbayes._data.views import ListedRows, ScaledRows


def padded(kernels, table):
    return np.pad(table, [(0, 0), (0, -table.shape[1] % 16)]).astype(kernels.dtype)


def listed(random, X):
    order = random.permutation(len(X))
    return ListedRows(ScaledRows(4 * X[order], np.full(len(X), 0.25)), order.argsort())


@pytest.mark.parametrize("layout", [laid_out, listed, lambda _, X: csr_array(X)])
def test_pulls_and_turns(kernels, layout):
    for random, n, d, k in shapes():
        X, centres, axes = (random.normal(size=(m, d)).astype(kernels.dtype) for m in (n, k, k))
        X *= random.random((n, d)) < 0.7
        labels, weights = random.integers(k, size=n, dtype=np.int32), random.random(n)
        lengths = np.linalg.norm(axes.astype(float), axis=1)
        shares, offsets = np.eye(k)[labels].T * weights, X.astype(float) - centres[labels]
        along = (offsets * (axes / lengths[:, None])[labels]).sum(axis=1)
        centres, axes, rows = padded(kernels, centres), padded(kernels, axes), layout(random, X)
        pulls, turns, errors = np.empty_like(centres), np.empty_like(centres), np.empty(n)
        for at in slice(0, k // 2), slice(k // 2, k):
            kernel = kernels.Pulls(
                rows, labels, weights, at.start, centres[at], axes[at], lengths[at]
            )
            kernel.write(pulls[at], turns[at], errors)
        assert_near(kernels, pulls[:, :d], shares @ offsets)
        assert_near(kernels, turns[:, :d], shares * along @ offsets)
        assert_near(kernels, errors, (offsets**2).sum(axis=1))


@pytest.mark.parametrize("scale", [1, 1e25])
def test_blend(kernels, scale):
    for random, _, d, k in shapes():
        table, added = (padded(kernels, scale * random.normal(size=(k, d))) for _ in range(2))
        rates, lengths = random.random(k), np.empty(k)
        expected = (0.3 * table + rates[:, None] * added) / scale
        kernels.blend(table, 0.3, added, rates, lengths)
        assert_near(kernels, table / scale, expected)
        assert_near(kernels, lengths / scale, np.linalg.norm(expected, axis=1))


def test_a_listed_row_must_exist(kernels):
    rows, centres = ListedRows(np.ones((3, 16)), np.array([3])), np.ones((1, 16), kernels.dtype)
    with pytest.raises(ValueError, match="out of range"):
        kernels.Pulls(rows, np.zeros(1, np.int32), None, 0, centres, None, None)
