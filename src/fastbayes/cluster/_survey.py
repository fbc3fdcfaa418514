"""What a fit finds out about its rows before it starts."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._data.arrays import float_dtype
from .._families.distribution import within_float32
from .._families.moments import Moments
from .._kernels import Kernels, float32, float64
from .._parallel import Block, Source, row_cost
from .._types import FLOAT32


def kernels_for(source: Block) -> Kernels:
    """The precision for work that has no parameters to go by, judged from a few rows."""
    if float_dtype(source.X) != FLOAT32 or source.is_sparse:
        return float64
    return float32 if within_float32(np.asarray(source.X[:: 1 + source.n_rows // 64])) else float64


def with_repeats_noted(source: Block) -> Block:
    """So that the passes over sparse rows need not each look for a repeated column."""
    if not source.is_sparse:
        return source
    X: Any = source.X
    repeats = bool(source.fill(float64.repeats_a_column, cost=row_cost(X, 1)))
    return replace(source, X=replace(X, may_repeat=repeats))


def mean_variance(source: Source) -> float:
    """Over the columns. As in scikit-learn, weights do not scale it."""
    cost = 2 * row_cost(source, 1)
    moments = source.map_reduce(_block_moments, cost=cost, result_size=10**4 + 3 * source.n_columns)
    return float(moments.squares.sum()) / float(moments.weight[0, 0]) / source.n_columns


def _block_moments(block: Block) -> Moments:
    if not block.is_sparse:
        return Moments(*float64.column_moments(block.X, block.weights))
    present = None if block.weights is None else (block.weights > 0).astype(np.float64)
    return Moments.of(
        replace(block, weights=present, labels=None, n_threads=1), 1, skip_missing=False
    )
