"""The plain assignment step of Lloyd's algorithm, which is the base of all faster strategies.

A strategy serves one partition of the rows during one run. In each iteration, `relabel` finds
every row's nearest centre, and `sums` then returns the clusters' sufficient statistics. A subclass
skips some of that work, but gives the same labels. If it finds that it cannot serve, it steps
aside, and the next strategy continues from its `handover`.
"""

from typing import NamedTuple

import numpy as np

from ..._data.chunked import is_resident
from ..._data.views import stored
from ..._families.centroids import Centroids
from ..._parallel import Block, row_cost
from ..._types import Array
from .state import Clustering, LloydState
from .sums import ClusterSums, unassigned


class Handover(NamedTuple):
    """The running sums that a strategy passes on, so that the next need not sum every row again."""

    summed_labels: Array | None = None  # the labels that `totals` was summed under
    totals: ClusterSums | None = None
    moved_share: float = 1.0  # the share of the weight that changed cluster in the last iteration


class Strategy:
    """Compare every row with every centre, and update the sums from the rows that moved."""

    def __init__(self, source: Block, centroids: Centroids, handover: Handover) -> None:
        self.source = source.bare()  # without the memo, which will hold this strategy
        self.k = len(centroids.centres)
        summed_labels = handover.summed_labels
        self.summed_labels = unassigned(source.n_rows) if summed_labels is None else summed_labels
        self.totals = handover.totals
        self.moved_share = handover.moved_share
        self.labels = np.zeros(source.n_rows, np.int32)

    def run_iterations(self, state: LloydState) -> Clustering | None:
        """Run whole iterations, if this strategy can. This is only called if it has all the rows.

        Returns the finished clustering, or None if the caller must continue from `state`, which
        may have advanced.
        """
        return None

    def relabel(self, centroids: Centroids) -> bool:
        """Assign each row to its nearest centre.

        Returns False if this strategy cannot serve or no longer saves time. The caller must then
        have another strategy label the rows.
        """
        centroids.nearest(self.source.X, self.source.n_threads, self.labels)
        return True

    def row_labels(self) -> Array:
        """Return each row's label, as of the last `relabel`."""
        return self.labels

    def sums(self) -> ClusterSums:
        """Bring the clusters' sums up to date with the labels, and return them."""
        changes = self._take_changes()
        moved_weight = changes.arrived_weight.sum()
        totals = self.totals
        if totals is None:
            totals = changes
        elif not totals.apply_changes(changes):
            # Subtraction has left too much rounding error, so every row is summed afresh.
            totals = self._changes_since(unassigned(self.source.n_rows), moved_share=1)
        self.moved_share = moved_weight / (totals.weight.sum() or 1)
        totals.any_row_moved = moved_weight > 0
        self.totals = totals
        return totals

    def handover(self) -> Handover:
        """Return the running sums for the next strategy to continue from."""
        return Handover(self.summed_labels, self.totals, self.moved_share)

    def _take_changes(self) -> ClusterSums:
        """Return the change in the sums since the last call."""
        return self._changes_since(self.summed_labels, self.moved_share)

    def _changes_since(self, old_labels: Array, moved_share: float) -> ClusterSums:
        """Sum the moves from `old_labels` to the current labels, and overwrite `old_labels`.

        `moved_share` is the share of rows that are expected to move. It only sizes the blocks.
        """
        source, k = self.source, self.k

        def sum_block(block: Block, labels: Array, old_labels: Array) -> ClusterSums:
            changes = ClusterSums.of_moves(block, labels, old_labels, k)
            old_labels[:] = labels
            return changes

        return source.map_reduce(
            sum_block,
            cost=0.2 + moved_share * 4 * row_cost(source.X, 1),
            result_size=2 * k * source.n_columns,
            merge=ClusterSums.__iadd__,
            beside=[self.row_labels(), old_labels],
        )


def is_in_memory(source: Block) -> bool:
    """Return whether the rows are in memory. Only then may a strategy keep tables of their size."""
    return is_resident(stored(source.X))
