"""When wide rows are searched by 8-bit products, and in which coordinates."""

from math import log2
from typing import TYPE_CHECKING

import numpy as np

from .._kernels import FUSED_DOTS, float32
from .._types import Array, Rows, Shaped, is_sparse

if TYPE_CHECKING:
    from .._kernels.vector import Frame, RoundedCentres

_SAMPLED_POINTS = 64
_TYPICAL_LENGTH = 2**12  # in a frame, so that 16 bits resolve distances, and hold long ones
_WIDEST_RANGE = 1e9  # beyond it, the direct search in float32 may overflow or underflow


def can_round(X: Shaped, k: int) -> bool:
    return X.shape[1] <= float32.most_rounded_columns and 1 < k < 2**24 and not is_sparse(X)


def rounded_cost(d: int, k: int) -> float:
    """That of a row's search."""
    return 100 + d / 3 + (d + 48) * k / 340


@np.errstate(all="ignore")
def frame_around(points: Rows) -> "Frame | None":
    """From a few of some dense points, and unmoved by strays. None if their scale is extreme."""
    sample = np.asarray(points[:: -(-points.shape[0] // _SAMPLED_POINTS)], np.float64)
    trimmed = len(sample) // 12
    origin = np.sort(sample, axis=0)[trimmed : len(sample) - trimmed].mean(axis=0)
    lengths = np.sort(np.linalg.norm(sample - origin, axis=1))
    length = lengths[len(sample) * 3 // 4]
    if not 1 / _WIDEST_RANGE < length < _WIDEST_RANGE or np.abs(origin).max() > 1e6 * length:
        return None
    return float32.Frame(origin, _TYPICAL_LENGTH / 2 ** round(log2(length)))


def rounded(
    frame: "Frame | None", centres: Array, factors: Array | None = None, order: Array | None = None
) -> "RoundedCentres | None":
    """None if they do not fit the frame."""
    table = frame and float32.RoundedCentres(frame, centres, FUSED_DOTS, factors, order)
    return table if table and table.is_sound else None
