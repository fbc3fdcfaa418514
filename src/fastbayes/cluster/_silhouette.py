"""The silhouette (Rousseeuw, 1987): how much nearer a row is to its own cluster than to others."""

from dataclasses import replace
from math import ceil, sqrt
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .._data.arrays import float_dtype, read_new_rows
from .._data.labels import read_labels
from .._estimator.arguments import Count, Seed, check_arguments, generator_for
from .._families.centroids import Centroids
from .._families.moments import ratio
from .._feedback import TooLargeError
from .._parallel import Block, for_each, row_cost, thread_count
from .._parallel.costs import BLOCK_MULTIPLE, EXACT_BLOCK_COST, LONGEST_BLOCK_COST
from .._types import Array, Rows, is_dask
from ._cosine import unit_rows, zero_rows
from ._exact.sums import Sums
from ._survey import kernels_for, with_repeats_noted

Metric = Literal["euclidean", "l2", "cosine"]

_TUNING = {"n_jobs", "working_memory"}  # scikit-learn's, which change no value
_TABLE_CELLS = 2**23  # in the cluster means that are held at a time
_BOUNDED_ROWS = 150  # for each cluster. Fewer would not repay the bounds.


def silhouette_score(
    X: Any,
    labels: ArrayLike,
    *,
    metric: Metric = "euclidean",
    sample_size: Count | None = None,
    random_state: Seed = None,
    n_threads: Count | None = None,
    **kwds: Any,
) -> float:
    """The mean of `silhouette_samples`, which has the other arguments. Higher is better.

    Parameters
    ----------
    sample_size : int, default=None
        If given, only so many random rows are compared, and only with one another.
    random_state : int or RandomState, default=None
        For that sample, which is the one that scikit-learn draws.
    """
    check_arguments(silhouette_score, locals())
    source = _read("silhouette_score", X, labels, n_threads, kwds)
    if sample_size is not None:
        source = source.subset(generator_for(random_state).permutation(source.n_rows)[:sample_size])
    return float(_silhouettes(source, metric).mean())


def silhouette_samples(
    X: Any,
    labels: ArrayLike,
    *,
    metric: Metric = "euclidean",
    n_threads: Count | None = None,
    **kwds: Any,
) -> Array:
    """(b - a) / max(a, b) for each row, from -1 to 1, or 0 for a row that is alone.

    a is its mean distance to the other rows of its cluster, and b the least of its mean
    distances to another cluster's.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    labels : array-like of shape (n_samples,)
        From 2 to n_samples - 1 distinct ones.
    metric : {"euclidean", "cosine"}, default="euclidean"
        The time goes with the square of the rows for "euclidean", or "l2", and with rows times
        clusters for "cosine".
    n_threads : int, default=None
        By default, every core that the process may use, up to `FASTBAYES_NUM_THREADS`.
    **kwds
        scikit-learn's `n_jobs` and `working_memory` are taken, and have no effect.
    """
    check_arguments(silhouette_samples, locals())
    source = _read("silhouette_samples", X, labels, n_threads, kwds)
    return _silhouettes(source, metric).astype(float_dtype(source.X))


def _read(name: str, X: Any, labels: Any, n_threads: int | None, kwds: dict[str, Any]) -> Block:
    if unknown := sorted(kwds.keys() - _TUNING):
        raise TypeError(f"{name}() got an unexpected keyword argument {unknown[0]!r}.")
    if is_dask(X):
        raise TypeError(f"{name} compares rows in memory. Compute a sample of the Dask collection.")
    rows, _ = read_new_rows(X, name, takes_sparse=True)
    if labels is None:
        raise ValueError(f"{name} needs a label for each row, but labels is None.")
    return Block(rows, None, read_labels(labels, rows.shape[0])[1], n_threads)


def _silhouettes(source: Block, metric: str) -> Array:
    assert source.labels is not None
    sizes, n = np.bincount(source.labels), source.n_rows
    labels, sizes = (np.cumsum(sizes > 0, dtype=np.int32) - 1)[source.labels], sizes[sizes > 0]
    if not 1 < len(sizes) < n:
        raise ValueError(
            f"Number of labels is {len(sizes)}. A silhouette needs from 2 to n_samples - 1."
        )
    distances = _cosine_distances if metric == "cosine" else _euclidean_distances
    own, other = distances(source, labels, sizes)
    if not np.isfinite(own.sum() + other.sum()):
        raise TooLargeError
    own = ratio(own, sizes[labels] - 1)
    return ratio(other - own, np.maximum(own, other) * (sizes[labels] > 1))


def _euclidean_distances(source: Block, labels: Array, sizes: Array) -> Array:
    """Each row's summed distance to its own cluster, and its least mean distance to another.

    Runs i and j meet in wave i + j. So each meets the others in order, and is in at most one
    meeting of a wave.
    """
    X = source.X if source.is_sparse else np.require(source.X[:], float_dtype(source.X), ["C"])
    source = with_repeats_noted(replace(source, X=X))
    n, n_threads = source.n_rows, thread_count(source.n_threads)
    rivals = _rivals(source, labels, sizes)
    order = np.lexsort((rivals, labels))  # so that a tile's rows have few rivals between them
    silhouettes = kernels_for(source).Silhouettes(source.X, order, labels[order], rivals[order])
    pair_cost = 0.5 + X.size / n / (20 if source.is_sparse else 60)
    longest = sqrt(4 * LONGEST_BLOCK_COST / pair_cost)
    length = min(max(n / 12, sqrt(EXACT_BLOCK_COST / 8 / pair_cost)), longest)
    length = ceil(length / BLOCK_MULTIPLE) * BLOCK_MULTIPLE
    for wave in range(0, 2 * n, length):
        starts = [(at, wave - at) for at in range(0, wave // 2 + 1, length) if wave - at < n]
        for_each(lambda pair: silhouettes.meet(*pair, length), starts, n_threads)
    totals = np.empty((2, n))
    totals[:, order] = silhouettes.totals()
    return totals


@np.errstate(all="ignore")
def _rivals(rows: Block, labels: Array, sizes: Array) -> Array:
    """For each row, a bit for each cluster that may be the nearest other one.

    By Jensen's inequality, the mean distance to a cluster with mean m and variance v is between
    ‖x - m‖ and √(‖x - m‖² + v).
    """
    k, rivals = len(sizes), np.full(rows.n_rows, 2**64 - 1, np.uint64)
    if rows.is_sparse or not 2 < k <= 64 or rows.n_rows < _BOUNDED_ROWS * (k + 8):
        return rivals
    means, variances = _means_and_variances(rows, labels, sizes)
    slack = 1e-6 * np.linalg.norm(means.centres, axis=1).max()  # for the means' rounding
    bits = np.uint64(1) << np.arange(k, dtype=np.uint64)

    @np.errstate(all="ignore")
    def mark(X: Rows, labels: Array, rivals: Array) -> None:
        lower = means.distances(X, 1)
        lower[np.arange(len(labels)), labels] = np.inf
        reach = np.sqrt((lower**2 + variances).min(axis=1, keepdims=True)) * (1 + 1e-6) + slack
        rivals[:] = ~((lower > reach) @ bits)

    rows.fill(mark, labels, rivals, cost=means.cost(rows.X) + 5 * k)
    return rivals


def _cosine_distances(source: Block, labels: Array, sizes: Array) -> Array:
    """The same from each cluster's mean m and variance v, on unit rows.

    The mean of 1 - x·y over a cluster is (‖x - m‖² + v) / 2, which does not cancel. A row of
    zeros is at distance 1 from all others, and so adds 1 / 2 on its side.
    """
    X = unit_rows(source.X, source.n_threads)
    zeros = zero_rows(X, source.n_threads).astype(np.float64)
    rows, totals = Block(X, n_threads=source.n_threads), np.full((2, len(labels)), np.inf)
    count = ceil(_TABLE_CELLS / source.n_columns)
    for first in range(0, len(sizes), count):
        codes = np.where((labels >= first) & (labels < first + count), labels - first, -1)
        _meet_clusters(rows, codes.astype(np.int32), sizes[first : first + count], zeros, totals)
    return totals


def _means_and_variances(rows: Block, labels: Array, sizes: Array) -> tuple[Centroids, Array]:
    """Of the clusters that the labels name. The rows of other clusters have -1."""
    k, d, cost = len(sizes), rows.n_columns, 2 * row_cost(rows.X, 1)
    none = np.full_like(labels, -1)
    sums = rows.map_reduce(Sums.of, k, cost=cost, result_size=k * d, beside=[labels, none])
    means = Centroids(sums.values[:, :d] / sizes[:, None])
    means.prepare(rows.X)

    def scatter(block: Block, labels: Array) -> Array:
        return np.bincount(labels + 1, means.squared_errors(block.X, labels.clip(0)), k + 1)[1:]

    return means, rows.map_reduce(scatter, cost=cost, beside=[labels]) / sizes


def _meet_clusters(rows: Block, labels: Array, sizes: Array, zeros: Array, totals: Array) -> None:
    k, (means, variances) = len(sizes), _means_and_variances(rows, labels, sizes)
    variances += np.bincount(labels + 1, zeros, k + 1)[1:] / sizes

    def meet(X: Rows, labels: Array, zeros: Array, own: Array, other: Array) -> None:
        doubled = np.square(means.distances(X, 1))
        doubled += variances
        (inside,) = (labels >= 0).nonzero()
        cells = inside, labels[inside]
        # A row of zeros is at distance 0 from itself, and not 1.
        own[inside] = (doubled[cells] + zeros[inside]) / 2 * sizes[cells[1]] - zeros[inside]
        doubled[cells] = np.inf
        np.minimum(other, (doubled.min(axis=1) + zeros) / 2, out=other)

    rows.fill(meet, labels, zeros, *totals, cost=means.cost(rows.X) + 2 * k)
