"""Narrow rows under trees of boxes, which serve both seeding and Lloyd's iteration."""

from collections.abc import Callable
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._families.centroids import Centroids
from ..._kernels import Kernels
from ..._parallel import Block, for_each, thread_count
from ..._parallel.costs import BLOCK_MULTIPLE, ONE_BLOCK_COST
from ..._types import Array
from .._seeding.potentials import Potentials
from .strategy import Assignment, Ledger
from .sums import Sums

if TYPE_CHECKING:
    from ..._kernels.vector import BoxLabels, BoxSeeds, BoxTree

# A tree has a run of the rows. A short one is planted in cache, and long ones have fewer borders.
_ROWS_PER_CENTRE, _SHORTEST_RUN, _LONGEST_RUN = 4096, 2**16, 2**20
_SAMPLED_ROWS = 256
_MOST_WORK = 0.4  # as a share of the plain pass's distances


def has_trees(source: Block, kernels: Kernels) -> bool:
    return source.keeps(kernels.BoxTree)


def trees_of(source: Block, kernels: Kernels, k: int) -> "list[tuple[slice, BoxTree]]":
    """Each with its rows. There are none if the values are too large for boxes."""

    def plant(run: slice) -> "tuple[slice, BoxTree]":
        block = source.block(run)
        sample = np.asarray(block.X[:: ceil(block.n_rows / _SAMPLED_ROWS)], np.float64)
        order = kernels.order_on_curve(block.X, *_cube_around(sample))
        return run, kernels.BoxTree(block.X, block.weights, order)

    def plant_all() -> "list[tuple[slice, BoxTree]]":
        n, longest = source.n_rows, min(max(k * _ROWS_PER_CENTRE, _SHORTEST_RUN), _LONGEST_RUN)
        length = ceil(n / (2 * ceil(n / longest / 2)) / BLOCK_MULTIPLE) * BLOCK_MULTIPLE
        runs = [slice(start, start + length) for start in range(0, n, length)]
        trees = for_each(plant, runs, thread_count(source.n_threads))
        return trees if all(tree.is_sound for _, tree in trees) else []

    return source.kept(kernels.BoxTree, plant_all)


@np.errstate(all="ignore")
def _cube_around(sample: Array) -> tuple[Array, float]:
    """Its lowest corner and its side. It leaves out strays, and has room for tails."""
    trimmed = len(sample) // 100
    low, high = np.sort(sample, axis=0)[[trimmed, -1 - trimmed]]
    span = float((high - low).max()) or 1
    return low - span, 4 * span


def _on_threads(source: Block, function: Callable[..., Any], trees: Any, cost: float) -> Any:
    """`function(run, tree)` for each."""
    if cost < ONE_BLOCK_COST:
        return [function(*pair) for pair in trees]
    return for_each(lambda pair: function(*pair), trees, thread_count(source.n_threads))


class Boxes(Assignment):
    """Only boxes on a border between clusters are opened. Rows get their labels when asked."""

    def __init__(self, source: Block, centroids: Centroids, ledger: Ledger) -> None:
        super().__init__(source, centroids, ledger)
        self.kernels = centroids.kernels(source.X)

        def label(run: slice, tree: "BoxTree") -> "tuple[slice, BoxLabels]":
            return run, self.kernels.BoxLabels(tree, self.k, self.totals and self.summed[run])

        self.trees = self._each(label, trees_of(source, self.kernels, self.k))
        self.moves: Sums | None = None  # that `sums` has yet to take
        self.work, self.is_written = 0, False

    def relabel(self, centroids: Centroids) -> bool:
        X, (n, d) = self.source.X, self.source.X.shape
        pays = self.work < _MOST_WORK * n * self.k
        if not (self.trees and pays and centroids.kernels(X) is self.kernels):
            return False
        search, cost = centroids.search(X), self.work * (d + 2) / 20 or np.inf
        total = self.moves = self.moves or Sums.zeros(self.k, d)

        def relabel(_: slice, tree: "BoxLabels") -> tuple[Sums, int]:
            moves = total if cost < ONE_BLOCK_COST else Sums.zeros(self.k, d)
            return moves, tree.relabel(search, moves.values, moves.flows)

        self.work, self.is_written = 0, False
        for moves, work in _on_threads(self.source, relabel, self.trees, cost):
            self.work += work
            if moves is not total:
                total += moves
        return True

    def row_labels(self) -> Array:
        if not self.is_written:
            self._each(lambda run, tree: tree.write(self.labels[run]), self.trees)
            self.is_written = True
        return self.labels

    def ledger(self) -> Ledger:
        if self.moves is not None:
            return Ledger()
        return Ledger(self.row_labels() if self.trees else self.summed, self.totals)

    def _moves(self) -> Sums:
        moves, self.moves = self.moves, None
        assert moves is not None
        return moves

    def _each(self, function: Callable[..., Any], trees: list[Any]) -> Any:
        return _on_threads(self.source, function, trees, 2 * self.source.n_rows)


class BoxedPotentials(Potentials):
    """A candidate meets only the boxes in which it may take a row."""

    def __init__(self, source: Block, kernels: Kernels, first: int, k: int) -> None:
        trees = trees_of(source, kernels, k)
        super().__init__(source, kernels, first, k)
        self.trees = _on_threads(
            source,
            lambda run, tree: (run, kernels.BoxSeeds(tree, self.closest[run], self.unit)),
            trees,
            2 * source.n_rows,
        )
        self.n_centres = 1

    def choose(self, candidates: list[int]) -> int:
        if not self.trees:
            return self._pass(candidates)
        source, points = self.source, self.source.take(np.array(candidates))
        self.n_centres += 1
        cost = 4 * source.n_rows / self.n_centres
        gains: Any = sum(_on_threads(source, lambda _, tree: tree.gains(points), self.trees, cost))
        winner = int(gains.argmax())
        # The margin covers the rounding of the tiles' sums, which would decide between rivals.
        is_close = gains >= gains[winner] - 16 * self.epsilon * self.tiles.sum()
        if np.count_nonzero(is_close) > 1 and (points[is_close] != points[winner]).any():
            winner = candidates.index(self._pass(candidates))

        def take(run: slice, tree: "BoxSeeds") -> None:
            weights = None if source.weights is None else source.weights[run]
            tiles = self.tiles[run.start // tile_rows : run.stop // tile_rows]
            tree.take(points[winner], self.closest[run], weights, tiles)

        tile_rows = self.kernels.tile_rows
        _on_threads(source, take, self.trees, cost)
        self.last, self.unfolded = candidates[winner], (None, 0)
        return self.last
