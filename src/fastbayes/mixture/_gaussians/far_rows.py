"""Find the handful of rows that lie far beyond all the others in some column.

Such a row would take a component to itself, or stretch one out of shape. So gross outliers are left
out of a fit, while a few far rows that lie close together may be a real group.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from ..._parallel import Block, Source, joined, row_cost
from ..._types import Array

HANDFUL = 10  # rows at either end of a column, and at most a tenth of all rows
# A row is far if it is so many of the bulk's widths beyond it. With 2, the longest tails of the
# breast cancer table would be cut off.
_FAR = 3
_SMALLEST_GROUP = 3


class Fences(NamedTuple):
    """In each column, the values beyond which a row is far."""

    lows: Array
    highs: Array

    @staticmethod
    def around(lows: Array, highs: Array, n_widths: float) -> "Fences":
        """A column whose bulk is one value has no width to go by, and so no fences."""
        margins = np.where(highs > lows, n_widths * (highs - lows), np.inf)
        return Fences(lows - margins, highs + margins)

    def are_crossed(self, X: Array) -> Array:
        return (self.lows > X) | (self.highs < X)

    def exclude(self, X: Array) -> Array:
        """Marks the rows that cross any fence."""
        return np.asarray(self.are_crossed(X).any(axis=1))


class Extremes(NamedTuple):
    """Each column's most extreme values, outermost first, with NaN where it has too few."""

    lowest: Array  # by column and rank
    negated_highest: Array
    has_missing: bool

    @staticmethod
    def of(source: Source) -> "Extremes":
        return source.map_reduce(_extremes, cost=20 * row_cost(source, 1), merge=Extremes.merge)

    def merge(self, other: "Extremes") -> "Extremes":
        lowest = _least(np.hstack([self.lowest, other.lowest]))
        negated_highest = _least(np.hstack([self.negated_highest, other.negated_highest]))
        return Extremes(lowest, negated_highest, self.has_missing or other.has_missing)

    def range_without(self, n_rows: int) -> tuple[Array, Array]:
        """The range that is left without so many rows at either end."""
        return self.lowest[:, n_rows], -self.negated_highest[:, n_rows]


def _extremes(block: Block) -> Extremes:
    X = np.asarray(block.X[:])
    X = X if block.weights is None else X[block.weights > 0]
    columns = np.full((block.n_columns, max(len(X), HANDFUL + 1)), np.nan)
    columns[:, : len(X)] = X.T
    has_missing = bool(len(X) and np.isnan(columns[:, : len(X)].min()))
    extremes = Extremes(_least(columns), _least(np.negative(columns, out=columns)), has_missing)
    if np.isinf(extremes[:2]).any():
        raise ValueError("Input X contains infinity.")
    return extremes


def _least(columns: Array) -> Array:
    """It reorders them in place. NaN sorts last."""
    columns.partition(HANDFUL, axis=1)
    return np.sort(columns[:, : HANDFUL + 1])


def rows_beyond(source: Source, fences: Fences) -> Block:
    """A copy of the rows that cross the fences."""
    parts = source.map_reduce(_rows_beyond, fences, cost=20 * row_cost(source, 1))
    return joined(parts, source.n_threads)


def _rows_beyond(block: Block, fences: Fences) -> list[Block]:
    X = np.asarray(block.X[:])
    is_beyond = fences.exclude(X)
    is_beyond &= True if block.weights is None else block.weights > 0
    return [replace(block, X=X).subset(is_beyond)]


class FarRows(NamedTuple):
    fences: Fences
    grouped: Array  # those of them that may be a real group

    @staticmethod
    @np.errstate(over="ignore", invalid="ignore")
    def of(source: Source, extremes: Extremes, k: int, means: Array | None) -> "FarRows | None":
        """None if no row is far, or if more than a handful are: then the tails are long.

        No row is far that is near any of the `means`, at which components are known to be.
        """
        n_rows = source.n_weighted_rows
        lows, highs = extremes.range_without(min(HANDFUL, n_rows // 10))
        if means is not None:
            has_width = highs > lows
            lows = np.where(has_width, np.minimum(lows, means.min(axis=0)), lows)
            highs = np.where(has_width, np.maximum(highs, means.max(axis=0)), highs)
        fences = Fences.around(lows, highs, _FAR)
        if not fences.are_crossed(np.array(extremes.range_without(0))).any():
            return None

        far = rows_beyond(source, fences)
        most_rows = min(2 * HANDFUL, n_rows / 5, n_rows - max(k, 2))
        usual_weight = source.total_weight / n_rows
        if far.n_rows > most_rows or far.total_weight > 2 * most_rows * usual_weight:
            return None
        X = np.asarray(far.X, np.float64)
        return FarRows(
            fences, X[_are_grouped(X, fences, np.where(highs > lows, highs - lows, np.inf))]
        )

    def left_out(self, source: Source, keeps_groups: bool) -> Source:
        """The source, with a weight of 0 on these rows."""
        kept = self.grouped if keeps_groups else self.grouped[:0]
        return source.mapped(partial(_left_out, self.fences, kept))


def _are_grouped(X: Array, fences: Fences, widths: Array) -> Array:
    """Marks the rows that are as close to some others as the bulk's rows are to one another.

    Rows that are far by the very same value share a code, such as 9999, and are no group.
    """
    scaled = np.nan_to_num(X / widths)
    far_values = np.where(fences.are_crossed(X), X, 0)
    are_close = cdist(scaled, scaled, "chebyshev") <= 1
    differ = cdist(far_values, far_values, "chebyshev") > 0
    is_central = (are_close & differ).sum(axis=1) >= _SMALLEST_GROUP - 1
    return (are_close & is_central).any(axis=1)


def _left_out(fences: Fences, kept: Array, block: Block) -> Block:
    weights = np.ones(block.n_rows) if block.weights is None else block.weights.copy()

    def clear(rows: Array, weights: Array) -> None:
        X = np.asarray(rows[:])
        for at in np.flatnonzero(fences.exclude(X) & (weights > 0)):
            if not any(np.array_equal(X[at].astype(float), row, equal_nan=True) for row in kept):
                weights[at] = 0

    block.fill(clear, weights, cost=20 * row_cost(block, 1))
    return replace(block, weights=weights)
