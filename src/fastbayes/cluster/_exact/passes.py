"""The passes that Lloyd's algorithm makes over one partition of the rows.

The functions here run where the rows are, which may be on a Dask worker. Between passes, the
partition's memo keeps a `Labeller` with the labels and bounds. If that is lost, it is rebuilt.
"""

from typing import NamedTuple

import numpy as np

from ..._families.centroids import Centroids
from ..._kernels import float64
from ..._parallel import Block, row_cost
from ..._types import Array, Rows
from .choice import shortcuts_for
from .state import Clustering, LloydState
from .strategy import Handover, Strategy
from .sums import ClusterSums


class Labeller:
    """Keep a partition's labels up to date during one run, with the best strategy that serves.

    The shortcuts wait in a queue, best first. The plain strategy works until the first of them is
    due, and whenever a strategy steps aside, the next one takes over.
    """

    def __init__(self, source: Block, centroids: Centroids, will_iterate: bool) -> None:
        self.n_passes = 0
        # A single pass would not repay the setting up of a shortcut.
        self.shortcuts = shortcuts_for(source, centroids) if will_iterate else []
        self.strategy = self._next_strategy(source, centroids, Handover())
        self.centroids: Centroids | None = None  # the centres that the labels are for
        self.sums: ClusterSums | None = None  # the sums under those labels, once asked for

    def relabel(self, source: Block, centroids: Centroids) -> None:
        """Label the rows for these centres, unless that has been done already."""
        if self.centroids is not None and np.array_equal(self.centroids.centres, centroids.centres):
            return
        while not self.strategy.relabel(centroids):
            self.strategy = self._next_strategy(source, centroids, self.strategy.handover())
        self.centroids = centroids
        self.sums = None
        self.n_passes += 1

    def start_shortcut_if_due(self, source: Block, centroids: Centroids) -> None:
        """Replace the plain strategy by the next shortcut, if that has waited long enough."""
        if type(self.strategy) is Strategy and self._is_shortcut_due():
            self.strategy = self._next_strategy(source, centroids, self.strategy.handover())
            self.centroids = None

    def _is_shortcut_due(self) -> bool:
        return bool(self.shortcuts) and self.shortcuts[0].delay <= self.n_passes

    def _next_strategy(self, source: Block, centroids: Centroids, handover: Handover) -> Strategy:
        strategy_type = self.shortcuts.pop(0).strategy if self._is_shortcut_due() else Strategy
        return strategy_type(source, centroids, handover)


def labeller_for(
    source: Block, run_id: bytes, centroids: Centroids, will_iterate: bool = False
) -> Labeller:
    """Return the run's labeller, with its labels up to date for these centres."""
    labeller = source.memo.take(Labeller, run_id) or Labeller(source, centroids, will_iterate)
    if will_iterate:
        labeller.start_shortcut_if_due(source, centroids)
    labeller.relabel(source, centroids)
    source.memo.leave(labeller, run_id)
    return labeller


def labels_for(source: Block, run_id: bytes, centroids: Centroids) -> Array:
    """Return the index of each row's nearest centre. The array is the run's own, not a copy."""
    return labeller_for(source, run_id, centroids).strategy.row_labels()


def run_iterations(source: Block, state: LloydState) -> Clustering | None:
    """Let the strategy run any whole iterations that it can, given that it has all the rows.

    Returns the finished clustering, or None if the caller must continue from `state`.
    """
    labeller = source.memo.take(Labeller, state.run_id)
    if labeller is None:
        labeller = Labeller(source, state.centroids, will_iterate=True)
    labeller.start_shortcut_if_due(source, state.centroids)
    labeller.centroids = labeller.sums = None  # the strategy may leave both out of date
    finished = labeller.strategy.run_iterations(state)
    if finished is None:
        source.memo.leave(labeller, state.run_id)
    return finished


def end_run(source: Block, run_id: bytes) -> Array | None:
    """Free what the run has kept, and return its last labels, if it has any."""
    labeller = source.memo.take(Labeller, run_id)
    return labeller.strategy.row_labels() if labeller else None


def cluster_sums(source: Block, run_id: bytes, centroids: Centroids) -> ClusterSums:
    """Assign the rows to their nearest centres, and return each cluster's sums."""
    labeller = labeller_for(source, run_id, centroids, will_iterate=True)
    if labeller.sums is None:
        labeller.sums = labeller.strategy.sums()
    return labeller.sums


def cluster_errors(source: Block, run_id: bytes, centroids: Centroids) -> Array:
    """Return each cluster's Σ w ‖x - centre‖² and Σ w, as an array of shape (2, k)."""
    k = len(centroids.centres)

    def sum_block(block: Block, labels: Array) -> Array:
        errors = centroids.squared_errors(block.X, labels)
        return float64.cluster_errors(errors, block.weights, labels, k)

    labels = labels_for(source, run_id, centroids)
    return source.map_reduce(sum_block, cost=2 * row_cost(source.X, 1), beside=[labels])


def row_errors(source: Block, centroids: Centroids, labels: Array) -> Array:
    """Return each row's squared distance to the centre that its label names."""

    def measure_block(X: Rows, labels: Array) -> list[Array]:
        return [centroids.squared_errors(X, labels)]

    return np.concatenate(source.fill(measure_block, labels, cost=2 * row_cost(source.X, 1)))


class FarthestRows(NamedTuple):
    """The m rows that are farthest from their nearest centres, in no fixed order."""

    errors: Array  # (m,): the squared distances
    rows: Array  # (m, n_columns), dense
    weights: Array  # (m,)
    labels: Array  # (m,)
    locations: Array  # (m, 2): each row's partition, and its index there

    def merge(self, other: "FarthestRows", count: int) -> "FarthestRows":
        """Return the `count` farthest rows of two partitions."""
        both = FarthestRows._make(np.concatenate(pair) for pair in zip(self, other, strict=True))
        farthest = np.argsort(-both.errors, kind="stable")[:count]
        return FarthestRows._make(values[farthest] for values in both)


def farthest_rows_in(
    source: Block, run_id: bytes, centroids: Centroids, count: int
) -> FarthestRows:
    """Return the partition's `count` farthest rows, among those of positive weight."""
    labels = labels_for(source, run_id, centroids)
    errors = row_errors(source, centroids, labels)
    if source.weights is not None:
        errors = errors[source.weights > 0]
    n_nearer = max(len(errors) - count, 0)
    if len(errors):
        ranks = np.argpartition(errors, n_nearer)[n_nearer:][::-1]
    else:
        ranks = np.zeros(0, np.intp)
    rows = source.weighted_rows(ranks)
    weights = np.ones(len(rows)) if source.weights is None else source.weights[rows]
    locations = np.column_stack([np.full(len(rows), source.position), rows])
    return FarthestRows(errors[ranks], source.take(rows), weights, labels[rows], locations)


def sums_without(
    source: Block, run_id: bytes, centroids: Centroids, locations: Array
) -> ClusterSums:
    """Sum the clusters afresh, leaving out the rows at some `FarthestRows.locations`."""
    labels = labels_for(source, run_id, centroids).copy()
    partitions, rows = locations.T
    labels[rows[partitions == source.position]] = -1
    return source.map_reduce(
        ClusterSums.of_rows,
        len(centroids.centres),
        cost=4 * row_cost(source.X, 1),
        result_size=2 * centroids.centres.size,
        beside=[labels],
    )
