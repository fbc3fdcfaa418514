"""Find the handful of rows that lie far beyond all the others in some column.

Such a row would take a component to itself, or stretch one out of shape. So gross outliers are left
out of a fit, while a few far rows that lie close together may be a real group. A column's *bulk* is
its range without a handful of values at either end, and distances are measured in its widths.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from ..._parallel import Block, Source, joined, row_cost
from ..._types import Array, Rows

# The rows at either end of a column that are not in its bulk, unless that is over a tenth of all
# rows. A heuristic: more far rows than this are taken for a long tail.
HANDFUL = 10
# A row is far if it is this many of the bulk's widths beyond it. With 2, the longest tails of the
# breast cancer table would be cut off.
_FAR_WIDTHS = 3
# The fewest far rows that may be a real group. A heuristic: two are easily close by chance.
_SMALLEST_GROUP = 3


class FarLimits(NamedTuple):
    """The values beyond which a row is far, in each column."""

    lows: Array
    highs: Array

    @staticmethod
    def around(lows: Array, highs: Array, n_widths: float) -> "FarLimits":
        """Set the limits some widths outside a bulk. A bulk of one value gets no limits."""
        margins = np.where(highs > lows, n_widths * (highs - lows), np.inf)
        return FarLimits(lows - margins, highs + margins)

    def far_values(self, X: Array) -> Array:
        """Return a mask of the values that are beyond their column's limits."""
        return (self.lows > X) | (self.highs < X)

    def far_rows(self, X: Array) -> Array:
        """Return a mask of the rows that have any far value."""
        return np.asarray(self.far_values(X).any(axis=1))


class Extremes(NamedTuple):
    """Each column's most extreme values, outermost first, with NaN where it has too few."""

    lowest: Array  # (columns, HANDFUL + 1)
    negated_highest: Array  # the same shape, negated so that both ends merge alike
    has_missing: bool

    @staticmethod
    def of(source: Source) -> "Extremes":
        """Find the extremes of the rows that have weight, in one pass."""
        cost = 20 * row_cost(source, 1)
        return source.map_reduce(_block_extremes, cost=cost, merge=Extremes.merge)

    def merge(self, other: "Extremes") -> "Extremes":
        """Return the extremes of both sets of rows together."""
        lowest = _least_values(np.hstack([self.lowest, other.lowest]))
        negated_highest = _least_values(np.hstack([self.negated_highest, other.negated_highest]))
        return Extremes(lowest, negated_highest, self.has_missing or other.has_missing)

    def range_without(self, n_rows: int) -> tuple[Array, Array]:
        """Return each column's least and greatest value, without so many rows at either end."""
        return self.lowest[:, n_rows], -self.negated_highest[:, n_rows]


def _block_extremes(block: Block) -> Extremes:
    X = np.asarray(block.X[:])
    if block.weights is not None:
        X = X[block.weights > 0]
    columns = np.full((block.n_columns, max(len(X), HANDFUL + 1)), np.nan)
    columns[:, : len(X)] = X.T
    has_missing = bool(len(X) and np.isnan(columns[:, : len(X)].min()))
    lowest = _least_values(columns)
    negated_highest = _least_values(np.negative(columns, out=columns))
    if np.isinf([lowest, negated_highest]).any():
        raise ValueError("Input X contains infinity.")
    return Extremes(lowest, negated_highest, has_missing)


def _least_values(columns: Array) -> Array:
    """Return the HANDFUL + 1 least values along axis 1, with NaN last. It reorders its input."""
    columns.partition(HANDFUL, axis=1)
    return np.sort(columns[:, : HANDFUL + 1])


def rows_beyond(source: Source, limits: FarLimits) -> Block:
    """Return a copy of the far rows that have weight."""
    parts = source.map_reduce(_block_rows_beyond, limits, cost=20 * row_cost(source, 1))
    return joined(parts, source.n_threads)


def _block_rows_beyond(block: Block, limits: FarLimits) -> list[Block]:
    X = np.asarray(block.X[:])
    is_far = limits.far_rows(X)
    if block.weights is not None:
        is_far &= block.weights > 0
    return [replace(block, X=X).subset(is_far)]


class FarRows(NamedTuple):
    """The few rows of a source that are far."""

    limits: FarLimits
    grouped: Array  # (rows, columns): the values of the far rows that may be a real group

    @staticmethod
    @np.errstate(over="ignore", invalid="ignore")
    def of(
        source: Source, extremes: Extremes, k: int, known_means: Array | None
    ) -> "FarRows | None":
        """Find the far rows, or return None if there are none or so many that tails are long.

        The bulk is stretched to include the `known_means`, at which components are known to be.
        Enough rows must be left for k components.
        """
        n_rows = source.n_weighted_rows
        lows, highs = extremes.range_without(min(HANDFUL, n_rows // 10))
        if known_means is not None:
            has_width = highs > lows
            lows = np.where(has_width, np.minimum(lows, known_means.min(axis=0)), lows)
            highs = np.where(has_width, np.maximum(highs, known_means.max(axis=0)), highs)
        limits = FarLimits.around(lows, highs, _FAR_WIDTHS)
        if not limits.far_values(np.array(extremes.range_without(0))).any():
            return None

        far = rows_beyond(source, limits)
        max_rows = min(2 * HANDFUL, n_rows / 5, n_rows - max(k, 2))
        mean_weight = source.total_weight / n_rows
        if far.n_rows > max_rows or far.total_weight > 2 * max_rows * mean_weight:
            return None
        X = np.asarray(far.X, np.float64)
        widths = np.where(highs > lows, highs - lows, np.inf)
        return FarRows(limits, X[_are_grouped(X, limits, widths)])

    def leave_out(self, source: Source, keep_groups: bool) -> Source:
        """Return the source with a weight of 0 on the far rows, or on those that are no group."""
        kept = self.grouped if keep_groups else self.grouped[:0]
        return source.mapped(partial(_zero_far_weights, self.limits, kept))


def _are_grouped(X: Array, limits: FarLimits, widths: Array) -> Array:
    """Return a mask of the far rows that are as close to some others as the bulk's rows are.

    Rows that are far by the very same value share a code, such as 9999, and are no group.
    """
    scaled = np.nan_to_num(X / widths)
    far_values = np.where(limits.far_values(X), X, 0)
    are_close = cdist(scaled, scaled, "chebyshev") <= 1
    differ = cdist(far_values, far_values, "chebyshev") > 0
    is_central = (are_close & differ).sum(axis=1) >= _SMALLEST_GROUP - 1
    return (are_close & is_central).any(axis=1)


def _zero_far_weights(limits: FarLimits, kept: Array, block: Block) -> Block:
    """Return the block with a weight of 0 on its far rows, except those equal to a `kept` one."""
    weights = np.ones(block.n_rows) if block.weights is None else block.weights.copy()

    def clear(rows: Rows, weights: Array) -> None:
        X = np.asarray(rows[:])
        for index in np.flatnonzero(limits.far_rows(X) & (weights > 0)):
            row = X[index].astype(float)
            if not any(np.array_equal(row, kept_row, equal_nan=True) for kept_row in kept):
                weights[index] = 0

    block.fill(clear, weights, cost=20 * row_cost(block, 1))
    return replace(block, weights=weights)
