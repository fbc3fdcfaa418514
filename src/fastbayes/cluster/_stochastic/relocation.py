"""Repair the centres that mini-batches leave, by moving some onto rows that are fitted badly.

Batches see each row only a few times, so they can miss two faults: a cluster with no rows, and one
that spans several groups or holds a far outlier. Each has a repair here, which uses exact labels
and errors of all the rows, but estimated utilities.
`_utility` compares all moves of centres.
"""

from typing import NamedTuple

import numpy as np

from ..._families.centroids import Centroids
from ..._families.moments import ratio
from ..._parallel import Block, Source
from ..._types import Array, Rows
from .._exact.lloyd import farthest_rows, lloyd_step
from .._exact.passes import cluster_errors, end_run, labeller_for, labels_for, row_errors
from .._exact.state import Clustering, new_run_id
from .._utility import least_useful, profitable_moves

# Unless they say otherwise, these are heuristics that trade passes against inertia.
_WIDE_RATIO = 4  # a wide cluster's mean squared error is so many times the lower quartile of all
_MIN_SPLIT_GAIN = 0.1  # a round of splits costs about three passes, so it must promise this share
_MAX_SPLIT_ROUNDS = 12  # a backstop, since the rounds end once they gain little
_DISTANCES_AT_ONCE = 2**20  # between centres. They take 8 MB in float64.


def fill_empty_clusters(source: Source, centroids: Centroids, run_id: bytes = b"") -> Clustering:
    """Move the centres of empty clusters onto the farthest rows, and return the clustering.

    Unlike the refill within Lloyd's iteration, this changes no other centre, and repeats until no
    cluster is empty. Each round must lower the inertia, so it also ends if all rows are on centres.
    """
    run_id = run_id or new_run_id()
    errors, weights = source.apply(cluster_errors, run_id, centroids)
    while not weights.all():
        empty = np.flatnonzero(weights == 0)
        old_inertia = errors.sum()
        moved = move_to_farthest_rows(source, centroids, empty, run_id)
        errors, weights = source.apply(_errors_after_moves, run_id, centroids, moved, empty)
        centroids = moved
        if errors.sum() >= old_inertia:
            break
    return Clustering(centroids, source.if_whole(end_run, run_id), errors, weights, n_iter=0)


def move_to_farthest_rows(
    source: Source, centroids: Centroids, movers: Array, run_id: bytes = b""
) -> Centroids:
    """Return the centres with the listed ones moved onto distinct rows, the farthest first.

    If too few distinct rows are found that are not on a centre already, the last movers stay.
    """
    farthest = farthest_rows(source, centroids, 4 * len(movers), run_id)  # some may be copies
    order = np.argsort(-farthest.errors, kind="stable")[: np.count_nonzero(farthest.errors)]
    distinct_rows = {row.tobytes(): row for row in farthest.rows[order]}.values()
    centres = centroids.centres.copy()
    for mover, row in zip(movers, distinct_rows, strict=False):
        centres[mover] = row
    return Centroids(centres)


def _errors_after_moves(
    part: Block, run_id: bytes, before: Centroids, after: Centroids, movers: Array
) -> Array:
    """Return `cluster_errors` for centres that differ from the last ones only in the `movers`.

    Of dense rows, only those that a moved centre had, or may take, are searched again.
    """
    moved = Centroids(after.centres[movers])

    def relabel_block(X: Rows, labels: Array) -> None:
        errors_if_taken = moved.squared_errors(X, moved.nearest(X, 1))
        may_be_taken = errors_if_taken <= 1.01 * after.squared_errors(X, labels)  # with a margin
        (rows,) = (may_be_taken | np.isin(labels, movers)).nonzero()
        if len(rows):
            labels[rows] = after.nearest(X[rows], 1)

    if not part.is_sparse:
        labeller = labeller_for(part, run_id, before)
        part.fill(relabel_block, labeller.strategy.row_labels(), cost=3 * moved.cost(part.X))
        labeller.centroids = after
    return cluster_errors(part, run_id, after)


def split_wide_clusters(
    source: Source, best: Clustering, spherical: bool, run_id: bytes
) -> Clustering:
    """Move the least useful centres into clusters that are far wider than the rest, while it pays.

    Among groups of near copies, a random start gives some groups two centres and others none. With
    few rows for each centre, revival cannot mend them all. Unlike breathing, this moves many
    centres at once, tries them with one Lloyd iteration, and makes no pass if no cluster is wide.
    """
    for _ in range(_MAX_SPLIT_ROUNDS):
        excess = _excess_errors(best)
        if not excess.sum() > _MIN_SPLIT_GAIN * best.inertia:
            break
        centres = best.centroids.centres.copy()
        targets = np.argsort(-excess, kind="stable")[: np.count_nonzero(excess)]
        utilities = best.weights * _squared_spacings(best.centroids, source.n_threads)
        movers = least_useful(centres, utilities, excess == 0, len(targets), source.n_threads)
        # A split removes about half of the excess, or more.
        movers, targets = profitable_moves(movers, utilities, targets, excess / 2)
        if len(movers):
            outermost = source.apply(
                _outermost_rows, run_id, best.centroids, merge=_OutermostRows.merge
            )
            centres[movers] = outermost.rows[targets]

        # This runs even with no movers, since the wide clusters' centres may be off their means.
        stepped, _, _ = lloyd_step(source, Centroids(centres), run_id, spherical)
        trial = fill_empty_clusters(source, stepped, run_id)
        if trial.inertia > (1 - _MIN_SPLIT_GAIN / 4) * best.inertia:
            return min(best, trial, key=lambda clustering: clustering.inertia)
        best = trial
    return best


def _squared_spacings(centroids: Centroids, n_threads: int | None) -> Array:
    """Return the squared distance from each centre to the nearest other one.

    That is about what each of its rows would lose without it. The margins of the 8-bit search are
    too coarse to tell this among near copies.
    """
    centres = centroids.centres
    length = 1 + _DISTANCES_AT_ONCE // len(centres)
    spacings = []
    for start in range(0, len(centres), length):
        distances = centroids.distances(centres[start : start + length], n_threads)
        np.fill_diagonal(distances[:, start:], np.inf)
        spacings.append(distances.min(axis=1))
    return np.square(np.concatenate(spacings), dtype=np.float64)


def _excess_errors(clustering: Clustering) -> Array:
    """Return what each wide cluster costs beyond a tight one of its weight, and 0 for others."""
    mean_errors = ratio(clustering.errors, clustering.weights)
    positive = mean_errors[mean_errors > 0]
    # Exact copies leave most clusters with no error at all. Single rows may leave many so.
    tight_error = np.quantile(positive, 0.25) if 2 * len(positive) > len(mean_errors) else 0
    excess = clustering.errors - tight_error * clustering.weights
    return np.where(mean_errors > _WIDE_RATIO * tight_error, excess, 0)


class _OutermostRows(NamedTuple):
    """Each cluster's farthest row."""

    errors: Array  # (k,): the row's squared distance, or -1 if the cluster has no row
    rows: Array  # (k, n_columns)

    def merge(self, other: "_OutermostRows") -> "_OutermostRows":
        """Return each cluster's farther row of two partitions."""
        is_farther = other.errors > self.errors
        rows = np.where(is_farther[:, None], other.rows, self.rows)
        return _OutermostRows(np.maximum(self.errors, other.errors), rows)


def _outermost_rows(part: Block, run_id: bytes, centroids: Centroids) -> _OutermostRows:
    """Return each cluster's farthest row of positive weight in one partition."""
    k = len(centroids.centres)
    labels = labels_for(part, run_id, centroids)
    errors = row_errors(part, centroids, labels)
    if part.weights is not None:
        errors[part.weights == 0] = -1
    largest = np.full(k, -1.0)
    np.maximum.at(largest, labels, errors)
    (outermost,) = (errors == largest[labels]).nonzero()
    row_of_cluster = np.zeros(k, int)
    row_of_cluster[labels[outermost]] = outermost
    return _OutermostRows(largest, part.take(row_of_cluster))
