"""Sizes around the edges of lanes, tiles, panels and chunks, at every instruction set."""

import numpy as np

ROWS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 129, 255, 256, 257, 530]
COLUMNS = [1, 2, 3, 4, 5, 6, 7, 8, 9, 15, 16, 17, 24, 31, 33, 49, 65, 95, 96, 97, 200]
COMPONENTS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 25, 32, 33, 67]


def shapes():
    """Each edge of each axis, with the other two axes drawn at random. Gives (random, n, d, k)."""
    random = np.random.default_rng(0)
    axes = ROWS, COLUMNS, COMPONENTS
    for axis, sizes in enumerate(axes):
        for size in sizes:
            shape = [int(random.choice(options)) for options in axes]
            shape[axis] = size
            yield random, *shape


def unaligned(X):
    return np.frombuffer(bytearray(1) + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


def laid_out(random, X):
    """The same values, in C order, Fortran order or with gaps between them, aligned or not."""
    placed = [np.asarray, unaligned][random.integers(2)]
    layouts = placed(X), placed(X.T.copy()).T, placed(np.repeat(X, 2, axis=1))[:, ::2]
    return layouts[random.integers(3)]


def assert_near(kernels, actual, expected):
    """To within a few hundred roundings of the largest finite value."""
    expected = np.asarray(expected, np.float64)
    scale = 1 + np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, 0, 300 * np.finfo(kernels.dtype).eps * scale)


def log_density(kernels, density, X):
    k = density.n_components
    out = np.empty((X.shape[0], k), kernels.dtype)
    kernels.Scorer([density], np.zeros(k)).evaluate(X, "joint", out)
    return out
