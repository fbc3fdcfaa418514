"""One step of Lloyd's: give each row to its nearest centre, and move each centre to its mean."""

import os
from functools import partial

import numpy as np

from .._families.centroids import Centroids
from .._parallel import Source
from ._passes import Misfits, misfits_of, sums_of
from ._sums import Sums


def new_run() -> bytes:
    """Names a series of passes whose labels and bounds follow from one another."""
    return os.urandom(16)


class Iteration:
    """With `unit`, the centres are kept at length 1."""

    def __init__(self, source: Source, centroids: Centroids, unit: bool) -> None:
        self.source, self.latest, self.unit, self.run = source, centroids, unit, new_run()

    def step(self) -> tuple[float, bool]:
        """The sum of the centres' squared shifts, and whether any row has moved."""
        self.latest, shift, moved = lloyd_step(self.source, self.centroids(), self.run, self.unit)
        return shift, moved

    def centroids(self) -> Centroids:
        return self.latest


def lloyd_step(
    source: Source, centroids: Centroids, run: bytes, unit: bool
) -> tuple[Centroids, float, bool]:
    sums = source.apply(sums_of, run, centroids)
    return *_refilled(source, centroids, sums, run).means(centroids.centres, unit), sums.moved


def misfits(
    source: Source, centroids: Centroids, count: int, run: bytes = b"", weighted: bool = False
) -> Misfits:
    merge = partial(Misfits.merge, count=count)
    return source.apply(misfits_of, run or new_run(), centroids, count, weighted, merge=merge)


def _refilled(source: Source, centroids: Centroids, sums: Sums, run: bytes) -> Sums:
    """Each empty cluster takes one of the rows that fit worst."""
    if sums.counts.all():
        return sums
    empty = np.flatnonzero(sums.counts == 0).astype(np.int32)
    worst = misfits(source, centroids, len(empty), run)
    if not worst.errors.any():  # there are fewer distinct rows than clusters
        return sums
    return sums + Sums.of(Source(worst.rows, worst.weights), empty, worst.labels, len(sums.counts))
