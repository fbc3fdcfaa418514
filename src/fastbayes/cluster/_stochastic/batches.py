"""Draw mini-batches, and sum what a batch says about the centres."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from math import ceil
from typing import NamedTuple, cast

import numpy as np

from ..._data.views import ListedRows, ScaledRows, stored
from ..._families.distribution import within_float32
from ..._parallel import Block, Source, for_each, row_cost, thread_count
from ..._parallel.costs import DISPATCH_COST, LONGEST_BLOCK_COST
from ..._types import FLOAT64, Array, DType
from .._survey import kernels_of

# A search returns each row's label and, if it can, the row's margin. That is how much its squared
# distance would grow if it went to its second nearest centre.
Search = Callable[[Block], tuple[Array, Array | None]]

# NumPy's letters for the dtypes whose rows the kernels can read one by one: float16, float32,
# float64, int8 and uint8.
_READABLE_DTYPES = "efdbB"


class Strata:
    """Stratified sampling: cut the rows into stretches, and give each batch one row of each.

    So a batch is a fair sample even of sorted rows, and a pass has every row. Each stretch is read
    in a circle from a random row of its own, so rows that repeat a pattern are no trouble either.
    """

    def __init__(self, n_rows: int, batch_size: int, seed: int | list[int]) -> None:
        edges = np.arange(batch_size + 1) * n_rows // max(batch_size, 1)
        self.starts = edges[:-1]
        self.lengths = np.diff(edges)
        self.phases = np.random.default_rng(seed).random(batch_size)

    def ranks(self, n_passes: float) -> Array:
        """Return the batch that is due after so many passes, by rank among the weighted rows."""
        fractions = self.phases + n_passes
        fractions -= np.floor(fractions)
        return self.starts + (fractions * self.lengths).astype(np.intp)


def pick_in_place(source: Block, ranks: Array) -> Block:
    """Return `source.pick(ranks)`, but as a view if the kernels can read the rows in place."""
    values = stored(source.X)
    is_readable = (
        isinstance(values, np.ndarray)
        and values.flags.aligned
        and values.dtype.isnative
        and values.strides[1] == values.itemsize
        and values.dtype.char in _READABLE_DTYPES
    )
    if not is_readable:
        return source.pick(ranks)
    rows = source.weighted_rows(ranks)
    view = ListedRows(cast("Array | ScaledRows", source.X), rows)
    weights = None if source.weights is None else source.weights[rows]
    return Block(view, weights, n_threads=source.n_threads)


def working_dtype(source: Source, centres: Array, wanted: DType) -> DType:
    """Return the wanted precision, or float64 for sparse rows or centres beyond float32's range."""
    return wanted if not source.is_sparse and within_float32(centres) else FLOAT64


class PrincipalAxes(NamedTuple):
    """Each cluster's direction u of greatest variance, as estimated by power iteration."""

    vectors: Array  # (k, n_columns and padding): along u
    lengths: Array  # (k,): those of the vectors, which estimate Σ w (r·u)² over the residuals r


@dataclass(slots=True)
class BatchSums:
    """Each cluster's sums over its rows in a batch. A row's residual is r = x - centre."""

    residuals: Array  # (k, n_columns and padding): Σ w r
    axis_updates: Array | None  # likewise: Σ w r (r·u), one step of the power iteration
    weight: Array  # (k,): Σ w
    squared_weight: Array  # (k,): Σ w²
    errors: Array  # (k,): Σ w ‖r‖²
    margins: Array  # (k,): Σ w · margin, or zeros if the search gives no margins

    @staticmethod
    def empty(means: Array, has_axes: bool) -> "BatchSums":
        """Return the sums of no rows."""
        weight, squared_weight, errors, margins = np.zeros((4, len(means)))
        axis_updates = 0 * means if has_axes else None
        return BatchSums(0 * means, axis_updates, weight, squared_weight, errors, margins)

    def __add__(self, other: "BatchSums") -> "BatchSums":
        return BatchSums(
            self.residuals + other.residuals,
            None if self.axis_updates is None else self.axis_updates + other.axis_updates,
            self.weight + other.weight,
            self.squared_weight + other.squared_weight,
            self.errors + other.errors,
            self.margins + other.margins,
        )


def batch_sums(batch: Block, search: Search, means: Array, axes: PrincipalAxes | None) -> BatchSums:
    """Label a batch that is in memory by the search, and return its sums about the padded `means`.

    Threads share the work by cluster, and each cluster is summed in row order. So the number of
    threads changes no bit.
    """
    labels, margins = search(batch)
    k, weights = len(means), batch.weights
    residuals = np.empty_like(means)
    axis_updates = None if axes is None else np.empty_like(means)
    row_errors = np.empty(batch.n_rows)

    def sum_clusters(clusters: slice) -> None:
        vectors = None if axes is None else axes.vectors[clusters]
        lengths = None if axes is None else axes.lengths[clusters]
        updates = None if axis_updates is None else axis_updates[clusters]
        kernel = kernels_of(means).Pulls(
            batch.X, labels, weights, clusters.start, means[clusters], vectors, lengths
        )
        kernel.write(residuals[clusters], updates, row_errors)

    cost = batch.n_rows * 2 * row_cost(batch.X, 1) + means.size / 4
    n_threads = thread_count(batch.n_threads) if cost > 4 * DISPATCH_COST else 1
    n_tasks = min(k, n_threads * ceil(cost / n_threads / LONGEST_BLOCK_COST))
    edges = [k * task // n_tasks for task in range(n_tasks + 1)]
    for_each(sum_clusters, [slice(start, stop) for start, stop in pairwise(edges)], n_threads)

    def weighted_sums(values: Array) -> Array:
        return np.bincount(labels, values if weights is None else values * weights, k)

    weight = np.bincount(labels, weights, k).astype(np.float64)
    return BatchSums(
        residuals,
        axis_updates,
        weight,
        squared_weight=weight if weights is None else weighted_sums(weights),
        errors=weighted_sums(row_errors),
        margins=np.zeros(k) if margins is None else weighted_sums(margins),
    )
