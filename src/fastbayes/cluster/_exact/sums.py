"""The sufficient statistics of k-means, and the update step that turns them into centres."""

from dataclasses import dataclass
from math import isnan
from typing import TYPE_CHECKING

import numpy as np

from ..._families.centroids import Centroids
from ..._families.tally import tally
from ..._feedback import TooLargeError
from ..._kernels import float64
from ..._parallel import Block
from ..._types import Array
from .._cosine import unit_centres
from .._survey import kernels_of

if TYPE_CHECKING:
    from ..._kernels.vector import Tally


def unassigned(n_rows: int) -> Array:
    """Return labels of -1, which stands for no cluster."""
    return np.full(n_rows, -1, np.int32)


@np.errstate(over="ignore")
def squared_shift(before: Array, after: Array) -> float:
    """Return the sum of the squared distances that the centres have moved."""
    moves = after - before
    shift = float(np.einsum("ij,ij->", moves, moves))
    if 1e-30 < shift < 1e30:  # well within the range of float32
        return shift
    return float(np.square(moves, dtype=np.float64).sum())


@dataclass(slots=True)
class ClusterSums:
    """Each cluster's sums over the rows that joined it, less those that left it.

    These may be the totals of a clustering, or only the changes of one iteration. The columns of
    `flows` are the weight that arrived, the weight that left, the net number of rows, and the
    mass Σ w ‖x‖₁ that arrived and that left. What left tells how much rounding error has built up.
    """

    values: Array  # (k, n_columns and padding): Σ w x
    flows: Array  # (k, 5)
    any_row_moved: bool = True  # in the last iteration

    @staticmethod
    def zeros(k: int, n_columns: int) -> "ClusterSums":
        """Return the sums of k empty clusters."""
        return ClusterSums(float64.new_padded_table(k, n_columns), np.zeros((k, float64.N_FLOWS)))

    @staticmethod
    def of_moves(block: Block, labels: Array, old_labels: Array, k: int) -> "ClusterSums":
        """Return the change in the sums when the rows move from `old_labels` to `labels`."""
        sums = ClusterSums.zeros(k, block.n_columns)

        def add(rows: "Tally", clusters: slice) -> None:
            rows.move_rows(old_labels, sums.values[clusters], sums.flows[clusters])

        tally(block, labels, k, add)
        return sums

    @staticmethod
    def of_rows(block: Block, labels: Array, k: int) -> "ClusterSums":
        """Return the sums of the rows by label. Rows with the label -1 are left out."""
        return ClusterSums.of_moves(block, labels, unassigned(len(labels)), k)

    def __add__(self, other: "ClusterSums") -> "ClusterSums":
        any_row_moved = self.any_row_moved or other.any_row_moved
        return ClusterSums(self.values + other.values, self.flows + other.flows, any_row_moved)

    def __iadd__(self, other: "ClusterSums") -> "ClusterSums":
        self.values += other.values
        self.flows += other.flows
        return self

    def apply_changes(self, changes: "ClusterSums") -> bool:
        """Add the changes in place, and return whether the totals are still accurate.

        They are not if a cluster has lost far more weight or mass than it still has.
        """
        return float64.add_moves(self.values, self.flows, changes.values, changes.flows)

    @property
    def arrived_weight(self) -> Array:
        """The weight that has joined each cluster, whether or not it has left again."""
        return self.flows[:, 0]

    @property
    def weight(self) -> Array:
        """Each cluster's net weight."""
        return self.flows[:, 0] - self.flows[:, 1]

    @property
    def counts(self) -> Array:
        """Each cluster's net number of rows."""
        return self.flows[:, 2]

    def next_centres(self, centres: Array, spherical: bool) -> tuple[Centroids, float]:
        """Return the clusters' means, and the sum of their squared shifts from `centres`.

        An empty cluster keeps its centre. If `spherical`, the means are scaled to length 1.
        """
        means, shift = kernels_of(centres).cluster_means(self.values, self.flows, centres)
        if isnan(shift):
            raise TooLargeError
        if spherical:
            means = unit_centres(means, centres)
            shift = squared_shift(centres, means)
        return Centroids(means), shift
