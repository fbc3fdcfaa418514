"""Lloyd's passes over a 16-bit copy of the rows, where the centres are too few to hide the time
that reading takes."""

from math import ceil

import numpy as np

from ..._families.centroids import Centroids
from ..._families.quantisation import frame_around
from ..._kernels import float32
from ..._parallel import Block, row_cost
from ..._parallel.costs import BLOCK_MULTIPLE
from ..._types import Array, Rows
from .strategy import Assignment, Ledger

_MOST_DOUBTS = 0.1  # as a share of the rows


class CompactRows(Assignment):
    def __init__(self, source: Block, centroids: Centroids, ledger: Ledger) -> None:
        super().__init__(source, centroids, ledger)
        self.frame, self.n_doubtful = frame_around(source.X), 0
        if self.frame:
            self.codes, self.lengths, self.blur = source.kept(CompactRows, self._round)

    def _round(self) -> tuple[Array, Array, float]:
        source, frame = self.source, self.frame
        assert frame
        size = ceil(source.n_rows / BLOCK_MULTIPLE) * BLOCK_MULTIPLE
        copy = np.empty((size, ceil(source.n_columns / 2)), np.int32), np.empty(size, np.float32)
        cost = 2 * row_cost(source, 1)
        blurs = source.fill(lambda *parts: [float32.compact_rows(frame, *parts)], *copy, cost=cost)
        return *copy, max(blurs)

    def relabel(self, centroids: Centroids) -> bool:
        table = self.frame and float32.CompactCentres(self.frame, centroids.centres)
        if not (table and table.is_sound) or self.n_doubtful > _MOST_DOUBTS * self.source.n_rows:
            return False

        def label(X: Rows, codes: Array, lengths: Array, labels: Array) -> int:
            doubtful = table.label(codes, lengths, self.blur, labels)
            centroids.decide(X, doubtful, None, labels)
            return len(doubtful)

        centroids.prepare(self.source.X)
        cost = row_cost(self.source, self.k) / 3
        self.n_doubtful = self.source.fill(label, self.codes, self.lengths, self.labels, cost=cost)
        return True
