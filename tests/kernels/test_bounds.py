"""Whatever the centres do, the bounds give the plain search's labels."""

import numpy as np
import pytest
from edges import laid_out, shapes
from scipy.spatial.distance import cdist


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 4000), (1e-22, 0)])
def test_bounds_hold_and_change_no_label(kernels, scale, offset):
    for random, n, d, k in shapes():
        # On a coarse grid, exact ties are common.
        grid = random.integers(6, size=(k, d))
        X = grid[random.integers(k, size=n)] + random.integers(-2, 3, (n, d))
        X = laid_out(random, (X * scale + offset).astype(kernels.dtype))
        centres = (grid * scale + offset).astype(kernels.dtype)
        labels, expected = np.zeros((2, n), np.int32)
        upper, lower = np.empty((2, n), kernels.dtype)
        kernels.bound_rows(kernels.Centres(centres), X, labels, upper, lower)
        for step in (0.01, 1, 0, 0.1, 3):
            moves = step * scale * random.integers(-1, 2, (k, d)) * (random.random((k, 1)) < 0.4)
            before, centres = centres, (centres + moves).astype(kernels.dtype)
            drifts = np.linalg.norm(centres.astype(float) - before, axis=1) * (1 + 1e-6)
            search = kernels.Centres(centres)
            kernels.Neighbourhoods(search, centres, drifts).relabel(X, labels, upper, lower)
            search.nearest(X, expected)
            np.testing.assert_array_equal(labels, expected)
            assert (upper >= cdist(X, centres)[np.arange(n), labels]).all()
