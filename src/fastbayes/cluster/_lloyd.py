"""Lloyd's iteration, from some centres until it converges."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._data.arrays import float_dtype
from .._families.centroids import Centroids
from .._families.model import within_float32
from .._families.moments import Moments
from .._kernels import Kernels, float32, float64
from .._parallel import Source, row_cost
from .._progress import Report
from .._types import FLOAT32, Array
from ._iteration import Iteration, new_run
from ._passes import errors_of, last_labels
from ._shortcuts import held_rows, keeps_products
from ._sparse import SparseIteration


class Clustering(NamedTuple):
    centroids: Centroids
    labels: Array | None  # None if the rows are on other machines
    errors: Array  # by cluster, like the weights
    weights: Array
    n_iter: int

    @property
    def inertia(self) -> float:
        return float(self.errors.sum())


def clustering(source: Source, centroids: Centroids, n_iter: int, run: bytes = b"") -> Clustering:
    errors, weights = source.apply(errors_of, run or new_run(), centroids)
    return Clustering(centroids, last_labels(source), errors, weights, n_iter)


def kernels_for(source: Source) -> Kernels:
    """The precision for work that has no parameters to go by, judged from a few rows."""
    if float_dtype(source.X) != FLOAT32 or source.sparse:
        return float64
    return float32 if within_float32(np.asarray(source.X[:: 1 + source.n_rows // 64])) else float64


def with_repeats_noted(source: Source) -> Source:
    """So that the passes over sparse rows need not each look for a repeated column."""
    if not (source.is_local and source.sparse):
        return source
    X: Any = source.X
    repeats = source.map_reduce(
        lambda block: float64.repeats_a_column(block.X), cost=row_cost(X, 1), merge=max
    )
    return replace(source, X=replace(X, may_repeat=repeats))


def mean_variance(source: Source) -> float:
    """Over the columns. As in scikit-learn, weights do not scale it."""
    cost = 2 * row_cost(source.X, 1)
    moments = source.map_reduce(_block_moments, cost=cost, result_size=10**4 + 3 * source.n_columns)
    return float(moments.squares.sum()) / float(moments.weight[0, 0]) / source.n_columns


def _block_moments(block: Source) -> Moments:
    if not block.sparse:
        return Moments(*float64.column_moments(block.X, block.weights))
    present = None if block.weights is None else (block.weights > 0).astype(np.float64)
    return Moments.of(replace(block, weights=present, labels=None, n_threads=1), 1, skip_gaps=False)


def lloyd(
    source: Source,
    centres: Array,
    max_iter: int,
    tolerance: float,
    report: Report | None = None,
    unit: bool = False,
) -> Clustering:
    """Iterate until no row moves, or the centres' squared shifts add up to at most `tolerance`.

    With `unit`, the centres are kept at length 1.
    """
    centroids, k = Centroids(centres), len(centres)
    kernels = centroids.kernels(source.X)
    is_plain = not (unit or report) and kernels.dtype == centres.dtype
    held = held_rows(source, kernels, k) if is_plain else None
    if held and (outcome := held.lloyd(centres, min(max_iter, 2**31 - 1), tolerance)):
        return Clustering(Centroids(outcome[0]), *outcome[1:])
    way = SparseIteration if keeps_products(source, k) else Iteration
    iteration, n_iter = way(source, centroids, unit), 0
    while True:
        shift, moved = iteration.step()
        n_iter += 1
        if report:
            report(shift)
        if not moved or shift <= tolerance or n_iter == max_iter:
            return clustering(source, iteration.centroids(), n_iter, iteration.run)
