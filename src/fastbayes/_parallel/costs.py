"""Costs are rough nanoseconds. They follow from shapes alone, never from a clock or the number
of threads, because block edges decide how sums round."""

from math import ceil, sqrt

from .._types import Shaped, is_sparse

DISPATCH_COST = 100e3
ONE_BLOCK_COST = 2 * DISPATCH_COST  # less than this is not worth sharing
EXACT_BLOCK_COST = 2e6
LONGEST_BLOCK_COST = 10e6  # keeps Ctrl-C prompt
LARGEST_BLOCK = 2**20  # in values, which may have to be read from a file or converted
BLOCK_MULTIPLE = 64  # the most rows in a kernel's tile


def row_cost(X: Shaped, n_components: int, operations: float = 1) -> float:
    """The cost of a row, given the multiply-adds for each value and component."""
    per_value = 0.3 + n_components * operations / 40
    if is_sparse(X):
        per_value *= 4  # each stored entry is a random access
    return X.size / max(X.shape[0], 1) * per_value + n_components / 3 + 2


def block_length(n: int, total: float, size: int, result_size: int, sharers: int | None) -> int:
    """Of n rows with a total cost and a size. `sharers` are threads that the blocks may suit."""
    # The geometric mean balances the cost of dispatching against that of a ragged end.
    target = max(min(sqrt(total * DISPATCH_COST), LONGEST_BLOCK_COST), 32 * result_size)
    multiple = min(sharers, ceil(total / DISPATCH_COST)) if sharers else 2
    n_blocks = total / (EXACT_BLOCK_COST if sharers else target)
    n_blocks = max(n_blocks, size / max(LARGEST_BLOCK, 16 * result_size))
    n_blocks = ceil(n_blocks / multiple) * multiple if sharers or n_blocks > 1 else 1
    return ceil(n / n_blocks / BLOCK_MULTIPLE) * BLOCK_MULTIPLE
