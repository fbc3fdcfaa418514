"""Retry a fit whose squares overflow, as those of a fill value such as 1e30 do in float32."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from .._feedback import TooLargeError
from .._parallel import Block, Source
from .._parallel.costs import LARGEST_BLOCK
from .._types import FLOAT64, Array, Rows
from .chunked import is_resident
from .sparse import SparseRows

T = TypeVar("T")

# Rows of weight 0 are clipped to this size, whose square is far within the range of float64.
_LARGEST_WEIGHTLESS_VALUE = 1e100


def without_overflow(work: Callable[[Source], T], source: Source) -> T:
    """Return `work(source)`, with a second try if the first overflows.

    The second try is in float64, with the values of rows of weight 0 clipped. It is made only if
    the rows are float32 or some weight is 0, because otherwise nothing would change.
    """
    try:
        return work(source)
    except TooLargeError:
        if source.dtype.char != "f" and source.n_weighted_rows == source.n_rows:
            raise
    return work(source.mapped(_widen_and_clip))


def _widen_and_clip(block: Block) -> Block:
    """Return the block in float64, with the values of its rows of weight 0 clipped."""
    X = block.X
    row_limits = np.full(block.n_rows, np.inf)
    if block.weights is not None:
        row_limits[block.weights == 0] = _LARGEST_WEIGHTLESS_VALUE
    if isinstance(X, SparseRows):
        X = X.canonical()
        limits = np.repeat(row_limits, np.diff(X.indptr))
        return replace(block, X=replace(X, data=X.data.clip(-limits, limits)))
    clipped = _ClippedRows(X, row_limits[:, None])
    has_room_for_copy = is_resident(X) or X.size <= LARGEST_BLOCK
    return replace(block, X=clipped[:] if has_room_for_copy else clipped)


class _ClippedRows:
    """Rows that are clipped as they are read, to float64 `limits` of shape (n_rows, 1)."""

    dtype = FLOAT64

    def __init__(self, rows: Rows, limits: Array) -> None:
        self.rows = rows
        self.limits = limits
        self.shape = rows.shape
        self.size = rows.size

    def __getitem__(self, rows: slice | Array) -> Rows:
        values = self.rows[rows]
        limits = self.limits[rows]
        if hasattr(values, "clip"):  # an array, or an encoded table
            return values.clip(-limits, limits)
        return np.asarray(values).clip(-limits, limits)
