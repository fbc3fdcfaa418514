"""The categorical family, for columns of codes 0, 1, 2, ... that stand for levels (categories).

One table holds all columns: a row for each component, with the levels of one column after another.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from .._kernels import Density, Kernels, float64
from .._parallel import Block, Source, row_cost
from .._record import AMOUNT, Record, derived, saved
from .._types import Array, Rows
from .capabilities import Accumulators, Collected, Explains, LearnsByEM, LearnsFromLabels, Totals
from .counts import log_share
from .distribution import PENDING, Distribution
from .tally import regrouped, subtracted

MOST_CELLS = 2**27  # the limit on components times levels, which is a table of 1 GiB
# The next two are heuristics that catch identifiers which were passed as codes.
_FEW_CELLS = 2**23  # a batch may always add this many cells (64 MiB)
_MOST_CODES_PER_ROW = 16  # beyond that, a column may gain only this many levels for each row


def check_cells(keys: Sequence[Hashable], sizes: Array, n_labels: int) -> None:
    """Raise `ValueError` if columns with `sizes` levels would need too large a table."""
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

    def is_sound(self) -> bool:
        return bool(self.sizes.min() >= 0 and sum(self.sizes.tolist()) == self.counts.shape[1])

    @staticmethod
    def with_sizes(source: Block, n_labels: int, sizes: Array) -> "LevelCounts":
        """Count the levels by label. A code that is not under its column's size is skipped."""
        cost = 2 * row_cost(source, 1)
        size = n_labels * int(sizes.sum())
        counts = source.map_reduce(_block_counts, sizes, n_labels, cost=cost, result_size=size)
        return LevelCounts(sizes, counts[:, :-1])

    def regrouped(self, positions: Array, n_labels: int) -> "LevelCounts":
        """Return counts for `n_labels` classes, of which the present ones are at `positions`."""
        return LevelCounts(self.sizes, regrouped(self.counts, positions, n_labels))

    def mixed(self, shares: Array) -> "LevelCounts":
        """Return new components, of which the nth has `shares[n, c]` of the rows of the old cth."""
        return LevelCounts(self.sizes, np.einsum("nc,cl->nl", shares, self.counts))

    def of_classes(self, kept: Array) -> "LevelCounts":
        """Return the counts of only the classes that `kept` selects."""
        return LevelCounts(self.sizes, self.counts[kept])

    @property
    def class_totals(self) -> Array:
        return self.counts.sum(axis=1)

    @derived
    def starts(self) -> Array:
        """The position in the table of each column's first level."""
        return np.cumsum(self.sizes) - self.sizes

    def widened(self, sizes: Array) -> Array:
        """Return the counts laid out for `sizes` levels, which may be no fewer in any column."""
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
        """Split a table that is laid out like the counts into a view for each column."""
        return np.split(table, self.starts[1:], axis=1)


def _block_sizes(block: Block) -> Array:
    """Return the number of levels that each column's codes call for."""
    return float64.count_levels(block.X, block.weights)


def _block_counts(block: Block, sizes: Array, n_labels: int) -> Array:
    """Return one block's counts by label, with a spare last column that the caller drops."""
    labels = np.zeros(block.n_rows, np.int32) if block.labels is None else block.labels
    return float64.count_codes(block.X, sizes, labels, block.weights, n_labels)


class ByLevels(
    Distribution, LearnsFromLabels[LevelCounts], LearnsByEM[LevelCounts, None], Explains
):
    """The base of the families whose sufficient statistics are `LevelCounts`.

    A subclass provides `statistics`, `sizes` and the smoothing `alpha`.
    """

    statistics = PENDING
    alpha = PENDING  # one number, or one for each column
    sizes = PENDING  # the number of levels that an E-step counts in each column

    @property
    def modelled(self) -> LevelCounts:
        """The counts that the probabilities come from. A subclass may add levels to them."""
        return self.statistics

    def accumulators(self, kernels: Kernels, X: Rows, k: int, origins: None) -> Accumulators:
        return [(kernels.LevelSums(self.sizes, k), X)]

    def collect(self, weight: Array, totals: Totals, origins: None) -> Collected:
        return Collected(LevelCounts(self.sizes, totals[0][0]))

    operations = 2

    @derived
    def log_probabilities(self) -> Array:
        """The table of log P(level | component), laid out like the counts."""
        levels = self.modelled
        sizes = levels.sizes
        smoothed = levels.counts + np.repeat(np.broadcast_to(self.alpha, sizes.shape), sizes)
        used = sizes > 0
        totals = np.add.reduceat(smoothed, levels.starts[used], axis=1)
        return log_share(smoothed, np.repeat(totals, sizes[used], axis=1), np.repeat(sizes, sizes))

    def log_terms(self, values: Array, columns: Array, components: Array) -> Array:
        """Return each code's log-probability, or NaN if it is missing or unknown."""
        table = self.log_probabilities
        is_known = values < self.modelled.sizes[columns]
        positions = np.where(is_known, self.modelled.starts[columns] + values, 0).astype(np.intp)
        terms = table[components, positions] if table.size else 0 * components
        return np.where(is_known, terms, np.nan)

    def densities(self, kernels: Kernels, sparse: bool) -> list[Density]:
        return [kernels.CategoricalDensity(self.modelled.sizes, self.log_probabilities)]


class Categorical(ByLevels):
    """The family of `CategoricalNB`, in which a column's largest code sets its number of levels."""

    alpha: Array = saved("alpha", "?d", within=AMOUNT)
    statistics: LevelCounts = saved(default=PENDING)
    least_sizes: Array | int = 0  # the fewest levels that each column may have
    known_sizes: Array | int = 0  # the numbers of levels in earlier batches

    @property
    def sizes(self) -> Array:
        return np.asarray(self.least_sizes)

    def after(self, statistics: LevelCounts) -> Self:
        return replace(self, known_sizes=statistics.sizes)

    def tally(self, block: Block, k: int, layout: object) -> LevelCounts:
        return LevelCounts.with_sizes(block, k, self._sizes_in(block, k))

    def less(
        self, statistics: LevelCounts, taken: LevelCounts, weight: Array, largest_taken: float
    ) -> LevelCounts:
        """Subtract the counts of some rows, and drop any last levels that are left empty."""
        sizes = np.maximum(statistics.sizes, taken.sizes)
        counts = subtracted(statistics.widened(sizes), taken.widened(sizes), largest_taken)
        left = LevelCounts(sizes, counts)
        columns = np.repeat(np.arange(len(sizes)), sizes)
        codes = np.arange(len(columns)) - left.starts[columns]
        if len(columns):  # the implied counts of missing values must not become negative either
            observed = np.add.reduceat(left.counts, left.starts[sizes > 0], 1)
            subtracted(weight[:, None], observed, largest_taken)
        sizes = np.minimum(sizes, self.least_sizes).astype(np.int64)
        np.maximum.at(sizes, columns, (codes + 1) * left.counts.any(axis=0))
        return LevelCounts(sizes, left.counts[:, codes < sizes[columns]])

    def surveyed(self, source: Source) -> Self:
        return replace(self, least_sizes=self._sizes_in(source, len(self.statistics.counts)))

    def _sizes_in(self, source: Source, k: int) -> Array:
        """Return each column's number of levels, or raise `ValueError` if they are too many."""
        sizes: Array = source.map_reduce(
            _block_sizes, cost=2 * row_cost(source, 1), merge=np.maximum
        )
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
