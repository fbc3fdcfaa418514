"""Whatever the centres do, the bounds give the plain search's labels."""

import numpy as np
import pytest
from edges import assert_near, laid_out, shapes
from scipy.spatial.distance import cdist


@pytest.mark.parametrize("span", [0, 1, 3])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 4000), (1e-22, 0)])
def test_bounds_hold_and_change_no_label(kernels, span, scale, offset):
    for random, n, d, k in shapes():
        d += 5 * (span > 0)
        # On a coarse grid, exact ties are common.
        grid = random.integers(6, size=(k, d))
        X = grid[random.integers(k, size=n)] + random.integers(-2, 3, (n, d))
        X = laid_out(random, (X * scale + offset).astype(kernels.dtype))
        centres = (grid * scale + offset).astype(kernels.dtype)
        travelled = np.zeros(-(-k // span) if span else 1)
        width = -(-len(travelled) // kernels.lanes) * kernels.lanes if span else 1
        labels, expected = np.zeros((2, n), np.int32)
        upper, lower = np.empty(n, kernels.dtype), np.empty((n, width), kernels.dtype)
        kernels.bound_rows(kernels.Centres(centres), X, labels, upper, lower, span)
        for step in (0.01, 1, 0, 0.1, 3):
            moves = step * scale * random.integers(-1, 2, (k, d)) * (random.random((k, 1)) < 0.4)
            before, centres = centres, (centres + moves).astype(kernels.dtype)
            drifts = np.linalg.norm(centres.astype(float) - before, axis=1) * (1 + 1e-6)
            search = kernels.Centres(centres)
            if span:
                travelled += np.maximum.reduceat(drifts, np.arange(0, k, span))
                kernels.Groups(search, drifts, travelled, span).relabel(X, labels, upper, lower)
            else:
                kernels.Neighbourhoods(search, centres, drifts).relabel(X, labels, upper, lower)
            search.nearest(X, expected)
            np.testing.assert_array_equal(labels, expected)
            assert (upper >= cdist(X, centres)[np.arange(n), labels]).all()


def test_pull(kernels):
    for random, n, d, k in shapes():
        X, centres = (random.normal(size=(m, d)).astype(kernels.dtype) for m in (n, k))
        labels, weights = random.integers(k, size=n, dtype=np.int32), random.random(n)
        shares, gaps = np.eye(k)[labels].T * weights, X.astype(float) - centres[labels]
        expected = shares.sum(axis=1), shares @ gaps, weights @ (gaps**2).sum(axis=1)
        actual = kernels.Centres(centres).pull(laid_out(random, X), labels, weights)
        for mine, theirs in zip(actual, expected, strict=True):
            assert_near(kernels, mine, np.atleast_1d(theirs))
