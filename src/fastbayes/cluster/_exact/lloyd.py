"""Lloyd's iteration: give each row to its nearest centre, and move each centre to its mean."""

from functools import partial

import numpy as np

from ..._families.centroids import Centroids
from ..._feedback import Report
from ..._parallel import Block, Source
from ..._types import Array
from .passes import (
    FarthestRows,
    Labelling,
    errors_of,
    farthest_rows_of,
    last_labels,
    sums_of,
    sums_without,
)
from .state import Clustering, Course, new_run
from .sums import Sums, squared_shift


def lloyd(
    source: Source,
    centres: Array,
    max_iter: int,
    tolerance: float,
    report: Report | None = None,
    unit: bool = False,
) -> Clustering:
    course = Course(Centroids(centres), max_iter, tolerance, report, unit)
    while not course.is_over:
        if outcome := source.if_whole(Labelling.lead, course):
            return outcome
        if not course.is_over:
            course.centroids, shift, moved = lloyd_step(source, course.centroids, course.run, unit)
            course.count_step(shift, moved)
    return clustering(source, course.centroids, course.n_iter, course.run)


def lloyd_step(
    source: Source, centroids: Centroids, run: bytes, unit: bool
) -> tuple[Centroids, float, bool]:
    """The next centres, the sum of their squared shifts, and whether any row has moved."""
    sums = source.apply(sums_of, run, centroids)
    means, shift = _refilled(source, centroids, sums, run).means(centroids.centres, unit)
    if source.if_whole(lambda it: it):
        return means, shift, sums.moved
    # Partitions whose rows come in a new order cannot tell which moved, and round differently.
    return (
        means,
        shift,
        sums.moved and shift > squared_shift(means.centres * 0, means.centres) * 1e-29,
    )


def clustering(source: Source, centroids: Centroids, n_iter: int, run: bytes = b"") -> Clustering:
    run = run or new_run()
    errors, weights = source.apply(errors_of, run, centroids)
    return Clustering(centroids, source.if_whole(last_labels, run), errors, weights, n_iter)


def farthest_rows(
    source: Source, centroids: Centroids, count: int, run: bytes = b"", weighted: bool = False
) -> FarthestRows:
    merge = partial(FarthestRows.merge, count=count)
    return source.apply(farthest_rows_of, run or new_run(), centroids, count, weighted, merge=merge)


def _refilled(source: Source, centroids: Centroids, sums: Sums, run: bytes) -> Sums:
    """Each empty cluster takes one of the rows that fit worst."""
    if sums.counts.all():
        return sums
    empty = np.flatnonzero(sums.counts == 0).astype(np.int32)
    worst = farthest_rows(source, centroids, len(empty), run)
    if not worst.errors.any():  # there are fewer distinct rows than clusters
        return sums
    rows, k = Block(worst.rows, worst.weights), len(sums.counts)
    refilled = sums + Sums.zeros(k, source.n_columns)
    if refilled.absorb(Sums.of(rows, empty, worst.labels, k)):
        return refilled
    rest = source.apply(sums_without, run, centroids, worst.places)
    return rest + Sums.of(rows, empty, np.full_like(empty, -1), k)
