"""What a fit finds out about its rows before it starts, such as their precision and variance."""

from dataclasses import replace
from typing import cast

import numpy as np

from .._data.arrays import float_dtype
from .._data.sparse import SparseRows
from .._families.distribution import within_float32
from .._families.moments import Moments
from .._kernels import Kernels, float32, float64
from .._parallel import Block, Source, row_cost
from .._types import FLOAT32, Array

# The range of the rows is judged from up to so many. A heuristic, which keeps the check cheap.
_SAMPLED_ROWS = 64


def kernels_for(source: Block) -> Kernels:
    """Return the kernels of the precision that suits the rows, where there are no centres yet."""
    if float_dtype(source.X) != FLOAT32 or source.is_sparse:
        return float64
    sample = np.asarray(source.X[:: 1 + source.n_rows // _SAMPLED_ROWS])
    return float32 if within_float32(sample) else float64


def kernels_of(table: Array) -> Kernels:
    """Return the kernels of the table's own precision."""
    return float32 if table.dtype == FLOAT32 else float64


def with_repeats_noted(source: Block) -> Block:
    """Return the block with a note of whether any sparse row stores a column twice.

    The passes that follow then need not each look for that.
    """
    if not source.is_sparse:
        return source
    X = cast(SparseRows, source.X)
    has_repeats = bool(source.fill(float64.repeats_a_column, cost=row_cost(X, 1)))
    return replace(source, X=replace(X, may_repeat=has_repeats))


def mean_variance(source: Source) -> float:
    """Return the mean of the columns' variances, which scales the tolerance.

    As in scikit-learn, the rows are not weighted. But those of weight 0 are left out.
    """
    cost = 2 * row_cost(source, 1)
    moments = source.map_reduce(_block_moments, cost=cost, result_size=10**4 + 3 * source.n_columns)
    return float(moments.squares.sum()) / float(moments.weight[0, 0]) / source.n_columns


def _block_moments(block: Block) -> Moments:
    """Return the columns' unweighted moments, over the block's rows of positive weight."""
    if not block.is_sparse:
        counts, means, squares = float64.column_moments(block.X, block.weights)
        return Moments(counts, means, squares)
    is_counted = None if block.weights is None else (block.weights > 0).astype(np.float64)
    counted = replace(block, weights=is_counted, labels=None, n_threads=1)
    return Moments.of(counted, 1, skip_missing=False)
