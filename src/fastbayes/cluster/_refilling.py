"""Centres that move to the rows which fit worst."""

from dataclasses import replace

import numpy as np

from .._families.centroids import Centroids
from .._parallel import Block, Source
from .._types import Array, Rows
from ._breathing import least_useful
from ._course import Clustering, new_run
from ._lloyd import farthest_rows, lloyd_step
from ._passes import Labelling, errors_of, last_labels
from ._rough import RoughSearch, losses_of

_STRAY_ROUNDS, _FEW_STRAYS, _LEAST_GAIN = 4, 32, 0.002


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
