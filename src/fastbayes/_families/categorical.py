"""Columns of category codes."""

from typing import TYPE_CHECKING

import numpy as np

from .._kernels import Kernels, float64
from .._parallel import Source, row_cost
from .._record import Record, derived
from .._types import Array
from .counts import log_share
from .model import Family

if TYPE_CHECKING:
    from .._kernels.vector import Density

MOST_CELLS = 2**27  # components times levels: a table of 1 GiB


class LevelCounts(Record):
    """Each component's weight on each level, with the levels of one column after another."""

    sizes: Array
    counts: Array

    @staticmethod
    def of(source: Source, n_labels: int, least_sizes: Array) -> "LevelCounts":
        cost = 2 * row_cost(source.X, 1)
        sizes = source.map_reduce(_block_sizes, cost=cost, merge=lambda a, b: np.maximum(a, b))
        sizes = np.maximum(sizes, least_sizes)
        if sizes.max() > MOST_CELLS or sizes.sum() * n_labels > MOST_CELLS:
            raise ValueError(
                f"Column {sizes.argmax()} has codes up to {sizes.max() - 1:.0f}, and classes "
                f"times categories may not exceed {MOST_CELLS}. Number each column's categories "
                "from 0, or use MixedNB, which takes any values as categories."
            )
        sizes = sizes.astype(np.int64)
        counts = source.map_reduce(
            _block_counts, sizes, n_labels, cost=cost, result_size=n_labels * int(sizes.sum())
        )
        return LevelCounts(sizes, counts[:, :-1])

    @derived
    def starts(self) -> Array:
        return np.cumsum(self.sizes) - self.sizes

    def widened(self, sizes: Array) -> Array:
        """The counts, laid out for at least as many levels in every column."""
        moves = np.repeat(np.cumsum(sizes) - sizes - self.starts, self.sizes)
        counts = np.zeros((len(self.counts), sizes.sum()))
        counts[:, np.arange(len(moves)) + moves] = self.counts
        return counts

    def __add__(self, other: "LevelCounts") -> "LevelCounts":
        sizes = np.maximum(self.sizes, other.sizes)
        return LevelCounts(sizes, self.widened(sizes) + other.widened(sizes))

    def by_column(self, table: Array) -> list[Array]:
        return np.split(table, self.starts[1:], axis=1)


def _block_sizes(block: Source) -> Array:
    return float64.count_levels(block.X, block.weights)


def _block_counts(block: Source, sizes: Array, n_labels: int) -> Array:
    assert block.labels is not None
    return float64.count_codes(block.X, sizes, block.labels, block.weights, n_labels)


class Categorical(Family):
    levels: LevelCounts
    alpha: Array  # one number, or one for each column

    @property
    def operations(self) -> float:
        return 2

    @derived
    def log_probabilities(self) -> Array:
        sizes = self.levels.sizes
        smoothed = self.levels.counts + np.repeat(np.broadcast_to(self.alpha, sizes.shape), sizes)
        used = sizes > 0
        totals = np.add.reduceat(smoothed, self.levels.starts[used], axis=1)
        return log_share(smoothed, np.repeat(totals, sizes[used], axis=1), np.repeat(sizes, sizes))

    def densities(self, kernels: Kernels, sparse: bool) -> "list[Density]":
        return [kernels.Categorical(self.levels.sizes, self.log_probabilities)]
