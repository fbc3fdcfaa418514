"""Lloyd's algorithm (Lloyd, 1982): assign each row to its nearest centre, move each centre to the
mean of its rows, and repeat.

This module sees the rows only as a `Source`, so the same code serves memory, disk and Dask. The
work on each partition of the rows is in `passes`.
"""

from functools import partial

import numpy as np

from ..._families.centroids import Centroids
from ..._feedback import Report
from ..._parallel import Block, Source
from ..._types import Array
from . import passes
from .passes import FarthestRows
from .state import Clustering, LloydState, new_run_id
from .sums import ClusterSums, squared_shift

# A squared shift under this share of the centres' squared length is put down to rounding. Its
# square root is about 14 times the precision of float64.
_ROUNDING_SHIFT = 1e-29


def lloyd(
    source: Source,
    centres: Array,
    max_iter: int,
    tolerance: float,
    report: Report | None = None,
    spherical: bool = False,
) -> Clustering:
    """Run Lloyd's algorithm from the given centres, and return the clustering.

    It stops when no row changes cluster, when the centres' squared shifts add up to no more than
    `tolerance`, or after `max_iter` iterations. If `spherical`, the centres are kept at length 1.
    """
    state = LloydState(Centroids(centres), max_iter, tolerance, report, spherical)
    while not state.is_finished:
        # A strategy that has all the rows may run many iterations itself, or even all of them.
        if finished := source.if_whole(passes.run_iterations, state):
            return finished
        if not state.is_finished:
            state.centroids, shift, any_row_moved = lloyd_step(
                source, state.centroids, state.run_id, spherical
            )
            state.record_iteration(shift, any_row_moved)
    return assign_rows(source, state.centroids, state.n_iter, state.run_id)


def lloyd_step(
    source: Source, centroids: Centroids, run_id: bytes, spherical: bool
) -> tuple[Centroids, float, bool]:
    """Run one iteration.

    Returns the next centres, the sum of their squared shifts, and whether any row changed cluster.
    """
    sums = source.apply(passes.cluster_sums, run_id, centroids)
    refilled = _refill_empty_clusters(source, centroids, sums, run_id)
    means, shift = refilled.next_centres(centroids.centres, spherical)
    if source.if_whole(lambda block: block):
        return means, shift, sums.any_row_moved
    # Partitions whose rows come in a new order cannot tell which moved, and round differently.
    # So the rows only count as having moved if the centres shifted by more than rounding.
    squared_length = squared_shift(means.centres * 0, means.centres)
    return means, shift, sums.any_row_moved and shift > squared_length * _ROUNDING_SHIFT


def assign_rows(
    source: Source, centroids: Centroids, n_iter: int = 0, run_id: bytes = b""
) -> Clustering:
    """Return the clustering in which each row belongs to the nearest of the given centres.

    With a `run_id`, this reuses the labels and bounds of that run, and ends it.
    """
    run_id = run_id or new_run_id()
    errors, weights = source.apply(passes.cluster_errors, run_id, centroids)
    labels = source.if_whole(passes.end_run, run_id)
    return Clustering(centroids, labels, errors, weights, n_iter)


def farthest_rows(
    source: Source, centroids: Centroids, count: int, run_id: bytes = b""
) -> FarthestRows:
    """Return the `count` rows with the largest squared distances to their nearest centre."""
    run_id = run_id or new_run_id()
    merge = partial(FarthestRows.merge, count=count)
    return source.apply(passes.farthest_rows_in, run_id, centroids, count, merge=merge)


def _refill_empty_clusters(
    source: Source, centroids: Centroids, sums: ClusterSums, run_id: bytes
) -> ClusterSums:
    """Return the sums after each empty cluster has taken one of the farthest rows.

    This is scikit-learn's rule. Unlike the other moves of centres (see `_utility`), it acts on the
    sums in the middle of an iteration, so the cluster that gives up a row also gets a new mean.
    """
    if sums.counts.all():
        return sums
    k = len(sums.counts)
    empty = np.flatnonzero(sums.counts == 0).astype(np.int32)
    farthest = farthest_rows(source, centroids, len(empty), run_id)
    if not farthest.errors.any():  # there are fewer distinct rows than clusters
        return sums
    moved_rows = Block(farthest.rows, farthest.weights)
    refilled = sums + ClusterSums.zeros(k, source.n_columns)  # a copy: the strategy owns `sums`
    if refilled.apply_changes(ClusterSums.of_moves(moved_rows, empty, farthest.labels, k)):
        return refilled
    # Subtracting those rows cancelled too many digits, so the other rows are summed afresh.
    others = source.apply(passes.sums_without, run_id, centroids, farthest.locations)
    return others + ClusterSums.of_rows(moved_rows, empty, k)
