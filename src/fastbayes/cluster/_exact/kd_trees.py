"""Strategies for rows of few columns, which cover them with trees of bounding boxes.

The rows are cut into spans. Each span is sorted along Hilbert's curve, so that rows which are near
in the order are near in space, and gets a tree of boxes like a k-d tree. The filtering algorithm
(Kanungo and others, 2002) walks down a tree, and drops each centre that cannot be the nearest
anywhere in a box. A box with one centre left is assigned as a whole, so the work goes with the
borders between clusters and not with the rows. The same trees prune k-means++.
"""

from collections.abc import Callable
from math import ceil
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from ..._families.centroids import Centroids
from ..._kernels import Kernels
from ..._parallel import Block, for_each, thread_count
from ..._parallel.costs import BLOCK_MULTIPLE, ONE_BLOCK_COST
from ..._types import Array
from .._seeding.potentials import Potentials
from .strategy import Handover, Strategy
from .sums import ClusterSums

if TYPE_CHECKING:
    from ..._kernels.vector import BoxLabels, BoxSeeds, BoxTree

Tree = TypeVar("Tree")
Result = TypeVar("Result")

# A short span is built in cache, and long ones have fewer boxes on borders. These heuristics set
# its length between the two.
_SPAN_ROWS_PER_CENTRE = 4096
_MIN_SPAN_ROWS = 2**16
_MAX_SPAN_ROWS = 2**20
# The cube that the curve fills is placed from so many rows. It only affects the speed.
_SAMPLED_ROWS = 256
# The trees step aside once they compute this share of a plain pass's distances. A heuristic: a
# distance in a tree costs more than one in a plain pass.
_MAX_WORK_SHARE = 0.4


def has_trees(source: Block, kernels: Kernels) -> bool:
    """Return whether the seeding or an earlier start has built the trees already."""
    return source.keeps(kernels.BoxTree)


def _trees_of(source: Block, kernels: Kernels, k: int) -> "list[tuple[slice, BoxTree]]":
    """Return each span of rows with its tree, or no trees if the values are too large for them.

    The trees are built once, and then kept with the rows.
    """

    def build(span: slice) -> "tuple[slice, BoxTree]":
        block = source.block(span)
        sample = np.asarray(block.X[:: ceil(block.n_rows / _SAMPLED_ROWS)], np.float64)
        corner, side = _cube_around(sample)
        order = kernels.order_on_curve(block.X, corner, side)
        return span, kernels.BoxTree(block.X, block.weights, order)

    def build_all() -> "list[tuple[slice, BoxTree]]":
        n = source.n_rows
        max_length = min(max(k * _SPAN_ROWS_PER_CENTRE, _MIN_SPAN_ROWS), _MAX_SPAN_ROWS)
        n_spans = 2 * ceil(n / max_length / 2)  # an even number
        length = ceil(n / n_spans / BLOCK_MULTIPLE) * BLOCK_MULTIPLE
        spans = [slice(start, start + length) for start in range(0, n, length)]
        trees = for_each(build, spans, thread_count(source.n_threads))
        return trees if all(tree.is_sound for _, tree in trees) else []

    return source.kept(kernels.BoxTree, build_all)


@np.errstate(all="ignore")
def _cube_around(sample: Array) -> tuple[Array, float]:
    """Return the lowest corner and the side of a cube that holds most rows.

    The outermost 1% at each end of a column is ignored, and a wide margin leaves room for tails.
    """
    n_trimmed = len(sample) // 100
    low, high = np.sort(sample, axis=0)[[n_trimmed, -1 - n_trimmed]]
    extent = float((high - low).max()) or 1
    return low - extent, 4 * extent


def _map_trees(
    source: Block,
    function: Callable[[slice, Tree], Result],
    trees: list[tuple[slice, Tree]],
    cost: float | None = None,
) -> list[Result]:
    """Return `function(span, tree)` for each tree, on threads if the total cost repays them.

    The default cost is that of touching each row once.
    """
    if cost is None:
        cost = 2 * source.n_rows
    if cost < ONE_BLOCK_COST:
        return [function(span, tree) for span, tree in trees]
    return for_each(lambda pair: function(*pair), trees, thread_count(source.n_threads))


class TreeFilter(Strategy):
    """Assign whole boxes to centres, and open only those on a border between clusters.

    The trees hold the labels, and sum the changes as they relabel. The labels are only written
    out by row when they are asked for.
    """

    def __init__(self, source: Block, centroids: Centroids, handover: Handover) -> None:
        super().__init__(source, centroids, handover)
        self.kernels = centroids.kernels(source.X)

        def attach_labels(span: slice, tree: "BoxTree") -> "tuple[slice, BoxLabels]":
            labels = None if self.totals is None else self.summed_labels[span]
            return span, self.kernels.BoxLabels(tree, self.k, labels)

        self.trees = _map_trees(source, attach_labels, _trees_of(source, self.kernels, self.k))
        self.pending_changes: ClusterSums | None = None  # those that `sums` has yet to take
        self.n_distances = 0  # the work of the last pass
        self.are_labels_written = False

    def relabel(self, centroids: Centroids) -> bool:
        X = self.source.X
        n, d = X.shape
        saves_work = self.n_distances < _MAX_WORK_SHARE * n * self.k
        if not (self.trees and saves_work and centroids.kernels(X) is self.kernels):
            return False
        search = centroids.dense_search(X)
        cost = self.n_distances * (d + 2) / 20 if self.n_distances else np.inf
        if self.pending_changes is None:
            self.pending_changes = ClusterSums.zeros(self.k, d)
        pending = self.pending_changes

        def relabel_tree(span: slice, tree: "BoxLabels") -> tuple[ClusterSums, int]:
            # On one thread the trees add to the same sums. On several, each needs its own.
            changes = pending if cost < ONE_BLOCK_COST else ClusterSums.zeros(self.k, d)
            return changes, tree.relabel(search, changes.values, changes.flows)

        self.n_distances = 0
        self.are_labels_written = False
        for changes, n_distances in _map_trees(self.source, relabel_tree, self.trees, cost):
            self.n_distances += n_distances
            if changes is not pending:
                pending += changes
        return True

    def row_labels(self) -> Array:
        if not self.are_labels_written:
            _map_trees(self.source, lambda span, tree: tree.write(self.labels[span]), self.trees)
            self.are_labels_written = True
        return self.labels

    def handover(self) -> Handover:
        if self.pending_changes is not None:  # the totals lag behind the labels
            return Handover()
        return Handover(self.row_labels() if self.trees else self.summed_labels, self.totals)

    def _take_changes(self) -> ClusterSums:
        changes = self.pending_changes
        assert changes is not None
        self.pending_changes = None
        return changes


class TreePotentials(Potentials):
    """Run k-means++ so that a candidate meets only the boxes in which it may take a row."""

    def __init__(self, source: Block, kernels: Kernels, first_row: int, k: int) -> None:
        trees = _trees_of(source, kernels, k)
        super().__init__(source, kernels, first_row, k)

        def attach_distances(span: slice, tree: "BoxTree") -> "tuple[slice, BoxSeeds]":
            return span, kernels.BoxSeeds(tree, self.closest[span], self.weight_unit)

        self.trees = _map_trees(source, attach_distances, trees)
        self.n_centres = 1

    def add_best(self, candidates: list[int]) -> int:
        if not self.trees:
            return self._add_best_directly(candidates)
        source = self.source
        points = source.take(np.array(candidates))
        self.n_centres += 1
        cost = 4 * source.n_rows / self.n_centres  # a new centre takes about one cluster's rows
        gains_by_tree = _map_trees(source, lambda _, tree: tree.gains(points), self.trees, cost)
        gains = sum(gains_by_tree[1:], gains_by_tree[0])
        winner = int(gains.argmax())

        # Between distinct candidates of nearly equal gain, the rounding of the tiles' sums would
        # decide a direct pass. So one is made, in order to choose the same row.
        margin = 16 * self.epsilon * self.tile_potentials.sum()
        is_close = gains >= gains[winner] - margin
        if np.count_nonzero(is_close) > 1 and (points[is_close] != points[winner]).any():
            winner = candidates.index(self._add_best_directly(candidates))

        tile_rows = self.kernels.tile_rows

        def add_winner(span: slice, tree: "BoxSeeds") -> None:
            weights = None if source.weights is None else source.weights[span]
            tiles = slice(span.start // tile_rows, span.stop // tile_rows)
            tree.take(points[winner], self.closest[span], weights, self.tile_potentials[tiles])

        _map_trees(source, add_winner, self.trees, cost)
        return self._record_centre(candidates[winner])
