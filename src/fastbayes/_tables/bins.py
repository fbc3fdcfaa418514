"""Cut a column of numbers, moments or durations into bins of about equal weight.

Each part of the data gives a `Sketch`: its distinct values and their weights, thinned if they are
many. Sketches add up, and the total is cut at weighted quantiles into `Bins`.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from math import ceil, inf, log10, sqrt

import numpy as np

from .._data.columns import EPOCH, NUMBERS, SCALES, Column, as_level
from .._record import FINITE, Record, derived, saved
from .._types import Array

# A classifier has about 2√n bins for n observations, but at least this many. Both limits are
# heuristics: more bins follow a curve more closely, but each has fewer rows.
_MIN_BINS = 32
# However many observations there are, it has about this many bins at most.
_MAX_BINS = 128
# An edge lies this far along the empty stretch between two bins. At exactly a half, rounding, and
# so the column's units, would decide the bin of a value in the middle.
_EDGE_POSITION = 0.499
# Thresholds on shares are moved by this, so that rounding does not decide an exact tie.
_TIE_MARGIN = 1e-9
# From this size on, Python prints floats with an exponent, which is shorter than an integer.
_LARGEST_SHOWN_AS_INTEGER = 1e16
_SECONDS_PER_DAY = 86400


class Bins(Record):
    """The bins of one column, each with the least and the greatest value that it held in fitting.

    Times are in seconds. `values` and `codes` let the bins stand in for a column's `Levels`.
    """

    key: Hashable = saved("column")
    scale: str = saved("scale")
    lows: Array = saved("lows", "b", within=(-inf, inf))
    highs: Array = saved("highs", "b", within=(-inf, inf))
    # The edges, unless all lie between the bins' values as `edges` says.
    fixed_edges: Array | None = saved("edges", within=(-inf, inf), default=None)
    takes_infinity: bool = saved("takes_infinity", default=False)
    # Only a scorecard's fit reads these two: whether the user set the edges, and the bins of
    # special values.
    is_given: bool = False
    special: tuple[int, ...] = ()

    def is_sound(self) -> bool:
        ends = np.column_stack([self.lows, self.highs]).ravel()
        if not (self.scale in SCALES and len(ends) and (ends[:-1] <= ends[1:]).all()):
            return False
        has_edges = self.edges.shape == (len(self.lows) - 1,)
        return has_edges and (self.takes_infinity or bool(np.isfinite(ends).all()))

    @derived
    def edges(self) -> Array:
        """Return the n_bins - 1 edges between the bins. A value on an edge is in the lower bin."""
        if self.fixed_edges is not None:
            return self.fixed_edges
        below = self.highs[:-1]
        above = self.lows[1:]
        edges = (1 - _EDGE_POSITION) * below + _EDGE_POSITION * above.clip(max=FINITE[1])
        edges[above == inf] = inf  # so that no finite value joins an infinite one
        return edges.clip(below, np.nextafter(above, below))

    @derived
    def lower_edges(self) -> Array:
        """Return the least value that falls in each bin after the first."""
        with np.errstate(over="ignore"):
            return np.nextafter(self.edges, inf)

    @derived
    def edge_list(self) -> list[float]:
        """Return the edges as a list, in which one value can be looked up without NumPy."""
        return self.edges.tolist()

    @property
    def values(self) -> range:
        """Return the bins as levels, which are their own codes."""
        return range(len(self.lows))

    codes = values

    @derived
    def middles(self) -> Array:
        """Return a typical value for each bin.

        The two outer bins stand at their inner ends, so that outliers do not move them.
        """
        midpoints = self.lows[1:-1] / 2 + self.highs[1:-1] / 2
        last = self.lows[1:][-1:]  # empty if there is only one bin
        return np.r_[self.highs[0], midpoints, last]

    def equals(self, other: "Bins") -> bool:
        """Return whether both would put every value in the same bin."""
        return self.scale == other.scale and np.array_equal(self.edges, other.edges)

    def text(self, first: int, last: int, value: float | None = None) -> str:
        """Return the range of the bins `first` to `last` as text, widened to include `value`."""
        low = float(self.lows[first])
        high = float(self.highs[last])
        if value is not None:
            low = min(low, value)
            high = max(high, value)
        if low == high:
            return str(self.as_given(low))
        if self.scale != NUMBERS or low == -inf or high == inf:
            return f"{self.as_given(low)} to {self.as_given(high)}"
        # Three significant digits are shown, and more if the range is narrow beside its ends.
        magnitude = max(-low, high)
        width = min(high - low, 1e308)  # the difference may overflow
        digits = 3 + max(ceil(log10(magnitude) - log10(width)), 0)
        return f"{_rounded(low, digits, ROUND_FLOOR)} to {_rounded(high, digits, ROUND_CEILING)}"

    def as_given(self, value: float) -> Hashable:
        """Return a value as the user would write it: a number, a duration, a date or a moment."""
        if self.scale == NUMBERS:
            return as_level(value) if abs(value) < _LARGEST_SHOWN_AS_INTEGER else value
        time = self.as_time(value)
        is_date = self.scale == "moments" and not value % _SECONDS_PER_DAY
        return time.date() if is_date and isinstance(time, datetime) else time

    def as_time(self, value: float) -> Hashable:
        """Return seconds as a duration or a moment, if Python's types have the range."""
        try:
            duration = timedelta(seconds=value)
            if self.scale == "durations":
                return duration
            moment = EPOCH + duration
        except OverflowError:
            return value
        return moment.replace(tzinfo=UTC) if self.scale == "zoned moments" else moment


def _rounded(value: float, digits: int, rounding: str) -> float:
    """Round a value to significant digits for display. A whole number keeps all its digits."""
    if value.is_integer() and abs(value) < _LARGEST_SHOWN_AS_INTEGER:
        return int(value)
    short = float(Context(digits, rounding).create_decimal(str(as_level(value))))
    return int(short) if short.is_integer() and abs(short) < _LARGEST_SHOWN_AS_INTEGER else short


@dataclass(slots=True)
class Sketch:
    """A column's distinct values in order, and their weights. Those of several parts add up."""

    key: Hashable
    scale: str
    values: Array
    weights: Array
    capacity: int  # the values are thinned when there are more than this
    n_rows: int  # that have a value and a positive weight

    @staticmethod
    def of(
        column: Column, weights: Array | None, capacity: int, takes_infinity: bool = False
    ) -> "Sketch | None":
        """Return a column's sketch, or None if no row of positive weight has a value."""
        values = column.quantities()
        if weights is None:
            values = np.sort(values)
            values = values[: np.searchsorted(values, np.nan)]  # NaN is sorted last
        else:
            (rows,) = ((weights > 0) & ~np.isnan(values)).nonzero()
            rows = rows[np.argsort(values[rows])]
            values = values[rows]
            weights = weights[rows]
        if not len(values):
            return None
        if np.isinf(values[[0, -1]]).any() and not takes_infinity:
            raise infinity_error(column.name)
        distinct, totals = _compress(values, weights, capacity)
        return Sketch(column.name, column.scale or NUMBERS, distinct, totals, capacity, len(values))

    def __add__(self, other: "Sketch") -> "Sketch":
        if self.scale != other.scale:
            raise ValueError(f"Column {self.key!r} holds both {self.scale} and {other.scale}.")
        values = np.r_[self.values, other.values]
        weights = np.r_[self.weights, other.weights]
        order = np.argsort(values, kind="stable")
        distinct, totals = _compress(values[order], weights[order], self.capacity)
        n_rows = self.n_rows + other.n_rows
        return Sketch(self.key, self.scale, distinct, totals, self.capacity, n_rows)

    def bins(self, weight_unit: float) -> Bins:
        """Return fine bins for a classifier, which smooths them.

        `weight_unit` is the weight of one observation.
        """
        return self.cut_after(self.fine_cuts(weight_unit))

    def fine_cuts(self, weight_unit: float) -> Array:
        """Return the indices of the values after which `bins` cuts."""
        total_weight = float(self.weights.sum())
        n_bins = n_fine_bins(total_weight / weight_unit)
        if len(self.values) <= n_bins:
            return np.arange(len(self.values) - 1)
        return _tapered_cuts(self.weights / total_weight, n_bins)

    def even_bins(self, n_bins: int) -> Bins:
        """Return at most `n_bins` bins of about equal weight."""
        if len(self.values) <= n_bins:
            return self.cut_after(np.arange(len(self.values) - 1))
        return self.cut_after(_even_cuts(self.weights / self.weights.sum(), n_bins))

    def cut_after(self, cuts: Array) -> Bins:
        """Return the bins that result from a cut after each of these indices into `values`."""
        lows = self.values[np.append(0, cuts + 1)]
        highs = self.values[np.append(cuts, len(self.values) - 1)]
        return Bins(self.key, self.scale, lows, highs)


def n_fine_bins(n_observations: float) -> int:
    """Return the number of bins for a classifier, which is 2√n within limits."""
    n_bins = 2 * sqrt(n_observations) + 1e-6  # so that rounding cannot take a whole bin off
    return int(min(max(n_bins, _MIN_BINS), _MAX_BINS))


def infinity_error(key: Hashable) -> ValueError:
    """Return the error for a binned column that contains infinity."""
    return ValueError(f"Column {key!r} contains infinity, but a binned one takes finite numbers.")


def _compress(values: Array, weights: Array | None, capacity: int) -> tuple[Array, Array]:
    """Return the distinct ones among sorted values, and the total weight of each.

    If there are more than `capacity`, those at evenly spaced quantiles are kept. Each value that
    is dropped gives its weight to the next that is kept.
    """
    run_ends = np.append(np.flatnonzero(values[1:] != values[:-1]), len(values) - 1)
    cumulative = run_ends + 1.0 if weights is None else np.cumsum(weights)[run_ends]
    if len(run_ends) > capacity:
        targets = np.linspace(0, cumulative[-1], capacity // 2)[:-1]
        quantiles = np.searchsorted(cumulative, targets)
        # A value that spans several quantiles keeps its neighbours, and so its own exact weight.
        heavy = quantiles[1:][quantiles[1:] == quantiles[:-1]]
        # One spare slot takes the neighbours that are out of range, so -2 is the greatest value.
        is_kept = np.zeros(len(run_ends) + 1, bool)
        is_kept[np.r_[quantiles, heavy - 1, heavy + 1, -2]] = True
        run_ends = run_ends[is_kept[:-1]]
        cumulative = cumulative[is_kept[:-1]]
    return values[run_ends], np.diff(cumulative, prepend=0)


def _cap_shares(shares: Array, n_bins: int, n_iterations: int) -> Array:
    """Cap each value's share at one bin's part of the capped total, by fixed-point iteration.

    A heavy value then counts as one bin, and the others are cut as finely as they would be
    without it.
    """
    capped = shares
    for _ in range(n_iterations):
        capped = np.minimum(shares, capped.sum() / n_bins)
    return capped


def _even_cuts(shares: Array, n_bins: int) -> Array:
    """Return the indices of the values after which to cut, for bins of equal weight.

    `shares` are the values' shares of the weight. A value goes to the bin that has its middle.
    """
    capped = _cap_shares(shares, n_bins, n_iterations=20)
    middles = (np.cumsum(capped) - capped / 2) / capped.sum()
    bin_of_value = np.floor(middles * n_bins - _TIE_MARGIN).clip(0)
    return np.flatnonzero(np.diff(bin_of_value))


def _tapered_cuts(shares: Array, n_bins: int) -> Array:
    """Return the indices of the values after which to cut, for bins that narrow toward the ends.

    The ends are where a steady trend has its largest effects. A value with more than one bin's
    share of the weight has a bin of its own.
    """
    (heavy,) = (shares > (1 + _TIE_MARGIN) / n_bins).nonzero()
    capped = _cap_shares(shares, n_bins, n_iterations=5) if len(heavy) else shares
    cumulative = np.cumsum(capped)
    # The quantiles are halfway between even ones and ones that crowd at both ends.
    even = np.arange(1, n_bins) / n_bins
    crowded = np.sin(np.pi / 2 * even) ** 2
    quantiles = (even + crowded) / 2 * (1 - _TIE_MARGIN)
    quantile_cuts = np.searchsorted(cumulative, quantiles * cumulative[-1])
    cuts = np.unique(np.r_[quantile_cuts, heavy - 1, heavy])
    return cuts[(cuts >= 0) & (cuts < len(shares) - 1)]
