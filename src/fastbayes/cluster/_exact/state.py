"""How far Lloyd's iteration has come, and what it ends with."""

import os
from dataclasses import dataclass, field
from typing import NamedTuple

from ..._families.centroids import Centroids
from ..._feedback import Report
from ..._types import Array


def new_run() -> bytes:
    """Names a series of passes whose labels and bounds follow from one another."""
    return os.urandom(16)


@dataclass(slots=True)
class Course:
    """It is over when no row moves, or the centres' squared shifts add up to the tolerance."""

    centroids: Centroids
    max_iter: int
    tolerance: float
    report: Report | None
    unit: bool  # whether the centres are kept at length 1
    run: bytes = field(default_factory=new_run)
    n_iter: int = 0
    is_over: bool = False

    def count_step(self, shift: float, moved: bool) -> None:
        self.n_iter += 1
        self.is_over = not moved or shift <= self.tolerance or self.n_iter == self.max_iter
        if self.report:
            self.report(shift)


class Clustering(NamedTuple):
    centroids: Centroids
    labels: Array | None  # None if the rows are on other machines
    errors: Array  # by cluster, like the weights
    weights: Array
    n_iter: int

    @property
    def inertia(self) -> float:
        return float(self.errors.sum())
