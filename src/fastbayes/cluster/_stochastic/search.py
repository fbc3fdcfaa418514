"""An approximate search for the two nearest centres, for where a label may be slightly wrong.

It saves time in two ways. It trusts the 8-bit scores, where the exact search would check the close
calls again. And among very many centres it uses an inverted index, as in IVF search: the centres
are grouped into cells, and a row is only compared with those in the cells that are nearest to it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import ceil, sqrt
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..._data.views import ListedRows
from ..._families.centroids import Centroids
from ..._families.quantisation import quantised_centres, quantised_search_cost
from ..._kernels import float32
from ..._parallel import Block
from ..._types import Array, Rows
from .._exact.sums import ClusterSums

if TYPE_CHECKING:
    from ..._kernels.vector import Frame

# The number of centres in a cell of the index, which the kernel fixes.
CELL_SIZE = float32.centres_per_cell
# A row is compared with about this many times √k centres. A heuristic, which trades time against
# the chance of missing the nearest centre.
_PROBED_PER_ROOT = 16
# At this many centres a row meets 16 / √1536 = 41% of them. With fewer, an index saves little.
_MIN_INDEXED_CENTRES = 1536
# The 8-bit result is dropped if the squares of its rounding errors add up to this share of the
# squared distances, because rounding then blurs too much. A heuristic.
_MAX_ROUNDING_SHARE = 0.1


class InvertedIndex(NamedTuple):
    """The centres, in cells of `CELL_SIZE` that lie near one another. The last may have fewer."""

    order: Array  # (k,): the indices of the centres, cell by cell
    cell_means: Array  # (n_cells, n_columns)
    n_probes: int  # the number of cells that a row searches

    @staticmethod
    def initial(centres: Array) -> "InvertedIndex | None":
        """Return arbitrary cells for `updated` to improve, or None if the centres are too few."""
        k = len(centres)
        if k < _MIN_INDEXED_CENTRES:
            return None
        n_probes = ceil(_PROBED_PER_ROOT * sqrt(k) / CELL_SIZE)
        return InvertedIndex(np.arange(k), centres[::CELL_SIZE].copy(), n_probes)

    def updated(self, centres: Array, n_threads: int | None) -> "InvertedIndex":
        """Return the index after one Lloyd iteration on the centres, with cells of a fixed size."""
        cells = _balanced_assignment(Centroids(self.cell_means).distances(centres, n_threads))
        sums = ClusterSums.of_rows(Block(centres), cells, len(self.cell_means))
        cell_means = sums.values[:, : centres.shape[1]] / sums.weight[:, None]
        order = np.argsort(cells, kind="stable").astype(np.int32)
        return InvertedIndex(order, cell_means.astype(centres.dtype), self.n_probes)


def _balanced_assignment(distances: Array) -> Array:
    """Return a cell for each centre, such that every cell gets exactly its number of centres.

    `distances` has the shape (k, n_cells), and is overwritten. In each round, every centre without
    a cell applies to the nearest one that has room. A cell admits first the applicants that are
    nearest to it, compared with their mean distance to all cells.
    """
    k, n_cells = distances.shape
    distances -= distances.mean(axis=1, keepdims=True)
    room = np.full(n_cells, CELL_SIZE)
    room[-1] -= ceil(k / CELL_SIZE) * CELL_SIZE - k
    cells = np.empty(k, np.int32)
    waiting = np.arange(k)
    while len(waiting):
        (open_cells,) = room.nonzero()
        wanted = open_cells[distances[np.ix_(waiting, open_cells)].argmin(axis=1)]
        by_cell_then_distance = np.lexsort((distances[waiting, wanted], wanted))
        waiting = waiting[by_cell_then_distance]
        wanted = wanted[by_cell_then_distance]
        place_in_queue = np.arange(len(wanted)) - np.searchsorted(wanted, wanted)
        is_admitted = place_in_queue < room[wanted]
        cells[waiting[is_admitted]] = wanted[is_admitted]
        room -= np.bincount(wanted[is_admitted], minlength=n_cells)
        waiting = waiting[~is_admitted]
    return cells


class _TwoNearest(NamedTuple):
    """Each row's nearest centre, and its squared distances to that one and to the next."""

    labels: Array
    first: Array
    second: Array


@dataclass(frozen=True)
class ApproximateSearch:
    """Some centres, with all that a partition needs in order to search them."""

    centres: Array
    factors: Array | None = None  # (k,): multiply the squared distances, on 8-bit or sparse rows
    frame: "Frame | None" = None  # without one, the search is direct and in full precision
    index: InvertedIndex | None = None  # only the 8-bit search uses it

    def __call__(self, batch: Block) -> tuple[Array, Array]:
        """Return each row's label, and its margin.

        The margin is how much its squared distance would grow if it went to its second centre.
        """
        if len(self.centres) == 1:
            return np.zeros(batch.n_rows, np.int32), np.zeros(batch.n_rows)
        found = self._search_quantised(batch, self.frame) if self.frame else None
        if found is None:
            found = self._search_directly(batch)
        return found.labels, np.maximum(found.second - found.first, 0)

    def _search_quantised(self, batch: Block, frame: "Frame") -> _TwoNearest | None:
        """Search in 8 bits. Returns None if those are too coarse for these rows or centres."""
        k, d = self.centres.shape
        order, cell_means, n_probes = self.index or (None, None, 0)
        centres = quantised_centres(frame, self.centres, self.factors, order)
        if centres is None:
            return None
        cells = None if cell_means is None else quantised_centres(frame, cell_means)

        def search_block(X: Rows) -> tuple[Array, ...]:
            return float32.ApproximateKernel(centres, X, cells, n_probes).two_nearest()

        n_compared = n_probes * CELL_SIZE if self.index else k
        cost = quantised_search_cost(d, n_compared)
        labels, first, second, rounding_errors = _map_blocks(batch, search_block, cost)
        if order is not None:
            labels = order[labels]
        total_rounding = np.square(rounding_errors, dtype=float).sum()
        if not total_rounding < _MAX_ROUNDING_SHARE * first.sum(dtype=float) < np.inf:
            return None
        second = np.where(second < np.inf, second, first)  # a cell may have a single centre
        return _TwoNearest(labels, first / frame.stretch**2, second / frame.stretch**2)

    def _search_directly(self, batch: Block) -> _TwoNearest:
        """Compare every row with every centre, in full precision."""
        if isinstance(batch.X, ListedRows):  # the direct search needs a copy of such rows
            batch = replace(batch, X=batch.X.rows[batch.X.listed])
        centroids = Centroids(self.centres)
        centroids.prepare(batch.X)

        def search_block(X: Rows) -> tuple[Array, ...]:
            labels, first, second = centroids.two_nearest(X, self.factors)
            return labels, np.square(first, dtype=np.float64), np.square(second, dtype=np.float64)

        return _TwoNearest._make(_map_blocks(batch, search_block, centroids.cost(batch.X)))


def _map_blocks(
    batch: Block, function: Callable[[Rows], tuple[Array, ...]], cost: float
) -> list[Array]:
    """Call the function on each block of rows, and join each of its results across the blocks."""
    results = batch.map_reduce(lambda block: [function(block.X)], cost=cost, exact=True)
    return [np.concatenate(parts) for parts in zip(*results, strict=True)]
