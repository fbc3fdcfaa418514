"""8-bit products rule out no centre that could be the nearest, on any route."""

import numpy as np
import pytest
from edges import laid_out, shapes
from scipy.spatial.distance import cdist

DTYPES = ["f2", "f4", "f8", "i1", "u1", "i2", "i8"]


def frame_of(kernels, X):
    origin = np.mean(X, axis=0, dtype=float)
    return kernels.Frame(origin, 4096 / (np.linalg.norm(X - origin, axis=1).mean() or 1))


def on_a_grid(random, n, d, k, offset=0):
    """Exact ties are common, and every distance is exact."""
    grid = random.integers(2, 8, size=(k, d))
    X = grid[random.integers(k, size=n)] + random.integers(-2, 3, (n, d))
    return X + offset, (grid + offset).astype(float)


def check(X, centres, labels, doubtful, contested):
    """Sure labels are right and have no tie. Returns the right ones."""
    squares = cdist(X, centres, "sqeuclidean")
    sure, expected = np.setdiff1d(np.arange(len(X)), doubtful), squares.argmin(axis=1)
    np.testing.assert_array_equal(labels[sure], expected[sure])
    assert ((squares == squares.min(axis=1, keepdims=True))[sure].sum(axis=1) == 1).all()
    assert contested is None or np.isin(expected[doubtful], contested).all()
    return expected


def search(route, X, centres):
    (kernels, fused), labels = route, np.empty(len(X), np.int32)
    table = kernels.RoundedCentres(frame_of(kernels, centres), centres, fused)
    return labels, *kernels.RoundedSearch(table, X, labels).label_all()


@pytest.mark.parametrize("dtype", DTYPES)
def test_ties_are_left_in_doubt(route, dtype):
    for random, n, d, k in shapes():
        X, centres = on_a_grid(random, n, d, k)
        check(X, centres, *search(route, laid_out(random, X.astype(dtype)), centres))


@pytest.mark.parametrize("d", [17, 384, 3000])
def test_ordinary_rows_are_decided(route, d):
    random = np.random.default_rng(0)
    centres = random.normal(size=(150, d))
    X = 0.2 * centres[random.integers(150, size=300)] + random.normal(size=(300, d))
    labels, doubtful, contested = search(route, X, centres)
    check(X, centres, labels, doubtful, contested)
    assert len(doubtful) < 15


def test_the_largest_codes_do_not_saturate(route):
    random = np.random.default_rng(0)
    centres = random.choice([-1.0, 1.0], (40, 256))
    centres = np.r_[centres, -centres]
    labels, doubtful, _ = search(route, centres, centres)
    assert not len(doubtful)
    np.testing.assert_array_equal(labels, np.arange(80))


def test_rounding_errors_that_all_point_one_way(route):
    """Codes drop all but the first column, so they put the nearest centre last."""
    random = np.random.default_rng(0)
    small = 0.49 * random.choice([-1, 1], (8, 200))
    X = np.c_[np.full(8, 127.0), small]
    centres = np.r_[X + np.eye(201)[0] * 3, np.eye(201)[:1] * 127]
    centres = np.r_[centres, -centres, 300 * random.normal(size=(100, 201))]
    kernels, labels = route[0], np.empty(8, np.int32)
    table = kernels.RoundedCentres(kernels.Frame(np.zeros(201), 32), centres, route[1])
    assert not len(kernels.RoundedSearch(table, X, labels).label_all()[0])
    np.testing.assert_array_equal(labels, np.arange(8))


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30, 1e300])
def test_a_wild_row_is_left_to_the_direct_search(route, value):
    X = np.random.default_rng(0).normal(size=(200, 40))
    centres, X[77, 3] = X[:30].copy(), value
    _, doubtful, contested = search(route, X, centres)
    assert (doubtful.tolist(), contested) == ([77], None)


@pytest.mark.parametrize("n_groups", [1, 4, 16, 80])
@pytest.mark.parametrize("most_rivals", [2, 99])
@pytest.mark.parametrize("offset", [0, 4000])
def test_bounds_by_group_hold(route, n_groups, most_rivals, offset):
    kernels, fused = route
    for random, n, d, k in shapes():
        X, centres = on_a_grid(random, n, d, k, offset)
        frame, rows = frame_of(kernels, X), laid_out(random, X.astype("f4"))
        travelled = np.zeros(min(n_groups, -(-k // kernels.lanes) * kernels.lanes))
        labels, upper = np.zeros(n, np.int32), np.empty(n, np.float32)
        lower, groups = np.empty((n, len(travelled)), np.uint16), np.arange(k) % len(travelled)
        for turn, step in enumerate([0, 1 / 64, 1, 0, 1 / 8, 3]):
            moves = step * random.integers(-1, 2, (k, d)) * (random.random((k, 1)) < 0.4)
            centres, drifts = centres + moves, np.linalg.norm(moves, axis=1) * (1 + 1e-4)
            travelled += [drifts[groups == g].max(initial=0) for g in range(len(travelled))]
            table = kernels.RoundedCentres(frame, centres, fused)
            kernel = kernels.Groups(table, drifts, travelled, most_rivals)
            doubts = (kernel.relabel if turn else kernel.bound_all)(rows, labels, upper, lower)
            labels[:] = check(X, centres, labels, *doubts[:2])
            distances = cdist(X, centres) * frame.stretch
            assert (upper >= distances[np.arange(n), labels]).all()
            distances[np.arange(n), labels] = np.inf
            assert ((lower - travelled * frame.stretch)[:, groups] <= distances).all()


def test_marks_cover_the_rows_that_a_candidate_takes(route):
    kernels, fused = route
    for random, n, d, k in shapes():
        X, candidates, weights = *np.split(random.normal(size=(n + k, d)), [n]), random.random(n)
        frame, size = frame_of(kernels, np.r_[X, candidates]), -(-n // 64) * 64
        codes, notes = np.empty((size, -(-d // 4)), np.int32), np.empty((size, 3), np.float32)
        assert kernels.round_rows(frame, laid_out(random, X), codes, notes) == 0
        distances = cdist(candidates, X) * frame.stretch
        reaches = (distances[0] * random.choice([0.7, 1, 1.3], n)).astype("f4")
        table = kernels.RoundedCentres(frame, candidates, fused)
        marks, gains = kernels.mark_rows(table, codes, notes, reaches, weights)
        marks = np.unpackbits(marks, axis=1, bitorder="little").astype(bool)
        assert marks[:, :n][distances <= reaches].all()
        assert not marks[:, :n][distances > reaches + 800].any()
        assert not marks[:, n:].any()
        least = np.maximum(reaches.astype(float) ** 2 - distances**2, 0) @ weights
        assert (gains >= least * (1 - 1e-5)).all()


@pytest.mark.parametrize("k", [2, 70, 650])
@pytest.mark.parametrize("in_cells", [False, True])
def test_the_rough_search_is_within_its_slack(route, k, in_cells):
    (kernels, fused), random = route, np.random.default_rng(0)
    means = 5 * random.normal(size=(-(-k // 64), 50))
    centres = means[np.arange(k) // 64] + random.normal(size=(k, 50))
    X = centres[random.integers(k, size=1500)] + random.normal(size=(1500, 50))
    order, factors = random.permutation(k).astype(np.int32), random.uniform(0.8, 1, k)
    frame, back = frame_of(kernels, X), order.argsort()
    table = kernels.RoundedCentres(frame, centres[back], fused, factors[back], order)
    guide = kernels.RoundedCentres(frame, means, fused) if in_cells else None
    labels, best, second, slack = kernels.ApproximateKernel(table, X, guide, 2).two_nearest()
    distances = cdist(X, centres) * frame.stretch * np.sqrt(factors)
    assert (np.abs(np.sqrt(best) - distances[np.arange(1500), labels]) < slack).all()
    np.testing.assert_allclose(np.sqrt([best, second]).T, np.sort(distances)[:, :2], 0.05)


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray])
def test_every_finite_float16_is_read_exactly(kernels, layout):
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    X, out = layout(values[np.isfinite(values)].reshape(-1, 31)), np.empty((2048, 31))
    kernels.Scorer([kernels.GivenScores(31)], np.zeros(31)).evaluate(X, "joint", out)
    np.testing.assert_array_equal(out, X)


@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_float16_faults_are_noticed(kernels, value, message):
    X = np.ones((70, 21), np.float16)
    X[69, 20] = value
    with pytest.raises(ValueError, match=message):
        kernels.Centres(np.ones((2, 21))).nearest(X, np.empty(70, np.int32))
