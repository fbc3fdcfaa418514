"""Costs are rough nanoseconds. They follow from shapes alone, never from a clock or the number
of threads, because block edges decide how sums round."""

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
