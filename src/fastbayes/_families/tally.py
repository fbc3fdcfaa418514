"""Fill tables that have a line for each label, from a block of labelled rows."""

from collections.abc import Callable
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from .._kernels import float64
from .._parallel import Block, for_each, row_cost, thread_count
from .._parallel.costs import ONE_BLOCK_COST
from .._types import Array

if TYPE_CHECKING:
    from .._kernels.vector import Tally

_CACHED_CELLS = 2**17  # a table of this size stays in a core's own cache
_MOST_PASSES = 32  # each pass reads every label
# Relative errors in float64: the most that a million additions can make, and a few can.
_SUMMING_ERROR, _ONE_SUMS_ERROR = 1e-10, 1e-15
NOT_LEARNED = (
    "The model has not learned all of these rows, with these labels and weights: a count would "
    "become negative. Nothing was changed."
)


def regrouped(table: Array, positions: Array, n_labels: int) -> Array:
    """A table's lines at the given positions among more labels, and zeros elsewhere."""
    spread = np.zeros((n_labels, *table.shape[1:]))
    spread[positions] = table
    return spread


def subtracted(counts: Array, taken: Array, largest_taken: float) -> Array:
    """What is left of some counts, with 0 where only rounding errors would remain.

    Fractions that were summed in other orders do not quite cancel. And a count that was once far
    larger has lost digits, so `largest_taken` is the most that any earlier call has taken.
    """
    left = counts - taken
    if (left < -_SUMMING_ERROR * (counts + largest_taken)).any():
        raise ValueError(NOT_LEARNED)
    rounding = _SUMMING_ERROR * counts + _ONE_SUMS_ERROR * largest_taken * (taken > 0)
    is_exact = (left == np.rint(left)) & (counts < 2**53)  # whole numbers add without error
    return np.where(left > np.where(is_exact, 0, rounding), left, 0)


def tally(
    block: Block, labels: Array, n_labels: int, add: "Callable[[Tally, slice], Any]"
) -> list[Any]:
    """Call `add(tally, lines)` for ranges of labels that cover them all.

    Sparse rows write all over a large table, so it is taken a few lines at a time, on threads.
    A line is summed in row order however the labels are split.
    """
    n_passes = 1
    if block.is_sparse and block.n_rows * row_cost(block.X, 1) > ONE_BLOCK_COST:
        n_passes = min(n_labels, 1 + n_labels * block.n_columns // _CACHED_CELLS, _MOST_PASSES)

    def run(ends: tuple[int, int]) -> Any:
        rows = float64.Tally(block.X, labels, block.weights, ends[0], ends[1] - ends[0])
        return add(rows, slice(*ends))

    if n_passes == 1:
        return [run((0, n_labels))]
    edges = [n_labels * part // n_passes for part in range(n_passes + 1)]
    return for_each(run, list(pairwise(edges)), thread_count(block.n_threads))
