"""The state of Lloyd's iteration, and the clustering that it ends with."""

import os
from dataclasses import dataclass, field
from typing import NamedTuple

from ..._families.centroids import Centroids
from ..._feedback import Report
from ..._types import Array


def new_run_id() -> bytes:
    """Return a unique key for a run, which is a series of passes over the same rows.

    Each partition keeps a run's labels and bounds under this key, for the next pass to reuse.
    """
    return os.urandom(16)


@dataclass(slots=True)
class LloydState:
    """The current centres of a run of Lloyd's algorithm, and its rule for stopping."""

    centroids: Centroids
    max_iter: int
    tolerance: float  # for the sum of the centres' squared shifts
    report: Report | None  # is called with that sum after each iteration
    spherical: bool  # whether the centres are kept at length 1
    run_id: bytes = field(default_factory=new_run_id)
    n_iter: int = 0
    is_finished: bool = False

    def record_iteration(self, shift: float, any_row_moved: bool) -> None:
        """Count an iteration, report its squared shift, and decide whether the run is finished."""
        self.n_iter += 1
        has_converged = not any_row_moved or shift <= self.tolerance
        self.is_finished = has_converged or self.n_iter == self.max_iter
        if self.report:
            self.report(shift)


class Clustering(NamedTuple):
    """Some centres, and how the rows divide among them."""

    centroids: Centroids
    labels: Array | None  # (n_rows,), or None if the rows are on other machines
    errors: Array  # (k,): each cluster's weighted sum of squared distances to its centre
    weights: Array  # (k,): each cluster's total weight
    n_iter: int

    @property
    def inertia(self) -> float:
        """The weighted sum of the squared distances from the rows to their centres."""
        return float(self.errors.sum())
