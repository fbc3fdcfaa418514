"""Each way of skipping work runs on the shapes that it is for, and gives the textbook's answer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array, issparse
from scipy.spatial.distance import cdist
from sklearn import cluster
from subjects import blobs, peak_bytes

from fastbayes import KMeans, kmeans_plusplus
from fastbayes._estimator.arguments import generator_for
from fastbayes.cluster._exact import bounds as _bounds
from fastbayes.cluster._exact import int16_rows as _compact
from fastbayes.cluster._exact import kd_trees as _boxes
from fastbayes.cluster._exact import lloyd as _lloyd
from fastbayes.cluster._exact import passes as _passes
from fastbayes.cluster._exact import small_data as _held
from fastbayes.cluster._exact.sparse import SparseProducts
from fastbayes.cluster._seeding import plusplus as _seeding
from fastbayes.cluster._seeding.potentials import Potentials, SparsePotentials


def topics(n, d):
    """Sparse rows whose columns are as unevenly used as words are."""
    random = np.random.default_rng(0)
    ranks = (d ** random.random((n, 30))).astype(int)
    columns = np.where(ranks < 20, ranks, (ranks + 97 * random.integers(9, size=(n, 1))) % d)
    X = csr_array((random.random(30 * n), columns.ravel(), 30 * np.arange(n + 1)), (n, d))
    return X  # with columns out of order, and some stored twice


# The rows, the columns, k, and a method that only this way has.
WAYS = {
    "boxes, 1 column": (150_000, 1, 12, _boxes.Boxes, "relabel"),
    "boxes, 2 columns": (50_001, 2, 50, _boxes.Boxes, "relabel"),
    "boxes, 3 columns": (40_000, 3, 70, _boxes.Boxes, "relabel"),
    "boxes, 4 columns": (120_000, 4, 40, _boxes.Boxes, "relabel"),
    "compact rows": (110_003, 21, 7, _compact.CompactRows, "relabel"),
    "neighbourhoods": (30_000, 12, 90, _bounds.NeighbourhoodBounds, "_renew"),
    "groups": (8000, 70, 80, _bounds.GroupBounds, "_renew"),
    "products": (1500, 6000, 13, SparseProducts, "_advance"),
}
HELD = [(150, 4, 3), (301, 1, 5), (700, 9, 22), (1000, 40, 11), (90, 300, 6)]


def rows_for(name):
    n, d, k = WAYS[name][:3]
    return topics(n, d) if name == "products" else blobs(n, d, 30, spread=1)[0], k


def textbook(X, weights, centres, max_iter, tolerance):
    X = X.toarray() if issparse(X) else X
    n_iter, shift = 0, np.inf
    while n_iter < max_iter and shift > tolerance:
        shares = np.eye(len(centres))[cdist(X, centres, "sqeuclidean").argmin(axis=1)].T * weights
        centres, before = shares @ X / shares.sum(axis=1, keepdims=True), centres
        n_iter, shift = n_iter + 1, np.square(centres - before).sum()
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


@pytest.mark.parametrize("name", WAYS)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_way_gives_the_textbooks_fit(name, is_weighted, calls):
    served = calls(*WAYS[name][3:])
    check_against_textbook(*rows_for(name), is_weighted)
    assert sum(call[-1] not in (None, False) for call in served) >= 4


@pytest.mark.parametrize(("n", "d", "k"), HELD)
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("order", "CF")
def test_held_rows_give_the_textbooks_fit(n, d, k, is_weighted, order, calls):
    steps = calls(_lloyd, "lloyd_step")
    check_against_textbook(np.array(blobs(n, d, 8, spread=1)[0], order=order), k, is_weighted)
    assert not steps


def spoiled(X, kind):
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


def check_against_plain(X, k, monkeypatch, **arguments):
    def fit():
        return KMeans(k, **{"max_iter": 12, "random_state": 0} | arguments).fit(X)

    model = fit()
    monkeypatch.setattr(_passes, "shortcuts_for", lambda *_: [])
    monkeypatch.setattr(_seeding, "potentials_for", lambda *_: Potentials)
    plain = fit()
    assert_array_equal(model.labels_, plain.labels_)
    assert model.n_iter_ == plain.n_iter_
    precision = 1000 * np.finfo(plain.cluster_centers_.dtype).eps
    assert_allclose(model.cluster_centers_, plain.cluster_centers_, precision, 1e-9)


@pytest.mark.parametrize(
    "name", ["boxes, 1 column", "boxes, 3 columns", "compact rows", "products"]
)
@pytest.mark.parametrize("kind", ["ties", "outliers", "far", "sorted"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_hard_rows_get_the_plain_labels(name, kind, dtype, monkeypatch):
    X, k = rows_for(name)
    check_against_plain(spoiled(X, kind).astype(dtype), k, monkeypatch)


@pytest.mark.parametrize(("n", "d", "k"), HELD)
@pytest.mark.parametrize("kind", ["ties", "outliers", "far"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_hard_held_rows_get_the_plain_labels(n, d, k, kind, dtype, monkeypatch):
    check_against_plain(spoiled(blobs(n, d, 8)[0], kind).astype(dtype), k, monkeypatch)


@pytest.mark.parametrize("name", ["boxes, 3 columns", "compact rows", "products"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("case", ["cosine", "empty clusters", "starts", "refine"])
def test_other_settings_get_the_plain_labels(name, dtype, case, monkeypatch):
    X, k = rows_for(name)
    start = X[:k].toarray() if issparse(X) else X[:k].copy()
    start[-2:] += 100
    arguments = {
        "cosine": {"metric": "cosine"},
        "empty clusters": {"init": start},
        "starts": {"n_init": 2},
        "refine": {"refine": True, "max_iter": 5},
    }
    check_against_plain(X.astype(dtype), k, monkeypatch, **arguments[case])


@pytest.mark.parametrize("name", WAYS)
def test_threads_change_no_bit(name):
    X, k = rows_for(name)
    one, three = (KMeans(k, max_iter=8, random_state=0, n_threads=it).fit(X) for it in (1, 3))
    assert_array_equal(one.cluster_centers_, three.cluster_centers_)
    assert one.inertia_ == three.inertia_


@pytest.mark.parametrize(
    "name", ["boxes, 1 column", "boxes, 2 columns", "compact rows", "products"]
)
@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (np.inf, "inf"), (1e200, "over")])
def test_faults_are_reported(name, value, message):
    X, k = rows_for(name)
    start = X[:k].toarray() if issparse(X) else X[:k].copy()
    (X.data if issparse(X) else X.ravel())[-70] = value
    for model in KMeans(k, random_state=0), KMeans(k, init=start, tol=0):
        with pytest.raises(ValueError, match=message):
            model.fit(X)


def test_boxes_step_aside_where_one_cell_has_most_centres(calls):
    X, served = blobs(60_000, 4, 1)[0], calls(_boxes.Boxes, "relabel")
    X[::10] += 1e9
    model = KMeans(60, init=X[:60], max_iter=10).fit(X)
    assert not served[-1][-1]
    assert_array_equal(model.labels_, textbook(X, np.ones(len(X)), X[:60], 10, 1e13)[1])


def test_sixteen_bits_take_over_where_eight_leave_doubt(calls):
    X, served = blobs(9000, 70, 30, spread=1)[0], calls(_compact.CompactRows, "relabel")
    X[:, 0] += 100 * (np.arange(9000) % 2)
    check_against_textbook(X, 80, False)
    assert sum(call[-1] for call in served) >= 2


@pytest.mark.parametrize(
    ("X", "k", "owner", "method"),
    [
        (blobs(50_001, 2, 30)[0], 70, _boxes.BoxedPotentials, "choose"),
        (blobs(40_000, 3, 30)[0].round(), 45, _boxes.BoxedPotentials, "choose"),
        (topics(1500, 9000), 13, SparsePotentials, "_distances"),
        (blobs(90_000, 1, 30)[0], 9, Potentials, "_pass"),
        (blobs(500, 7, 30)[0], 9, _held, "_held_rows"),
    ],
)
def test_seeding_draws_scikit_learns_rows(X, k, owner, method, calls):
    weights, served = np.random.default_rng(0).integers(3, size=X.shape[0]), calls(owner, method)
    arguments = {"sample_weight": weights, "random_state": 0}
    expected = cluster.kmeans_plusplus(X.toarray() if issparse(X) else X, k, **arguments)[1]
    assert_array_equal(kmeans_plusplus(X, k, **arguments)[1], expected)
    assert served[-1][-1] is not None


@pytest.mark.parametrize("seed", [0, 7, np.int64(2**32 - 1)])
def test_a_seed_gives_numpys_draws(seed):
    ours, theirs = generator_for(seed), np.random.RandomState(seed)
    assert_array_equal(ours.normal(size=999), theirs.normal(size=999))


def test_boxes_take_the_memory_that_the_manual_states():
    X = blobs(400_000, 2, 30)[0]
    model = KMeans(50, max_iter=5, n_threads=1, random_state=0)
    assert peak_bytes(lambda: model.fit(X)) < 1.2 * X.nbytes + 64 * len(X)
