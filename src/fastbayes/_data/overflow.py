"""A second try for rows whose squares overflow, as those of a fill value do in float32."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from .._feedback import TooLargeError
from .._parallel import Block, Source
from .._parallel.costs import LARGEST_BLOCK
from .._types import FLOAT64, Array, Rows
from .chunked import is_resident
from .sparse import SparseRows

T = TypeVar("T")

_LARGEST_WEIGHTLESS_VALUE = 1e100


def without_overflow(work: Callable[[Source], T], source: Source) -> T:
    """Failing once, it goes on in float64, with the values of rows of weight 0 held in range."""
    try:
        return work(source)
    except TooLargeError:
        if source.dtype.char != "f" and source.n_weighted_rows == source.n_rows:
            raise
    return work(source.mapped(_in_range))


def _in_range(block: Block) -> Block:
    X: Any = block.X
    limits = np.full(block.n_rows, np.inf)
    if block.weights is not None:
        limits[block.weights == 0] = _LARGEST_WEIGHTLESS_VALUE
    if isinstance(X, SparseRows):
        X = X.canonical()
        limits = np.repeat(limits, np.diff(X.indptr))
        return replace(block, X=replace(X, data=X.data.clip(-limits, limits)))
    rows = _ClippedRows(X, limits[:, None])
    return replace(block, X=rows[:] if is_resident(X) or X.size <= LARGEST_BLOCK else rows)


class _ClippedRows:
    dtype = FLOAT64

    def __init__(self, rows: Rows, limits: Array) -> None:
        self.rows, self.limits, self.shape, self.size = rows, limits, rows.shape, rows.size

    def __getitem__(self, rows: slice | Array) -> Any:
        values: Any = self.rows[rows]
        values = values if hasattr(values, "clip") else np.asarray(values)
        return values.clip(-self.limits[rows], self.limits[rows])
