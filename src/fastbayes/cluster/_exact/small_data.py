"""Rows so few that Python's share of a step would outweigh its arithmetic. One kernel call takes
every step, and leaves to the plain way what it cannot handle, such as an empty cluster."""

from typing import TYPE_CHECKING

from ..._families.centroids import Centroids
from ..._kernels import Kernels
from ..._parallel import Block
from ..._types import Array
from .._seeding.potentials import Potentials
from .state import Clustering, Course
from .strategy import Assignment, Ledger

if TYPE_CHECKING:
    from ..._kernels.vector import TiledRows


def _held_rows(source: Block, kernels: Kernels) -> "TiledRows":
    return source.kept(kernels.TiledRows, lambda: kernels.TiledRows(source.X, source.weights))


class Held(Assignment):
    """It only leads, and so keeps no labels."""

    def __init__(self, source: Block, centroids: Centroids, ledger: Ledger) -> None:
        self.source, self.kernels = source, centroids.kernels(source.X)

    def lead(self, course: Course) -> Clustering | None:
        start = course.centroids.centres
        if course.unit or course.report or self.kernels.dtype != start.dtype:
            return None
        rows = _held_rows(self.source, self.kernels)
        outcome = rows.lloyd(start, min(course.max_iter, 2**31 - 1), course.tolerance)
        return outcome and Clustering(Centroids(outcome[0]), *outcome[1:])

    def relabel(self, centroids: Centroids) -> bool:
        return False

    def ledger(self) -> Ledger:
        return Ledger()


class HeldPotentials(Potentials):
    @classmethod
    def spread(cls, source: Block, kernels: Kernels, first: int, draws: Array) -> Array:
        weights = source.with_unit_weights()[0].weights
        rows = _held_rows(source, kernels).spread_rows(weights, first, draws)
        return super().spread(source, kernels, first, draws) if rows is None else rows
