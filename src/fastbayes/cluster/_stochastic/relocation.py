"""Centres that move to the rows which fit worst."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._families.centroids import Centroids
from ..._families.moments import ratio
from ..._parallel import Block, Source, row_cost
from ..._types import Array, Rows
from .._breathing import least_useful
from .._exact.lloyd import farthest_rows, lloyd_step
from .._exact.passes import Labelling, errors_of, last_labels
from .._exact.state import Clustering, new_run
from .search import RoughSearch, losses_of

_STRAY_ROUNDS, _FEW_STRAYS, _LEAST_GAIN = 4, 32, 0.002
# A cluster is wide if its mean squared error is so many times the lower quartile of all clusters'.
# A round of splits costs about three passes, so it must promise a tenth of the cost.
_WIDE, _LEAST_SPLIT_GAIN, _MOST_SPLIT_ROUNDS = 4, 0.1, 12
_DISTANCES_AT_ONCE = 2**20


def relocated(source: Source, centroids: Centroids, lines: Array, run: bytes = b"") -> Centroids:
    """With some centres moved to distinct rows that fit worst, as far as any fit badly."""
    worst = farthest_rows(source, centroids, 4 * len(lines), run)
    order = np.argsort(-worst.errors, kind="stable")[: np.count_nonzero(worst.errors)]
    distinct = list({row.tobytes(): row for row in worst.rows[order]}.values())[: len(lines)]
    centres = centroids.centres.copy()
    for line, row in zip(lines, distinct, strict=False):
        centres[line] = row
    return Centroids(centres)


def with_strays_served(
    source: Source, search: RoughSearch, typical_loss: float, unit: bool, run: bytes
) -> Centroids:
    """Gives centres to single rows that cost more than a centre is worth elsewhere.

    Mini-batches meet such a row too seldom. `typical_loss` is about what a centre is worth.
    """
    centroids, k = Centroids(search.centres), len(search.centres)
    for _ in range(_STRAY_ROUNDS if k > 1 else 0):
        worst = farthest_rows(source, centroids, min(k // 2, _FEW_STRAYS), run, weighted=True)
        gain = np.maximum(worst.errors - typical_loss, 0).sum()
        if not gain or gain < _LEAST_GAIN * source.apply(errors_of, run, centroids)[0].sum():
            break
        worst = farthest_rows(source, centroids, k // 2, run, weighted=True)
        order, centres = np.argsort(-worst.errors, kind="stable"), centroids.centres.copy()
        losses = source.apply(losses_of, replace(search, centres=centroids.centres))
        idle = least_useful(centres, losses, np.ones(k, bool), len(order), source.n_threads)
        order = order[: len(idle)]
        pays = losses[idle] < worst.errors[order]
        centres[idle[pays]] = worst.rows[order[pays]]
        centroids = lloyd_step(source, Centroids(centres), run, unit)[0]
    return centroids


def with_wide_clusters_split(
    source: Source, best: Clustering, unit: bool, run: bytes
) -> Clustering:
    """Move idle centres into the clusters that are far wider than the rest, while that pays.

    Among groups of near copies, a random start gives some groups two centres and others none.
    With few rows for each centre, the mini-batches cannot mend them all.
    """
    for _ in range(_MOST_SPLIT_ROUNDS):
        excess = _excess_errors(best)
        if not excess.sum() > _LEAST_SPLIT_GAIN * best.inertia:
            break
        centres = best.centroids.centres.copy()
        wide = np.argsort(-excess, kind="stable")[: np.count_nonzero(excess)]
        losses = best.weights * _squared_spacings(best.centroids, source.n_threads)
        idle = least_useful(centres, losses, excess == 0, len(wide), source.n_threads)
        wide = wide[: len(idle)]
        pays = losses[idle] < excess[wide] / 2  # a split removes about half of the excess or more
        if pays.any():  # or the wide clusters' centres may only be off their means
            outermost = source.apply(
                _outermost_rows, run, best.centroids, merge=_OutermostRows.merge
            )
            centres[idle[pays]] = outermost.rows[wide[pays]]
        moved = lloyd_step(source, Centroids(centres), run, unit)[0]
        trial = without_empty_clusters(source, moved, run)
        if trial.inertia > (1 - _LEAST_SPLIT_GAIN / 4) * best.inertia:
            return min(best, trial, key=lambda clustering: clustering.inertia)
        best = trial
    return best


def _squared_spacings(centroids: Centroids, n_threads: int | None) -> Array:
    """From each centre to the nearest other one, which is what each of its rows would lose
    without it. The 8-bit search is too coarse to tell that among near copies."""
    centres, spacings = centroids.centres, []
    run_length = 1 + _DISTANCES_AT_ONCE // len(centres)
    for start in range(0, len(centres), run_length):
        distances = centroids.distances(centres[start : start + run_length], n_threads)
        np.fill_diagonal(distances[:, start:], np.inf)
        spacings.append(distances.min(axis=1))
    return np.square(np.concatenate(spacings), dtype=np.float64)


def _excess_errors(clustering: Clustering) -> Array:
    """What each wide cluster costs beyond a tight one of its weight, and 0 for the others."""
    mean_errors = ratio(clustering.errors, clustering.weights)
    spread_out = mean_errors[mean_errors > 0]
    # Exact copies leave most clusters with no error at all. Single rows may leave many so.
    tight = np.quantile(spread_out, 0.25) if 2 * len(spread_out) > len(mean_errors) else 0
    excess = clustering.errors - tight * clustering.weights
    return np.where(mean_errors > _WIDE * tight, excess, 0)


class _OutermostRows(NamedTuple):
    """Each cluster's farthest row, and its squared distance. That is -1 if there is no row."""

    errors: Array
    rows: Array

    def merge(self, other: "_OutermostRows") -> "_OutermostRows":
        is_farther = other.errors > self.errors
        rows = np.where(is_farther[:, None], other.rows, self.rows)
        return _OutermostRows(np.maximum(self.errors, other.errors), rows)


def _outermost_rows(part: Block, run: bytes, centroids: Centroids) -> _OutermostRows:
    labels = Labelling.following(part, run, centroids).way.row_labels()
    cost = 2 * row_cost(part.X, 1)
    by_block = part.fill(lambda X, own: [centroids.squared_errors(X, own)], labels, cost=cost)
    errors = np.concatenate(by_block)
    if part.weights is not None:
        errors[part.weights == 0] = -1
    largest, places = np.full(len(centroids.centres), -1.0), np.zeros(len(centroids.centres), int)
    np.maximum.at(largest, labels, errors)
    (outermost,) = (errors == largest[labels]).nonzero()
    places[labels[outermost]] = outermost
    return _OutermostRows(largest, part.take(places))


def without_empty_clusters(source: Source, centroids: Centroids, run: bytes = b"") -> Clustering:
    """Each move lowers the cost, so this ends: with no empty cluster, or no row off a centre."""
    run = run or new_run()
    errors, weights = source.apply(errors_of, run, centroids)
    while not weights.all():
        empty, cost = np.flatnonzero(weights == 0), errors.sum()
        moved = relocated(source, centroids, empty, run)
        errors, weights = source.apply(_errors_after_moves, run, centroids, moved, empty)
        centroids = moved
        if errors.sum() >= cost:
            break
    return Clustering(centroids, source.if_whole(last_labels, run), errors, weights, 0)


def _errors_after_moves(
    part: Block, run: bytes, before: Centroids, after: Centroids, lines: Array
) -> Array:
    """Only the rows that a moved centre had, or may take, are searched again."""
    moved = Centroids(after.centres[lines])

    def relabel(X: Rows, labels: Array) -> None:
        offers = moved.squared_errors(X, moved.nearest(X, 1))
        is_open = offers <= 1.01 * after.squared_errors(X, labels)
        (rows,) = (is_open | np.isin(labels, lines)).nonzero()
        if len(rows):
            labels[rows] = after.nearest(X[rows], 1)

    if not part.is_sparse:
        own = Labelling.following(part, run, before)
        part.fill(relabel, own.way.row_labels(), cost=3 * moved.cost(part.X))
        own.centroids = after
    return errors_of(part, run, after)
