"""Estimates of how long rows take to process, and the lengths of blocks that follow from them.

A cost is in rough nanoseconds. It follows from shapes alone, never from a clock or the number of
threads, because the edges of blocks decide how sums round. The figures here are heuristics.
"""

from math import ceil, sqrt

from .._types import Shaped, is_sparse

DISPATCH_COST = 100e3  # the cost of handing a block to another thread
ONE_BLOCK_COST = 2 * DISPATCH_COST  # less than this is not worth sharing
EXACT_BLOCK_COST = 2e6  # the cost to aim for where results merge without rounding
LONGEST_BLOCK_COST = 10e6  # keeps Ctrl-C prompt
LARGEST_BLOCK = 2**20  # in values, which may have to be read from a file or converted
BLOCK_MULTIPLE = 64  # the most rows in a kernel's tile


def row_cost(X: Shaped, n_components: int, operations: float = 1) -> float:
    """Return the cost of a row, given the multiply-adds for each value and component."""
    per_value = 0.3 + n_components * operations / 40
    if is_sparse(X):
        per_value *= 4  # each stored entry is a random access
    return X.size / max(X.shape[0], 1) * per_value + n_components / 3 + 2


def block_length(
    n_rows: int, total_cost: float, n_values: int, result_size: int, n_threads: int | None
) -> int:
    """Return the number of rows in a block, for a pass whose results have `result_size` numbers.

    `n_threads` is given only if the results merge without rounding. The number of blocks is then a
    multiple of the threads that are worth using. Otherwise it is even, or 1.
    """
    if n_threads:
        target_cost = EXACT_BLOCK_COST
        multiple = min(n_threads, ceil(total_cost / DISPATCH_COST))
    else:
        # The geometric mean balances the cost of dispatching against that of a ragged end.
        target_cost = min(sqrt(total_cost * DISPATCH_COST), LONGEST_BLOCK_COST)
        target_cost = max(target_cost, 32 * result_size)  # so that merging is cheap beside it
        multiple = 2
    most_values = max(LARGEST_BLOCK, 16 * result_size)
    n_blocks = max(total_cost / target_cost, n_values / most_values)
    n_blocks = ceil(n_blocks / multiple) * multiple if n_threads or n_blocks > 1 else 1
    return ceil(n_rows / n_blocks / BLOCK_MULTIPLE) * BLOCK_MULTIPLE
