"""The coordinates and the cost of the 8-bit search for the nearest centre.

Wide rows and their centres are shifted and scaled into a frame, and then rounded to 8 bits, whose
products are much cheaper than those of floats. The error of the rounding is bounded, so the search
can rule out most centres for certain. It leaves the close calls to a search in full precision.
"""

from math import ceil, log2
from typing import TYPE_CHECKING

import numpy as np

from .._kernels import FUSED_DOTS, float32
from .._types import Array, Rows, Shaped, is_sparse

if TYPE_CHECKING:
    from .._kernels.vector import Frame, RoundedCentres

# A frame is placed from at most so many points. A heuristic: it need only be roughly right.
_SAMPLED_POINTS = 64
# A typical point has about this length in a frame. So 16 bits resolve distances to one part in
# 4096 of that, and can still hold distances 16 times as long.
_TYPICAL_LENGTH = 2**12
# Beyond this length or its inverse, the direct search in float32 may overflow or underflow.
_MAX_LENGTH = 1e9
# Points that lie so many typical lengths from zero keep only about one digit in float32.
_MAX_OFFSET = 1e6


def can_quantise(X: Shaped, k: int) -> bool:
    """Return whether the integer kernels accept such rows and k centres."""
    return X.shape[1] <= float32.most_rounded_columns and 1 < k < 2**24 and not is_sparse(X)


def quantised_search_cost(d: int, k: int) -> float:
    """Return the rough nanoseconds to round a row of d columns, and search k centres in 8 bits."""
    return 100 + d / 3 + (d + 48) * k / 340


@np.errstate(all="ignore")
def frame_around(points: Rows) -> "Frame | None":
    """Return coordinates that centre and scale some dense points, or None if they are extreme.

    The origin is a trimmed mean, and the scale is the power of two that brings the upper quartile
    of the lengths nearest to `_TYPICAL_LENGTH`. So a few outliers move neither.
    """
    stride = ceil(points.shape[0] / _SAMPLED_POINTS)
    sample = np.asarray(points[::stride], np.float64)
    n_trimmed = len(sample) // 12
    origin = np.sort(sample, axis=0)[n_trimmed : len(sample) - n_trimmed].mean(axis=0)
    lengths = np.sort(np.linalg.norm(sample - origin, axis=1))
    length = lengths[len(sample) * 3 // 4]
    if not 1 / _MAX_LENGTH < length < _MAX_LENGTH or np.abs(origin).max() > _MAX_OFFSET * length:
        return None
    return float32.Frame(origin, _TYPICAL_LENGTH / 2 ** round(log2(length)))


def quantised_centres(
    frame: "Frame | None", centres: Array, factors: Array | None = None, order: Array | None = None
) -> "RoundedCentres | None":
    """Return the centres in 8 bits, or None if there is no frame or they do not fit it.

    For the approximate search, `factors` multiply the squared distances to each centre, and the
    centres are stored in the given `order`.
    """
    if frame is None:
        return None
    quantised = float32.RoundedCentres(frame, centres, FUSED_DOTS, factors, order)
    return quantised if quantised.is_sound else None
