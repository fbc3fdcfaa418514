"""Exact k-means in one dimension, whose borders are also known as Jenks' natural breaks."""

from math import ceil, prod

import numpy as np
from numpy.typing import ArrayLike

from .._data.batches import in_memory
from .._data.containers import as_numbers
from .._data.weights import read_weights
from .._estimator.arguments import Count, check_arguments
from .._families.centroids import Centroids
from .._kernels.breaks import best_centres, label_values
from .._parallel import Source, for_each, thread_count
from .._types import Array, holds_numbers
from ._exact.lloyd import assign_rows
from ._exact.state import Clustering

# A thread takes problems with about so many values at a time, which is a few milliseconds of work.
_VALUES_PER_TASK = 2**15


def kmeans_1d(
    values: ArrayLike,
    k: Count,
    sample_weight: ArrayLike | None = None,
    *,
    n_threads: Count | None = None,
) -> tuple[Array, Array]:
    """Find the exact optimum of k-means along the last axis.

    Parameters
    ----------
    values : array-like of shape (..., n_values)
        The numbers to cluster, in any order. Each index of the other axes is a problem of its own.
    k : int
        The number of clusters, at most `n_values`.
    sample_weight : array-like, default=None
        The weight of each value. It broadcasts to the shape of `values`.
    n_threads : int, default=None
        The threads that share the problems. By default, every core that the process may use, up
        to `FASTBAYES_NUM_THREADS`.

    Returns
    -------
    centers : ndarray of shape (..., k)
        The centres in rising order, as float32 for float32 values and otherwise as float64. If a
        problem has fewer than k distinct values, its highest centre is repeated.
    labels : ndarray of shape (..., n_values)
        The index of each value's nearest centre, as int32.

    References
    ----------
    Grønlund, A., Larsen, K. G., Mathiasen, A., Nielsen, J. S., Schneider, S. and Song, M. (2017).
    Fast exact k-means, k-medians and Bregman divergence clustering in 1D. arXiv:1701.07204.

    Examples
    --------
    >>> from fastbayes import kmeans_1d
    >>> centers, labels = kmeans_1d([9, 1, 3, 20, 11], 3)
    >>> centers.tolist(), labels.tolist()
    ([2.0, 10.0, 20.0], [1, 0, 0, 2, 1])
    """
    check_arguments(kmeans_1d, locals())
    values, _, sample_weight = in_memory(values, None, sample_weight)
    numbers = as_numbers(values)
    _check_values(numbers, k)
    *problems, size = numbers.shape
    n_problems = prod(problems)
    rows = numbers.reshape(n_problems, size)
    weights = _read_weights(sample_weight, numbers.shape)
    centres = np.empty((n_problems, k), np.float32 if rows.dtype.char == "f" else np.float64)
    labels = np.empty(rows.shape, np.int32)

    def solve(task: slice) -> None:
        block = np.require(rows[task], np.float64, ["C", "A"])
        exact = _centres_of(block, None if weights is None else weights[task], k)
        centres[task] = exact
        label_values(block, _borders_between(exact), labels[task])

    length = ceil(_VALUES_PER_TASK / size)
    tasks = [slice(start, start + length) for start in range(0, n_problems, length)]
    for_each(solve, tasks, thread_count(n_threads))
    return centres.reshape(*problems, k), labels.reshape(numbers.shape)


def best_clustering(source: Source, k: int, dtype: np.dtype[np.generic]) -> Clustering:
    """Return the exact optimum for rows of one column, with centres of the given dtype."""
    rows = source.pick(np.arange(source.n_weighted_rows))
    values = np.require(rows.take(np.arange(rows.n_rows)).T, np.float64, ["C", "A"])
    if not np.isfinite(values).all():
        assign_rows(rows, Centroids(np.zeros((1, 1))))  # which raises the error of any other fit
    centres = _centres_of(values, None if rows.weights is None else rows.weights[None], k)
    return assign_rows(source, Centroids(centres.reshape(k, 1).astype(dtype)), n_iter=1)


def _check_values(numbers: Array, k: int) -> None:
    """Raise an error unless there are at least k numbers along the last axis."""
    if not holds_numbers(numbers.dtype):
        raise ValueError(f"values must hold real numbers, but has dtype {numbers.dtype}.")
    if not numbers.ndim:
        raise ValueError("values must be a sequence or an array, not a single number.")
    if numbers.shape[-1] < k:
        is_column = numbers.ndim == 2 and numbers.shape[1] == 1
        hint = " To cluster this one column, pass it with 1 dimension." if is_column else ""
        raise ValueError(f"values has {numbers.shape[-1]} along its last axis, under k={k}.{hint}")


def _read_weights(sample_weight: ArrayLike | None, shape: tuple[int, ...]) -> Array | None:
    """Return checked weights in the shape (n_problems, n_values), or None if there are none."""
    if sample_weight is None:
        return None
    given = as_numbers(sample_weight)
    try:
        np.broadcast_to(given, shape)
    except ValueError:
        message = f"sample_weight has shape {given.shape}, but values has shape {shape}."
        raise ValueError(message) from None
    weights = read_weights(given.ravel(), given.size)
    assert weights is not None
    return np.broadcast_to(weights.reshape(given.shape), shape).reshape(-1, shape[-1])


def _centres_of(values: Array, weights: Array | None, k: int) -> Array:
    """Return the k best centres for each row of float64 values."""
    if weights is None:
        values = np.sort(values)
    else:
        order = np.argsort(values)
        values = np.take_along_axis(values, order, axis=1)
        weights = np.take_along_axis(weights, order, axis=1)
        weights /= np.maximum(weights.max(axis=1, keepdims=True), np.finfo(float).tiny)
    if not np.isfinite(values[:, [0, -1]]).all():  # NaN is sorted last
        raise ValueError("values contains NaN, infinity or missing values. Drop them first.")
    centres = np.empty((len(values), k))
    best_centres(values, weights, centres)
    return centres


def _borders_between(centres: Array) -> Array:
    """Return the highest value that belongs to each of some rows of sorted centres."""
    lower, upper = centres[:, :-1], centres[:, 1:]
    midpoints = lower / 2 + upper / 2
    borders = np.full(centres.shape, np.inf)
    # A midpoint can round up to the next centre, and a repeated centre gets no values.
    borders[:, :-1] = np.where(midpoints < upper, midpoints, lower)
    borders[centres == centres[:, -1:]] = np.inf
    return borders
