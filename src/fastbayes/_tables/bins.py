"""Cut a column of numbers, moments or durations into bins of about equal weight."""

from collections.abc import Hashable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from math import ceil, log10, sqrt
from typing import Any

import numpy as np

from .._data.columns import EPOCH, NUMBERS, SCALES, Column, as_level
from .._record import FINITE, Record, derived, saved
from .._types import Array

_FEWEST_BINS, _MOST_BINS = 32, 128
_EDGE = 0.499  # of the way between two bins. At a half, units would decide a value in the middle.


class Bins(Record):
    """Each has the least and the greatest value that it held in fitting. Times are in seconds."""

    key: Hashable = saved("column")
    scale: str = saved("scale")
    lows: Array = saved("lows", "b", within=FINITE)
    highs: Array = saved("highs", "b", within=FINITE)

    def is_sound(self) -> Any:
        ends = np.column_stack([self.lows, self.highs]).ravel()
        return self.scale in SCALES and len(ends) and (ends[:-1] <= ends[1:]).all()

    @derived
    def edges(self) -> Array:
        """A value on one is in the lower bin."""
        below, above = self.highs[:-1], self.lows[1:]
        return ((1 - _EDGE) * below + _EDGE * above).clip(below, np.nextafter(above, below))

    @derived
    def edge_list(self) -> list[float]:
        return self.edges.tolist()

    @property
    def values(self) -> range:
        """As levels, the bins are their own codes."""
        return range(len(self.lows))

    codes = values

    @derived
    def middles(self) -> Array:
        """The outer bins stand at their inner ends, so that outliers move none."""
        return np.r_[self.highs[0], (self.lows / 2 + self.highs / 2)[1:-1], self.lows[1:][-1:]]

    def equals(self, other: "Bins") -> bool:
        return self.scale == other.scale and np.array_equal(self.edges, other.edges)

    def text(self, first: int, last: int, value: float | None = None) -> str:
        """The range of some bins, widened to any value that has fallen into them."""
        low, high = float(self.lows[first]), float(self.highs[last])
        low, high = (low, high) if value is None else (min(low, value), max(high, value))
        if low == high:
            return str(self.as_given(low))
        if self.scale != NUMBERS:
            return f"{self.as_given(low)} to {self.as_given(high)}"
        digits = 3 + max(ceil(log10(max(-low, high)) - log10(min(high - low, 1e308))), 0)
        return f"{_rounded(low, digits, ROUND_FLOOR)} to {_rounded(high, digits, ROUND_CEILING)}"

    def as_given(self, value: float) -> Any:
        if self.scale == NUMBERS:
            return as_level(value) if abs(value) < 1e16 else value
        try:
            time: Any = timedelta(seconds=value)
            time = time if self.scale == "durations" else EPOCH + time
        except OverflowError:
            return value
        if self.scale == "zoned moments":
            return time.replace(tzinfo=UTC)
        return time.date() if isinstance(time, datetime) and not value % 86400 else time


def _rounded(value: float, digits: int, rounding: str) -> Any:
    if value.is_integer() and abs(value) < 1e16:
        return int(value)
    short = float(Context(digits, rounding).create_decimal(str(as_level(value))))
    return int(short) if short.is_integer() and abs(short) < 1e16 else short


@dataclass(slots=True)
class Sketch:
    """A column's distinct values in order, and their weights. Those of several parts add up."""

    key: Hashable
    scale: str
    values: Array
    weights: Array
    room: int  # for values. Beyond it they are thinned.
    n_rows: int

    @staticmethod
    def of(column: Column, weights: Array | None, room: int) -> "Sketch | None":
        values = column.quantities()
        if weights is None:
            values = np.sort(values)
            values = values[: np.searchsorted(values, np.nan)]
        else:
            (kept,) = ((weights > 0) & ~np.isnan(values)).nonzero()
            kept = kept[np.argsort(values[kept])]
            values, weights = values[kept], weights[kept]
        if not len(values):
            return None
        if np.isinf(values[[0, -1]]).any():
            raise infinity_in(column.name)
        return Sketch(
            column.name, column.scale or NUMBERS, *_folded(values, weights, room), room, len(values)
        )

    def __add__(self, other: "Sketch") -> "Sketch":
        if self.scale != other.scale:
            raise ValueError(f"Column {self.key!r} holds both {self.scale} and {other.scale}.")
        values, weights = np.r_[self.values, other.values], np.r_[self.weights, other.weights]
        order = np.argsort(values, kind="stable")
        folded = _folded(values[order], weights[order], self.room)
        return Sketch(self.key, self.scale, *folded, self.room, self.n_rows + other.n_rows)

    def bins(self, weight_unit: float) -> Bins:
        """For a classifier, which smooths them. `weight_unit` is the weight of one observation."""
        total, n = float(self.weights.sum()), len(self.values)
        n_bins = n_fine_bins(total / weight_unit)
        return self._cut(np.arange(n - 1) if n <= n_bins else _cuts(self.weights / total, n_bins))

    def even_bins(self, n_bins: int) -> Bins:
        """At most so many, of about equal weight."""
        if len(self.values) <= n_bins:
            return self._cut(np.arange(len(self.values) - 1))
        return self._cut(_even_cuts(self.weights / self.weights.sum(), n_bins))

    def _cut(self, lasts: Array) -> Bins:
        n = len(self.values)
        lows, highs = self.values[np.append(0, lasts + 1)], self.values[np.append(lasts, n - 1)]
        return Bins(self.key, self.scale, lows, highs)


def n_fine_bins(n_observations: float) -> int:
    return int(min(max(2 * sqrt(n_observations) + 1e-6, _FEWEST_BINS), _MOST_BINS))


def infinity_in(key: Hashable) -> ValueError:
    return ValueError(f"Column {key!r} contains infinity, but a binned one takes finite numbers.")


def _folded(values: Array, weights: Array | None, room: int) -> tuple[Array, Array]:
    """Equal values become one. Then each that is thinned out gives its weight to the next."""
    lasts = np.append(np.flatnonzero(values[1:] != values[:-1]), len(values) - 1)
    reached = lasts + 1.0 if weights is None else np.cumsum(weights)[lasts]
    if len(lasts) > room:
        steps = np.searchsorted(reached, np.linspace(0, reached[-1], room // 2)[:-1])
        heavy = steps[1:][steps[1:] == steps[:-1]]  # which keep their neighbours
        is_kept = np.zeros(len(lasts) + 1, bool)
        is_kept[np.r_[steps, heavy - 1, heavy + 1, -2]] = True
        lasts, reached = lasts[is_kept[:-1]], reached[is_kept[:-1]]
    return values[lasts], np.diff(reached, prepend=0)


def _even_cuts(shares: Array, n_bins: int) -> Array:
    """The last value of each bin but the last. A value with over a bin's share counts as one bin,
    so that the others are cut as finely as they would be without it."""
    capped = shares
    for _ in range(20):
        capped = np.minimum(shares, capped.sum() / n_bins)
    middles = (np.cumsum(capped) - capped / 2) / capped.sum()
    return np.flatnonzero(np.diff(np.floor(middles * n_bins - 1e-9).clip(0)))


def _cuts(shares: Array, n_bins: int) -> Array:
    """The last value of each bin but the last. A heavy value has a bin of its own, and counts as
    one bin's weight. Bins narrow toward the ends, where a steady trend has its largest effects."""
    (heavy,) = (shares > (1 + 1e-9) / n_bins).nonzero()
    capped = shares
    for _ in range(5 if len(heavy) else 0):
        capped = np.minimum(shares, capped.sum() / n_bins)
    even, reached = np.arange(1, n_bins) / n_bins, np.cumsum(capped)
    targets = (even + np.sin(np.pi / 2 * even) ** 2) / 2 * (1 - 1e-9)
    lasts = np.unique(np.r_[np.searchsorted(reached, targets * reached[-1]), heavy - 1, heavy])
    return lasts[(lasts >= 0) & (lasts < len(shares) - 1)]
