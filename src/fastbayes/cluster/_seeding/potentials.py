"""The steps of greedy k-means++: draw some candidates, and keep the one that helps most.

The potential is Σ weight · closest, where `closest` is a row's squared distance to the nearest
centre so far. Candidates are drawn in proportion to their share of it, and the one that lowers it
most becomes a centre. It is summed by tile, which is a few dozen consecutive rows, so that a draw
need only read the rows of one tile.

`Potentials` computes every distance. Its subclasses skip work, but choose the same rows.
"""

from dataclasses import replace
from functools import partial
from math import ceil
from typing import TYPE_CHECKING, cast

import numpy as np

from ..._data.sparse import SparseRows
from ..._families.centroids import Centroids
from ..._families.quantisation import frame_around, quantised_centres, quantised_search_cost
from ..._feedback import TooLargeError
from ..._kernels import Density, Kernels, float32
from ..._parallel import Block, for_each, row_cost, thread_count
from ..._parallel.costs import BLOCK_MULTIPLE
from ..._types import Array

if TYPE_CHECKING:
    from ..._kernels.vector import RoundedCentres

# A thread takes so many values of the marked rows at a time. A heuristic, which trades the cost of
# dispatching against an even share of the work.
_VALUES_PER_TASK = 2**18
# The 8-bit filter is given up once it has let through more exact distances than its budget. This
# is the first budget for each row, which is generous because early candidates take many rows.
_FIRST_BUDGET = 12.0
# Each step adds so many distances for each row to that budget. Both are heuristics.
_BUDGET_PER_STEP = 0.5


class Potentials:
    """Run k-means++ with one pass for each centre, which computes every candidate's distances.

    A pass learns its winner only at its end, so `closest` lags one centre behind. The next pass
    folds that centre in as it goes, and until then a draw does so for the one tile that it reads.
    """

    tile_potentials: Array  # (n_tiles,), with all centres so far
    pending_distances: Density | None  # to the last pass's points, or None if `closest` is current
    pending_index: int  # which of those points has yet to be folded into `closest`

    def __init__(self, source: Block, kernels: Kernels, first_row: int, k: int) -> None:
        self.kernels = kernels
        self.epsilon = float(np.finfo(kernels.dtype).eps)
        self.source, self.weight_unit = source.with_unit_weights()
        self.closest = np.full(source.n_rows, np.inf, kernels.dtype)
        self.last_row = first_row  # the newest centre
        self._add_best_directly([first_row])

    @classmethod
    def choose_rows(cls, source: Block, kernels: Kernels, first_row: int, draws: Array) -> Array:
        """Return the indices of the k rows that become centres, of which `first_row` is the first.

        `draws` has uniform random numbers, in the shape (k - 1, candidates for each centre).
        """
        potentials = cls(source, kernels, first_row, 1 + len(draws))
        rows = [first_row]
        for fractions in draws:
            candidates = potentials.draw_candidates(fractions)
            rows.append(potentials.add_best(candidates))
        return np.array(rows)

    def draw_candidates(self, fractions: Array) -> list[int]:
        """Return the rows at which the cumulative potential reaches these fractions of it all."""
        source, kernels = self.source, self.kernels
        total, targets = kernels.tiles_reaching(self.tile_potentials, fractions)
        if not total < np.inf:
            raise TooLargeError
        if total == 0:  # every row is a centre already
            return [0 if source.weights is None else int(np.argmax(source.weights > 0))]
        rows = []
        for tile, remainder in targets:
            start = tile * kernels.tile_rows
            span = slice(start, start + kernels.tile_rows)
            offset = kernels.draw_row(
                self.pending_distances,
                self.pending_index,
                source.X[span],
                None if source.weights is None else source.weights[span],
                self.closest[span],
                remainder,
            )
            rows.append(start + offset)
        return rows

    def add_best(self, candidates: list[int]) -> int:
        """Make a centre of the candidate that lowers the potential most, and return its row."""
        return self._add_best_directly(candidates)

    def _add_best_directly(self, candidates: list[int]) -> int:
        """Do as `add_best` does, by computing every row's distance to every candidate."""
        source, kernels = self.source, self.kernels
        rows = np.array([self.last_row, *candidates])  # the kernel folds the first into `closest`
        distances = self._distances_to(rows)

        def try_block(block: Block, closest: Array) -> list[Array]:
            return [kernels.trial_potentials(distances, block.X, block.weights, closest)]

        cost = row_cost(source.X, len(rows)) / 2
        parts = source.map_reduce(try_block, cost=cost, exact=True, beside=[self.closest])
        potentials = np.concatenate(parts, axis=1)  # (len(rows), n_tiles)
        winner = int(potentials[1:].sum(axis=1).argmin())
        self.tile_potentials = potentials[1 + winner]
        return self._record_centre(candidates[winner], distances, 1 + winner)

    def _record_centre(
        self, row: int, pending_distances: Density | None = None, pending_index: int = 0
    ) -> int:
        """Note the newest centre, and return its row. By default `closest` has it already."""
        self.last_row = row
        self.pending_distances = pending_distances
        self.pending_index = pending_index
        return row

    def _distances_to(self, rows: Array) -> Density:
        """Return the kernel's table for the squared distances to the listed rows."""
        points = Centroids(self.source.take(rows))
        return points.densities(self.kernels, self.source.is_sparse)[0]


class SparsePotentials(Potentials):
    """Run k-means++ on sparse rows, with tables of only the columns that the candidates use."""

    def _distances_to(self, rows: Array) -> Density:
        X = cast(SparseRows, self.source.X[rows])
        used_columns = np.unique(X.indices)
        slots = np.zeros(X.shape[1], np.int32)  # all unused columns share slot 0, which holds zeros
        slots[used_columns] = np.arange(1, 1 + len(used_columns))
        narrow = replace(X, indices=slots[X.indices], shape=(len(rows), 1 + len(used_columns)))
        return self.kernels.SparseGaussian(narrow.take_dense(np.arange(len(rows))), slots=slots)


class FilteredPotentials(Potentials):
    """Run k-means++ on wide rows, with a pass over an 8-bit copy in place of most distances.

    That pass marks the rows which each candidate may take, and bounds its gain. Exact distances
    are then computed for the marked rows alone, and only for the candidates that may still win.
    The potentials have the same bits as those of the plain pass.
    """

    def __init__(self, source: Block, kernels: Kernels, first_row: int, k: int) -> None:
        super().__init__(source, kernels, first_row, k)
        source = self.source
        n, d = source.X.shape
        self.budget = -1.0  # of exact distances. Once it is negative, the filter is off for good.
        frame = frame_around(source.X)
        if frame is None:
            return
        self.frame = frame
        self.radii = self._radii(self.closest)
        n_padded = ceil(n / BLOCK_MULTIPLE) * BLOCK_MULTIPLE
        codes = np.empty((n_padded, ceil(d / 4)), np.int32)  # with four columns in each
        self.coded_rows = replace(source, X=codes)
        self.code_notes = np.empty((n_padded, 3), np.float32)  # each row's scale, square and error
        round_block = partial(float32.round_rows, frame)
        cost = quantised_search_cost(d, 0)
        n_out_of_range = source.fill(round_block, codes, self.code_notes, cost=cost)
        if not n_out_of_range:
            self.budget = _FIRST_BUDGET * n

    def add_best(self, candidates: list[int]) -> int:
        points = self.source.take(np.array(candidates))
        quantised = quantised_centres(self.frame, points) if self.budget >= 0 else None
        if quantised is None:
            self.budget = -1
            return self._add_best_directly(candidates)
        marks_by_block, lower_bounds = self._filter_rows(quantised)

        # Branch and bound: try the most promising first, and skip any that can no longer win.
        best_potential, winner = np.inf, 0
        for trial in np.argsort(lower_bounds).tolist():
            if lower_bounds[trial] <= best_potential:
                bits = np.concatenate([marks[trial] for marks in marks_by_block])
                (rows,) = np.unpackbits(bits, bitorder="little").view(bool).nonzero()
                tile_potentials, closest = self._try_candidate(points[trial], rows)
                potential = tile_potentials.sum()
                if (potential, trial) < (best_potential, winner):  # a tie goes to the first drawn
                    best_potential, winner = potential, trial
                    best_outcome = rows, tile_potentials, closest

        rows, self.tile_potentials, closest = best_outcome
        self.closest[rows] = closest
        self.radii[rows] = self._radii(closest)
        self.budget += _BUDGET_PER_STEP * self.source.n_rows
        return self._record_centre(candidates[winner])

    def _filter_rows(self, candidates: "RoundedCentres") -> tuple[list[Array], Array]:
        """Make the 8-bit pass.

        Returns each block's marks, with a bit for each candidate and row that it may take, and for
        each candidate a lower bound on the potential that it would leave.
        """

        def mark_block(block: Block, notes: Array, radii: Array) -> list[tuple[Array, Array]]:
            return [float32.mark_rows(candidates, block.X, notes, radii, block.weights)]

        parts = self.coded_rows.map_reduce(
            mark_block,
            cost=self.source.n_columns / 16,
            exact=True,
            beside=[self.code_notes, self.radii],
        )
        # The two margins cover the rounding of the gains, and that of the tiles' sums.
        max_gains = sum(gains for _, gains in parts) * (1.001 / self.frame.stretch**2)
        min_potential = self.tile_potentials.sum() * (1 - 8 * self.epsilon)
        return [marks for marks, _ in parts], min_potential - max_gains

    def _radii(self, closest: Array) -> Array:
        """Return how near a candidate must be to take each row, in the frame's units."""
        return (np.sqrt(closest) * self.frame.stretch).astype(np.float32)

    def _try_candidate(self, point: Array, rows: Array) -> tuple[Array, Array]:
        """Return the tiles' potentials, and `closest` of the listed rows, with one more centre."""
        source = self.source
        tile_potentials = self.tile_potentials.copy()
        self.budget -= len(rows)

        def try_on(rows: Array) -> Array:
            return self.kernels.try_on_rows(
                point, source.X, rows, source.weights, self.closest, tile_potentials
            )

        # The tasks end at the edges of tiles, so that no two threads write the same potential.
        length = max(_VALUES_PER_TASK // source.n_columns, BLOCK_MULTIPLE)
        edges = np.searchsorted(rows, rows[length::length] // BLOCK_MULTIPLE * BLOCK_MULTIPLE)
        tasks = np.split(rows, edges) if len(edges) else [rows]
        closest = for_each(try_on, tasks, thread_count(source.n_threads))
        return tile_potentials, np.concatenate(closest)
