"""Some rows' labels and sums, as the centres move. This is the plain way, and every way of
skipping work is a subclass that gives the same labels. `_shortcuts.py` chooses among them."""

from typing import NamedTuple

import numpy as np

from ..._data.chunked import is_resident
from ..._data.views import stored
from ..._families.centroids import Centroids
from ..._parallel import Block, row_cost
from ..._types import Array
from .state import Clustering, Course
from .sums import Sums


class Ledger(NamedTuple):
    """What one way hands to the next."""

    summed: Array | None = None  # the labels that the totals are for, with -1 for none
    totals: Sums | None = None
    turnover: float = 1.0  # the share of the weight that moved last time


class Assignment:
    def __init__(self, source: Block, centroids: Centroids, ledger: Ledger) -> None:
        self.source = source.bare()
        self.k, (summed, self.totals, self.turnover) = len(centroids.centres), ledger
        self.summed = np.full(source.n_rows, -1, np.int32) if summed is None else summed
        self.labels = np.zeros(source.n_rows, np.int32)

    def lead(self, course: Course) -> Clustering | None:
        """Where it has all of a fit's rows, a way may take whole steps, and even end the fit."""
        return None

    def relabel(self, centroids: Centroids) -> bool:
        """False if this way cannot serve, or does not pay. The labels are then void."""
        centroids.nearest(self.source.X, self.source.n_threads, self.labels)
        return True

    def row_labels(self) -> Array:
        return self.labels

    def sums(self) -> Sums:
        """They are updated from the rows that moved."""
        moves = self._moves()
        came, totals = moves.flows[:, 0].sum(), self.totals
        if totals is None:
            totals = moves
        elif not totals.absorb(moves):
            totals = self._moves_from(np.full(self.source.n_rows, -1, np.int32), 1)
        self.turnover = came / (totals.weight.sum() or 1)
        self.totals, totals.moved = totals, came > 0
        return totals

    def ledger(self) -> Ledger:
        return Ledger(self.summed, self.totals, self.turnover)

    def _moves(self) -> Sums:
        return self._moves_from(self.summed, self.turnover)

    def _moves_from(self, before: Array, share: float) -> Sums:
        """Brings `before` up to date. About `share` of the rows are expected to move."""
        source, k = self.source, self.k

        def move(block: Block, labels: Array, before: Array) -> Sums:
            moves = Sums.of(block, labels, before, k)
            before[:] = labels
            return moves

        return source.map_reduce(
            move,
            cost=0.2 + share * 4 * row_cost(source.X, 1),
            result_size=2 * k * source.n_columns,
            merge=Sums.__iadd__,
            beside=[self.row_labels(), before],
        )


def has_room(source: Block) -> bool:
    """Whether an algorithm may keep as many bytes as the rows take."""
    return is_resident(stored(source.X))
