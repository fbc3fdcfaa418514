"""Lloyd's passes over a 16-bit copy of the rows, where the centres are too few to hide the time
that reading takes."""

from math import ceil

import numpy as np

from .._families.centroids import Centroids
from .._families.rounding import frame_around
from .._kernels import float32
from .._parallel import Source, row_cost
from .._parallel.source import BLOCK_MULTIPLE
from ._assignment import Assignment, Ledger

_MOST_DOUBTS = 0.1  # as a share of the rows


class CompactRows(Assignment):
    def __init__(self, source: Source, centroids: Centroids, ledger: Ledger) -> None:
        super().__init__(source, centroids, ledger)
        self.frame, self.n_doubtful = frame_around(source.X), 0
        if self.frame:
            self.coded, self.blur = source.kept("compact rows", self._round)

    def _round(self) -> tuple[Source, float]:
        source, frame = self.source, self.frame
        assert frame
        size = ceil(source.n_rows / BLOCK_MULTIPLE) * BLOCK_MULTIPLE
        codes = np.empty((size, ceil(source.n_columns / 2)), np.int32)
        coded = source.with_state(codes=codes, lengths=np.empty(size, np.float32))
        blur = coded.map_reduce(
            lambda it: float32.compact_rows(frame, it.X, it.state["codes"], it.state["lengths"]),
            cost=2 * row_cost(source.X, 1),
            merge=max,
            exact=True,
        )
        return coded, blur

    def relabel(self, centroids: Centroids) -> bool:
        table = self.frame and float32.CompactCentres(self.frame, centroids.centres)
        if not (table and table.is_sound) or self.n_doubtful > _MOST_DOUBTS * self.source.n_rows:
            return False

        def label(block: Source) -> int:
            codes, lengths, labels = (block.state[name] for name in ("codes", "lengths", "labels"))
            doubtful = table.label(codes, lengths, self.blur, labels)
            centroids.decide(block.X, doubtful, None, labels)
            return len(doubtful)

        centroids.prepare(self.source.X)
        self.n_doubtful = self.coded.with_state(labels=self.labels).map_reduce(
            label, cost=row_cost(self.source.X, self.k) / 3, exact=True
        )
        return True
