"""The step of greedy k-means++: of some candidates, keep the one that lowers the potential most.

The potential is Σ weight · closest, where `closest` is a row's squared distance to the centres
so far. It is summed by tile, so that a draw reads just one tile of rows.
"""

from dataclasses import replace
from functools import partial
from math import ceil
from typing import Any

import numpy as np

from ..._families.centroids import Centroids
from ..._families.quantisation import frame_around, rounded, rounded_cost
from ..._feedback import TooLargeError
from ..._kernels import Density, Kernels, float32
from ..._parallel import Block, for_each, row_cost, thread_count
from ..._parallel.costs import BLOCK_MULTIPLE
from ..._types import Array

_RUN_VALUES = 2**18  # of marked rows, that a thread takes at a time


class Potentials:
    """Each step is one pass, with every distance computed."""

    def __init__(self, source: Block, kernels: Kernels, first: int, k: int) -> None:
        self.closest, self.kernels = np.full(source.n_rows, np.inf, kernels.dtype), kernels
        (self.source, self.unit), self.last = source.with_unit_weights(), first
        self.epsilon = float(np.finfo(kernels.dtype).eps)
        self._pass([first])

    @classmethod
    def spread(cls, source: Block, kernels: Kernels, first: int, draws: Array) -> Array:
        """The first row, and one more for each line of uniform draws."""
        own = cls(source, kernels, first, 1 + len(draws))
        return np.array([first, *(own.choose(own.draw(fractions)) for fractions in draws)])

    def choose(self, candidates: list[int]) -> int:
        return self._pass(candidates)

    def _pass(self, candidates: list[int]) -> int:
        # A pass learns its winner only afterwards, so it first folds the last one into `closest`.
        source, kernels, rows = self.source, self.kernels, np.array([self.last, *candidates])
        distances = self._distances(rows)
        parts = source.map_reduce(
            lambda it, closest: [kernels.trial_potentials(distances, it.X, it.weights, closest)],
            cost=row_cost(source.X, len(rows)) / 2,
            exact=True,
            beside=[self.closest],
        )
        potentials = np.concatenate(parts, axis=1)
        winner = 1 + int(potentials[1:].sum(axis=1).argmin())
        self.last, self.tiles = candidates[winner - 1], potentials[winner]
        self.unfolded: tuple[Density | None, int] = distances, winner
        return self.last

    def _distances(self, rows: Array) -> Density:
        return Centroids(self.source.take(rows)).densities(self.kernels, self.source.is_sparse)[0]

    def draw(self, fractions: Array) -> list[int]:
        """The rows at which the running potential reaches these fractions of the whole."""
        source, kernels, rows = self.source, self.kernels, []
        total, places = kernels.tiles_reaching(self.tiles, fractions)
        if not total < np.inf:
            raise TooLargeError
        if total == 0:  # every row is a centre already
            return [0 if source.weights is None else int(np.argmax(source.weights > 0))]
        for tile, rest in places:
            start = tile * kernels.tile_rows
            at = slice(start, start + kernels.tile_rows)
            weights = None if source.weights is None else source.weights[at]
            row = kernels.draw_row(*self.unfolded, source.X[at], weights, self.closest[at], rest)
            rows.append(start + row)
        return rows


class SparsePotentials(Potentials):
    """The candidates' table has a line only for the columns that they use."""

    def _distances(self, rows: Array) -> Density:
        X: Any = self.source.X[rows]
        used, slots = np.unique(X.indices), np.zeros(X.shape[1], np.int32)
        slots[used] = np.arange(1, 1 + len(used))
        narrow = replace(X, indices=slots[X.indices], shape=(len(rows), 1 + len(used)))
        return self.kernels.SparseGaussian(narrow.take_dense(np.arange(len(rows))), slots=slots)


class FilteredPotentials(Potentials):
    """The same bits, from a pass over rounded rows.

    That marks the rows which each candidate may take, and bounds its gain. Distances are then
    computed for those rows alone, and only for candidates that may still win.
    """

    def __init__(self, source: Block, kernels: Kernels, first: int, k: int) -> None:
        super().__init__(source, kernels, first, k)
        source, (n, d), frame = self.source, source.X.shape, frame_around(source.X)
        self.allowance = 12.0 * n if frame else -1  # of distances. It grows with every step.
        if frame is None:
            return
        self.frame = frame
        self.reaches, size = self._reaches(self.closest), ceil(n / BLOCK_MULTIPLE) * BLOCK_MULTIPLE
        codes, notes = np.empty((size, ceil(d / 4)), np.int32), np.empty((size, 3), np.float32)
        self.coded, self.notes = replace(source, X=codes), notes
        if source.fill(partial(float32.round_rows, frame), codes, notes, cost=rounded_cost(d, 0)):
            self.allowance = -1

    def choose(self, candidates: list[int]) -> int:
        points = self.source.take(np.array(candidates))
        table = rounded(self.frame, points) if self.allowance >= 0 else None
        if table is None:
            self.allowance = -1
            return self._pass(candidates)
        parts = self.coded.map_reduce(
            lambda it, notes, reaches: [float32.mark_rows(table, it.X, notes, reaches, it.weights)],
            cost=self.source.n_columns / 16,
            exact=True,
            beside=[self.notes, self.reaches],
        )
        gains, total = sum(gains for _, gains in parts), self.tiles.sum()
        # The margins cover the rounding of the tiles' sums, and of the gains.
        margin = 8 * self.epsilon
        floors = total * (1 - margin) - gains * (1.001 / self.frame.stretch**2)
        best, winner = np.inf, 0
        for trial in np.argsort(floors).tolist():
            if floors[trial] <= best:
                marks = np.concatenate([marks[trial] for marks, _ in parts])
                (rows,) = np.unpackbits(marks, bitorder="little").view(bool).nonzero()
                tiles, lowered = self._try(points[trial], rows)
                if (tiles.sum(), trial) < (best, winner):
                    best, winner, outcome = tiles.sum(), trial, (rows, tiles, lowered)
        rows, self.tiles, self.closest[rows] = outcome[0], outcome[1], outcome[2]
        self.reaches[rows] = self._reaches(outcome[2])
        self.last, self.unfolded = candidates[winner], (None, 0)
        self.allowance += self.source.n_rows / 2
        return self.last

    def _reaches(self, closest: Array) -> Array:
        return (np.sqrt(closest) * self.frame.stretch).astype(np.float32)

    def _try(self, centre: Array, rows: Array) -> tuple[Array, Array]:
        """The tiles' potentials with this centre, and `closest` in the listed rows."""
        source, tiles = self.source, self.tiles.copy()
        self.allowance -= len(rows)
        # The runs end at the edges of tiles, so no two renew the same one.
        length = max(_RUN_VALUES // source.n_columns, BLOCK_MULTIPLE)
        edges = np.searchsorted(rows, rows[length::length] // BLOCK_MULTIPLE * BLOCK_MULTIPLE)
        lowered = for_each(
            lambda run: self.kernels.try_on_rows(
                centre, source.X, run, source.weights, self.closest, tiles
            ),
            np.split(rows, edges) if len(edges) else [rows],
            thread_count(source.n_threads),
        )
        return tiles, np.concatenate(lowered)
