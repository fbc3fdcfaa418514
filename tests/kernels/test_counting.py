import numpy as np
import pytest
from edges import assert_near, laid_out, log_density, shapes, unaligned
from scipy.sparse import csr_array

EITHER_LAYOUT = pytest.mark.parametrize("sparse", [False, True])


def counts_with_missing(random, n, d, sparse):
    X = random.poisson(1, (n, d)).astype(random.choice(["f4", "f8"]))
    X[random.random((n, d)) < random.choice([0, 0.1])] = np.nan
    return X.astype(np.float64), csr_array(X) if sparse else laid_out(random, X)


def labelled(random, n, k):
    """Labels, weights, and the k × n matrix that sums rows by label."""
    labels, weights = random.integers(k, size=n, dtype=np.int32), random.integers(4, size=n) / 2
    return labels, weights, (labels == np.arange(k)[:, None]) * weights


@EITHER_LAYOUT
@pytest.mark.parametrize("threshold", [None, 1.0])
def test_linear(float64, sparse, threshold):
    for random, n, d, k in shapes():
        X, given = counts_with_missing(random, n, d, sparse)
        weights, missing_weights = random.normal(size=(2, k, d))
        values = np.nan_to_num(X) if threshold is None else threshold < X
        expected = 2 + values @ weights.T + np.isnan(X) @ missing_weights.T
        density = float64.Linear(weights, 2, threshold, missing_weights)
        assert_near(float64, log_density(float64, density, given), expected)


@pytest.mark.parametrize("dtype", ["i8", "i4", "i2", "u1", "u4", "?"])
def test_every_stored_type_is_read(float64, dtype):
    for random, n, d, k in shapes():
        X, weights = random.integers(200, size=(n, d)).astype(dtype), random.normal(size=(k, d))
        actual = log_density(float64, float64.Linear(weights, 0), laid_out(random, X))
        assert_near(float64, actual, X @ weights.T)


def test_large_integers_round_as_numpy_rounds_them(float64):
    random = np.random.default_rng(0)
    X = random.integers(-(2**63), 2**63, size=(200, 1)) >> random.integers(64, size=(200, 9))
    X[0, :2] = -(2**63), 2**63 - 1
    np.testing.assert_array_equal(log_density(float64, float64.GivenScores(9), X), X.astype(float))


def test_a_probability_of_zero(float64):
    for random, n, d, k in shapes():
        X, banned = random.poisson(1 / d, (n, d)), random.random((k, d)) < 0.5
        actual = log_density(float64, float64.ZeroProbability(float64.Linear(banned, 0)), X)
        assert_near(float64, actual, np.where(X @ banned.T, -np.inf, 0))


@pytest.mark.parametrize("most_levels", [4, 20, 70])
def test_categorical(float64, most_levels):
    for random, n, d, k in shapes():
        sizes = random.integers(1, most_levels + 1, size=d)
        X = random.integers(sizes + 2, size=(n, d)).astype(random.choice(["f4", "f8"]))
        X[random.random((n, d)) < random.choice([0, 0.1])] = np.nan
        given = laid_out(random, X)
        table = random.normal(size=(k, sizes.sum()))
        lines = np.where(sizes > X, X + np.cumsum(sizes) - sizes, sizes.sum()).astype(int)
        expected = np.c_[table, np.zeros(k)][:, lines].sum(axis=2).T
        assert_near(
            float64, log_density(float64, float64.CategoricalDensity(sizes, table), given), expected
        )

        labels, weights, _ = labelled(random, n, k)
        counts = np.zeros((k, sizes.sum() + 1))
        np.add.at(counts, (labels[:, None], lines), weights[:, None])
        assert_near(float64, float64.count_codes(given, sizes, labels, weights, k), counts)
        highest = np.nan_to_num(X[weights > 0], nan=-1).max(axis=0, initial=-1)
        assert_near(float64, float64.count_levels(given, weights), highest + 1)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "i4", "u1"])
@pytest.mark.parametrize("fewest_levels", [1, 16])
def test_known_levels_give_the_same_bits_in_any_order(float64, dtype, fewest_levels):
    for random, n, d, k in shapes():
        sizes = random.integers(fewest_levels, 20, size=d)
        X, table = random.integers(sizes, size=(n, d)), random.normal(size=(k, sizes.sum()))
        density, wider = float64.CategoricalDensity(sizes, table), np.c_[X, X].astype(dtype)
        by_column = log_density(float64, density, X.astype(dtype, order="F"))
        assert_near(float64, by_column, table[:, X + sizes.cumsum() - sizes].sum(axis=2).T)
        for given in X.astype(dtype), unaligned(X.astype(dtype)), wider[:, :d]:
            np.testing.assert_array_equal(log_density(float64, density, given), by_column)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8"])
@pytest.mark.parametrize("cell", [(0, 0), (70, 4), (127, 10)])
def test_one_odd_code_is_found_anywhere(float64, dtype, cell):
    density = float64.CategoricalDensity(np.full(11, 20), np.ones((3, 220)))
    X, is_float = np.ones((128, 11), dtype), dtype != "i8"
    for skipped in [20, 2**31, 2**32, 2**62] + [np.nan] * is_float:
        X[cell] = skipped
        expected = 11 - (np.arange(128) == cell[0])
        np.testing.assert_array_equal(log_density(float64, density, X)[:, 2], expected)
    faults = [(-1, "Negative"), (-(2**32), "Negative")]
    for value, cause in faults + [(0.5, "fractions"), (np.inf, "infinity")] * is_float:
        X[cell] = value
        with pytest.raises(ValueError, match=cause):
            log_density(float64, density, X)


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "i8", "i4", "i1"])
def test_one_negative_count_is_found_by_every_reader(float64, dtype):
    for random, n, d, k in shapes():
        X, density = np.ones((n, d), dtype), float64.Linear(np.ones((k, d)), 0)
        X.flat[random.integers(X.size)] = -0.0
        assert_near(float64, log_density(float64, density, X)[:, 0], X.sum(axis=1, dtype=float))
        X.flat[random.integers(X.size)] = -1
        for given in X, laid_out(random, X), csr_array(X.astype(np.result_type(dtype, "f4"))):
            with pytest.raises(ValueError, match="Negative"):
                log_density(float64, density, given)


@EITHER_LAYOUT
def test_add_counts(float64, sparse):
    for random, n, d, k in shapes():
        X, given = counts_with_missing(random, n, d, sparse)
        labels, weights, by_label = labelled(random, n, k)
        lowest = int(random.integers(k))
        readings = [
            ({}, np.nan_to_num(X)),
            ({"threshold": 1}, X > 1),
            ({"missing": 1}, np.isnan(X)),
        ]
        for options, values in readings:
            sums = float64.new_padded_table(k - lowest, d)
            float64.Tally(given, labels, weights, lowest, k - lowest).add_counts(sums, **options)
            assert_near(float64, sums[:, :d], (by_label @ values)[lowest:])


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "i4"])
@pytest.mark.parametrize("weighted", [False, True])
def test_rows_are_summed_in_any_type(float64, dtype, weighted):
    for random, n, d, k in shapes():
        X = random.poisson(3, (n, d + 3)).astype(dtype)[:, : random.choice([d, d + 3])]
        labels, weights, _ = labelled(random, n, k)
        by_label = (labels == np.arange(k)[:, None]) * (weights if weighted else 1.0)
        tally = float64.Tally(X, labels, weights if weighted else None, 0, k)
        tables = [float64.new_padded_table(k, X.shape[1]) for _ in range(4)]
        tally.add_counts(tables[0])
        tally.add_moments(*tables[1:], False)
        sums, weight = by_label @ X, by_label @ np.ones(X.shape)
        mean = sums / np.maximum(weight, 1e-9)
        twins = sums, weight, mean, by_label @ (X - mean[labels]) ** 2
        for table, expected in zip(tables, twins, strict=True):
            assert_near(float64, table[:, : X.shape[1]], expected)


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2"])
@pytest.mark.parametrize("weight", [0.0, 1.0])
@pytest.mark.parametrize("row", [0, 4321, 19_999])
@pytest.mark.parametrize("column", [0, 10])
def test_one_bad_value_is_found_anywhere(float64, dtype, weight, row, column):
    X, labels, weights = np.ones((20_000, 11), dtype), np.zeros(20_000, np.int32), np.ones(20_000)
    weights[row] = weight

    def tally(value):
        X[row, column] = value
        return float64.Tally(X, labels, weights, 0, 1)

    def tables(count):
        return [float64.new_padded_table(1, 11) for _ in range(count)]

    for value, cause in (-1, "[Nn]egative"), (np.inf, "infinity"), (-np.inf, "infinity"):
        with pytest.raises(ValueError, match=cause):
            tally(value).add_counts(*tables(1))
    for value, cause in (np.nan, "NaN"), (np.inf, "infinity"):
        with pytest.raises(ValueError, match=cause):
            tally(value).add_moments(*tables(3), False)
    assert tally(np.nan).add_counts(*tables(1))
    tally(np.nan).add_moments(*(moments := tables(3)), True)
    assert [it[0, column] for it in moments] == [19_999, 1, 0]


@pytest.mark.parametrize("longest", [3, 40, 3000])
def test_repeated_columns_add_up_in_runs_of_sparse_rows(float64, longest):
    for random, n, d, k in shapes():
        starts = np.r_[0, random.integers(longest, size=n).cumsum()]
        given = csr_array(
            (np.ones(starts[-1]), random.integers(d, size=starts[-1]), starts), (n, d)
        )
        present = given.toarray() > 1
        labels, weights, by_label = labelled(random, n, k)
        sums, table = float64.new_padded_table(k, d), random.normal(size=(k, d))
        float64.Tally(given, labels, weights, 0, k).add_counts(sums, 1)
        assert_near(float64, sums[:, :d], by_label @ present)
        actual = log_density(float64, float64.Linear(table, 0, 1), given)
        assert_near(float64, actual, present @ table.T)


@EITHER_LAYOUT
def test_add_moments(float64, sparse):
    for random, n, d, k in shapes():
        X, given = counts_with_missing(random, n, d, sparse)
        labels, weights, by_label = labelled(random, n, k)
        tables = [float64.new_padded_table(k, d) for _ in range(3)]
        float64.Tally(given, labels, weights, 0, k).add_moments(*tables, True)
        weight = by_label @ ~np.isnan(X)
        mean = by_label @ np.nan_to_num(X) / np.maximum(weight, 1e-9)
        squares = by_label @ np.nan_to_num(X - mean[labels]) ** 2
        for table, expected in zip(tables, (weight, mean, squares), strict=True):
            assert_near(float64, table[:, :d], expected)


@EITHER_LAYOUT
def test_move_rows(float64, sparse):
    for random, n, d, k in shapes():
        X = random.poisson(1, (n, d)).astype(random.choice(["f4", "f8"]))
        labels, weights, came = labelled(random, n, k)
        before = random.integers(-1, k, size=n, dtype=np.int32)
        went = (before == np.arange(k)[:, None]) * weights
        came, went = came * (labels != before), went * (labels != before)
        sums, flows = float64.new_padded_table(k, d), np.zeros((k, 5))
        given = csr_array(X) if sparse else laid_out(random, X)
        float64.Tally(given, labels, weights, 0, k).move_rows(before, sums, flows)
        assert_near(float64, sums[:, :d], (came - went) @ X)
        net_rows = np.sign(came - went).sum(axis=1)
        masses = (it @ np.abs(X).sum(axis=1) for it in (came, went))
        assert_near(float64, flows, np.c_[came.sum(axis=1), went.sum(axis=1), net_rows, *masses])


def test_a_label_out_of_range_is_refused(float64):
    with pytest.raises(ValueError, match="outside the range"):
        float64.count_codes(np.zeros((1, 1)), [1], np.array([2], np.int32), None, 2)


@pytest.mark.parametrize("order", "CF")
def test_logarithms(float64, order):
    random = np.random.default_rng(0)
    special = [0, 5e-324, 1e-310, 1, 1 + 1e-15, 1 - 1e-15, 1.7e308, np.inf, np.nan, -1]
    values = np.r_[special, np.exp(random.uniform(-700, 700, 500)), random.uniform(0, 3, 500)]
    for size in 0, 1, 7, 1001:
        table = np.array([random.permutation(values)[:size] for _ in range(3)], order=order)
        with np.errstate(all="ignore"):
            expected = np.log(table)
        np.testing.assert_allclose(float64.take_logarithms(table), expected, 1e-15)
