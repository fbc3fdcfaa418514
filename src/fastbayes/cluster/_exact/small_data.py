"""Strategies for rows so few that Python's share of an iteration would outweigh its arithmetic.

The rows are copied once into the kernels' tiles, and one call then runs all of k-means++, or all
of Lloyd's iterations. If the kernel meets something that it does not handle, such as an empty
cluster, the next strategy starts again from the beginning.
"""

from typing import TYPE_CHECKING

from ..._families.centroids import Centroids
from ..._kernels import Kernels
from ..._parallel import Block
from ..._types import Array
from .._seeding.potentials import Potentials
from .state import Clustering, LloydState
from .strategy import Handover, Strategy

if TYPE_CHECKING:
    from ..._kernels.vector import TiledRows

_MAX_KERNEL_ITERATIONS = 2**31 - 1  # the largest 32-bit integer


def _tiled_rows(source: Block, kernels: Kernels) -> "TiledRows":
    """Return the copy of the rows in tiles, which the seeding and all starts share."""
    return source.kept(kernels.TiledRows, lambda: kernels.TiledRows(source.X, source.weights))


class SmallData(Strategy):
    """Run all of Lloyd's iterations in one kernel call, or else step aside."""

    def __init__(self, source: Block, centroids: Centroids, handover: Handover) -> None:
        # This strategy never takes a single step, so it needs none of the base's labels and sums.
        self.source = source
        self.kernels = centroids.kernels(source.X)

    def run_iterations(self, state: LloydState) -> Clustering | None:
        start = state.centroids.centres
        if state.spherical or state.report or self.kernels.dtype != start.dtype:
            return None
        max_iter = min(state.max_iter, _MAX_KERNEL_ITERATIONS)
        result = _tiled_rows(self.source, self.kernels).lloyd(start, max_iter, state.tolerance)
        if result is None:
            return None
        centres, labels, errors, weights, n_iter = result
        return Clustering(Centroids(centres), labels, errors, weights, n_iter)

    def relabel(self, centroids: Centroids) -> bool:
        return False

    def handover(self) -> Handover:
        return Handover()


class SmallDataPotentials(Potentials):
    """Run all of k-means++ in one kernel call, or else fall back on the plain passes."""

    @classmethod
    def choose_rows(cls, source: Block, kernels: Kernels, first_row: int, draws: Array) -> Array:
        scaled, _ = source.with_unit_weights()
        rows = _tiled_rows(source, kernels).spread_rows(scaled.weights, first_row, draws)
        return super().choose_rows(source, kernels, first_row, draws) if rows is None else rows
