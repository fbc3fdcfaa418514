"""Centres that are running means of the rows that they were given."""

import numpy as np

from .._families.centroids import Centroids
from .._families.moments import TOO_LARGE, ratio
from .._parallel import Source
from .._types import Array
from ._assignment import Sums
from ._breathing import errors_and_losses
from ._cosine import unit_centres
from ._lloyd import Clustering, clustering, misfits

_SPLIT = 0.05  # the share of the way to a cluster's worst row at which its new centre starts


class RunningCentres:
    def __init__(self, centroids: Centroids, counts: Array | None, unit: bool) -> None:
        self.centroids, self.unit = centroids, unit
        self.counts = np.zeros(len(centroids.centres)) if counts is None else counts

    def absorb(self, batch: Source, kept: float) -> float:
        """Take in a batch, keeping a share of the past's weight. Returns the batch's cost."""
        centres = self.centroids.centres
        self.centroids.prepare(batch.X)
        weight, pull, cost = batch.map_reduce(
            _block_pull,
            self.centroids,
            cost=self.centroids.cost(batch.X) / 4,  # a brief step is not worth sharing
            result_size=centres.size // 2,
            merge=_merge,
        )
        if not np.isfinite(cost):
            raise ValueError(TOO_LARGE)
        self.counts = kept * self.counts + weight
        pull *= ratio(np.ones(1), self.counts)[:, None]
        means = np.add(centres, pull, dtype=centres.dtype)
        self.centroids = Centroids(unit_centres(means, centres) if self.unit else means)
        return cost

    def fill_empty(self, batch: Source) -> None:
        if not self.counts.all():
            empty = (self.counts == 0) & (clustering(batch, self.centroids, 0).weights == 0)
            if empty.any():
                self.centroids = _relocated(batch, self.centroids, np.flatnonzero(empty))

    def reassign(self, batch: Source, least_share: float) -> None:
        """Each light centre that is of little use splits one of the clusters with most error.

        On a row, it would stay alone: in many columns, any mean is nearer than another row.
        """
        light, k = self.counts < least_share * self.counts.max(), len(self.counts)
        if not light.any() or k == 1:
            return
        labels, errors, losses = errors_and_losses(batch, self.centroids)
        by_cluster = np.bincount(labels, errors, k)
        light &= np.bincount(labels, losses, k) < by_cluster.mean() / 4
        worst = np.argsort(-by_cluster, kind="stable")
        centres, self.counts = self.centroids.centres.copy(), self.counts.copy()
        parents = worst[~light[worst] & (by_cluster[worst] > 0)]
        for child, parent in zip(np.flatnonzero(light), parents, strict=False):
            (row,) = batch.take(np.argmax(errors * (labels == parent), keepdims=True))
            centres[child] = centres[parent] + _SPLIT * (row - centres[parent])
            self.counts[[child, parent]] = self.counts[parent] / 2
        self.centroids = Centroids(unit_centres(centres, centres) if self.unit else centres)


def _relocated(source: Source, centroids: Centroids, lines: Array) -> Centroids:
    """With some centres moved to distinct rows that fit worst, as far as any fit badly."""
    worst = misfits(source, centroids, 4 * len(lines))
    order = np.argsort(-worst.errors, kind="stable")[: np.count_nonzero(worst.errors)]
    distinct = list({row.tobytes(): row for row in worst.rows[order]}.values())[: len(lines)]
    centres = centroids.centres.copy()
    for line, row in zip(lines, distinct, strict=False):
        centres[line] = row
    return Centroids(centres)


def without_empty_clusters(source: Source, centroids: Centroids) -> Clustering:
    """Each move lowers the cost, so this ends: with no empty cluster, or no row off a centre."""
    run = clustering(source, centroids, 0)
    while not run.weights.all():
        moved = _relocated(source, run.centroids, np.flatnonzero(run.weights == 0))
        better = clustering(source, moved, 0)
        if better.inertia >= run.inertia and not better.weights.all():
            break
        run = better
    return run


Pull = tuple[Array, Array, float]  # by centre Σ w and Σ w (x - centre), and Σ w ‖x - centre‖²


def _merge(first: Pull, second: Pull) -> Pull:
    return first[0] + second[0], first[1] + second[1], first[2] + second[2]


def _block_pull(block: Source, centroids: Centroids) -> Pull:
    labels, centres = centroids.nearest(block.X, 1), centroids.centres
    if not block.sparse:
        return centroids.search(block.X).pull(block.X, labels, block.weights)
    errors = centroids.squared_errors(block.X, labels, 1)
    sums = Sums.of(block, labels, np.full_like(labels, -1), len(centres))
    pull = sums.values[:, : block.n_columns] - sums.weight[:, None] * centres
    return (
        sums.weight,
        pull,
        float((errors if block.weights is None else errors * block.weights).sum()),
    )
