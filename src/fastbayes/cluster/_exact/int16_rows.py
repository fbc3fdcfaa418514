"""A strategy for few centres, which searches a 16-bit copy of the rows.

With few centres, a pass spends most of its time reading the rows from memory, and the copy is a
half or a quarter of their size. Its rounding error is bounded, so the kernel can tell which rows
are too near a tie to call. Only those are searched again in the original.
"""

from math import ceil
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..._families.centroids import Centroids
from ..._families.quantisation import frame_around
from ..._kernels import float32
from ..._parallel import Block, row_cost
from ..._parallel.costs import BLOCK_MULTIPLE
from ..._types import Array, Rows
from .strategy import Handover, Strategy

if TYPE_CHECKING:
    from ..._kernels.vector import Frame

# The strategy steps aside once a pass leaves more than this share of the rows in doubt, because
# each of those is searched twice. A heuristic.
_MAX_DOUBTFUL_SHARE = 0.1


class Int16Copy(NamedTuple):
    """Rows in 16 bits. The arrays are padded to a whole number of tiles."""

    codes: Array  # int32, with two columns in each
    lengths: Array  # each row's length in the frame
    absolute_error: float  # the part of a row's error that does not grow with its length


def _int16_copy(source: Block, frame: "Frame") -> Int16Copy:
    """Round the rows to 16 bits, in the frame's coordinates."""
    n_padded = ceil(source.n_rows / BLOCK_MULTIPLE) * BLOCK_MULTIPLE
    codes = np.empty((n_padded, ceil(source.n_columns / 2)), np.int32)
    lengths = np.empty(n_padded, np.float32)

    def round_block(X: Rows, codes: Array, lengths: Array) -> list[float]:
        return [float32.compact_rows(frame, X, codes, lengths)]

    errors = source.fill(round_block, codes, lengths, cost=2 * row_cost(source, 1))
    return Int16Copy(codes, lengths, max(errors))


class Int16Rows(Strategy):
    """Label the rows from a 16-bit copy, which all starts of a fit share."""

    def __init__(self, source: Block, centroids: Centroids, handover: Handover) -> None:
        super().__init__(source, centroids, handover)
        self.frame = frame = frame_around(source.X)
        self.n_doubtful = 0  # in the last pass
        if frame is not None:
            self.copy = source.kept(Int16Copy, lambda: _int16_copy(self.source, frame))

    def relabel(self, centroids: Centroids) -> bool:
        source = self.source
        if self.frame is None or self.n_doubtful > _MAX_DOUBTFUL_SHARE * source.n_rows:
            return False
        int16_centres = float32.CompactCentres(self.frame, centroids.centres)
        if not int16_centres.is_sound:
            return False

        def label_block(X: Rows, codes: Array, lengths: Array, labels: Array) -> int:
            doubtful = int16_centres.label(codes, lengths, self.copy.absolute_error, labels)
            centroids.resolve_doubts(X, doubtful, None, labels)
            return len(doubtful)

        centroids.prepare(source.X)
        cost = row_cost(source, self.k) / 3
        self.n_doubtful = source.fill(
            label_block, self.copy.codes, self.copy.lengths, self.labels, cost=cost
        )
        return True
