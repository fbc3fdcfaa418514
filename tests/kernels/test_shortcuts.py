"""The kernels behind k-means' shortcuts, at every instruction set and at the edges of tiles."""

import numpy as np
import pytest
from edges import assert_near, laid_out, shapes
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist


def whole_numbers(random, n, d, k, dtype=np.float64):
    """Rows and centres with many ties, whose squared distances are exact."""
    X, centres = (random.integers(7, size=(m, d)).astype(dtype) for m in (n, k))
    return X, centres, cdist(X, centres, "sqeuclidean")


def planted(kernels, X, weights):
    order = kernels.order_on_curve(X, np.zeros(X.shape[1]), 6.0)
    assert_array_equal(np.sort(order), np.arange(len(X)))
    return kernels.BoxTree(X, weights, order)


def test_the_curve_goes_from_neighbour_to_neighbour(kernels):
    for d in 1, 2, 3, 4:
        grid = np.indices((8,) * d).reshape(d, -1).T + 0.5
        path = grid[kernels.order_on_curve(grid, np.zeros(d), 8.0)]
        assert_array_equal(np.abs(np.diff(path, axis=0)).sum(axis=1), 1)


def test_boxes_give_labels_and_sums(kernels):
    for random, n, d, k in shapes():
        n, d = n * (1 + 20 * (n % 2)), 1 + d % 8
        X, weights = whole_numbers(random, n, d, k)[0], random.integers(3, size=n) * 1.0
        tree = kernels.BoxLabels(planted(kernels, laid_out(random, X), weights), k, None)
        sums, flows, labels = np.zeros((k, 8)), np.zeros((k, 5)), np.empty(n, np.int32)
        for _ in range(3):
            centres = random.integers(7, size=(k, d))
            tree.relabel(kernels.Centres(centres), sums, flows)
            tree.write(labels)
            assert_array_equal(labels, cdist(X, centres, "sqeuclidean").argmin(axis=1))
            shares = np.eye(k)[labels].T * weights
            assert_array_equal(sums[:, :d], shares @ X)
            assert_array_equal(flows[:, 0] - flows[:, 1], shares.sum(axis=1))
            assert_array_equal(flows[:, 2], np.count_nonzero(shares, axis=1))


def test_boxes_give_gains_and_potentials(kernels):
    for random, n, d, k in shapes():
        n, d = n * (1 + 20 * (n % 2)), 1 + d % 8
        X, centres, squares = whole_numbers(random, n, d, k)
        weights, closest = random.integers(3, size=n) * 1.0, squares[:, 0].astype(kernels.dtype)
        seeds = kernels.BoxSeeds(planted(kernels, X, weights), closest, 1)
        starts = np.arange(0, n, kernels.tile_rows)
        tiles = np.add.reduceat(weights * closest, starts)
        for c, centre in enumerate(centres[:4]):
            gains = weights @ np.maximum(closest[:, None] - squares, 0)
            assert_array_equal(seeds.gains(centres), gains)
            seeds.take(centre, closest, weights, tiles)
            assert_array_equal(closest, squares[:, : c + 1].min(axis=1))
            assert_array_equal(tiles, np.add.reduceat(weights * closest, starts))


def test_compact_rows_are_right_or_in_doubt(route):
    kernels, n_doubtful, n_rows = route[0], 0, 0
    for random, n, d, k in shapes():
        X, centres = random.normal(size=(n, d)), random.normal(size=(k, d))
        X[::7] = (centres[0] + centres[-1]) / 2 + 1e-7 * X[::7]
        frame, size = kernels.Frame(np.zeros(d), 1024), -(-n // 64) * 64
        codes, lengths = np.empty((size, -(-d // 2)), np.int32), np.empty(size, np.float32)
        blur, labels = kernels.compact_rows(frame, X, codes, lengths), np.empty(n, np.int32)
        doubtful = kernels.CompactCentres(frame, centres).label(codes, lengths, blur, labels)
        assert set(np.flatnonzero(labels != cdist(X, centres).argmin(axis=1))) <= set(doubtful)
        n_doubtful, n_rows = n_doubtful + np.count_nonzero(doubtful % 7), n_rows + n
    assert n_doubtful < 0.03 * n_rows


def test_sparse_ties_go_to_the_first_centre(float64):
    for random, n, d, k in shapes():
        X, centres, _ = whole_numbers(random, n, d, k)
        X[X > 2] = 0
        search, labels = float64.SparseCentres(centres), np.empty(n, np.int32)
        search.nearest(csr_array(X), labels)
        squares = cdist(X, centres, "sqeuclidean")
        assert_array_equal(labels, squares.argmin(axis=1))
        assert_array_equal(search.squared_distances(csr_array(X), labels), squares.min(axis=1))


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8"])
def test_products_follow_the_rows_that_move(float64, dtype):
    for random, n, d, k in shapes():
        X, weights = whole_numbers(random, n, d, k)[0], random.integers(3, size=n) * 1.0
        X[X > 2] = 0
        rows, labels = csr_array(X.astype(dtype)), np.full(n, -1, np.int32)
        dots = np.zeros((n, -(-k // 8) * 8))
        for share in 1, 0.1, 0:
            moved, before = np.flatnonzero(random.random(n) < share), labels.copy()
            labels[moved] = random.integers(k, size=len(moved))
            float64.SumChanges(rows, weights, moved, labels, before, k).add_to(rows, dots)
            assert_array_equal(dots[:, :k], X @ (np.eye(k)[labels].T * weights @ X).T)


def test_column_moments(float64):
    for random, n, d, _ in shapes():
        X, weights = random.normal(1e6, size=(n, d)), random.integers(3, size=n) * 1.0
        weights[-1] = 1
        count, mean, squares = float64.column_moments(laid_out(random, X), weights)[:, 0]
        assert_near(float64, mean, X[weights > 0].mean(axis=0))
        np.testing.assert_allclose(squares / count, X[weights > 0].var(axis=0), 1e-9, 1e-15)


@pytest.mark.parametrize("form", [np.array, csr_array])
def test_silhouette_sums(kernels, form):
    for random, n, d, k in shapes():
        X, labels = whole_numbers(random, n, d, k)[0], random.integers(k, size=n).astype(np.int32)
        order = np.argsort(labels)
        X[X > 4], sorted_labels = 0, labels[order]
        members = sorted_labels[:, None] == np.unique(labels)
        sums = cdist(X[order], X[order]) @ members
        means = np.where(members, np.inf, sums / members.sum(axis=0))
        rivals = np.uint64(1) << (np.unique(labels)[means.argmin(axis=1)] % 64).astype(np.uint64)
        silhouettes = kernels.Silhouettes(form(X), order, sorted_labels, rivals)
        for second in range(0, n, 128):
            for first in range(0, second + 1, 128):
                silhouettes.meet(first, second, 128)
        assert_near(kernels, silhouettes.totals()[0], sums[members])
        assert_near(kernels, silhouettes.totals()[1], means.min(axis=1))
