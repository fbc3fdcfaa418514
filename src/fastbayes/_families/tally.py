"""Fill, align and subtract tables of counts that have a row for each label."""

from collections.abc import Callable
from itertools import pairwise
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from .._kernels import float64
from .._parallel import Block, for_each, row_cost, thread_count
from .._parallel.costs import ONE_BLOCK_COST
from .._types import Array

if TYPE_CHECKING:
    from .._kernels.vector import Tally

Result = TypeVar("Result")

_CACHED_CELLS = 2**17  # a table with this many cells (1 MiB) stays in a core's own cache
_MOST_PASSES = 32  # a heuristic cap on the passes over a block, as each one reads every label
_SUMMING_ERROR = 1e-10  # the largest relative error of a million additions in float64
_FEW_SUMS_ERROR = 1e-15  # the largest relative error of a few additions in float64
NOT_LEARNED = (
    "The model has not learned all of these rows, with these labels and weights: a count would "
    "become negative. Nothing was changed."
)


def regrouped(table: Array, positions: Array, n_labels: int) -> Array:
    """Return a table of `n_labels` rows, with those of `table` at `positions` and 0 elsewhere."""
    spread = np.zeros((n_labels, *table.shape[1:]))
    spread[positions] = table
    return spread


def subtracted(counts: Array, taken: Array, largest_taken: float) -> Array:
    """Return `counts - taken`, with 0 where only rounding errors would remain.

    Fractions that were summed in other orders do not quite cancel. A count that was once far
    larger has also lost digits, so `largest_taken` is the most that any earlier call has taken.
    Raises `ValueError` if a count would become negative by more than rounding can explain.
    """
    left = counts - taken
    if (left < -_SUMMING_ERROR * (counts + largest_taken)).any():
        raise ValueError(NOT_LEARNED)
    rounding = _SUMMING_ERROR * counts + _FEW_SUMS_ERROR * largest_taken * (taken > 0)
    is_exact = (left == np.rint(left)) & (counts < 2**53)  # whole numbers add without error
    return np.where(left > np.where(is_exact, 0, rounding), left, 0)


def tally(
    block: Block, labels: Array, n_labels: int, add: "Callable[[Tally, slice], Result]"
) -> list[Result]:
    """Call `add(kernel, label_range)` for ranges that cover all labels, and list the results.

    The kernel sums the block's rows whose labels are in the range. Sparse rows write all over a
    large table, so such a table is filled a few labels at a time, on threads. Each label's rows
    are summed in order however the labels are split.
    """
    n_passes = 1
    if block.is_sparse and block.n_rows * row_cost(block.X, 1) > ONE_BLOCK_COST:
        n_passes = min(n_labels, 1 + n_labels * block.n_columns // _CACHED_CELLS, _MOST_PASSES)

    def run(label_range: tuple[int, int]) -> Result:
        start, stop = label_range
        kernel = float64.Tally(block.X, labels, block.weights, start, stop - start)
        return add(kernel, slice(start, stop))

    if n_passes == 1:
        return [run((0, n_labels))]
    edges = [n_labels * part // n_passes for part in range(n_passes + 1)]
    return for_each(run, list(pairwise(edges)), thread_count(block.n_threads))
