"""The silhouette (Rousseeuw, 1987): how much nearer a row is to its own cluster than to others.

For the Euclidean metric, each distance between two rows is computed once and serves both, and
clusters that cannot be a row's nearest other one are skipped. For the cosine metric, the mean
distance to a cluster follows from its mean and variance, so no pair of rows is compared at all.
"""

from dataclasses import replace
from math import ceil, sqrt
from typing import Literal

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
from .._types import Array, Data, Rows, is_dask
from ._cosine import unit_rows, zero_rows
from ._exact.sums import ClusterSums
from ._survey import kernels_for, with_repeats_noted

Metric = Literal["euclidean", "l2", "cosine"]

# These arguments of scikit-learn's change no value, so they are accepted and ignored.
_IGNORED_ARGUMENTS = {"n_jobs", "working_memory"}
# The cluster means that are held at a time have about so many cells, which take 64 MB.
_MAX_MEAN_CELLS = 2**23
# With fewer rows than about this for each cluster, the bounds would not repay. A heuristic.
_MIN_ROWS_FOR_BOUNDS = 150


def silhouette_score(
    X: Data,
    labels: ArrayLike,
    *,
    metric: Metric = "euclidean",
    sample_size: Count | None = None,
    random_state: Seed = None,
    n_threads: Count | None = None,
    **kwds: object,
) -> float:
    """Return the mean of the rows' silhouettes, as `silhouette_samples` defines them.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows.
    labels : array-like of shape (n_samples,)
        Each row's cluster. There must be from 2 to n_samples - 1 distinct labels.
    metric : {"euclidean", "l2", "cosine"}, default="euclidean"
        The time goes with the square of the rows for "euclidean", or "l2", and with rows times
        clusters for "cosine".
    sample_size : int, default=None
        If given, only so many random rows are compared, and only with one another.
    random_state : int or RandomState, default=None
        The seed of that sample, which is the one that scikit-learn draws.
    n_threads : int, default=None
        By default, every core that the process may use, up to `FASTBAYES_NUM_THREADS`.
    **kwds : dict
        scikit-learn's `n_jobs` and `working_memory` are taken, and have no effect.

    Returns
    -------
    score : float
        A number from -1 to 1. Higher is better.

    References
    ----------
    Rousseeuw, P. J. (1987). Silhouettes: a graphical aid to the interpretation and validation of
    cluster analysis. Journal of Computational and Applied Mathematics, 20.

    Examples
    --------
    The outer rows have a silhouette of 4 / 5, and the inner ones of 3 / 4.

    >>> from fastbayes import silhouette_score
    >>> round(silhouette_score([[0], [2], [9], [11]], [0, 0, 1, 1]), 3)
    0.775
    """
    check_arguments(silhouette_score, locals())
    source = _read_labelled_rows("silhouette_score", X, labels, n_threads, kwds)
    if sample_size is not None:
        shuffled = generator_for(random_state).permutation(source.n_rows)
        source = source.subset(shuffled[:sample_size])
    return float(_silhouettes(source, metric).mean())


def silhouette_samples(
    X: Data,
    labels: ArrayLike,
    *,
    metric: Metric = "euclidean",
    n_threads: Count | None = None,
    **kwds: object,
) -> Array:
    """Return each row's silhouette, which is (b - a) / max(a, b).

    Here a is the row's mean distance to the other rows of its cluster, and b is the least of its
    mean distances to the rows of another cluster.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows.
    labels : array-like of shape (n_samples,)
        Each row's cluster. There must be from 2 to n_samples - 1 distinct labels.
    metric : {"euclidean", "l2", "cosine"}, default="euclidean"
        The time goes with the square of the rows for "euclidean", or "l2", and with rows times
        clusters for "cosine".
    n_threads : int, default=None
        By default, every core that the process may use, up to `FASTBAYES_NUM_THREADS`.
    **kwds : dict
        scikit-learn's `n_jobs` and `working_memory` are taken, and have no effect.

    Returns
    -------
    silhouettes : ndarray of shape (n_samples,)
        Numbers from -1 to 1, with 0 for a row that is alone in its cluster.

    References
    ----------
    Rousseeuw, P. J. (1987). Silhouettes: a graphical aid to the interpretation and validation of
    cluster analysis. Journal of Computational and Applied Mathematics, 20.

    Examples
    --------
    The first row has a = 2 and b = (9 + 11) / 2 = 10.

    >>> from fastbayes import silhouette_samples
    >>> silhouette_samples([[0], [2], [9], [11]], [0, 0, 1, 1]).round(3).tolist()
    [0.8, 0.75, 0.75, 0.8]
    """
    check_arguments(silhouette_samples, locals())
    source = _read_labelled_rows("silhouette_samples", X, labels, n_threads, kwds)
    return _silhouettes(source, metric).astype(float_dtype(source.X))


def _read_labelled_rows(
    name: str, X: Data, labels: ArrayLike | None, n_threads: int | None, kwds: dict[str, object]
) -> Block:
    """Check the input of the function called `name`, and return its rows with numbered labels."""
    if unknown := sorted(kwds.keys() - _IGNORED_ARGUMENTS):
        raise TypeError(f"{name}() got an unexpected keyword argument {unknown[0]!r}.")
    if is_dask(X):
        raise TypeError(f"{name} compares rows in memory. Compute a sample of the Dask collection.")
    rows, _ = read_new_rows(X, name, takes_sparse=True)
    if labels is None:
        raise ValueError(f"{name} needs a label for each row, but labels is None.")
    _, codes = read_labels(labels, rows.shape[0])
    return Block(rows, labels=codes, n_threads=n_threads)


def _silhouettes(source: Block, metric: str) -> Array:
    """Return the silhouette of each labelled row, in float64."""
    assert source.labels is not None
    # A sample may lack some labels, so those that are present are numbered afresh.
    counts = np.bincount(source.labels)
    renumbered = np.cumsum(counts > 0, dtype=np.int32) - 1
    labels = renumbered[source.labels]
    sizes = counts[counts > 0]
    if not 1 < len(sizes) < source.n_rows:
        raise ValueError(
            f"Number of labels is {len(sizes)}. A silhouette needs from 2 to n_samples - 1."
        )
    measure = _cosine_distances if metric == "cosine" else _euclidean_distances
    own_sums, other_means = measure(source, labels, sizes)
    if not np.isfinite(own_sums.sum() + other_means.sum()):
        raise TooLargeError
    own_means = ratio(own_sums, sizes[labels] - 1)
    has_company = sizes[labels] > 1  # for a lone row, a divisor of 0 makes the ratio 0
    return ratio(other_means - own_means, np.maximum(own_means, other_means) * has_company)


def _euclidean_distances(source: Block, labels: Array, sizes: Array) -> Array:
    """Return each row's summed distance to its own cluster, and least mean distance to another.

    The result has the shape (2, n_rows). The rows are sorted by cluster and cut into spans, and
    spans i and j are compared in wave i + j. So each span meets the others in order, and is in at
    most one pair of a wave, which lets threads share a wave without changing a bit.
    """
    X = source.X if source.is_sparse else np.require(source.X[:], float_dtype(source.X), ["C"])
    source = with_repeats_noted(replace(source, X=X))
    n = source.n_rows
    rivals = _rival_clusters(source, labels, sizes)
    order = np.lexsort((rivals, labels))  # so that a tile's rows have few rivals between them
    kernel = kernels_for(source).Silhouettes(source.X, order, labels[order], rivals[order])

    length = _span_length(source)
    n_threads = thread_count(source.n_threads)
    for wave in range(0, 2 * n, length):  # the sum of the two spans' first rows
        firsts = range(0, wave // 2 + 1, length)
        pairs = [(first, wave - first) for first in firsts if wave - first < n]
        for_each(lambda pair: kernel.meet(pair[0], pair[1], length), pairs, n_threads)
    distances = np.empty((2, n))
    distances[:, order] = kernel.totals()
    return distances


def _span_length(source: Block) -> int:
    """Return the rows in a span: a twelfth of all, unless a pair would be too brief or too long."""
    n = source.n_rows
    distance_cost = 0.5 + source.size / n / (20 if source.is_sparse else 60)
    shortest = sqrt(EXACT_BLOCK_COST / 8 / distance_cost)
    longest = sqrt(4 * LONGEST_BLOCK_COST / distance_cost)
    length = min(max(n / 12, shortest), longest)
    return ceil(length / BLOCK_MULTIPLE) * BLOCK_MULTIPLE


@np.errstate(all="ignore")
def _rival_clusters(rows: Block, labels: Array, sizes: Array) -> Array:
    """Return 64 bits for each row, which mark the clusters that may be its nearest other one.

    By Jensen's inequality, the mean distance to a cluster with mean m and variance v is between
    ‖x - m‖ and √(‖x - m‖² + v). So a cluster is ruled out if its lower bound exceeds another's
    upper bound. Where the bounds are not used, all bits are set.
    """
    k = len(sizes)
    rivals = np.full(rows.n_rows, 2**64 - 1, np.uint64)
    if rows.is_sparse or not 2 < k <= 64 or rows.n_rows < _MIN_ROWS_FOR_BOUNDS * (k + 8):
        return rivals
    means, variances = _means_and_variances(rows, labels, sizes)
    slack = 1e-6 * np.linalg.norm(means.centres, axis=1).max()  # for the means' rounding
    bits = np.uint64(1) << np.arange(k, dtype=np.uint64)

    @np.errstate(all="ignore")
    def mark_block(X: Rows, labels: Array, rivals: Array) -> None:
        lower = means.distances(X, 1)
        lower[np.arange(len(labels)), labels] = np.inf
        least_upper = np.sqrt((lower**2 + variances).min(axis=1, keepdims=True))
        is_ruled_out = lower > least_upper * (1 + 1e-6) + slack
        rivals[:] = ~(is_ruled_out @ bits)

    rows.fill(mark_block, labels, rivals, cost=means.cost(rows.X) + 5 * k)
    return rivals


def _cosine_distances(source: Block, labels: Array, sizes: Array) -> Array:
    """Return what `_euclidean_distances` does, for the distance 1 - cosine.

    On unit rows, the mean of 1 - x·y over a cluster with mean m and variance v is
    (‖x - m‖² + v) / 2, which does not cancel. A row of zeros is at distance 1 from all others,
    but the formula counts only 1 / 2 for each side of length 1. So each zero row adds 1 / 2.
    """
    X = unit_rows(source.X, source.n_threads)
    is_zero = zero_rows(X, source.n_threads).astype(np.float64)
    rows = Block(X, n_threads=source.n_threads)
    distances = np.full((2, len(labels)), np.inf)
    n_at_once = ceil(_MAX_MEAN_CELLS / source.n_columns)
    for first in range(0, len(sizes), n_at_once):
        stop = first + n_at_once
        codes = np.where((labels >= first) & (labels < stop), labels - first, -1).astype(np.int32)
        _compare_with_clusters(rows, codes, sizes[first:stop], is_zero, distances)
    return distances


def _compare_with_clusters(
    rows: Block, labels: Array, sizes: Array, is_zero: Array, distances: Array
) -> None:
    """Update all rows' cosine `distances` from some clusters. Rows of others have the label -1."""
    k = len(sizes)
    means, variances = _means_and_variances(rows, labels, sizes)
    variances += np.bincount(labels + 1, is_zero, k + 1)[1:] / sizes

    def compare_block(
        X: Rows, labels: Array, is_zero: Array, own_sums: Array, other_means: Array
    ) -> None:
        doubled = np.square(means.distances(X, 1))  # will be twice the mean distance to each
        doubled += variances
        (members,) = (labels >= 0).nonzero()
        own_labels = labels[members]
        own_means = (doubled[members, own_labels] + is_zero[members]) / 2
        # A row of zeros is at distance 0 from itself, and not 1.
        own_sums[members] = own_means * sizes[own_labels] - is_zero[members]
        doubled[members, own_labels] = np.inf
        np.minimum(other_means, (doubled.min(axis=1) + is_zero) / 2, out=other_means)

    own_sums, other_means = distances
    cost = means.cost(rows.X) + 2 * k
    rows.fill(compare_block, labels, is_zero, own_sums, other_means, cost=cost)


def _means_and_variances(rows: Block, labels: Array, sizes: Array) -> tuple[Centroids, Array]:
    """Return each cluster's mean, and its rows' mean squared distance from that mean.

    Rows with the label -1 are left out.
    """
    k, d = len(sizes), rows.n_columns
    cost = 2 * row_cost(rows.X, 1)
    sums = rows.map_reduce(ClusterSums.of_rows, k, cost=cost, result_size=k * d, beside=[labels])
    means = Centroids(sums.values[:, :d] / sizes[:, None])
    means.prepare(rows.X)

    def sum_squares(block: Block, labels: Array) -> Array:
        errors = means.squared_errors(block.X, labels.clip(0))
        return np.bincount(labels + 1, errors, k + 1)[1:]

    return means, rows.map_reduce(sum_squares, cost=cost, beside=[labels]) / sizes
