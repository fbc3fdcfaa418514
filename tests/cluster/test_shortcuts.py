"""Each strategy runs on the shapes that it is for, and gives the textbook's answer."""

from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array, issparse
from scipy.spatial.distance import cdist
from sklearn import cluster
from subjects import blobs, peak_bytes

from fastbayes import KMeans, kmeans_plusplus
from fastbayes._estimator.arguments import generator_for
from fastbayes.cluster._exact import lloyd, passes
from fastbayes.cluster._exact.bounds import GroupBounds, NeighbourhoodBounds
from fastbayes.cluster._exact.int16_rows import Int16Rows
from fastbayes.cluster._exact.kd_trees import TreeFilter, TreePotentials
from fastbayes.cluster._exact.small_data import SmallData
from fastbayes.cluster._exact.sparse import SparseProducts
from fastbayes.cluster._seeding import plusplus
from fastbayes.cluster._seeding.potentials import Potentials, SparsePotentials


def topics(n, d):
    """Return sparse rows whose columns are as unevenly used as words are."""
    random = np.random.default_rng(0)
    ranks = (d ** random.random((n, 30))).astype(int)
    columns = np.where(ranks < 20, ranks, (ranks + 97 * random.integers(9, size=(n, 1))) % d)
    X = csr_array((random.random(30 * n), columns.ravel(), 30 * np.arange(n + 1)), (n, d))
    return X  # with columns out of order, and some stored twice


class Case(NamedTuple):
    """A shape of data, and the strategy that it should get."""

    n_rows: int
    n_columns: int
    k: int
    strategy: type


CASES = {
    "trees, 1 column": Case(150_000, 1, 12, TreeFilter),
    "trees, 2 columns": Case(50_001, 2, 50, TreeFilter),
    "trees, 3 columns": Case(40_000, 3, 70, TreeFilter),
    "trees, 4 columns": Case(120_000, 4, 40, TreeFilter),
    "16-bit rows": Case(110_003, 21, 7, Int16Rows),
    "neighbourhoods": Case(30_000, 12, 90, NeighbourhoodBounds),
    "groups": Case(8000, 70, 80, GroupBounds),
    "products": Case(1500, 6000, 13, SparseProducts),
}
SMALL_SHAPES = [(150, 4, 3), (301, 1, 5), (700, 9, 22), (1000, 40, 11), (90, 300, 6)]
# The method that does each strategy's work. It returns None or False if the strategy steps aside.
WORKING_METHODS = {
    TreeFilter: "relabel",
    Int16Rows: "relabel",
    NeighbourhoodBounds: "_update_bounds",
    GroupBounds: "_update_bounds",
    SparseProducts: "_move_centres",
    SmallData: "run_iterations",
}


@pytest.fixture
def watch(calls):
    """`watch(strategy)` is a list that gains each call of the method that does its work."""
    return lambda strategy: calls(strategy, WORKING_METHODS[strategy])


def count_served(attempts):
    """Return how many of a strategy's calls did the work, and did not step aside."""
    return sum(call[-1] is not None and call[-1] is not False for call in attempts)


def rows_for(name):
    """Return a case's rows and its number of clusters."""
    n, d, k, _ = CASES[name]
    X = topics(n, d) if name == "products" else blobs(n, d, 30, spread=1)[0]
    return X, k


def textbook(X, weights, centres, max_iter, tolerance):
    """Run Lloyd's algorithm in NumPy, and return the centres, labels, inertia and iterations."""
    X = X.toarray() if issparse(X) else X
    n_iter, shift = 0, np.inf
    while n_iter < max_iter and shift > tolerance:
        labels = cdist(X, centres, "sqeuclidean").argmin(axis=1)
        shares = np.eye(len(centres))[labels].T * weights
        means = shares @ X / shares.sum(axis=1, keepdims=True)
        shift = np.square(means - centres).sum()
        centres = means
        n_iter += 1
    squares = cdist(X, centres, "sqeuclidean")
    return centres, squares.argmin(axis=1), weights @ squares.min(axis=1), n_iter


def check_against_textbook(X, k, is_weighted):
    dense = X.toarray() if issparse(X) else X
    weights = np.random.default_rng(0).integers(4, size=len(dense)) / 3 if is_weighted else None
    counted = np.ones(len(dense)) if weights is None else weights
    start = dense[counted > 0][:k]
    model = KMeans(k, init=start, max_iter=15, tol=1e-3).fit(X, sample_weight=weights)
    tolerance = 1e-3 * dense[counted > 0].var(axis=0).mean()
    centres, labels, inertia, n_iter = textbook(X, counted, start, 15, tolerance)
    assert_array_equal(model.labels_, labels)
    assert_allclose(model.cluster_centers_, centres, 0, 1e-11)
    assert (model.inertia_, model.n_iter_) == (pytest.approx(inertia, 1e-11), n_iter)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_strategy_gives_the_textbooks_fit(name, is_weighted, watch):
    attempts = watch(CASES[name].strategy)
    check_against_textbook(*rows_for(name), is_weighted)
    assert count_served(attempts) >= 4


@pytest.mark.parametrize(("n", "d", "k"), SMALL_SHAPES)
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("order", "CF")
def test_small_data_gives_the_textbooks_fit(n, d, k, is_weighted, order, calls):
    steps = calls(lloyd, "lloyd_step")
    check_against_textbook(np.array(blobs(n, d, 8, spread=1)[0], order=order), k, is_weighted)
    assert not steps


def spoiled(X, kind):
    """Return a copy of the rows with some difficulty added."""
    X = X.copy()
    values = X.data if issparse(X) else X
    if kind == "ties":
        values[...] = (3 * values).round()
    elif kind == "outliers":
        values[::997] *= 1e6
    elif kind == "far":
        values += 1e4
    elif kind == "sorted" and not issparse(X):
        return X[np.argsort(X[:, 0])]
    return X


@pytest.fixture
def check_against_plain(watch, monkeypatch):
    """A function that fits with a strategy and without any, and compares the two fits."""

    def check(X, k, strategy, **arguments):
        def fit():
            return KMeans(k, **{"max_iter": 12, "random_state": 0} | arguments).fit(X)

        attempts = watch(strategy)
        model = fit()
        assert count_served(attempts)

        attempts.clear()
        monkeypatch.setattr(passes, "shortcuts_for", lambda *_: [])
        monkeypatch.setattr(plusplus, "potentials_for", lambda *_: Potentials)
        plain = fit()
        assert not attempts
        assert_same_fit(model, plain)

    return check


def assert_same_fit(model, plain):
    assert_array_equal(model.labels_, plain.labels_)
    assert model.n_iter_ == plain.n_iter_
    precision = 1000 * np.finfo(plain.cluster_centers_.dtype).eps
    assert_allclose(model.cluster_centers_, plain.cluster_centers_, precision, 1e-9)


@pytest.mark.parametrize("name", ["trees, 1 column", "trees, 3 columns", "16-bit rows", "products"])
@pytest.mark.parametrize("kind", ["ties", "outliers", "far", "sorted"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_hard_rows_get_the_plain_labels(name, kind, dtype, check_against_plain):
    X, k = rows_for(name)
    check_against_plain(spoiled(X, kind).astype(dtype), k, CASES[name].strategy)


@pytest.mark.parametrize(("n", "d", "k"), SMALL_SHAPES)
@pytest.mark.parametrize("kind", ["ties", "outliers", "far"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_hard_small_data_gets_the_plain_labels(n, d, k, kind, dtype, check_against_plain):
    check_against_plain(spoiled(blobs(n, d, 8)[0], kind).astype(dtype), k, SmallData)


@pytest.mark.parametrize("name", ["trees, 3 columns", "16-bit rows", "products"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("case", ["cosine", "empty clusters", "starts", "refine"])
def test_other_settings_get_the_plain_labels(name, dtype, case, check_against_plain):
    X, k = rows_for(name)
    start = X[:k].toarray() if issparse(X) else X[:k].copy()
    start[-2:] += 100
    arguments = {
        "cosine": {"metric": "cosine"},
        "empty clusters": {"init": start},
        "starts": {"n_init": 2},
        "refine": {"refine": True, "max_iter": 5},
    }
    check_against_plain(X.astype(dtype), k, CASES[name].strategy, **arguments[case])


@pytest.mark.parametrize("name", CASES)
def test_threads_change_no_bit(name, watch):
    X, k = rows_for(name)
    attempts = watch(CASES[name].strategy)
    one, three = (KMeans(k, max_iter=8, random_state=0, n_threads=n).fit(X) for n in (1, 3))
    assert count_served(attempts) >= 2
    assert_array_equal(one.cluster_centers_, three.cluster_centers_)
    assert one.inertia_ == three.inertia_


@pytest.mark.parametrize("name", ["trees, 1 column", "trees, 2 columns", "16-bit rows", "products"])
@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (np.inf, "inf"), (1e200, "over")])
def test_faults_are_reported(name, value, message):
    X, k = rows_for(name)
    start = X[:k].toarray() if issparse(X) else X[:k].copy()
    (X.data if issparse(X) else X.ravel())[-70] = value
    for model in KMeans(k, random_state=0), KMeans(k, init=start, tol=0):
        with pytest.raises(ValueError, match=message):
            model.fit(X)


def test_trees_step_aside_where_one_cell_has_most_centres(watch):
    X, _ = blobs(60_000, 4, 1)
    attempts = watch(TreeFilter)
    X[::10] += 1e9
    model = KMeans(60, init=X[:60], max_iter=10).fit(X)
    assert attempts[-1][-1] is False
    assert_array_equal(model.labels_, textbook(X, np.ones(len(X)), X[:60], 10, 1e13)[1])


def test_sixteen_bits_take_over_where_eight_leave_doubt(watch):
    X, _ = blobs(9000, 70, 30, spread=1)
    attempts = watch(Int16Rows)
    X[:, 0] += 100 * (np.arange(9000) % 2)
    check_against_textbook(X, 80, False)
    assert count_served(attempts) >= 2


def check_seeding_against_scikit_learn(X, k):
    weights = np.random.default_rng(0).integers(3, size=X.shape[0])
    arguments = {"sample_weight": weights, "random_state": 0}
    expected = cluster.kmeans_plusplus(X.toarray() if issparse(X) else X, k, **arguments)[1]
    assert_array_equal(kmeans_plusplus(X, k, **arguments)[1], expected)


@pytest.mark.parametrize(
    ("X", "k"), [(blobs(50_001, 2, 30)[0], 70), (blobs(40_000, 3, 30)[0].round(), 45)]
)
def test_seeding_by_trees_draws_scikit_learns_rows(X, k, calls):
    steps = calls(TreePotentials, "add_best")
    direct_passes = calls(Potentials, "_add_best_directly")
    check_seeding_against_scikit_learn(X, k)
    assert len(steps) == k - 1
    assert len(direct_passes) < k / 2


@pytest.mark.parametrize(
    ("X", "k", "strategy"),
    [(topics(1500, 9000), 13, SparsePotentials), (blobs(90_000, 1, 30)[0], 9, Potentials)],
)
def test_seeding_by_passes_draws_scikit_learns_rows(X, k, strategy, calls):
    direct_passes = calls(Potentials, "_add_best_directly")
    check_seeding_against_scikit_learn(X, k)
    assert [type(call[0]) for call in direct_passes] == [strategy] * k


def test_seeding_in_one_kernel_call_draws_scikit_learns_rows(calls):
    direct_passes = calls(Potentials, "_add_best_directly")
    check_seeding_against_scikit_learn(blobs(500, 7, 30)[0], 9)
    assert not direct_passes  # every other strategy starts with one


@pytest.mark.parametrize("seed", [0, 7, np.int64(2**32 - 1)])
def test_a_seed_gives_numpys_draws(seed):
    ours, theirs = generator_for(seed), np.random.RandomState(seed)
    assert_array_equal(ours.normal(size=999), theirs.normal(size=999))


def test_trees_take_the_memory_that_the_manual_states(watch):
    X = blobs(400_000, 2, 30)[0]
    model = KMeans(50, max_iter=5, n_threads=1, random_state=0)
    assert peak_bytes(lambda: model.fit(X)) < 1.2 * X.nbytes + 64 * len(X)
    attempts = watch(TreeFilter)  # only now, because watching keeps objects alive
    model.fit(X)
    assert count_served(attempts)
