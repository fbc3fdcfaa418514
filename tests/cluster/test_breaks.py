"""Exact k-means in one dimension, against the plain dynamic programme."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from fastbayes import KMeans, kmeans_1d

DRAWS = {
    "normal": lambda random, n: random.normal(size=n),
    "heavy tails": lambda random, n: random.standard_cauchy(n) ** 3,
    "grid": lambda random, n: random.permutation(n).astype(float),
    "repeats": lambda random, n: random.integers(12, size=n).astype(float),
    "far groups": lambda random, n: random.normal(size=n) + 1e10 * random.integers(3, size=n),
    "doubling": lambda random, n: 2.0 ** random.permutation(n),
}


def lowest_costs(values, weights):
    """The optimum for each k, from every run's cost about its own mean."""
    order = np.argsort(values)
    x, w, n = values[order], weights[order], len(values)
    run = np.full((n + 1, n + 1), np.inf)
    for start in range(n):
        for end in range(start + 1, n + 1):
            offsets, shares = x[start:end] - x[start], w[start:end]
            mean = shares @ offsets / (shares.sum() or 1)
            run[start, end] = shares @ (offsets - mean) ** 2
    best = run[0]
    for _ in range(n):
        yield best[n]
        best = (best[:, None] + run).min(axis=0)


@pytest.mark.parametrize("draw", DRAWS)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_every_k_gets_the_optimum(draw, weighted, seed):
    random = np.random.default_rng(seed)
    values = DRAWS[draw](random, 60)
    weights = random.lognormal(0, 2, 60) * (random.random(60) < 0.9) if weighted else np.ones(60)
    for k, lowest in enumerate(lowest_costs(values, weights), start=1):
        centres, labels = kmeans_1d(values, k, weights if weighted else None)
        assert (np.diff(centres) >= 0).all()
        assert_allclose(weights @ (values - centres[labels]) ** 2, lowest, rtol=1e-7, atol=1e-8)


def test_an_even_grid_is_cut_evenly():
    centres, labels = kmeans_1d(np.arange(100_000), 250)
    assert_array_equal(labels, np.arange(100_000) // 400)
    assert_allclose(centres, 199.5 + 400 * np.arange(250))


@pytest.mark.parametrize("n_threads", [1, 3])
def test_each_problem_is_solved_alone(n_threads):
    random = np.random.default_rng(0)
    values, weights = random.normal(size=(5, 40, 300)), random.random(300)
    centres, labels = kmeans_1d(np.asfortranarray(values), 7, weights, n_threads=n_threads)
    for index in [(0, 0), (2, 31), (4, 39)]:
        alone = kmeans_1d(values[index], 7, weights)
        assert_array_equal(centres[index], alone[0])
        assert_array_equal(labels[index], alone[1])
    assert_array_equal(labels, np.abs(values[..., None] - centres[..., None, :]).argmin(axis=-1))


@pytest.mark.parametrize("scale", [1e-300, 1, 1e300])
def test_any_unit(scale):
    centres, labels = kmeans_1d(np.array([9, 1, 3, 20, 11]) * scale, 3)
    assert_allclose(centres / scale, [2, 10, 20])
    assert labels.tolist() == [1, 0, 0, 2, 1]


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "u1", "i8", "Int64", object])
def test_any_dtype(dtype):
    values = [9, 1, 3, 20, 11]
    held = pd.Series(values, dtype=dtype) if dtype == "Int64" else np.array(values, dtype)
    centres, _ = kmeans_1d(held, 3)
    assert centres.tolist() == [2, 10, 20]
    assert centres.dtype == ("f4" if dtype == "f4" else "f8")


def test_few_distinct_values_repeat_the_highest():
    centres, labels = kmeans_1d([[5, 5, 5, 5], [2, 1, 2, 1]], 3)
    assert centres.tolist() == [[5, 5, 5], [1, 2, 2]]
    assert labels.tolist() == [[0, 0, 0, 0], [1, 0, 1, 0]]


def test_neighbouring_floats_are_told_apart():
    values = 1 + np.arange(6) * np.finfo(float).eps
    assert kmeans_1d(values, 6)[1].tolist() == list(range(6))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, np.nan, 3], 2), "NaN"),
        (([1, -np.inf, 3], 2), "infinity"),
        ((np.ma.masked_equal([1, 2, 3], 2), 2), "missing"),
        (([[1], [2], [3]], 2), "one column"),
        (([], 1), "0 along"),
        ((3.0, 1), "single number"),
        ((["a", "b"], 1), "real numbers"),
        (([1, 2], 0), "'k' parameter"),
        (([1, 2], 1, [1, 2, 3]), r"shape \(3,\)"),
        (([1, 2], 1, [1, -2]), "Negative"),
        (([[1, 2], [3, 4]], 1, [[1, 1], [0, 0]]), "all zero"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        kmeans_1d(*arguments)


@pytest.mark.parametrize("layout", [np.asarray, csr_array])
def test_refine_is_exact_on_one_column(layout):
    random = np.random.default_rng(0)
    values, weights = random.lognormal(size=80), random.integers(4, size=80)
    costs = list(lowest_costs(values, weights))
    for k in 1, 5, 17:
        model = KMeans(k, refine=True).fit(layout(values[:, None]), sample_weight=weights)
        assert_allclose(model.inertia_, costs[k - 1])
        assert all(low < high for low, high in pairwise(model.cluster_centers_))


def test_refine_refuses_missing_values_on_one_column():
    with pytest.raises(ValueError, match="Input X contains NaN"):
        KMeans(2, refine=True).fit([[1], [np.nan], [3]])
