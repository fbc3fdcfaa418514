"""Lloyd's iteration: give each row to its nearest centre, and move each centre to its mean."""

import os
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from .._families.centroids import Centroids
from .._families.moments import TOO_LARGE, Moments
from .._parallel import Source, row_cost
from .._progress import Report
from .._types import Array
from ._assignment import Misfits, Sums, errors_of, misfits_of, sums_of
from ._cosine import unit_centres


class Clustering(NamedTuple):
    centroids: Centroids
    labels: Array | None  # None if the rows are on other machines
    errors: Array  # by cluster, like the weights
    weights: Array
    n_iter: int

    @property
    def inertia(self) -> float:
        return float(self.errors.sum())


def new_run() -> bytes:
    """Names a series of passes whose labels and bounds follow from one another."""
    return os.urandom(16)


def clustering(source: Source, centroids: Centroids, n_iter: int, run: bytes = b"") -> Clustering:
    errors, weights = source.apply(errors_of, run or new_run(), centroids)
    labels = source.memo.pop("assignment").labeller.labels if source.is_local else None
    return Clustering(centroids, labels, errors, weights, n_iter)


def misfits(
    source: Source, centroids: Centroids, count: int, run: bytes = b"", weighted: bool = False
) -> Misfits:
    merge = partial(Misfits.merge, count=count)
    return source.apply(misfits_of, run or new_run(), centroids, count, weighted, merge=merge)


def mean_variance(source: Source) -> float:
    """Over the columns. As in scikit-learn, weights do not scale it."""
    cost = 2 * row_cost(source.X, 1)
    moments = source.map_reduce(_block_moments, cost=cost, result_size=10**4 + 3 * source.n_columns)
    return float(moments.variance.mean())


def _block_moments(block: Source) -> Moments:
    present = None if block.weights is None else (block.weights > 0).astype(np.float64)
    return Moments.of(replace(block, weights=present, labels=None, n_threads=1), 1, skip_gaps=False)


@np.errstate(over="ignore")
def squared_shift(before: Array, after: Array) -> float:
    gaps = after - before
    narrow = float(np.einsum("ij,ij->", gaps, gaps))
    return narrow if 1e-30 < narrow < 1e30 else float(np.square(gaps, dtype=np.float64).sum())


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
    run, n_iter = new_run(), 0
    while True:
        centroids = Centroids(centres)
        centres, moved = lloyd_step(source, centroids, run, unit)
        shift = squared_shift(centroids.centres, centres)
        n_iter += 1
        if report:
            report(shift)
        if not moved or shift <= tolerance or n_iter == max_iter:
            return clustering(source, Centroids(centres), n_iter, run)


def lloyd_step(source: Source, centroids: Centroids, run: bytes, unit: bool) -> tuple[Array, bool]:
    """The next centres, and whether any row has moved."""
    sums = source.apply(sums_of, run, centroids)
    return _means(centroids.centres, _refilled(source, centroids, sums, run), unit), sums.moved


def _means(centres: Array, sums: Sums, unit: bool) -> Array:
    weight = sums.weight
    idle = (sums.counts <= 0) | (weight <= 0)
    weight[idle] = 1
    means = np.divide(sums.values[:, : centres.shape[1]], weight[:, None], np.empty_like(centres))
    if not np.isfinite(means).all():
        raise ValueError(TOO_LARGE)
    means[idle] = centres[idle]
    return unit_centres(means, centres) if unit else means


def _refilled(source: Source, centroids: Centroids, sums: Sums, run: bytes) -> Sums:
    """Each empty cluster takes one of the rows that fit worst."""
    if sums.counts.all():
        return sums
    empty = np.flatnonzero(sums.counts == 0).astype(np.int32)
    worst = misfits(source, centroids, len(empty), run)
    if not worst.errors.any():  # there are fewer distinct rows than clusters
        return sums
    return sums + Sums.of(Source(worst.rows, worst.weights), empty, worst.labels, len(sums.values))
