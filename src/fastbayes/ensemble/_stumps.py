"""The default weak learner: one threshold on one column."""

from itertools import pairwise
from math import inf
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._data.chunked import ConvertedRows
from .._data.sparse import SparseRows
from .._families.distribution import Distribution
from .._families.model import Model
from .._kernels import Density, Kernels, float64
from .._parallel import for_each, thread_count
from .._record import FINITE, saved
from .._types import Array, Rows

_VALUES_IN_A_BLOCK = 100_000  # a heuristic: enough work to repay handing it to another thread


class Stump(NamedTuple):
    """A rule that labels a row by one threshold on one column.

    A row gets the label `left` if its value of the feature is at most the threshold, or is missing
    while `gaps_go_left` is true. Any other row gets `right`.
    """

    feature: int
    threshold: float
    gaps_go_left: bool
    left: Any
    right: Any

    def goes_left(self, values: Array) -> Array:
        """Mark the values that get the left label."""
        return ~(values > self.threshold) if self.gaps_go_left else values <= self.threshold

    def predict(self, X: ArrayLike) -> Array:
        """Return the label of each row of an array."""
        values = np.asarray(np.asarray(X)[:, self.feature], np.float64)
        return np.where(self.goes_left(values), self.left, self.right)


class Stumps(Distribution):
    """All of an ensemble's stumps. In place of a log-density, they give each class its votes."""

    shape: tuple[int, int] = saved("shape", "kd")
    columns: Array = saved("columns", "s", "i")
    thresholds: Array = saved("thresholds", "s")
    gaps_go_left: Array = saved("gaps_go_left", "s", "b")
    votes: Array = saved("votes", "s2", "i")  # the class on the left and on the right
    weights: Array = saved("weights", "s", within=FINITE)

    @staticmethod
    def model(stumps: list[Stump], weights: Array, k: int, d: int) -> "Model[Stumps]":
        """Pack stumps and their weights into a model of k classes and d columns."""
        columns, thresholds, missing_go_left, *votes = map(np.array, zip(*stumps, strict=True))
        family = Stumps(
            (k, d), columns, thresholds, missing_go_left, np.column_stack(votes), weights
        )
        return Model(family, np.ones(k), add_prior=False)

    def each(self, classes: Array) -> list[Stump]:
        """Unpack the stumps, with their votes as labels."""
        parts = self.columns, self.thresholds, self.gaps_go_left, *classes[self.votes.T]
        return [Stump(*stump) for stump in zip(*(part.tolist() for part in parts), strict=True)]

    def densities(self, kernels: Kernels, sparse: bool) -> list[Density]:
        parts = self.columns, self.thresholds, self.gaps_go_left, self.votes, self.weights
        return [kernels.StumpVotes(self.shape, *parts)]


def used_columns(model: Model[Stumps], X: Rows) -> tuple[Model[Stumps], Rows]:
    """Make dense just the columns of sparse rows that the stumps use, and renumber the stumps."""
    if not isinstance(X, SparseRows):
        return model, X
    if np.isinf(X.data).any():
        raise ValueError("Input X contains infinity.")
    stumps, k = model.family, len(model.prior)
    used, columns = np.unique(stumps.columns, return_inverse=True)
    dense: Any = ConvertedRows.over(X.to_scipy()[:, used], lambda rows: rows.toarray())
    parts = stumps.thresholds, stumps.gaps_go_left, stumps.votes, stumps.weights
    return Model(Stumps((k, len(used)), columns, *parts), model.prior, add_prior=False), dense


class StumpFinder:
    """Finds the best stump in one pass over the nonzero values, which it sorts once."""

    def __init__(self, X: Rows, labels: Array, k: int, n_threads: int | None) -> None:
        self.labels, self.k, self.n_threads = labels, k, thread_count(n_threads)
        if len(labels) >= 2**31:
            raise ValueError("AdaBoostClassifier takes fewer than 2**31 rows.")
        self.values, self.rows, self.starts = (
            _sorted_sparse(X) if isinstance(X, SparseRows) else _sorted_dense(X, self.n_threads)
        )
        if np.isinf(self.values).any():
            raise ValueError("Input X contains infinity.")
        self.search = float64.SortedColumns(self.values, self.rows, self.starts, labels, k)
        edges = np.searchsorted(self.starts, np.arange(0, len(self.rows), _VALUES_IN_A_BLOCK))
        self.blocks = list(pairwise(np.unique([0, *edges, X.shape[1]]).tolist()))

    def best(self, weights: Array) -> tuple[Stump, Array]:
        """Return the stump with the least Gini impurity, and its label for each row."""
        totals = np.bincount(self.labels, weights, self.k)
        search = self.search.best_splits
        parts = for_each(lambda ends: search(weights, totals, *ends), self.blocks, self.n_threads)
        splits = np.concatenate(parts)
        column = int(np.argmax(splits[:, 0] >= splits[:, 0].max() * (1 - 1e-13)))  # ties: the first
        purity, threshold, gaps_go_left = splits[column].tolist()
        if not purity or np.count_nonzero(totals) == 1:
            label = int(totals.argmax())
            return Stump(0, inf, True, label, label), np.full(len(weights), label)
        stump = Stump(column, threshold, bool(gaps_go_left), 0, 0)
        stored = slice(*self.starts[column : column + 2])
        sides = np.full(len(weights), int(threshold < 0))
        sides[self.rows[stored]] = ~stump.goes_left(self.values[stored])
        by_side = np.bincount(sides * self.k + self.labels, weights, 2 * self.k).reshape(2, -1)
        votes = by_side.argmax(axis=1)
        return stump._replace(left=int(votes[0]), right=int(votes[1])), votes[sides]


def _sorted_dense(X: Rows, n_threads: int) -> tuple[Array, Array, Array]:
    """Return each column's sorted nonzero values, their rows, and where each column starts."""
    array = np.asarray(X[:])

    def sort(column: int) -> tuple[Array, Array]:
        values = array[:, column].astype(np.float64)
        (rows,) = (values != 0).nonzero()
        rows = rows[np.argsort(values[rows])]
        return values[rows], rows.astype(np.int32)

    columns = for_each(sort, range(X.shape[1]), n_threads if len(array) > 5000 else 1)
    starts = np.cumsum([0, *(len(rows) for _, rows in columns)])
    values, rows = np.empty(starts[-1]), np.empty(starts[-1], np.int32)
    for start, stop in reversed(list(pairwise(starts))):  # each column is freed once it is copied
        values[start:stop], rows[start:stop] = columns.pop()
    return values, rows, starts


def _sorted_sparse(X: SparseRows) -> tuple[Array, Array, Array]:
    """Return what `_sorted_dense` does, for sparse rows."""
    matrix = X.canonical().to_scipy().tocsc().astype(np.float64)
    matrix.eliminate_zeros()
    order = np.lexsort([matrix.data, np.repeat(np.arange(X.shape[1]), np.diff(matrix.indptr))])
    rows = matrix.indices[order].astype(np.int32)
    return matrix.data[order], rows, matrix.indptr.astype(np.int64)
