"""Columns of category codes."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from .._kernels import Density, Kernels, float64
from .._parallel import Block, Source, row_cost
from .._record import AMOUNT, Record, derived, saved
from .._types import Array, Rows
from .counts import log_share
from .distribution import PENDING, Accumulators, Collected, Distribution, Totals
from .tally import regrouped, subtracted

MOST_CELLS = 2**27  # components times levels: a table of 1 GiB
_FEW_CELLS, _MOST_CODES_PER_ROW = 2**23, 16  # a larger table must be in line with the rows


def check_cells(keys: Sequence[Hashable], sizes: Array, n_labels: int) -> None:
    if sizes.max() > MOST_CELLS or sizes.sum() * n_labels > MOST_CELLS:
        worst = keys[int(sizes.argmax())]
        raise ValueError(
            f"Column {worst!r} has codes up to {sizes.max() - 1:.0f}, and classes "
            f"times categories may not exceed {MOST_CELLS}. Drop the column; or if its codes are "
            "far apart, use MixedNB, which numbers the categories itself."
        )


class LevelCounts(Record):
    """Each component's weight on each level, with the levels of one column after another."""

    sizes: Array = saved("n_levels", "d", "i")
    counts: Array = saved("level_counts", "kl", within=AMOUNT)

    def is_sound(self) -> Any:
        return self.sizes.min() >= 0 and sum(self.sizes.tolist()) == self.counts.shape[1]

    @staticmethod
    def with_sizes(source: Block, n_labels: int, sizes: Array) -> "LevelCounts":
        """Codes from a column's size on are skipped."""
        cost, size = 2 * row_cost(source, 1), n_labels * int(sizes.sum())
        counts = source.map_reduce(_block_counts, sizes, n_labels, cost=cost, result_size=size)
        return LevelCounts(sizes, counts[:, :-1])

    def regrouped(self, positions: Array, n_labels: int) -> "LevelCounts":
        return LevelCounts(self.sizes, regrouped(self.counts, positions, n_labels))

    def mixed(self, shares: Array) -> "LevelCounts":
        return LevelCounts(self.sizes, np.einsum("nc,cl->nl", shares, self.counts))

    def of_classes(self, kept: Array) -> "LevelCounts":
        return LevelCounts(self.sizes, self.counts[kept])

    @property
    def class_totals(self) -> Array:
        return self.counts.sum(axis=1)

    @derived
    def starts(self) -> Array:
        return np.cumsum(self.sizes) - self.sizes

    def widened(self, sizes: Array) -> Array:
        """The counts, laid out for at least as many levels in every column."""
        if np.array_equal(sizes, self.sizes):
            return self.counts
        moves = np.repeat(np.cumsum(sizes) - sizes - self.starts, self.sizes)
        counts = np.zeros((len(self.counts), sizes.sum()))
        counts[:, np.arange(len(moves)) + moves] = self.counts
        return counts

    def __add__(self, other: "LevelCounts") -> "LevelCounts":
        sizes = np.maximum(self.sizes, other.sizes)
        check_cells(range(len(sizes)), sizes, len(self.counts))
        return LevelCounts(sizes, self.widened(sizes) + other.widened(sizes))

    def by_column(self, table: Array) -> list[Array]:
        return np.split(table, self.starts[1:], axis=1)


def _block_sizes(block: Block) -> Array:
    return float64.count_levels(block.X, block.weights)


def _block_counts(block: Block, sizes: Array, n_labels: int) -> Array:
    labels = np.zeros(block.n_rows, np.int32) if block.labels is None else block.labels
    return float64.count_codes(block.X, sizes, labels, block.weights, n_labels)


class ByLevels(Distribution):
    """Its statistics are `LevelCounts`. A subclass has `alpha`, for all columns or for each."""

    statistics = alpha = PENDING
    sizes = PENDING  # the levels that are counted

    @property
    def modelled(self) -> LevelCounts:
        return self.statistics

    def accumulators(self, kernels: Kernels, X: Rows, k: int, origins: None) -> Accumulators:
        return [(kernels.LevelSums(self.sizes, k), X)]

    def collect(self, weight: Array, totals: Totals, origins: None) -> Collected:
        return Collected(LevelCounts(self.sizes, totals[0][0]))

    operations = 2

    @derived
    def log_probabilities(self) -> Array:
        levels, sizes = self.modelled, self.modelled.sizes
        smoothed = levels.counts + np.repeat(np.broadcast_to(self.alpha, sizes.shape), sizes)
        used = sizes > 0
        totals = np.add.reduceat(smoothed, levels.starts[used], axis=1)
        return log_share(smoothed, np.repeat(totals, sizes[used], axis=1), np.repeat(sizes, sizes))

    def log_terms(self, values: Array, columns: Array, components: Array) -> Array:
        known, table = values < self.modelled.sizes[columns], self.log_probabilities
        lines = np.where(known, self.modelled.starts[columns] + values, 0).astype(np.intp)
        return np.where(known, table[components, lines] if table.size else 0 * components, np.nan)

    def densities(self, kernels: Kernels, sparse: bool) -> list[Density]:
        return [kernels.Categorical(self.modelled.sizes, self.log_probabilities)]


class Categorical(ByLevels):
    """The codes show how many levels there are."""

    alpha: Array = saved("alpha", "?d", within=AMOUNT)
    statistics: LevelCounts = saved(default=PENDING)
    least_sizes: Array | int = 0
    known_sizes: Array | int = 0  # from earlier batches

    @property
    def sizes(self) -> Array:
        return np.asarray(self.least_sizes)

    def after(self, statistics: LevelCounts) -> Self:
        return replace(self, known_sizes=statistics.sizes)

    def tally(self, block: Block, k: int, layout: Any) -> LevelCounts:
        return LevelCounts.with_sizes(block, k, self._sizes_in(block, k))

    def less(
        self, statistics: LevelCounts, taken: LevelCounts, weight: Array, largest_taken: float
    ) -> LevelCounts:
        sizes = np.maximum(statistics.sizes, taken.sizes)
        counts = subtracted(statistics.widened(sizes), taken.widened(sizes), largest_taken)
        left = LevelCounts(sizes, counts)
        columns = np.repeat(np.arange(len(sizes)), sizes)
        codes = np.arange(len(columns)) - left.starts[columns]
        if len(columns):  # gaps are counted too
            observed = np.add.reduceat(left.counts, left.starts[sizes > 0], 1)
            subtracted(weight[:, None], observed, largest_taken)
        sizes = np.minimum(sizes, self.least_sizes).astype(np.int64)
        np.maximum.at(sizes, columns, (codes + 1) * left.counts.any(axis=0))
        return LevelCounts(sizes, left.counts[:, codes < sizes[columns]])

    def surveyed(self, source: Source) -> Self:
        return replace(self, least_sizes=self._sizes_in(source, len(self.statistics.counts)))

    def _sizes_in(self, source: Source, k: int) -> Array:
        larger: Any = np.maximum
        sizes = source.map_reduce(_block_sizes, cost=2 * row_cost(source, 1), merge=larger)
        sizes = np.maximum(sizes, self.least_sizes)
        check_cells(range(len(sizes)), sizes, k)
        new = np.maximum(sizes - np.maximum(self.least_sizes, self.known_sizes), 0)
        if k * new.sum() > _FEW_CELLS and new.max() > _MOST_CODES_PER_ROW * source.n_rows:
            raise ValueError(
                f"Column {new.argmax()} has codes up to {sizes[new.argmax()] - 1:.0f} in only "
                f"{source.n_rows} rows, and every code up to that would get a count. Use MixedNB, "
                "which numbers the categories itself; or if they are all real, set min_categories."
            )
        return sizes.astype(np.int64)
