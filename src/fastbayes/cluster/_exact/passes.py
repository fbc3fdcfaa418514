"""What Lloyd's iteration asks of some rows. What it remembers stays where they are, and can be
rebuilt."""

from typing import NamedTuple

import numpy as np

from ..._families.centroids import Centroids
from ..._kernels import float64
from ..._parallel import Block, row_cost
from ..._types import Array
from .choice import shortcuts_for
from .state import Clustering, Course
from .strategy import Assignment, Ledger
from .sums import Sums


class Labelling:
    """One run's labels for some rows. It takes each shortcut in turn, as long as that serves."""

    def __init__(self, source: Block, centroids: Centroids, iterates: bool) -> None:
        self.n_passes = 0
        self.shortcuts = shortcuts_for(source, centroids) if iterates else []
        self.way = self._next_way(source, centroids, Ledger())
        self.centroids: Centroids | None = None  # those that the labels are for
        self.sums: Sums | None = None

    @staticmethod
    def following(
        source: Block, run: bytes, centroids: Centroids, iterates: bool = False
    ) -> "Labelling":
        """That of the run, with its labels renewed for these centres."""
        own = source.memo.take(Labelling, run) or Labelling(source, centroids, iterates)
        if iterates:
            own._switch_if_due(source, centroids)
        if own.centroids is None or not np.array_equal(own.centroids.centres, centroids.centres):
            while not own.way.relabel(centroids):
                own.way = own._next_way(source, centroids, own.way.ledger())
            own.centroids, own.sums, own.n_passes = centroids, None, own.n_passes + 1
        source.memo.leave(own, run)
        return own

    @staticmethod
    def lead(source: Block, course: Course) -> Clustering | None:
        """Lets the way take any whole steps that it can, given that it has all the rows."""
        own = source.memo.take(Labelling, course.run) or Labelling(source, course.centroids, True)
        own._switch_if_due(source, course.centroids)
        own.centroids = own.sums = None
        outcome = own.way.lead(course)
        if outcome is None:
            source.memo.leave(own, course.run)
        return outcome

    def _switch_if_due(self, source: Block, centroids: Centroids) -> None:
        if type(self.way) is Assignment and self._is_due():
            self.way, self.centroids = self._next_way(source, centroids, self.way.ledger()), None

    def _is_due(self) -> bool:
        return bool(self.shortcuts) and self.shortcuts[0].wait <= self.n_passes

    def _next_way(self, source: Block, centroids: Centroids, ledger: Ledger) -> Assignment:
        way = self.shortcuts.pop(0).way if self._is_due() else Assignment
        return way(source, centroids, ledger)


def last_labels(source: Block, run: bytes) -> Array | None:
    """Ends a run."""
    own = source.memo.take(Labelling, run)
    return own.way.row_labels() if own else None


class FarthestRows(NamedTuple):
    """The rows that are furthest from their centroids."""

    errors: Array
    rows: Array
    weights: Array
    labels: Array
    places: Array  # each one's partition, and its row there

    def merge(self, other: "FarthestRows", count: int) -> "FarthestRows":
        both = [np.concatenate(pair) for pair in zip(self, other, strict=True)]
        worst = np.argsort(-both[0], kind="stable")[:count]
        return FarthestRows(*(values[worst] for values in both))


def sums_of(source: Block, run: bytes, centroids: Centroids) -> Sums:
    own = Labelling.following(source, run, centroids, iterates=True)
    own.sums = own.sums or own.way.sums()
    return own.sums


def errors_of(source: Block, run: bytes, centroids: Centroids) -> Array:
    """For each cluster, Σ w ‖x - centre‖² and Σ w."""
    way = Labelling.following(source, run, centroids).way

    def summed(block: Block, labels: Array) -> Array:
        errors = centroids.squared_errors(block.X, labels)
        return float64.cluster_errors(errors, block.weights, labels, way.k)

    return source.map_reduce(summed, cost=2 * row_cost(source.X, 1), beside=[way.row_labels()])


def farthest_rows_of(
    source: Block, run: bytes, centroids: Centroids, count: int, weighted: bool
) -> FarthestRows:
    way = Labelling.following(source, run, centroids).way
    labels = way.row_labels()
    cost = 2 * row_cost(source.X, 1)
    parts = source.fill(lambda X, own: [centroids.squared_errors(X, own)], labels, cost=cost)
    errors = np.concatenate(parts)
    if source.weights is not None:
        errors = (errors * source.weights if weighted else errors)[source.weights > 0]
    cut = max(len(errors) - count, 0)
    ranks = np.argpartition(errors, cut)[cut:][::-1] if len(errors) else np.zeros(0, np.intp)
    rows = source.weighted_rows(ranks)
    weights = np.ones(len(rows)) if source.weights is None else source.weights[rows]
    places = np.column_stack([np.full(len(rows), source.position), rows])
    return FarthestRows(errors[ranks], source.take(rows), weights, labels[rows], places)


def sums_without(source: Block, run: bytes, centroids: Centroids, places: Array) -> Sums:
    """Afresh, and of all rows but some of `FarthestRows`."""
    labels = Labelling.following(source, run, centroids).way.row_labels().copy()
    labels[places[places[:, 0] == source.position, 1]] = -1
    k, cost, none = len(centroids.centres), 4 * row_cost(source.X, 1), np.full_like(labels, -1)
    size = 2 * centroids.centres.size
    return source.map_reduce(Sums.of, k, cost=cost, result_size=size, beside=[labels, none])
